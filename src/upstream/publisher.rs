//! Publishing: a bounded queue, and one pipelined connection (a line) for each node.

mod dispatch;
mod job;
mod line;

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use self::{
    dispatch::Dispatch,
    job::{Job, Outcome},
};
use super::{Context, topology::Topology};
use crate::{problem::Problem, target::Target};

/// How often publishes that are held back are tried again.
const RETRY_EVERY: Duration = Duration::from_millis(100);

pub struct Publisher {
    context: Arc<Context>,
    dispatch: Mutex<Dispatch>,
    /// Some publish is held back.
    holding: Notify,
    /// Some publishes have left the queue.
    freed: Notify,
}

impl Publisher {
    pub fn start(context: Arc<Context>) -> Arc<Self> {
        let publisher = Arc::new(Self {
            context,
            dispatch: Mutex::default(),
            holding: Notify::new(),
            freed: Notify::new(),
        });
        publisher.context.spawn(publisher.clone().retry_held());
        publisher
    }

    pub fn publish(
        &self,
        target: Target,
        payload: Bytes,
    ) -> impl Future<Output = Result<u64, Problem>> + Send + use<> {
        let deadline = Instant::now() + self.context.command_timeout;
        let mut dispatch = self.dispatch.lock();
        let answer = dispatch.submit(target, payload, deadline);
        if dispatch.is_holding() {
            self.holding.notify_one();
        }
        async {
            // Only a line that is stopped drops a job, and it may have sent it.
            let dropped = |_| Err(job::outcome_unknown("the gateway is shutting down"));
            answer.await.unwrap_or_else(dropped)
        }
    }

    pub fn has_room(&self) -> bool {
        self.dispatch.lock().has_room()
    }

    pub async fn room(&self) {
        let room = async {
            loop {
                let freed = pin!(self.freed.notified());
                if self.has_room() {
                    return;
                }
                freed.await;
            }
        };
        // If it times out, the publish itself is refused.
        let _ = timeout(self.context.command_timeout, room).await;
    }

    pub fn readiness(&self, strict: bool) -> Result<(), String> {
        match self.dispatch.lock().fault(strict) {
            Some(fault) => Err(format!("Redis is not ready: {fault}.")),
            None => Ok(()),
        }
    }

    pub fn set_topology(self: &Arc<Self>, topology: Arc<Topology>) {
        for line in self.update(|dispatch| dispatch.set_topology(topology, Instant::now())) {
            self.context.spawn(line::run(self.clone(), line));
        }
    }

    pub fn close(&self) {
        self.update(Dispatch::close);
    }

    fn settle(&self, outcomes: impl IntoIterator<Item = (Job, Outcome)>) {
        self.update(|dispatch| {
            for (job, outcome) in outcomes {
                dispatch.settle(job, outcome);
            }
        });
    }

    fn update<R>(&self, edit: impl FnOnce(&mut Dispatch) -> R) -> R {
        let mut dispatch = self.dispatch.lock();
        let result = edit(&mut dispatch);
        if dispatch.is_holding() {
            self.holding.notify_one();
        }
        self.freed.notify_waiters();
        result
    }

    async fn retry_held(self: Arc<Self>) {
        loop {
            self.holding.notified().await;
            // A publish is held back when its way is unknown or has changed.
            self.context.atlas.doubt();
            sleep(RETRY_EVERY).await;
            self.update(|dispatch| dispatch.retry(Instant::now()));
        }
    }
}
