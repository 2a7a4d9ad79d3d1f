//! A client's publishes, pipelined when they go through Redis.

use std::pin::pin;

use futures_util::future::Either;

use super::{Client, errands::meanwhile};
use crate::{
    gateway::{Outcome, Receipt},
    limit::Route,
    outbox::{Ending, hang_up},
    problem::{Code, Problem},
    protocol::{CommandId, Publication, ServerFrame},
    target::Target,
};

/// With this many publishes unanswered, the client's next one waits for the oldest.
const MAX_IN_FLIGHT: usize = 64;

impl Client {
    pub(super) async fn publish(&mut self, id: CommandId, publication: Publication) {
        if let Some(errands) = &mut self.errands
            && errands.publishes.len() >= MAX_IN_FLIGHT
            && let Some((id, target, receipt)) = errands.publishes.pop_front()
        {
            let outcome = self.meanwhile(pin!(receipt)).await;
            self.finish_publish(&id, &target, outcome);
        }
        let target = publication.target.clone();
        match self.submit(publication).await {
            Ok(Either::Left(known)) => self.finish_publish(&id, &target, known.into_inner()),
            Ok(receipt) => self.errands().publishes.push_back((id, target, receipt)),
            Err(problem) => self.refuse(&id, Some(&target), &problem),
        }
    }

    async fn submit(&mut self, publication: Publication) -> Result<Receipt, Problem> {
        self.caller.may_publish(&publication.target)?;
        let submitting = pin!(async {
            let permit = tokio::select! {
                biased;
                permit = self.gateway.admit(Route::Publish, &self.caller) => permit?,
                () = hang_up(self.outbox.socket()) => {
                    self.outbox.end(Ending::ConnectionLost);
                    return Err(Problem::new(Code::Cancelled, "The client hung up."));
                }
            };
            Ok(self.gateway.publish(publication, permit).await)
        });
        meanwhile(&mut self.errands, submitting).await
    }

    pub(super) fn is_publishing_to(&self, target: &Target) -> bool {
        let mut in_flight = self.errands.iter().flat_map(|errands| &errands.publishes);
        in_flight.any(|(_, other, _)| other == target)
    }

    pub(super) fn finish_publish(&mut self, id: &CommandId, target: &Target, outcome: Outcome) {
        match outcome {
            Ok(receivers) => self.reply(id, &ServerFrame::Published { receivers }),
            Err(problem) => self.refuse(id, Some(target), &problem),
        }
        self.ask_redis(target);
    }
}
