//! For a connection that is kept up: when to redial it, and what to say about it.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tracing::{info, warn};

use crate::journal::{IncidentKind, Journal};

/// No peer is dialled more often than this by one task, however urgent the need.
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Jittered pauses that double while attempts fail.
pub struct Backoff {
    pause: Duration,
    began: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self {
            pause: SHORTEST_PAUSE,
            began: Instant::now(),
        }
    }

    /// An attempt begins.
    pub fn begin(&mut self) {
        self.began = Instant::now();
    }

    /// When to begin the next one. That is at once after a connection that lasted, but not after
    /// one that was accepted only to be dropped.
    pub fn next(&mut self) -> Instant {
        if self.began.elapsed() > LONGEST_PAUSE {
            self.pause = SHORTEST_PAUSE;
        }
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        self.began + self.pause.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

/// Reports each change of state once, however many retries it takes.
pub struct Health {
    journal: Arc<Journal>,
    /// Begins a sentence, as in "The publishing connection".
    subject: String,
    state: State,
}

enum State {
    New,
    Up,
    /// With the causes that have been logged.
    Down(Vec<String>),
}

impl Health {
    /// A new cause, such as a refused password after a refused connection, is worth a line, up to
    /// this many in one outage.
    const CAUSES: usize = 4;

    pub fn new(journal: &Arc<Journal>, subject: String) -> Self {
        Self {
            journal: journal.clone(),
            subject,
            state: State::New,
        }
    }

    pub fn up(&mut self) {
        match std::mem::replace(&mut self.state, State::Up) {
            State::New => info!("{} is up.", self.subject),
            State::Up => {}
            State::Down(_) => {
                let message = format!("{} is restored.", self.subject);
                info!("{message}");
                self.journal.note(IncidentKind::LinkRestored, || message);
            }
        }
    }

    pub fn down(&mut self, fault: &str) {
        if let State::Down(causes) = &mut self.state {
            if causes.len() < Self::CAUSES && !causes.iter().any(|cause| cause == fault) {
                warn!("{} is still down: {fault}.", self.subject);
                causes.push(fault.into());
            }
            return;
        }
        self.state = State::Down(vec![fault.into()]);
        let message = format!("{} is down: {fault}.", self.subject);
        warn!("{message}");
        self.journal.note(IncidentKind::LinkLost, || message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_grow_to_a_limit_and_a_lasting_connection_is_redialled_at_once() {
        let mut backoff = Backoff::new();
        let pauses: Vec<_> = (0..20).map(|_| backoff.next() - Instant::now()).collect();
        assert!((SHORTEST_PAUSE..=SHORTEST_PAUSE * 2).contains(&pauses[0]));
        assert!((LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(&pauses[19]));

        tokio::time::advance(LONGEST_PAUSE * 2).await;
        assert!(backoff.next() < Instant::now());
    }

    #[test]
    fn an_outage_is_one_incident_however_many_retries_fail() {
        let journal = Arc::default();
        let mut health = Health::new(&journal, "It".into());
        health.up();
        for fault in ["closed", "refused", "refused"] {
            health.down(fault);
        }
        health.up();
        let incidents = journal.recent();
        let told: Vec<_> = incidents.iter().map(|i| (&*i.message, i.count)).collect();
        assert_eq!(told, [("It is restored.", 1), ("It is down: closed.", 1)]);
    }
}
