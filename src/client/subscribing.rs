//! The subscriptions that a client holds, and the ways in which they end.

use futures_util::FutureExt;

use super::{Client, errands::Leash};
use crate::{
    gateway::{Request, Subscription, Supply},
    outbox::{Ending, Transport},
    problem::{Code, Problem},
    protocol::{CommandId, Options, ServerFrame},
    target::{Kind, Target},
};

pub struct Held {
    subscription: Subscription,
    _upkeep: Option<Leash>,
}

impl Client {
    pub fn subscribe(&mut self, id: CommandId, target: Target, options: Options) {
        if self
            .held
            .get(&target)
            .is_some_and(|held| held.subscription.is_revoked())
        {
            self.end_revoked();
        }
        if self.held.contains_key(&target) {
            // No cursor: one from now could skip what a replay or a throttle has yet to send.
            let (target, count, cursor) = (&target, self.held.len(), None);
            return self.reply(
                &id,
                &ServerFrame::Subscribed {
                    target,
                    count,
                    cursor,
                },
            );
        }
        let supply = (self.caller.may_subscribe(&target))
            .and_then(|()| self.check_room_for(&target))
            .and_then(|()| self.gateway.supply_at_once(&target));
        let outcome = match supply {
            Ok(Some(supply)) if !self.is_publishing_to(&target) => {
                self.hold(&id, &target, options, supply)
            }
            Ok(_) => return self.wait_for_redis(id, target, options),
            Err(problem) => Err(problem),
        };
        if let Err(problem) = outcome {
            self.gateway.note_cap(&problem);
            self.refuse_subscribe(&id, &target, &problem);
        }
    }

    /// An event stream cannot ask again, so after a failure that may pass it is made to reconnect.
    pub(super) fn refuse_subscribe(&self, id: &CommandId, target: &Target, problem: &Problem) {
        self.refuse(id, Some(target), problem);
        let setting = problem
            .details
            .get("setting")
            .and_then(|setting| setting.as_str());
        let is_lasting = problem.code == Code::UpstreamRefused
            || setting.is_some_and(|setting| setting.ends_with("_per_client"));
        if self.outbox.transport() == Transport::Events && !is_lasting {
            self.outbox.end(Ending::SubscribeFailed);
        }
    }

    pub(super) fn hold(
        &mut self,
        id: &CommandId,
        target: &Target,
        options: Options,
        supply: Supply,
    ) -> Result<(), Problem> {
        let request = Request {
            id,
            target,
            options,
            outbox: &self.outbox,
            count: self.held.len() + 1,
        };
        // First, so that whoever reads the answer finds the admin's list up to date.
        self.seat.show_subscriptions(request.count);
        let (subscription, upkeep) = (self.gateway.subscribe(&request, supply))
            .inspect_err(|_| self.seat.show_subscriptions(self.held.len()))?;
        let _upkeep = upkeep.map(|upkeep| self.errands().start(upkeep.map(|()| None)));
        self.held.insert(
            target.clone(),
            Box::new(Held {
                subscription,
                _upkeep,
            }),
        );
        Ok(())
    }

    /// Subscribes that still wait count too.
    fn check_room_for(&self, target: &Target) -> Result<(), Problem> {
        let limits = &self.gateway.limits;
        let full = |setting, most, what| {
            let cause = format_args!("A client may hold at most {most} {what}");
            Err(Problem::over_limit(Code::LimitExceeded, setting, cause))
        };
        let waiting = self.errands.as_ref().map(|errands| &errands.waiting);
        let most = limits.subscriptions_per_client.get();
        if self.held.len() + waiting.map_or(0, |waiting| waiting.len()) >= most {
            return full("limits.subscriptions_per_client", most, "subscriptions");
        }
        let all = self
            .held
            .keys()
            .chain(waiting.into_iter().flat_map(|waiting| waiting.keys()));
        let is_pattern = |target: &&Target| target.kind == Kind::Pattern;
        let most = limits.patterns_per_client;
        if is_pattern(&target) && all.filter(is_pattern).count() >= most {
            return full("limits.patterns_per_client", most, "patterns");
        }
        Ok(())
    }

    /// Without a target, from everything.
    pub(super) async fn unsubscribe(&mut self, id: &CommandId, target: Option<&Target>) {
        self.cancel_waiting(target).await;
        match target {
            Some(target) => drop(self.held.remove(target)),
            None => self.held.clear(),
        }
        self.report_unsubscribed(id, target, None);
    }

    pub(super) fn end_revoked(&mut self) {
        self.end_where(Code::UpstreamRefused, |_, _, held| {
            held.subscription.is_revoked()
        });
    }

    pub(super) fn end_forbidden(&mut self) {
        self.end_where(Code::Forbidden, |client, target, _| {
            client.caller.may_subscribe(target).is_err()
        });
    }

    fn end_where(&mut self, reason: Code, must_end: fn(&Self, &Target, &Held) -> bool) {
        let ending = self
            .held
            .iter()
            .filter(|(target, held)| must_end(self, target, held));
        for target in ending.map(|(target, _)| target.clone()).collect::<Vec<_>>() {
            self.held.remove(&target);
            self.report_unsubscribed(&None, Some(&target), Some(reason));
        }
    }

    fn report_unsubscribed(&self, id: &CommandId, target: Option<&Target>, reason: Option<Code>) {
        let count = self.held.len();
        self.seat.show_subscriptions(count);
        self.reply(
            id,
            &ServerFrame::Unsubscribed {
                target,
                count,
                reason,
            },
        );
    }
}
