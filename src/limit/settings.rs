//! The routes, and the `[routes]` table that sets their limits.

use serde::{Deserialize, Serialize};

use crate::setting::{Origin, Span};

/// A kind of call that has an active limit of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Publish,
    Batch,
    Connect,
    History,
    Subscribe,
}

impl Route {
    pub const ALL: [Self; 5] = [
        Self::Publish,
        Self::Batch,
        Self::Connect,
        Self::History,
        Self::Subscribe,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Publish => "publish",
            Self::Batch => "batch",
            Self::Connect => "connect",
            Self::History => "history",
            Self::Subscribe => "subscribe",
        }
    }

    /// The full path of one of this route's settings.
    pub(super) fn setting(self, field: &str) -> String {
        format!("routes.{}.{field}", self.name())
    }
}

/// One route's limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteSettings {
    /// How many calls may run at once. 0 is no limit.
    pub max_active: usize,
    /// How many more may wait.
    pub max_waiting: usize,
    /// How long they may wait. 0 refuses at once.
    pub timeout: Span,
}

impl Default for RouteSettings {
    fn default() -> Self {
        Self {
            max_active: 1024,
            max_waiting: 4096,
            timeout: Span::secs(3),
        }
    }
}

/// The `[routes]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoutesSettings {
    pub publish: RouteSettings,
    pub batch: RouteSettings,
    pub connect: RouteSettings,
    pub history: RouteSettings,
    pub subscribe: RouteSettings,
}

impl Default for RoutesSettings {
    fn default() -> Self {
        let usual = RouteSettings::default();
        Self {
            publish: usual,
            batch: usual,
            connect: usual,
            history: usual,
            // The Redis pool already bounds these.
            subscribe: RouteSettings {
                max_active: 0,
                ..usual
            },
        }
    }
}

impl RoutesSettings {
    pub(super) fn rule(&self, route: Route, origin_of: impl Fn(&str) -> Origin) -> Rule {
        Rule {
            settings: match route {
                Route::Publish => self.publish,
                Route::Batch => self.batch,
                Route::Connect => self.connect,
                Route::History => self.history,
                Route::Subscribe => self.subscribe,
            },
            max_active_origin: origin_of(&route.setting("max_active")),
            max_waiting_origin: origin_of(&route.setting("max_waiting")),
        }
    }
}

/// A route's settings, with who set those that a refusal can name.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub settings: RouteSettings,
    pub max_active_origin: Origin,
    pub max_waiting_origin: Origin,
}
