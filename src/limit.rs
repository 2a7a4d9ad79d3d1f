//! Active limits: how many calls may run at once on each route, and who waits for whom.
//!
//! `queue` decides who runs, `gate` makes callers wait for that decision, and `refusal` words
//! a no. `pace` limits a WebSocket's rate of commands, and `intake` the memory that all of theirs hold.

mod gate;
mod intake;
mod pace;
mod queue;
mod refusal;
mod settings;
mod stats;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, sync::Arc};

use self::{gate::Gate, queue::Lane, refusal::Refusal};
pub use self::{
    gate::Permit,
    intake::{FREE_INPUT, InputAccount, Intake},
    pace::Pace,
    settings::{Route, RoutesSettings},
    stats::{Histograms, RouteStats},
};
use crate::{
    journal::{IncidentKind, Journal},
    problem::Problem,
    setting::Origin,
};

/// Who is calling, as far as shares go.
#[derive(Clone, Copy)]
pub enum Party<'a> {
    /// Anyone at all, where there is no access control.
    Anyone,
    /// One who brought no credential, where others do.
    Anonymous,
    Key(&'a str),
    /// A token's user: a number that tells it from the others, and its name if it has one.
    User(u64, Option<&'a str>),
}

impl fmt::Display for Party<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anyone | Self::Anonymous => f.write_str("callers without a credential"),
            Self::Key(key) => write!(f, "the key {key:?}"),
            Self::User(_, Some(name)) => write!(f, "the user {:?}", format!("{name:.64}")),
            Self::User(_, None) => f.write_str("a token without a sub"),
        }
    }
}

/// One API key's own cap, which applies to each route separately.
struct KeyShare {
    key: String,
    max_active: usize,
    setting: String,
    origin: Origin,
}

/// The active limits of every route.
pub struct Limits {
    gates: [Arc<Gate>; Route::ALL.len()],
    /// Sorted by key, which is also the order of their lanes.
    key_shares: Vec<KeyShare>,
    journal: Arc<Journal>,
}

impl Limits {
    /// `shares` gives API keys' names with their own `max_active`, where 0 is no cap.
    pub fn new<'a>(
        settings: &RoutesSettings,
        shares: impl IntoIterator<Item = (&'a str, usize)>,
        origin_of: impl Fn(&str) -> Origin,
        journal: Arc<Journal>,
    ) -> Self {
        let key_shares: Vec<_> = (BTreeMap::from_iter(shares).into_iter())
            .filter(|(_, max_active)| *max_active > 0)
            .map(|(key, max_active)| {
                let setting = format!("auth.keys.{key}.max_active");
                KeyShare {
                    key: key.into(),
                    max_active,
                    origin: origin_of(&setting),
                    setting,
                }
            })
            .collect();
        Self {
            gates: Route::ALL.map(|route| {
                let key_caps = key_shares.iter().map(|share| share.max_active);
                Arc::new(Gate::new(settings.rule(route, &origin_of), key_caps))
            }),
            key_shares,
            journal,
        }
    }

    /// Waits in first-come order for a turn on `route`. Dropping the future leaves the queue.
    pub async fn acquire(&self, route: Route, party: Party<'_>) -> Result<Permit, Problem> {
        let outcome = self.gate(route).enter(self.lane(party)).await;
        outcome.map_err(|refusal| self.report(route, party, &refusal))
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

    fn lane(&self, party: Party) -> Lane {
        match party {
            Party::Anyone => Lane::Common,
            Party::Anonymous => Lane::Anonymous,
            Party::Key(key) => (self.key_shares)
                .binary_search_by_key(&key, |share| &share.key)
                .map_or(Lane::Common, Lane::Key),
            Party::User(user, _) => Lane::User(user),
        }
    }

    #[cold]
    fn report(&self, route: Route, party: Party, refusal: &Refusal) -> Problem {
        let share = match self.lane(party) {
            Lane::Key(key) => Some((&*self.key_shares[key].setting, self.key_shares[key].origin)),
            lane => (refusal.rule.percent_share(lane)).map(|share| (share.setting, share.origin)),
        };
        let problem = refusal.problem(route, party, share);
        self.journal.report(IncidentKind::ActiveLimit, &problem);
        problem
    }
}
