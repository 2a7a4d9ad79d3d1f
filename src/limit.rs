//! Active limits: how many calls may run at once on each route, and who waits for whom.
//!
//! `queue` decides who runs, `gate` makes callers wait for that decision, and `refusal` words
//! a no. `pace` is the one limit on a rate.

mod gate;
mod pace;
mod queue;
mod refusal;
mod settings;
mod stats;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use self::{
    gate::Gate,
    queue::{COMMON_LANE, Lane},
};
pub use self::{
    gate::Permit,
    pace::Pace,
    settings::{Route, RoutesSettings},
    stats::{Histograms, RouteStats},
};
use crate::{journal::Journal, problem::Problem, setting::Origin};

/// One API key's own cap, which applies to each route separately.
struct Share {
    key: String,
    max_active: usize,
    setting: String,
    origin: Origin,
}

/// The active limits of every route.
pub struct Limits {
    gates: [Arc<Gate>; Route::ALL.len()],
    /// For each API key that has a share.
    lanes: BTreeMap<String, Lane>,
}

impl Limits {
    /// `shares` gives API keys' names with their own `max_active`, where 0 is no cap.
    pub fn new<'a>(
        settings: &RoutesSettings,
        shares: impl IntoIterator<Item = (&'a str, usize)>,
        origin_of: impl Fn(&str) -> Origin,
        journal: Arc<Journal>,
    ) -> Self {
        let shares: Arc<[Share]> = shares
            .into_iter()
            .filter(|(_, max_active)| *max_active > 0)
            .map(|(key, max_active)| {
                let setting = format!("auth.keys.{key}.max_active");
                Share {
                    key: key.into(),
                    max_active,
                    origin: origin_of(&setting),
                    setting,
                }
            })
            .collect();
        let keys = shares.iter().map(|share| share.key.clone());
        Self {
            lanes: keys.zip(COMMON_LANE + 1..).collect(),
            gates: Route::ALL.map(|route| {
                let rule = settings.rule(route, &origin_of);
                Arc::new(Gate::new(route, rule, shares.clone(), journal.clone()))
            }),
        }
    }

    /// Waits in first-come order for a turn on `route`. `key` names the caller's API key, if any.
    /// Dropping the future leaves the queue.
    pub async fn acquire(&self, route: Route, key: Option<&str>) -> Result<Permit, Problem> {
        let lane = key.and_then(|key| self.lanes.get(key));
        let lane = lane.copied().unwrap_or(COMMON_LANE);
        self.gate(route).enter(lane).await
    }

    /// Raising a limit wakes waiters and lowering one ends nothing. Waiters keep their deadlines.
    pub fn reconfigure(&self, settings: &RoutesSettings, origin_of: impl Fn(&str) -> Origin) {
        for route in Route::ALL {
            self.gate(route).set_rule(settings.rule(route, &origin_of));
        }
    }

    /// By route name.
    pub fn stats(&self) -> BTreeMap<&'static str, RouteStats> {
        let entries = Route::ALL.map(|route| (route.name(), self.gate(route).stats()));
        entries.into()
    }

    pub fn histograms(&self, route: Route) -> &Histograms {
        &self.gate(route).histograms
    }

    fn gate(&self, route: Route) -> &Arc<Gate> {
        &self.gates[route as usize]
    }
}
