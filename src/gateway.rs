//! The parts put together: publishing and subscribing from end to end, whatever the transport.

mod publish;
mod stats;
mod subscribe;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use tokio_util::task::TaskTracker;

use crate::{
    broker::Broker,
    config::{Limits, Settings},
    journal::Journal,
    outbox::{QueueLimits, Sweepers},
    problem::Problem,
    roster::Roster,
};
pub use stats::Stats;

pub struct Gateway {
    pub limits: Limits,
    pub sweepers: Arc<Sweepers>,
    pub roster: Arc<Roster>,
    pub journal: Arc<Journal>,
    /// Requests and publishes under way, which a drain lets finish.
    pub work: TaskTracker,
    /// The subscribers' connections.
    pub connections: TaskTracker,
    broker: Broker,
    published: AtomicU64,
    draining: AtomicBool,
}

impl Gateway {
    pub fn new(settings: &Settings) -> Arc<Self> {
        let limits = settings.values.limits.clone();
        let sweepers = Sweepers::new(QueueLimits {
            client_queue: limits.client_queue.0,
            write_timeout: limits.write_timeout.0,
        });
        Arc::new(Self {
            broker: Broker::new(sweepers.clone(), limits.max_patterns),
            roster: Roster::new(limits.max_connections.get()),
            journal: Arc::default(),
            work: TaskTracker::new(),
            connections: TaskTracker::new(),
            published: AtomicU64::new(0),
            draining: AtomicBool::new(false),
            sweepers,
            limits,
        })
    }

    /// Whether a load balancer should send traffic here, and if not, why.
    pub fn readiness(&self) -> Result<(), Problem> {
        if self.draining.load(Relaxed) {
            return Err(Problem::shutting_down());
        }
        Ok(())
    }

    /// Stops being ready, while still serving.
    pub fn begin_draining(&self) {
        self.draining.store(true, Relaxed);
    }
}
