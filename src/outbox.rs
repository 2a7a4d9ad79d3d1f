//! One client's bounded queue of encoded frames, and the socket that it drains into.
//!
//! Queueing a frame wakes no task. It lists the outbox with the [`Sweepers`], who give each listed
//! socket one write of all that it has. Only a socket that refuses bytes involves the connection's
//! own task, in [`Outbox::tend`], and only such a client can be closed for being slow.

mod batch;
mod budget;
mod ending;
mod frame;
mod queue;
mod socket;
mod sweepers;
mod tending;
#[cfg(test)]
mod tests;

use std::{
    mem,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::{net::TcpStream, sync::Notify};
use utoipa::ToSchema;

use batch::Batch;
pub use ending::Ending;
pub use frame::Frame;
use queue::{Flow, Queue};
pub use socket::{discard_input, hang_up, linger};
pub use sweepers::{Mailing, Sweepers};

/// The most that a replay queues at once.
const MAX_HELPING: usize = 64 * 1024;

/// How far behind clients may fall.
#[derive(Clone, Copy)]
pub struct QueueLimits {
    pub client_queue: usize,
    pub total_queue: usize,
    pub write_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    WebSocket,
    /// Server-Sent Events.
    Events,
}

pub struct Outbox {
    id: u64,
    transport: Transport,
    socket: TcpStream,
    sweepers: Arc<Sweepers>,
    /// Apart from `queue`, so that no publisher waits for a system call. Locked before it.
    batch: Mutex<Batch>,
    queue: Mutex<Queue>,
    drained: Notify,
}

impl Outbox {
    pub fn new(
        id: u64,
        transport: Transport,
        socket: TcpStream,
        sweepers: Arc<Sweepers>,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            transport,
            socket,
            sweepers,
            batch: Mutex::default(),
            queue: Mutex::default(),
            drained: Notify::new(),
        })
    }

    /// The client's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn transport(&self) -> Transport {
        self.transport
    }

    /// For reading. Whatever is written must go through the queue, so that frames never interleave.
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    pub fn queued_bytes(&self) -> usize {
        let batch = self.batch.lock();
        batch.unwritten() + self.queue.lock().bytes
    }

    /// Queues a frame meant for this client alone.
    pub fn send(self: &Arc<Self>, frame: Frame) {
        self.sweepers.mailing().send([self], &frame);
    }

    /// Waits until the client has taken nearly all that was queued, and says how many more bytes
    /// may be queued without risk of closing it.
    pub async fn room(&self) -> usize {
        let helping = MAX_HELPING.min(self.sweepers.limits.client_queue / 8);
        loop {
            let drained = self.drained.notified();
            {
                let mut queue = self.queue.lock();
                if !queue.is_stalled() && queue.bytes <= helping {
                    return helping;
                }
                queue.awaited = true;
            }
            drained.await;
        }
    }

    /// Asks the connection's task to end the connection. Nothing more is queued.
    pub fn end(&self, ending: Ending) {
        self.queue.lock().end(ending);
    }

    pub fn is_ending(&self) -> bool {
        self.queue.lock().ending.is_some()
    }

    /// Asks the connection's task to look over its subscriptions.
    pub fn nudge(&self) {
        let mut queue = self.queue.lock();
        queue.nudged = true;
        queue.wake_owner();
    }

    /// For the connection's task alone.
    pub fn poll_nudge(&self, context: &Context) -> Poll<()> {
        let mut queue = self.queue.lock();
        if mem::take(&mut queue.nudged) {
            return Poll::Ready(());
        }
        queue.owner = Some(context.waker().clone());
        Poll::Pending
    }

    /// Returns whether the outbox must now be listed with the sweepers.
    fn push(&self, frame: &Frame) -> bool {
        let frame = frame.for_transport(self.transport);
        let mut queue = self.queue.lock();
        if queue.ending.is_some() {
            return false;
        }
        if let Some(behind @ 1..) = queue.stalled_bytes()
            && behind + frame.size() > self.sweepers.limits.client_queue
        {
            queue.end(Ending::SlowConsumer);
            return false;
        }
        queue.append(frame.clone(), &self.sweepers.budget);
        let was_idle = matches!(queue.flow, Flow::Idle);
        if was_idle {
            queue.flow = Flow::Listed;
        }
        was_idle
    }

    /// A sweeper's visit: writes what is queued, or leaves the rest to the connection's task.
    fn sweep(&self) {
        let mut batch = self.batch.lock();
        {
            let mut queue = self.queue.lock();
            if !matches!(queue.flow, Flow::Listed) || queue.ending.is_some() {
                return;
            }
            *batch = queue.take();
            self.rest(&mut queue);
        }
        if batch.write(&self.socket).is_err() {
            // The task meets any lasting error again, and acts on it.
            let mut queue = self.queue.lock();
            queue.stall(&batch, &self.sweepers.budget);
            queue.wake_owner();
        }
    }

    fn rest(&self, queue: &mut Queue) {
        queue.flow = Flow::Idle;
        if mem::take(&mut queue.awaited) {
            self.drained.notify_waiters();
        }
    }

    /// None unless the socket refuses bytes and the connection is not already ending.
    fn stalled_bytes(&self) -> Option<usize> {
        let (batch, queue) = (self.batch.lock(), self.queue.lock());
        (queue.is_stalled() && queue.ending.is_none()).then(|| batch.unwritten() + queue.bytes)
    }

    /// Ends a slow client's connection, and frees its queue at once.
    fn shed(&self) {
        self.end(Ending::SlowConsumer);
        self.discard_queue(Batch::abandon);
    }

    /// Frees a partly written frame too, after which nothing more can be sent.
    fn cut_off(&self) {
        socket::abort(&self.socket);
        self.discard_queue(|batch| *batch = Batch::default());
    }

    fn discard_queue(&self, trim: fn(&mut Batch)) {
        let (mut batch, mut queue) = (self.batch.lock(), self.queue.lock());
        trim(&mut batch);
        queue.take();
        queue.stall(&batch, &self.sweepers.budget);
    }
}
