//! Takes a message, from a local publish or from Redis, through history to its subscribers.
//!
//! Locks are taken in one order: the Redis pool, a history log, the broker, an outbox.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::{
    broker::{Audience, Broker},
    history::{History, Rule},
    outbox::{Frame, Sweepers},
    protocol::{Body, GapReason, Message, ServerFrame},
    target::{Kind, Target},
    upstream::Sink,
};

pub struct Router {
    pub broker: Broker,
    pub history: History,
    pub sweepers: Arc<Sweepers>,
}

impl Router {
    /// With no Redis. Returns how many subscriptions the message reached.
    pub fn publish(&self, target: &Target, body: &Body) -> u64 {
        let channel = target.name.as_bytes();
        let audience = match target.kind {
            Kind::Channel => Audience::Matching(channel),
            kind => Audience::Exactly(kind, &target.name),
        };
        self.deliver(self.history.serving(target), audience, channel, body)
    }

    fn deliver(
        &self,
        rule: Option<&Arc<Rule>>,
        audience: Audience,
        channel: &[u8],
        body: &Body,
    ) -> u64 {
        let mut log = rule.map(|rule| rule.log());
        let cursor = log.as_mut().map(|log| log.record(channel, Some(body)));
        self.broker.deliver(
            audience,
            Message {
                channel,
                body,
                cursor,
            },
        )
    }

    /// Who a message on one of our subscriptions in Redis is for, and the rule that records it.
    fn addressees<'a>(
        &self,
        kind: Kind,
        name: &'a str,
        channel: &'a [u8],
    ) -> (Option<&Arc<Rule>>, Audience<'a>) {
        match self.history.standing_on(kind, name) {
            Some(rule) => (Some(rule), Audience::MatchingRecorded(channel)),
            None => (None, Audience::Exactly(kind, name)),
        }
    }

    /// Tells all who depend on one of our subscriptions in Redis that its flow was broken.
    fn report_break(&self, target: &Target, notice: impl Fn(&Target) -> Frame) {
        let Some(rule) = self.history.standing_on(target.kind, &target.name) else {
            return (self.broker).tell(Audience::Exactly(target.kind, &target.name), notice);
        };
        let mut log = rule.log();
        log.clear();
        self.broker
            .tell_recorded(|target| rule.serves(target), notice);
    }
}

impl Sink for Router {
    fn message(&self, kind: Kind, name: &str, channel: &[u8], payload: &[u8]) -> u64 {
        let (rule, audience) = self.addressees(kind, name, channel);
        self.deliver(rule, audience, channel, &Body::encode(payload))
    }

    fn oversized(&self, kind: Kind, name: &str, channel: &[u8]) {
        let (rule, audience) = self.addressees(kind, name, channel);
        let mut log = rule.map(|rule| rule.log());
        if let Some(log) = &mut log {
            log.record(channel, None);
        }
        self.broker
            .tell(audience, |target| gap(target, GapReason::TooLarge));
    }

    fn congestion(&self) -> Option<BoxFuture<'_, ()>> {
        (self.sweepers.is_behind()).then(|| Box::pin(self.sweepers.room()) as _)
    }

    fn interrupted(&self, target: &Target) {
        self.report_break(target, |target| {
            ServerFrame::Interrupted { target }.encode()
        });
    }

    fn restored(&self, target: &Target) {
        self.report_break(target, |target| gap(target, GapReason::Upstream));
    }

    fn ended(&self, target: &Target) {
        self.broker.evict(target);
    }
}

pub fn gap(target: &Target, reason: GapReason) -> Frame {
    ServerFrame::Gap { target, reason }.encode()
}
