//! What a client has under way between commands.
//!
//! It all runs in the client's own task, so once something is cancelled it sends nothing more.

use std::{
    collections::{HashMap, VecDeque},
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture, abortable},
    stream::FuturesUnordered,
};

use super::waiting::Waiting;
use crate::{
    gateway::{Outcome, Receipt, Supply},
    problem::Problem,
    protocol::CommandId,
    target::Target,
};

pub enum Event {
    /// A subscribe's wait for Redis is over.
    Supplied(Target, Result<Supply, Problem>),
    Published(CommandId, Target, Outcome),
    /// Redis may have taken a subscription away.
    Nudged,
    Expired,
}

/// The publishes that are with Redis, to be answered in this order.
pub type InFlight = VecDeque<(CommandId, Target, Receipt)>;

#[derive(Default)]
pub struct Errands {
    running: FuturesUnordered<Abortable<BoxFuture<'static, Option<Event>>>>,
    /// Of those that finished while the client was busy.
    postponed: VecDeque<Event>,
    /// The subscribes that wait for Redis. Boxed, since half of a map can be empty.
    pub waiting: HashMap<Target, Box<Waiting>>,
    /// What the commands deferred behind those weigh.
    pub deferred_bytes: usize,

    pub publishes: InFlight,
}

/// Cancels an errand when dropped.
pub struct Leash(AbortHandle);

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Errands {
    pub fn start(&mut self, errand: impl Future<Output = Option<Event>> + Send + 'static) -> Leash {
        let (errand, handle) = abortable(errand.boxed());
        self.running.push(errand);
        Leash(handle)
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
            && self.postponed.is_empty()
            && self.waiting.is_empty()
            && self.publishes.is_empty()
    }

    pub fn poll(&mut self, context: &mut Context) -> Poll<Event> {
        if let Some((_, _, receipt)) = self.publishes.front_mut()
            && let Poll::Ready(outcome) = receipt.poll_unpin(context)
            && let Some((id, target, _)) = self.publishes.pop_front()
        {
            return Poll::Ready(Event::Published(id, target, outcome));
        }
        match self.postponed.pop_front() {
            Some(event) => Poll::Ready(event),
            None => self.poll_running(context),
        }
    }

    fn poll_running(&mut self, context: &mut Context) -> Poll<Event> {
        while let Poll::Ready(Some(finished)) = self.running.poll_next_unpin(context) {
            if let Ok(Some(event)) = finished {
                return Poll::Ready(event);
            }
        }
        Poll::Pending
    }
}

/// Keeps the errands going while `wait` holds the client up, since they hold permits and have
/// deadlines. Their events are kept for afterwards.
pub fn meanwhile<F: Future>(
    errands: &mut Option<Box<Errands>>,
    mut wait: Pin<&mut F>,
) -> impl Future<Output = F::Output> {
    poll_fn(move |context| {
        let outcome = wait.as_mut().poll(context);
        if let (Poll::Pending, Some(errands)) = (&outcome, &mut *errands) {
            while let Poll::Ready(event) = errands.poll_running(context) {
                errands.postponed.push_back(event);
            }
        }
        outcome
    })
}
