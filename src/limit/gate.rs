//! One route's limit at work: waiting for a turn, and the permit that ends it.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::{
    Share,
    queue::{Lane, Queue, Ticket},
    refusal::{Cause, Refusal},
    settings::{Route, Rule},
    stats::{Histograms, RouteStats, Tally},
};
use crate::{
    journal::{IncidentKind, Journal},
    problem::Problem,
};

pub struct Gate {
    route: Route,
    state: Mutex<State>,
    /// In the order of their lanes.
    shares: Arc<[Share]>,
    journal: Arc<Journal>,
    pub histograms: Histograms,
}

struct State {
    rule: Rule,
    queue: Queue<oneshot::Sender<()>>,
    failed: u64,
    rejected: u64,
    /// One for each call that got a permit.
    waits: Tally,
    runs: Tally,
}

impl State {
    fn wake_waiters(&mut self) {
        while let Some(waiter) = self.queue.admit_next() {
            // A waiter that is just leaving learns from the queue that it was admitted.
            let _ = waiter.send(());
        }
    }
}

enum Arrival<'a> {
    Admitted,
    Queued(Waiter<'a>),
    Refused(Refusal<'a>),
}

impl Gate {
    pub(super) fn new(
        route: Route,
        rule: Rule,
        shares: Arc<[Share]>,
        journal: Arc<Journal>,
    ) -> Self {
        let caps = shares.iter().map(|share| share.max_active);
        Self {
            route,
            state: Mutex::new(State {
                rule,
                queue: Queue::new(rule.settings.max_active, caps),
                failed: 0,
                rejected: 0,
                waits: Tally::default(),
                runs: Tally::default(),
            }),
            shares,
            journal,
            histograms: Histograms::new(),
        }
    }

    pub async fn enter(self: &Arc<Self>, lane: Lane) -> Result<Permit, Problem> {
        let waiting = match self.arrive(lane) {
            Arrival::Admitted => return Ok(self.permit(lane, Duration::ZERO)),
            Arrival::Refused(refusal) => return Err(self.report(&refusal)),
            // Boxed, so that the many callers who never wait carry no timer in their futures.
            Arrival::Queued(waiter) => Box::pin(waiter.wait()),
        };
        waiting.await
    }

    pub(super) fn set_rule(&self, rule: Rule) {
        let mut state = self.state.lock();
        state.rule = rule;
        state.queue.set_max_active(rule.settings.max_active);
        state.wake_waiters();
    }

    pub fn stats(&self) -> RouteStats {
        let state = self.state.lock();
        let settings = state.rule.settings;
        RouteStats {
            active: state.queue.load().active,
            max_active: settings.max_active,
            waiting: state.queue.waiting(),
            max_waiting: settings.max_waiting,
            timeout_ms: settings.timeout.0.as_millis() as u64,
            origin: state.rule.max_active_origin,
            total: state.waits.count,
            failed: state.failed,
            rejected: state.rejected,
            wait: state.waits.times(),
            run: state.runs.times(),
        }
    }

    fn arrive(self: &Arc<Self>, lane: Lane) -> Arrival<'_> {
        let mut state = self.state.lock();
        if state.queue.try_start(lane) {
            state.waits.add(Duration::ZERO);
            return Arrival::Admitted;
        }
        let settings = state.rule.settings;
        let timeout = settings.timeout.0;
        let cause = if timeout.is_zero() {
            let elapsed = Duration::ZERO;
            Cause::TimedOut { elapsed, timeout }
        } else if state.queue.rivals(lane) >= settings.max_waiting {
            Cause::QueueFull
        } else {
            let (waker, woken) = oneshot::channel();
            return Arrival::Queued(Waiter {
                gate: self,
                ticket: state.queue.join(lane, waker),
                woken,
                since: Instant::now(),
                timeout,
                settled: false,
            });
        };
        Arrival::Refused(self.refuse(&mut state, lane, cause))
    }

    /// For a call that the queue has started. Its wait has been tallied.
    fn permit(self: &Arc<Self>, lane: Lane, waited: Duration) -> Permit {
        self.histograms.wait.observe(waited.as_secs_f64());
        Permit {
            gate: self.clone(),
            lane,
            since: Instant::now(),
            succeeded: false,
        }
    }

    /// Takes down the facts under the lock. They are worded outside it.
    fn refuse(&self, state: &mut State, lane: Lane, cause: Cause) -> Refusal<'_> {
        state.rejected += 1;
        let lane_load = state.queue.lane_load(lane);
        let (share, load) = match lane_load.room() {
            // The common lane always has room.
            0 => (Some(&self.shares[lane - 1]), lane_load),
            _ => (None, state.queue.load()),
        };
        Refusal {
            route: self.route,
            rule: state.rule,
            share,
            load,
            cause,
        }
    }

    fn report(&self, refusal: &Refusal) -> Problem {
        let problem = refusal.problem();
        self.journal.report(IncidentKind::ActiveLimit, &problem);
        problem
    }
}

/// A place in the queue, given up when dropped.
struct Waiter<'a> {
    gate: &'a Arc<Gate>,
    ticket: Ticket,
    woken: oneshot::Receiver<()>,
    since: Instant,
    timeout: Duration,
    settled: bool,
}

impl Waiter<'_> {
    async fn wait(mut self) -> Result<Permit, Problem> {
        // A turn can come just as time runs out, so the queue says which came first.
        let _ = timeout_at(self.since + self.timeout, &mut self.woken).await;
        let (gate, lane, timeout) = (self.gate, self.ticket.lane, self.timeout);
        let refuse = |state: &mut State, elapsed| {
            gate.refuse(state, lane, Cause::TimedOut { elapsed, timeout })
        };
        self.settle(refuse).map_err(|refusal| gate.report(&refusal))
    }

    /// Claims the permit if the turn has come. Otherwise leaves the queue and calls `unserved`.
    fn settle<E>(&mut self, unserved: impl FnOnce(&mut State, Duration) -> E) -> Result<Permit, E> {
        self.settled = true;
        let waited = self.since.elapsed();
        let mut state = self.gate.state.lock();
        if state.queue.leave(self.ticket) {
            return Err(unserved(&mut state, waited));
        }
        state.waits.add(waited);
        drop(state);
        Ok(self.gate.permit(self.ticket.lane, waited))
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if !self.settled {
            // Dropping a permit that came too late passes the turn on.
            drop(self.settle(|_, _| ()));
        }
    }
}

/// One call's turn on a route, which ends when this is dropped. Keep it with the work, not with
/// the caller, who may hang up first.
#[must_use = "the turn ends when the permit is dropped"]
pub struct Permit {
    gate: Arc<Gate>,
    lane: Lane,
    since: Instant,
    succeeded: bool,
}

impl Permit {
    /// Ends the turn. One that ends any other way counts as failed.
    pub fn succeed(mut self) {
        self.succeeded = true;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let ran = self.since.elapsed();
        self.gate.histograms.run.observe(ran.as_secs_f64());
        let mut state = self.gate.state.lock();
        state.runs.add(ran);
        state.failed += u64::from(!self.succeeded);
        state.queue.finish(self.lane);
        state.wake_waiters();
    }
}
