//! One publish on its way, the ways in which it can end, and the bound on how many there are.

use bytes::Bytes;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    problem::{Code, Problem},
    target::{Kind, Target},
};

/// The most publishes, and payload bytes, that may be unanswered. One more of any size is taken
/// while under both.
const MAX_JOBS: usize = 131_072;
pub const MAX_BYTES: usize = 128 << 20;

/// In a cluster, a kind and a hash slot. Otherwise all publishes share a lane.
pub type LaneKey = Option<(Kind, u16)>;

pub type Answer = Result<u64, Problem>;

pub struct Job {
    pub target: Target,
    pub payload: Bytes,
    /// It is not sent after this.
    pub deadline: Instant,
    pub number: u64,
    pub lane: LaneKey,
    pub answer: oneshot::Sender<Answer>,
}

pub enum Outcome {
    /// Redis took it, or may have.
    Sent(Answer),
    Failed(Problem),
    /// It was certainly not delivered, for this reason, and may be sent again.
    Returned(String),
}

/// The jobs that have not been answered.
#[derive(Debug, Default, PartialEq)]
pub struct Load {
    jobs: usize,
    bytes: usize,
}

impl Load {
    pub fn is_full(&self) -> bool {
        self.jobs >= MAX_JOBS || self.bytes >= MAX_BYTES
    }

    /// Leaves half of the queue to those who don't ask first.
    pub fn has_room(&self) -> bool {
        self.jobs < MAX_JOBS / 2 && self.bytes < MAX_BYTES / 2
    }

    pub fn add(&mut self, payload: &[u8]) {
        self.jobs += 1;
        self.bytes += payload.len();
    }

    pub fn answer(&mut self, job: Job, answer: Answer) {
        self.jobs -= 1;
        self.bytes -= job.payload.len();
        // The caller need not wait for it.
        let _ = job.answer.send(answer);
    }
}

pub fn unavailable(cause: &str) -> Problem {
    let message = format!("Nothing was published, so it is safe to retry: {cause}.");
    Problem::new(Code::UpstreamUnavailable, message)
}

pub fn outcome_unknown(cause: &str) -> Problem {
    let message =
        format!("The message was sent to Redis and may have been delivered, but {cause}.");
    Problem::new(Code::OutcomeUnknown, message)
}
