//! What each route reports about itself.

use std::time::Duration;

use prometheus_client::metrics::histogram::Histogram;
use serde::Serialize;
use utoipa::ToSchema;

use crate::setting::Origin;

/// In seconds: from an in-process publish up to the longest default timeout.
const BUCKETS: [f64; 12] = [
    0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 3.0, 10.0,
];

/// One route's limit, and its calls since the gateway started.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RouteStats {
    pub active: usize,
    /// 0 is no limit.
    pub max_active: usize,
    pub waiting: usize,
    pub max_waiting: usize,
    pub timeout_ms: u64,
    /// Where `max_active` came from.
    pub origin: Origin,
    /// Calls that were admitted, the active ones included.
    pub total: u64,
    /// Admitted calls that did not succeed.
    pub failed: u64,
    /// Calls that a limit refused. They are not part of `total`.
    pub rejected: u64,
    /// How long admitted calls waited.
    pub wait: Times,
    /// How long ended calls ran.
    pub run: Times,
}

/// A summary of durations.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Times {
    pub mean_ms: f64,
    pub max_ms: f64,
    pub total_ms: f64,
}

#[derive(Default)]
pub(super) struct Tally {
    pub count: u64,
    total: Duration,
    max: Duration,
}

impl Tally {
    pub fn add(&mut self, duration: Duration) {
        self.count += 1;
        self.total = self.total.saturating_add(duration);
        self.max = self.max.max(duration);
    }

    pub fn times(&self) -> Times {
        let ms = |micros: u128| micros as f64 / 1000.0;
        let total = self.total.as_micros();
        Times {
            mean_ms: ms(total / u128::from(self.count.max(1))),
            max_ms: ms(self.max.as_micros()),
            total_ms: ms(total),
        }
    }
}

/// The same wait and run times, in seconds, for Prometheus. A clone shares its counts.
#[derive(Clone)]
pub struct Histograms {
    pub wait: Histogram,
    pub run: Histogram,
}

impl Histograms {
    pub(super) fn new() -> Self {
        Self {
            wait: Histogram::new(BUCKETS),
            run: Histogram::new(BUCKETS),
        }
    }
}
