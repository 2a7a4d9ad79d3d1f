//! One target's subscribers.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Throttle;
use crate::{
    outbox::{Frame, Mailing, Outbox},
    protocol::Message,
    target::Kind,
};

pub struct Subscriber {
    pub outbox: Arc<Outbox>,
    pub throttle: Option<Arc<Throttle>>,
    /// Its messages come from history for now. It still hears of interruptions and gaps.
    pub replaying: bool,
}

pub struct Topic {
    /// By client id.
    pub subscribers: IndexMap<u64, Subscriber>,
    /// Served by a history rule, so its messages carry cursors.
    pub recorded: bool,
}

impl Topic {
    pub fn new(recorded: bool) -> Self {
        Self {
            // Many channels never have a second subscriber.
            subscribers: IndexMap::with_capacity(1),
            recorded,
        }
    }

    /// Returns how many subscribers there are.
    pub fn deliver(&self, mailing: &mut Mailing, kind: Kind, name: &str, message: Message) -> u64 {
        let message = Message {
            cursor: message.cursor.filter(|_| self.recorded),
            ..message
        };
        let direct = self
            .subscribers
            .values()
            .filter_map(|subscriber| match subscriber {
                Subscriber {
                    replaying: true, ..
                } => None,
                Subscriber {
                    throttle: Some(throttle),
                    ..
                } => {
                    throttle.offer(&message);
                    None
                }
                Subscriber { outbox, .. } => Some(outbox),
            });
        mailing.send(direct, &message.frame(kind, name));
        self.subscribers.len() as u64
    }

    pub fn tell(&self, mailing: &mut Mailing, notice: &Frame) {
        let subscribers = self.subscribers.values();
        (subscribers
            .clone()
            .flat_map(|subscriber| &subscriber.throttle))
        .for_each(|throttle| throttle.flush());
        mailing.send(subscribers.map(|subscriber| &subscriber.outbox), notice);
    }
}
