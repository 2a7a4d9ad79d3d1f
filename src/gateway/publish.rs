//! Publishing.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::Gateway;
use crate::{problem::Problem, protocol::Publication};

/// How many received a message, or why it was not published.
pub type Outcome = Result<u64, Problem>;

/// A batch lets other work run after this many items.
const BATCH_STEP: usize = 64;

impl Gateway {
    pub async fn publish(&self, publication: Publication) -> Outcome {
        self.sweepers.room().await;
        let receivers = (self.broker).publish(&publication.target, &publication.body());
        self.published.fetch_add(1, Relaxed);
        Ok(receivers)
    }

    /// Publishes in order, in a task of its own: a caller who hangs up does not cut it in half.
    pub async fn publish_batch(
        self: Arc<Self>,
        batch: Vec<Publication>,
    ) -> Result<Vec<Outcome>, Problem> {
        let feeding = self.work.clone().spawn(async move {
            let mut outcomes = Vec::with_capacity(batch.len());
            for publication in batch {
                outcomes.push(self.publish(publication).await);
                if outcomes.len().is_multiple_of(BATCH_STEP) {
                    tokio::task::yield_now().await;
                }
            }
            outcomes
        });
        feeding.await.map_err(|_| Problem::shutting_down())
    }
}
