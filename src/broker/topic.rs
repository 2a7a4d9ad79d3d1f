//! One target, and how a message reaches its subscribers.

use super::subscribers::{Subscriber, Subscribers};
use crate::{
    outbox::{Frame, Mailing},
    protocol::Message,
    target::Kind,
};

pub struct Topic {
    pub subscribers: Subscribers,
    /// Served by a history rule, so its messages carry cursors.
    pub recorded: bool,
}

impl Topic {
    pub fn new(recorded: bool) -> Self {
        Self {
            subscribers: Subscribers::None,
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
            .all()
            .iter()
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
        self.subscribers.count() as u64
    }

    pub fn tell(&self, mailing: &mut Mailing, notice: &Frame) {
        let subscribers = self.subscribers.all().iter();
        (subscribers
            .clone()
            .flat_map(|subscriber| &subscriber.throttle))
        .for_each(|throttle| throttle.flush());
        mailing.send(subscribers.map(|subscriber| &subscriber.outbox), notice);
    }
}
