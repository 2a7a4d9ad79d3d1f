//! The latest things that went wrong, kept for the dashboard.

use std::{collections::VecDeque, time::SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

/// Older incidents are forgotten.
const CAPACITY: usize = 100;

/// Incidents of one kind that come this close together share an entry, so a flood hides nothing.
const MERGE_WITHIN_MS: u64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    SubscribeTimeout,
    ActiveLimit,
    UpstreamRefused,
    LinkLost,
    LinkRestored,
    SlowConsumer,
    SettingChanged,
}

/// One or more incidents of a kind, close together.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Incident {
    pub kind: IncidentKind,
    /// When the first of them happened, in milliseconds since 1970.
    pub at_ms: u64,
    pub count: u64,
    /// What the first of them was.
    pub message: String,
}

#[derive(Default)]
pub struct Journal(Mutex<VecDeque<Incident>>);

impl Journal {
    /// Notes an incident. Returns whether it began an entry, which makes it worth a log line too.
    pub fn note(&self, kind: IncidentKind, message: impl FnOnce() -> String) -> bool {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let at_ms = since_1970.as_millis() as u64;
        let mut incidents = self.0.lock();
        let recent = incidents
            .iter_mut()
            .take_while(|earlier| at_ms.abs_diff(earlier.at_ms) < MERGE_WITHIN_MS)
            .find(|earlier| earlier.kind == kind && kind != IncidentKind::SettingChanged);
        if let Some(earlier) = recent {
            earlier.count += 1;
            return false;
        }
        incidents.truncate(CAPACITY - 1);
        incidents.push_front(Incident {
            kind,
            at_ms,
            count: 1,
            message: message(),
        });
        true
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Incident> {
        self.0.lock().iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_hides_no_other() {
        let journal = Journal::default();
        journal.note(IncidentKind::LinkLost, || "lost".into());
        for _ in 0..1000 {
            journal.note(IncidentKind::ActiveLimit, || "full".into());
        }
        let recent = journal.recent();
        assert_eq!(recent.iter().map(|entry| entry.count).sum::<u64>(), 1001);
        assert_eq!(recent.last().unwrap().message, "lost");
    }

    #[test]
    fn the_oldest_entries_are_forgotten() {
        let journal = Journal::default();
        for number in 0..=CAPACITY {
            journal.note(IncidentKind::SettingChanged, || number.to_string());
        }
        assert_eq!(journal.recent().len(), CAPACITY);
        assert_eq!(journal.recent().last().unwrap().message, "1");
    }
}
