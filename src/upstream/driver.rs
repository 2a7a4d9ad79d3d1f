//! Runs the pool: gives it events and the time, and carries out its actions.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{Instant, timeout_at},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Context, Sink, link,
    pool::{Action, Command, Event, Grant, Limits, LinkId, Pool, WaiterId},
};
use crate::{
    journal::IncidentKind,
    problem::{Code, Problem},
    target::Target,
};

pub type Answer = Result<Grant, Problem>;

pub struct Driver {
    pub context: Arc<Context>,
    pub sink: Arc<dyn Sink>,
    state: Mutex<State>,
    /// The pool has a deadline before the one that the timer sleeps toward.
    sooner: Notify,
}

struct State {
    pool: Pool,
    links: BTreeMap<LinkId, LinkHandle>,
    answers: BTreeMap<WaiterId, oneshot::Sender<Answer>>,
    last_waiter: WaiterId,
    alarm: Option<Instant>,
}

struct LinkHandle {
    /// Holds at most one command for each of the link's slots, and one more after each failover.
    commands: mpsc::UnboundedSender<Command>,
    _close: DropGuard,
}

impl Driver {
    pub fn start(
        context: Arc<Context>,
        sink: Arc<dyn Sink>,
        limits: Limits,
        max_waiting: usize,
    ) -> Arc<Self> {
        let driver = Arc::new(Self {
            context,
            sink,
            state: Mutex::new(State {
                pool: Pool::new(limits, max_waiting, now()),
                links: BTreeMap::new(),
                answers: BTreeMap::new(),
                last_waiter: 0,
                alarm: None,
            }),
            sooner: Notify::new(),
        });
        driver.context.spawn(driver.clone().keep_time());
        driver
    }

    pub fn read<R>(&self, read: impl FnOnce(&Pool) -> R) -> R {
        read(&self.state.lock().pool)
    }

    pub fn handle(self: &Arc<Self>, event: Event) {
        self.update(|state| state.pool.handle(now(), event));
    }

    pub fn join(&self, target: &Target) -> Option<Grant> {
        self.state.lock().pool.join(target)
    }

    pub fn stand(self: &Arc<Self>, target: &Target) -> Grant {
        self.update(|state| state.pool.stand(now(), target))
    }

    /// Adds a waiter. Its answer is sent under the lock, so it is there or never comes once
    /// [`Self::cancel`] has returned.
    pub fn want(self: &Arc<Self>, target: Target) -> (WaiterId, oneshot::Receiver<Answer>) {
        let (sender, receiver) = oneshot::channel();
        self.update(|state| {
            state.last_waiter += 1;
            let id = state.last_waiter;
            if !self.context.stop.is_cancelled() {
                state.answers.insert(id, sender);
                state.pool.handle(now(), Event::Want(id, target));
            }
            (id, receiver)
        })
    }

    pub fn cancel(self: &Arc<Self>, id: WaiterId) {
        self.update(|state| {
            state.answers.remove(&id);
            state.pool.handle(now(), Event::Cancel(id));
        });
    }

    /// Hangs up on every waiter.
    pub fn close(&self) {
        self.state.lock().answers.clear();
    }

    fn update<R>(self: &Arc<Self>, edit: impl FnOnce(&mut State) -> R) -> R {
        let state = &mut *self.state.lock();
        let result = edit(state);
        while let Some(action) = state.pool.next_action() {
            self.perform(state, action);
        }
        if let Some(deadline) = state.pool.next_deadline().map(Instant::from_std)
            && state.alarm.is_none_or(|alarm| deadline < alarm)
        {
            state.alarm = Some(deadline);
            self.sooner.notify_one();
        }
        result
    }

    fn perform(self: &Arc<Self>, state: &mut State, action: Action) {
        match action {
            Action::Dial(id, node) => {
                let (commands, inbox) = mpsc::unbounded_channel();
                let close = CancellationToken::new();
                let task = link::run(self.clone(), id, node, inbox, close.clone());
                self.context.spawn(task);
                let _close = close.drop_guard();
                state.links.insert(id, LinkHandle { commands, _close });
            }
            Action::Send(id, command) => {
                if let Some(link) = state.links.get(&id) {
                    // The task is gone only after shutdown.
                    let _ = link.commands.send(command);
                }
            }
            Action::Close(id) => drop(state.links.remove(&id)),
            Action::Answer(id, answer) => {
                if let Err(problem) = &answer
                    && problem.code == Code::SubscribeTimeout
                {
                    self.context
                        .journal
                        .report(IncidentKind::SubscribeTimeout, problem);
                }
                if let Some(sender) = state.answers.remove(&id) {
                    // A waiter cancels before it drops its receiver.
                    let _ = sender.send(answer);
                }
            }
            Action::Interrupted(target) => self.sink.interrupted(&target),
            Action::Restored(target) => self.sink.restored(&target),
            Action::Ended(target) => self.sink.ended(&target),
            Action::Refusal(problem) => self
                .context
                .journal
                .report(IncidentKind::UpstreamRefused, &problem),
            Action::Rediscover => self.context.atlas.doubt(),
        }
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let alarm = self.update(|state| {
                state.pool.handle(now(), Event::Time);
                state.alarm = state.pool.next_deadline().map(Instant::from_std);
                state.alarm
            });
            match alarm {
                Some(alarm) => drop(timeout_at(alarm, self.sooner.notified()).await),
                None => self.sooner.notified().await,
            }
        }
    }
}

fn now() -> std::time::Instant {
    Instant::now().into_std()
}
