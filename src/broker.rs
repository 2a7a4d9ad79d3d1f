//! Who on this gateway is subscribed to what, and the fan-out of a message to them.

mod patterns;
mod search;
mod subscribers;
mod throttle;
mod topic;

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    outbox::{Frame, Sweepers},
    problem::{Code, Problem},
    protocol::Message,
    target::{Kind, Name, Target},
};
use patterns::PatternIndex;
pub use search::Ranking;
pub use subscribers::Subscriber;
pub use throttle::Throttle;
use topic::Topic;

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

/// Which targets' subscribers are meant.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// One target's. Redis has already matched the patterns, and sends a copy for each.
    Exactly(Kind, &'a str),
    /// A channel's, and those of each pattern that matches it.
    Matching(&'a [u8]),
    /// The same, but only where a history rule serves them.
    MatchingRecorded(&'a [u8]),
}

#[derive(Serialize, ToSchema)]
pub struct BrokerStats {
    pub channels: usize,
    pub patterns: usize,
    pub shards: usize,
    pub subscriptions: usize,
    /// Messages published through this gateway.
    pub published: u64,
    /// Messages passed to subscriptions, one for each.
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

    /// Whether [`Self::join`] would succeed now.
    pub fn check_room_for(&self, target: &Target) -> Result<(), Problem> {
        match target.kind {
            Kind::Pattern => self.topics.lock().check_room_for(target, self.max_patterns),
            Kind::Channel | Kind::Shard => Ok(()),
        }
    }

    /// Subscribes, and queues `greetings` in the same step: no message comes before them, and none
    /// published after them is missed.
    pub fn join(
        &self,
        target: &Target,
        recorded: bool,
        subscriber: Subscriber,
        greetings: impl IntoIterator<Item = Frame>,
    ) -> Result<(), Problem> {
        let topics = &mut *self.topics.lock();
        topics.check_room_for(target, self.max_patterns)?;
        for frame in greetings {
            subscriber.outbox.send(frame);
        }
        let entry = topics.by_kind[target.kind as usize].entry(target.name.clone());
        let topic = entry.or_insert_with(|| {
            if target.kind == Kind::Pattern {
                topics.patterns.insert(target.name.clone());
            }
            Topic::new(recorded)
        });
        if topic.subscribers.insert(subscriber) {
            topics.subscriptions += 1;
        }
        Ok(())
    }

    pub fn end_replay(&self, target: &Target, client: u64) {
        let mut topics = self.topics.lock();
        let topic = topics.by_kind[target.kind as usize].get_mut(&target.name);
        if let Some(subscriber) = topic.and_then(|topic| topic.subscribers.get_mut(client)) {
            subscriber.replaying = false;
        }
    }

    pub fn leave(&self, target: &Target, client: u64) {
        let topics = &mut *self.topics.lock();
        let Some(topic) = topics.by_kind[target.kind as usize].get_mut(&target.name) else {
            return;
        };
        if topic.subscribers.remove(client) {
            topics.subscriptions -= 1;
        }
        if topic.subscribers.count() == 0 {
            topics.remove(target);
        }
    }

    /// Removes all of a target's subscribers, and nudges each to notice.
    pub fn evict(&self, target: &Target) {
        let Some(topic) = self.topics.lock().remove(target) else {
            return;
        };
        for subscriber in topic.subscribers.all() {
            subscriber.outbox.nudge();
        }
    }

    /// Returns how many subscriptions the message reached.
    pub fn deliver(&self, audience: Audience, message: Message) -> u64 {
        let mut mailing = self.sweepers.mailing();
        let mut topics = self.topics.lock();
        let mut receivers = 0;
        topics.visit(audience, |kind, name, topic| {
            receivers += topic.deliver(&mut mailing, kind, name, message);
        });
        topics.delivered += receivers;
        receivers
    }

    /// Sends each target's subscribers the notice made for it.
    pub fn tell(&self, audience: Audience, notice: impl Fn(&Target) -> Frame) {
        let mut mailing = self.sweepers.mailing();
        self.topics.lock().visit(audience, |kind, name, topic| {
            let name = name.clone();
            topic.tell(&mut mailing, &notice(&Target { kind, name }));
        });
    }

    /// The same for every recorded target that `is_meant`.
    pub fn tell_recorded(
        &self,
        is_meant: impl Fn(&Target) -> bool,
        notice: impl Fn(&Target) -> Frame,
    ) {
        let mut mailing = self.sweepers.mailing();
        let topics = self.topics.lock();
        for (kind, of_kind) in Kind::ALL.into_iter().zip(&topics.by_kind) {
            for (name, topic) in of_kind.iter().filter(|(_, topic)| topic.recorded) {
                let target = Target {
                    kind,
                    name: name.clone(),
                };
                if is_meant(&target) {
                    topic.tell(&mut mailing, &notice(&target));
                }
            }
        }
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
    fn get(&self, target: &Target) -> Option<&Topic> {
        self.by_kind[target.kind as usize].get(&target.name)
    }

    fn visit(&self, audience: Audience, mut visitor: impl FnMut(Kind, &Name, &Topic)) {
        let only_recorded = matches!(audience, Audience::MatchingRecorded(_));
        let mut visit = |kind: Kind, name: &str| {
            if let Some((name, topic)) = self.by_kind[kind as usize].get_key_value(name)
                && (topic.recorded || !only_recorded)
            {
                visitor(kind, name, topic);
            }
        };
        match audience {
            Audience::Exactly(kind, name) => visit(kind, name),
            Audience::Matching(channel) | Audience::MatchingRecorded(channel) => {
                if let Ok(name) = str::from_utf8(channel) {
                    visit(Kind::Channel, name);
                }
                (self.patterns.matching(channel)).for_each(|pattern| visit(Kind::Pattern, pattern));
            }
        }
    }

    fn check_room_for(&self, target: &Target, max_patterns: usize) -> Result<(), Problem> {
        let patterns = self.by_kind[Kind::Pattern as usize].len();
        if target.kind == Kind::Pattern && patterns >= max_patterns && self.get(target).is_none() {
            let cause = format_args!("The gateway already holds {patterns} patterns");
            return Err(Problem::over_limit(
                Code::LimitExceeded,
                "limits.max_patterns",
                cause,
            ));
        }
        Ok(())
    }

    fn remove(&mut self, target: &Target) -> Option<Topic> {
        let topic = self.by_kind[target.kind as usize].swap_remove(&target.name)?;
        self.subscriptions -= topic.subscribers.count();
        if target.kind == Kind::Pattern {
            self.patterns.remove(&target.name);
        }
        Some(topic)
    }
}
