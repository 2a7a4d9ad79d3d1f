//! The memory that all stalled clients' queues may hold together.
//!
//! Other queues need no account: the sweepers' backlog bounds them.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Outbox;

const BETWEEN_ROUNDS: Duration = Duration::from_millis(2);

pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    overdrawn: Notify,
    /// The payloads that are charged for, by address and length.
    payloads: Mutex<HashMap<(usize, usize), Weak<PayloadCharge>>>,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            overdrawn: Notify::new(),
            payloads: Mutex::default(),
        })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(super) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge {
            budget: self.clone(),
            bytes: 0,
        };
        charge.add(bytes);
        charge
    }

    /// One charge for `payload`, however many frames share it. Keep the payload alive as long.
    pub(super) fn charge_payload(self: &Arc<Self>, payload: &[u8]) -> Arc<PayloadCharge> {
        let key = (payload.as_ptr().addr(), payload.len());
        let mut payloads = self.payloads.lock();
        let known = payloads.entry(key).or_default();
        known.upgrade().unwrap_or_else(|| {
            let charge = self.charge(payload.len());
            let new = Arc::new(PayloadCharge { key, charge });
            *known = Arc::downgrade(&new);
            new
        })
    }

    /// Whenever the budget is overdrawn, closes stalled clients, furthest behind first.
    pub async fn enforce(&self, everyone: impl Fn() -> Vec<Arc<Outbox>>) {
        // Some way below the limit, so that the next frame does not start another round.
        let goal = self.limit - self.limit / 8;
        loop {
            self.overdrawn.notified().await;
            if self.used() <= self.limit {
                continue;
            }
            let mut stalled: Vec<_> = (everyone().into_iter())
                .filter_map(|outbox| Some((outbox.stalled_bytes()?, outbox)))
                .collect();
            stalled.sort_by_key(|(bytes, _)| *bytes);
            // Each keeps the frame being written, for the sake of a close code, if that can be afforded.
            for shed in [Outbox::shed, Outbox::cut_off] {
                let furthest_first = stalled.iter().rev().take_while(|_| self.used() > goal);
                furthest_first.for_each(|(_, outbox)| shed(outbox));
            }
            // Those clients need a turn to leave, and the next round looks at everyone again.
            tokio::time::sleep(BETWEEN_ROUNDS).await;
        }
    }
}

/// Bytes that count against the budget until this is dropped.
pub(super) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.budget.used.fetch_add(bytes, Relaxed) + bytes > self.budget.limit {
            self.budget.overdrawn.notify_one();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

pub(super) struct PayloadCharge {
    key: (usize, usize),
    charge: Charge,
}

impl Drop for PayloadCharge {
    fn drop(&mut self) {
        let mut payloads = self.charge.budget.payloads.lock();
        // Another frame may have charged for the payload anew by now.
        if (payloads.get(&self.key)).is_some_and(|known| known.strong_count() == 0) {
            payloads.remove(&self.key);
        }
    }
}
