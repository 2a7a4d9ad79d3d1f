//! Publishing.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, Ready, ready},
};

use super::Gateway;
use crate::{limit::Permit, problem::Problem, protocol::Publication};

/// How many received a message, or why it was not published.
pub type Outcome = Result<u64, Problem>;

/// The outcome of a publish that has its place in the order: known at once, or when Redis answers.
pub type Receipt = Either<Ready<Outcome>, BoxFuture<'static, Outcome>>;

/// A batch lets other work run after this many items.
const BATCH_STEP: usize = 64;

impl Gateway {
    /// Once this returns, dropping the receipt neither stops the publish nor frees its permit.
    pub async fn publish(self: &Arc<Self>, publication: Publication, permit: Permit) -> Receipt {
        match self.submit(publication).await {
            known @ Either::Left(_) => {
                permit.succeed();
                known
            }
            Either::Right(answer) => {
                let task = self
                    .work
                    .spawn(answer.map(|outcome| outcome.inspect(|_| permit.succeed())));
                let outcome =
                    task.map(|joined| joined.unwrap_or_else(|_| Err(Problem::shutting_down())));
                Either::Right(outcome.boxed())
            }
        }
    }

    /// Publishes in order, in a task of its own: a caller who hangs up does not cut it in half.
    pub async fn publish_batch(
        self: Arc<Self>,
        batch: Vec<Publication>,
        permit: Permit,
    ) -> Result<Vec<Outcome>, Problem> {
        let feeding = self.work.clone().spawn(async move {
            let mut receipts = Vec::with_capacity(batch.len());
            for publication in batch {
                receipts.push(self.submit(publication).await);
                if receipts.len().is_multiple_of(BATCH_STEP) {
                    tokio::task::yield_now().await;
                }
            }
            let mut outcomes = Vec::with_capacity(receipts.len());
            for receipt in receipts {
                outcomes.push(receipt.await);
            }
            if outcomes.iter().all(Result::is_ok) {
                permit.succeed();
            }
            outcomes
        });
        feeding.await.map_err(|_| Problem::shutting_down())
    }

    async fn submit(self: &Arc<Self>, publication: Publication) -> Receipt {
        self.sweepers.room().await;
        let Some(upstream) = &self.upstream else {
            let receivers = self
                .router
                .publish(&publication.target, &publication.body());
            self.published.fetch_add(1, Relaxed);
            return Either::Left(ready(Ok(receivers)));
        };
        if !upstream.has_room() {
            Box::pin(upstream.room()).await;
        }
        // Local subscribers get it back from Redis, like everybody else.
        let answer = upstream.publish(&publication.target, publication.payload);
        let gateway = self.clone();
        let count = move |outcome: &Outcome| {
            _ = gateway.published.fetch_add(outcome.is_ok().into(), Relaxed)
        };
        Either::Right(answer.inspect(count).boxed())
    }
}
