//! A client's publishes, pipelined when they go through Redis.

use futures_util::future::Either;

use super::{Client, errands::InFlight};
use crate::{
    gateway::{Outcome, Receipt},
    limit::Route,
    problem::Problem,
    protocol::{CommandId, Publication, ServerFrame},
    target::Target,
};

/// With this many publishes unanswered, the client's next command waits for the oldest.
const MAX_IN_FLIGHT: usize = 64;

impl Client {
    pub(super) async fn publish(&mut self, id: CommandId, publication: Publication) {
        self.settle_publishes(|in_flight| in_flight.len() >= MAX_IN_FLIGHT)
            .await;
        let target = publication.target.clone();
        match self.submit(publication).await {
            Ok(Either::Left(known)) => self.report_publish(&id, &target, known.into_inner()),
            Ok(receipt) => self.errands().publishes.push_back((id, target, receipt)),
            Err(problem) => self.refuse(&id, Some(&target), &problem),
        }
    }

    async fn submit(&mut self, publication: Publication) -> Result<Receipt, Problem> {
        self.caller.may_publish(&publication.target)?;
        let permit = self.gateway.admit(Route::Publish, &self.caller).await?;
        Ok(self.gateway.publish(publication, permit).await)
    }

    /// Redis takes publishes and subscribes on different connections, so one could overtake the other.
    pub(super) async fn settle_publishes_to(&mut self, target: &Target) {
        self.settle_publishes(|in_flight| in_flight.iter().any(|(_, other, _)| other == target))
            .await;
    }

    async fn settle_publishes(&mut self, must_wait: impl Fn(&InFlight) -> bool) {
        while let Some(errands) = &mut self.errands
            && must_wait(&errands.publishes)
            && let Some((id, target, receipt)) = errands.publishes.pop_front()
        {
            let outcome = receipt.await;
            self.report_publish(&id, &target, outcome);
        }
    }

    pub(super) fn report_publish(&self, id: &CommandId, target: &Target, outcome: Outcome) {
        match outcome {
            Ok(receivers) => self.reply(id, &ServerFrame::Published { receivers }),
            Err(problem) => self.refuse(id, Some(target), &problem),
        }
    }
}
