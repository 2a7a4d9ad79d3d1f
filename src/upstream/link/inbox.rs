//! Hands one connection's messages to the sink, and holds them while the sink is congested.
//!
//! Left in Redis's buffer, a busy target's backlog would stand before every other target's
//! messages. Here each target has its own queue, and the queues take turns.

use std::{
    collections::{HashMap, VecDeque},
    future::pending,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::task::yield_now;

use crate::{
    target::{Kind, Target},
    upstream::{Sink, wire::Message},
};

/// The most that all connections hold together, besides one message each.
const MAX_HELD_BYTES: usize = 64 << 20;

/// What holding a message takes besides its bytes, allowing for spare capacity and for a queue.
const OVERHEAD: usize = 128;

/// After this many deliveries, about a millisecond's work, the connection reads ahead. With several
/// cores the sink may never be congested, and the backlog would stay in Redis.
const DELIVERIES_PER_TURN: u64 = 32_768;
const MESSAGE_AS_DELIVERIES: u64 = 16;

pub struct Inbox<'a> {
    sink: &'a dyn Sink,
    /// What all connections hold.
    held_bytes: &'a AtomicUsize,
    /// Ends when the sink takes messages again. Nothing is held without it.
    relief: Option<BoxFuture<'a, ()>>,
    deliveries_this_turn: u64,
    queues: HashMap<Target, VecDeque<Held<'a>>>,
    /// The keys of `queues`, in the order of their turns.
    turns: VecDeque<Target>,
}

struct Held<'a> {
    channel: Box<[u8]>,
    payload: Option<Box<[u8]>>,
    weight: usize,
    held_bytes: &'a AtomicUsize,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.held_bytes.fetch_sub(self.weight, Relaxed);
    }
}

impl<'a> Inbox<'a> {
    pub fn new(sink: &'a dyn Sink, held_bytes: &'a AtomicUsize) -> Self {
        Self {
            sink,
            held_bytes,
            relief: None,
            deliveries_this_turn: 0,
            queues: HashMap::new(),
            turns: VecDeque::new(),
        }
    }

    /// Waits only while too much is held.
    pub async fn receive(&mut self, message: &Message<'_>) {
        // The name is one that was subscribed to, so it is UTF-8.
        let Ok(name) = str::from_utf8(message.name) else {
            return;
        };
        // Sentinels talk to each other here, and a pattern must not show browsers their addresses.
        if message.channel.starts_with(b"__sentinel__:") {
            return;
        }
        while self.relief.is_some() && self.held_bytes.load(Relaxed) >= MAX_HELD_BYTES {
            self.resume().await;
        }
        if self.relief.is_none() {
            self.deliver(message.kind, name, message.channel, message.payload);
        } else if let Ok(target) = Target::new(message.kind, name) {
            self.hold(target, message);
        }
    }

    /// Waits until congestion ends, and delivers until it begins again. Never ends if there is
    /// none. Safe to cancel.
    pub async fn resume(&mut self) {
        match &mut self.relief {
            Some(relief) => relief.await,
            None => pending().await,
        }
        (self.relief, self.deliveries_this_turn) = (None, 0);
        while self.relief.is_none()
            && let Some((target, held)) = self.next_in_turn()
        {
            let payload = held.payload.as_deref();
            self.deliver(target.kind, &target.name, &held.channel, payload);
        }
    }

    /// For a target whose holders are about to get a gap, which no older message may follow.
    pub fn forget(&mut self, target: &Target) {
        if self.queues.remove(target).is_some() {
            self.turns.retain(|other| other != target);
        }
    }

    fn deliver(&mut self, kind: Kind, name: &str, channel: &[u8], payload: Option<&[u8]>) {
        // Even a message for nobody takes time, to record it.
        self.deliveries_this_turn += MESSAGE_AS_DELIVERIES;
        match payload {
            Some(payload) => {
                self.deliveries_this_turn += self.sink.message(kind, name, channel, payload)
            }
            None => self.sink.oversized(kind, name, channel),
        }
        let turn_is_over = self.deliveries_this_turn >= DELIVERIES_PER_TURN;
        let pause = || turn_is_over.then(|| yield_now().boxed());
        self.relief = self.sink.congestion().or_else(pause);
    }

    fn hold(&mut self, target: Target, message: &Message<'_>) {
        let weight = OVERHEAD + message.channel.len() + message.payload.map_or(0, <[u8]>::len);
        self.held_bytes.fetch_add(weight, Relaxed);
        let queue = self.queues.entry(target).or_insert_with_key(|target| {
            self.turns.push_back(target.clone());
            VecDeque::new()
        });
        queue.push_back(Held {
            channel: message.channel.into(),
            payload: message.payload.map(Box::from),
            weight,
            held_bytes: self.held_bytes,
        });
    }

    fn next_in_turn(&mut self) -> Option<(Target, Held<'a>)> {
        let target = self.turns.pop_front()?;
        let queue = self.queues.get_mut(&target)?;
        let held = queue.pop_front()?;
        if queue.is_empty() {
            self.queues.remove(&target);
        } else {
            self.turns.push_back(target.clone());
        }
        Some((target, held))
    }
}

#[cfg(test)]
mod tests;
