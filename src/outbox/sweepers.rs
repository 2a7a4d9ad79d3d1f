//! The tasks that write queued frames to sockets, and the brake that they put on publishers.
//!
//! When the sweepers fall behind it is no client's fault, so none is closed: publishers wait.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Frame, Outbox, QueueLimits, budget::Budget};

/// Sockets taken from the crowd between yields. Publishes arrive during a yield, so under load each
/// socket's batch grows with no timer. Few, since a publish through Redis needs several yields.
const CROWD_PER_TURN: usize = 8;

/// Sockets taken from the express lane: enough to keep up with the publishes of one yield, since
/// waiting would add little to these sockets' batches.
const EXPRESS_PER_TURN: usize = 128;

/// A mailing to at most this many clients takes the express lane, so that a quiet channel does not
/// wait behind a crowded one.
const EXPRESS_AUDIENCE: usize = 32;

/// The most that may be published while a listed outbox waits, in bytes.
const MAX_BACKLOG: usize = 1 << 20;

/// This many deliveries weigh as much as a byte, which bounds the queues' own memory.
const DELIVERIES_PER_BYTE: usize = 4;

pub struct Sweepers {
    pub budget: Arc<Budget>,
    pub(super) limits: QueueLimits,
    max_backlog: u64,
    lanes: Mutex<Lanes>,
    behind: AtomicBool,
    work: Notify,
    caught_up: Notify,
    /// Lets waiting publishers through in the order in which they came.
    turnstile: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Lanes {
    express: VecDeque<Listing>,
    crowd: VecDeque<Listing>,
    /// The weight of every mailing so far: the clock by which backlog is measured.
    mailed: u64,
    /// `mailed` at the latest turn. Stalled clients are never listed, but their tasks need a
    /// chance to run too, so publishers stop for a turn even when the lanes are empty.
    last_turn: u64,
}

struct Listing {
    outbox: Arc<Outbox>,
    /// [`Lanes::mailed`] when it was listed.
    since: u64,
}

impl Lanes {
    fn backlog(&self) -> u64 {
        let fronts = [self.express.front(), self.crowd.front()];
        let listed = fronts.into_iter().flatten().map(|listing| listing.since);
        self.mailed - listed.fold(self.last_turn, u64::min)
    }

    fn is_empty(&self) -> bool {
        self.express.is_empty() && self.crowd.is_empty()
    }
}

impl Sweepers {
    pub fn new(limits: QueueLimits) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(limits.total_queue),
            limits,
            // A backlog alone must never fill a client's queue.
            max_backlog: MAX_BACKLOG.min(limits.client_queue / 4) as u64,
            lanes: Mutex::default(),
            behind: AtomicBool::new(false),
            work: Notify::new(),
            caught_up: Notify::new(),
            turnstile: tokio::sync::Mutex::new(()),
        })
    }

    pub fn mailing(&self) -> Mailing<'_> {
        Mailing {
            sweepers: self,
            to_list: Vec::new(),
            bytes: 0,
            deliveries: 0,
        }
    }

    pub fn is_behind(&self) -> bool {
        self.behind.load(Relaxed)
    }

    /// Waits while the sweepers are behind. They never wait for a client, so neither does this.
    pub async fn room(&self) {
        if self.is_behind() {
            let _first_in_line = self.turnstile.lock().await;
            let caught_up = self.caught_up.notified();
            if self.is_behind() {
                caught_up.await;
            }
        }
    }

    /// One sweeper's life. Run one for each worker thread.
    pub async fn run(self: Arc<Self>) {
        let mut turn = Vec::with_capacity(EXPRESS_PER_TURN + CROWD_PER_TURN);
        loop {
            self.work.notified().await;
            loop {
                tokio::task::yield_now().await;
                let more = self.take_turn(&mut turn);
                for listing in turn.drain(..) {
                    listing.outbox.sweep();
                }
                if !more {
                    break;
                }
            }
        }
    }

    /// Returns whether any outbox is still listed.
    fn take_turn(&self, turn: &mut Vec<Listing>) -> bool {
        let lanes = &mut *self.lanes.lock();
        for (lane, most) in [
            (&mut lanes.express, EXPRESS_PER_TURN),
            (&mut lanes.crowd, CROWD_PER_TURN),
        ] {
            turn.extend(lane.drain(..lane.len().min(most)));
        }
        lanes.last_turn = lanes.mailed;
        if self.is_behind() && lanes.backlog() <= self.max_backlog {
            self.behind.store(false, Relaxed);
            self.caught_up.notify_waiters();
        }
        if !lanes.is_empty() {
            self.work.notify_one();
        }
        !lanes.is_empty()
    }
}

/// Queues one message's frames, and hands their outboxes to the sweepers when dropped.
pub struct Mailing<'a> {
    sweepers: &'a Sweepers,
    to_list: Vec<Arc<Outbox>>,
    bytes: usize,
    deliveries: usize,
}

impl Mailing<'_> {
    pub fn send<'o>(&mut self, outboxes: impl IntoIterator<Item = &'o Arc<Outbox>>, frame: &Frame) {
        self.bytes += frame.size();
        for outbox in outboxes {
            self.deliveries += 1;
            if outbox.push(frame) {
                self.to_list.push(outbox.clone());
            }
        }
    }
}

impl Drop for Mailing<'_> {
    fn drop(&mut self) {
        if self.deliveries == 0 {
            return;
        }
        let sweepers = self.sweepers;
        let listed = !self.to_list.is_empty();
        let mut lanes = sweepers.lanes.lock();
        let since = lanes.mailed;
        let lane = match self.deliveries {
            ..=EXPRESS_AUDIENCE => &mut lanes.express,
            _ => &mut lanes.crowd,
        };
        lane.extend((self.to_list.drain(..)).map(|outbox| Listing { outbox, since }));
        lanes.mailed += (self.bytes + self.deliveries / DELIVERIES_PER_BYTE) as u64;
        let behind = lanes.backlog() > sweepers.max_backlog;
        if behind {
            sweepers.behind.store(true, Relaxed);
        }
        drop(lanes);
        if listed || behind {
            sweepers.work.notify_one();
        }
    }
}
