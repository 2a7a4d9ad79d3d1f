//! One stream of numbered publishes, and what became of each.

use std::{cell::RefCell, ops::Range};

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// Not answered yet, or answered `outcome_unknown`.
    Unknown,
    /// Answered 200, or read by somebody.
    Published,
    /// Refused with the promise that nothing was published.
    Refused,
}

/// Each publish waits for the answer to the one before, so the numbers are in Redis's order.
pub struct Ledger {
    pub kind: &'static str,
    pub name: &'static str,
    fates: RefCell<Vec<Fate>>,
}

impl Ledger {
    pub fn new(kind: &'static str, name: &'static str) -> Self {
        let fates = RefCell::default();
        Self { kind, name, fates }
    }

    /// The number of the next publish.
    pub fn sent(&self) -> usize {
        self.fates.borrow().len()
    }

    pub async fn publish(&self, gateway: &Gateway, padding: usize) {
        let n = self.sent();
        self.fates.borrow_mut().push(Fate::Unknown);
        let path = format!("/v1/{}s/{}", self.kind, self.name);
        let payload = format!(r#"[{n},"{}"]"#, "x".repeat(padding));
        let answer = gateway.post(&path, payload).await;
        match answer.status {
            200 => self.settle(n, Fate::Published),
            503 => self.settle(n, Fate::Refused),
            _ => drop(answer.problem(504, "outcome_unknown")),
        }
    }

    pub fn note_read(&self, n: usize) {
        self.settle(n, Fate::Published);
    }

    /// Which of these numbers are known to have reached Redis.
    pub fn published(&self, numbers: Range<usize>) -> Vec<usize> {
        let fates = self.fates.borrow();
        numbers.filter(|&n| fates[n] == Fate::Published).collect()
    }

    fn settle(&self, n: usize, fate: Fate) {
        let before = std::mem::replace(&mut self.fates.borrow_mut()[n], fate);
        assert!(
            before == Fate::Unknown || before == fate,
            "{} {}: {n} was refused, yet came",
            self.kind,
            self.name
        );
    }
}
