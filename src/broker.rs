//! Who on this gateway is subscribed to what, and the fan-out of a message to them.

mod patterns;

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    outbox::{Frame, Mailing, Outbox, Sweepers},
    problem::{Code, Problem},
    protocol::{Body, message_frame},
    target::{Kind, Name, Target},
};
use patterns::PatternIndex;

pub struct Broker {
    sweepers: Arc<Sweepers>,
    max_patterns: usize,
    /// Held for a whole fan-out, so that every subscriber sees messages in the same order.
    topics: Mutex<Topics>,
}

#[derive(Default)]
struct Topics {
    /// Indexed by [`Kind`].
    by_kind: [IndexMap<Name, Topic>; 3],
    patterns: PatternIndex,
    subscriptions: usize,
    delivered: u64,
}

/// One target's subscribers, by client id.
type Topic = IndexMap<u64, Arc<Outbox>>;

#[derive(Serialize, ToSchema)]
pub struct BrokerStats {
    pub channels: usize,
    pub patterns: usize,
    pub shards: usize,
    pub subscriptions: usize,
    /// Messages published through this gateway.
    pub published: u64,
    /// Message frames queued for clients.
    pub delivered: u64,
}

impl Broker {
    pub fn new(sweepers: Arc<Sweepers>, max_patterns: usize) -> Self {
        Self {
            sweepers,
            max_patterns,
            topics: Mutex::default(),
        }
    }

    /// Subscribes, and queues `greeting` in the same step: no message comes before it, and none
    /// published after it is missed.
    pub fn join(
        &self,
        target: &Target,
        outbox: &Arc<Outbox>,
        greeting: Frame,
    ) -> Result<(), Problem> {
        let topics = &mut *self.topics.lock();
        let of_kind = &mut topics.by_kind[target.kind as usize];
        if target.kind == Kind::Pattern && !of_kind.contains_key(&target.name) {
            if of_kind.len() >= self.max_patterns {
                return Err(Problem::over_limit(
                    Code::LimitExceeded,
                    "limits.max_patterns",
                    format_args!("The gateway already holds {} patterns", self.max_patterns),
                ));
            }
            topics.patterns.insert(target.name.clone());
        }
        // Many channels have one subscriber.
        let topic = (of_kind.entry(target.name.clone())).or_insert_with(|| Topic::with_capacity(1));
        if topic.insert(outbox.id(), outbox.clone()).is_none() {
            topics.subscriptions += 1;
        }
        outbox.send(greeting);
        Ok(())
    }

    pub fn leave(&self, target: &Target, client: u64) {
        let topics = &mut *self.topics.lock();
        let Some(topic) = topics.by_kind[target.kind as usize].get_mut(&target.name) else {
            return;
        };
        if topic.swap_remove(&client).is_some() {
            topics.subscriptions -= 1;
        }
        if topic.is_empty() {
            topics.remove(target);
        }
    }

    /// Delivers to a channel or a shard channel, and to the patterns that match a channel.
    /// Returns how many subscriptions that was.
    pub fn publish(&self, target: &Target, body: &Body) -> u64 {
        let mut mailing = self.sweepers.mailing();
        let mut topics = self.topics.lock();
        let channel = &target.name;
        topics.deliver(&mut mailing, target.kind, channel, channel, body);
        if target.kind == Kind::Channel {
            for pattern in topics.patterns.matching(channel.as_bytes()) {
                topics.deliver(&mut mailing, Kind::Pattern, pattern, channel, body);
            }
        }
        let receivers = mailing.deliveries() as u64;
        topics.delivered += receivers;
        receivers
    }

    pub fn stats(&self, published: u64) -> BrokerStats {
        let topics = self.topics.lock();
        let [channels, patterns, shards] = topics.by_kind.each_ref().map(IndexMap::len);
        BrokerStats {
            channels,
            patterns,
            shards,
            subscriptions: topics.subscriptions,
            published,
            delivered: topics.delivered,
        }
    }
}

impl Topics {
    fn deliver(&self, mailing: &mut Mailing, kind: Kind, name: &str, channel: &str, body: &Body) {
        if let Some(topic) = self.by_kind[kind as usize].get(name) {
            mailing.send(topic.values(), &message_frame(kind, name, channel, body));
        }
    }

    fn remove(&mut self, target: &Target) -> Option<Topic> {
        let topic = self.by_kind[target.kind as usize].swap_remove(&target.name)?;
        self.subscriptions -= topic.len();
        if target.kind == Kind::Pattern {
            self.patterns.remove(&target.name);
        }
        Some(topic)
    }
}
