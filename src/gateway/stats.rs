//! A snapshot of every part's figures.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use serde::Serialize;
use utoipa::ToSchema;

use super::Gateway;
use crate::{broker::BrokerStats, journal::Incident, roster::ClientStats};

#[derive(Serialize, ToSchema)]
pub struct Stats {
    pub clients: ClientStats,
    pub broker: BrokerStats,
    /// Null with the in-process broker.
    pub pool: Option<serde_json::Value>,
    pub routes: BTreeMap<&'static str, serde_json::Value>,
    /// The latest things that went wrong, newest first.
    pub incidents: Vec<Incident>,
}

impl Gateway {
    pub fn stats(&self) -> Stats {
        Stats {
            clients: self.roster.stats(),
            broker: self.broker.stats(self.published.load(Relaxed)),
            pool: None,
            routes: BTreeMap::new(),
            incidents: self.journal.recent(),
        }
    }
}
