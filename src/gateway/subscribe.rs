//! Subscribing: a supply of messages first, then a place in the broker, then any replay.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};

use super::{
    Gateway,
    catch_up::CatchUp,
    router::{Router, gap},
};
use crate::{
    access::Caller,
    broker::{Subscriber, Throttle},
    history::Replay,
    limit::Route,
    outbox::Outbox,
    problem::{Code, Problem},
    protocol::{CommandId, GapReason, Options, ServerFrame},
    target::Target,
    upstream::{Lease, LeaseState},
};

/// What keeps a target's messages coming to this gateway: a lease in Redis, or with the in-process
/// broker nothing. Boxed, so that it costs the latter next to nothing.
pub struct Supply(Option<Box<Lease>>);

/// A subscribe that may go ahead.
pub struct Request<'a> {
    pub id: &'a CommandId,
    pub target: &'a Target,
    pub options: Options,
    pub outbox: &'a Arc<Outbox>,
    /// How many subscriptions the client will hold.
    pub count: usize,
}

/// A client's hold on a target. Ends when dropped.
pub struct Subscription {
    router: Arc<Router>,
    target: Target,
    client: u64,
    supply: Supply,
}

impl Subscription {
    /// Whether Redis has taken the target away for good.
    pub fn is_revoked(&self) -> bool {
        (self.supply.0.as_ref())
            .is_some_and(|lease| lease.with_state(|state| state == LeaseState::Ended))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.router.broker.leave(&self.target, self.client);
    }
}

/// A subscription's replay and throttle, for its client to drive while it holds the subscription.
pub type Upkeep = Option<BoxFuture<'static, ()>>;

impl Gateway {
    /// The supply for `target`, unless that needs a wait for Redis.
    pub fn supply_at_once(&self, target: &Target) -> Result<Option<Supply>, Problem> {
        let Some(upstream) = &self.upstream else {
            return Ok(Some(Supply(None)));
        };
        // Spares Redis a pattern that the broker would refuse as things stand. Joining checks again.
        self.router.broker.check_room_for(target)?;
        Ok((upstream.join(self.source_of(target))).map(|lease| Supply(Some(Box::new(lease)))))
    }

    pub async fn supply(&self, target: &Target, caller: &Caller) -> Result<Supply, Problem> {
        let Some(upstream) = &self.upstream else {
            return Ok(Supply(None));
        };
        // A subscribe may have waited only for its client's publishes, and then needs no turn.
        if let Some(supply) = self.supply_at_once(target)? {
            return Ok(supply);
        }
        // Boxed, since it is large and brief, and a whole pool's worth of subscribes may wait below.
        let permit = Box::pin(self.admit(Route::Subscribe, caller)).await?;
        let lease = upstream.subscribe(self.source_of(target).clone()).await?;
        permit.succeed();
        Ok(Supply(Some(Box::new(lease))))
    }

    /// The subscription in Redis that brings `target`'s messages.
    pub(super) fn source_of<'a>(&'a self, target: &'a Target) -> &'a Target {
        (self.router.history.serving(target)).map_or(target, |rule| &rule.pattern)
    }

    /// Makes the subscription live, and answers `subscribed`.
    pub fn subscribe(
        &self,
        request: &Request,
        supply: Supply,
    ) -> Result<(Subscription, Upkeep), Problem> {
        let upkeep = match &supply.0 {
            Some(lease) => lease.with_state(|state| self.join(request, state)),
            None => self.join(request, LeaseState::Live),
        }?;
        let subscription = Subscription {
            router: self.router.clone(),
            target: request.target.clone(),
            client: request.outbox.id(),
            supply,
        };
        Ok((subscription, upkeep))
    }

    fn join(&self, request: &Request, state: LeaseState) -> Result<Upkeep, Problem> {
        let &Request {
            id,
            target,
            options,
            outbox,
            count,
        } = request;
        if state == LeaseState::Ended {
            return Err(Problem::new(
                Code::UpstreamRefused,
                format!("Redis no longer allows {target}."),
            ));
        }
        let rule = self.router.history.serving(target);
        let log = rule.map(|rule| rule.log());
        let (replay, cursor, missed) = match &log {
            Some(log) => {
                let (replay, missed) = Replay::begin(log, target, options.since, options.last);
                let cursor = replay.cursor(log);
                (
                    (!replay.is_done(log)).then_some(replay),
                    Some(cursor),
                    missed,
                )
            }
            None => (None, None, options.since.is_some()),
        };
        let greetings = [
            Some(
                ServerFrame::Subscribed {
                    target,
                    count,
                    cursor,
                }
                .answering(id),
            ),
            missed.then(|| gap(target, GapReason::History)),
            (state == LeaseState::Interrupted)
                .then(|| ServerFrame::Interrupted { target }.encode()),
        ];
        let throttle = (options.throttle)
            .map(|interval| Throttle::new(target.clone(), outbox.clone(), interval));
        let subscriber = Subscriber {
            outbox: outbox.clone(),
            throttle: throttle.clone(),
            replaying: replay.is_some(),
        };
        (self.router.broker).join(
            target,
            rule.is_some(),
            subscriber,
            greetings.into_iter().flatten(),
        )?;

        let catch_up = rule.zip(replay).map(|(rule, replay)| CatchUp {
            router: self.router.clone(),
            rule: rule.clone(),
            target: target.clone(),
            outbox: outbox.clone(),
            throttle: throttle.clone(),
            replay,
        });
        let needs_upkeep = catch_up.is_some() || throttle.is_some();
        let upkeep = async move {
            let catching_up = OptionFuture::from(catch_up.map(CatchUp::run));
            tokio::join!(
                catching_up,
                OptionFuture::from(throttle.as_deref().map(Throttle::run))
            );
        };
        Ok(needs_upkeep.then(|| upkeep.boxed()))
    }

    /// A channel's newest messages, as the pieces of a JSON array's items.
    pub fn newest(&self, target: &Target, count: usize) -> Result<Vec<[Bytes; 2]>, Problem> {
        let rule = self.router.history.serving(target).ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                format!("No [[history]] rule records {target}."),
            )
        })?;
        let log = rule.log();
        let messages = log.newest(&target.name, count);
        Ok(messages
            .map(|message| message.json(target.kind, &target.name))
            .collect())
    }
}
