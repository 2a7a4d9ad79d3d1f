//! Says which limit a call met, and who set it.

use std::time::Duration;

use super::{
    Share,
    queue::Load,
    settings::{Route, Rule},
};
use crate::{
    problem::{Code, Problem},
    setting::Origin,
};

#[derive(Clone, Copy)]
pub enum Cause {
    TimedOut {
        elapsed: Duration,
        timeout: Duration,
    },
    QueueFull,
}

pub(super) struct Refusal<'a> {
    pub route: Route,
    pub rule: Rule,
    /// The key's share, when that and not the route is what is full.
    pub share: Option<&'a Share>,
    /// Of whichever is full.
    pub load: Load,
    pub cause: Cause,
}

impl Refusal<'_> {
    pub fn problem(&self) -> Problem {
        let problem = match self.cause {
            Cause::TimedOut { elapsed, timeout } => self.timed_out(elapsed, timeout),
            Cause::QueueFull => self.queue_full(),
        };
        problem
            .with("route", self.route.name())
            .with("active", self.load.active)
            .with("max_active", self.load.max_active)
    }

    fn timed_out(&self, elapsed: Duration, timeout: Duration) -> Problem {
        let (setting, origin) = match self.share {
            Some(share) => (share.setting.clone(), share.origin),
            None => (
                self.route.setting("max_active"),
                self.rule.max_active_origin,
            ),
        };
        let (elapsed_ms, timeout_ms) = (elapsed.as_millis() as u64, timeout.as_millis() as u64);
        let Load { active, max_active } = self.load;
        let message = format!(
            "Active limit reached on {}: waited {elapsed_ms} ms (timeout {timeout_ms} ms) with \
             {active} of {max_active} calls active. The limit is {setting}, {}.",
            self.place(),
            who_set(origin),
        );
        Problem::new(Code::ActiveLimit, message)
            .with("elapsed_ms", elapsed_ms)
            .with("timeout_ms", timeout_ms)
            .with("setting", setting)
            .with("origin", origin.to_string())
    }

    fn queue_full(&self) -> Problem {
        let setting = self.route.setting("max_waiting");
        let origin = self.rule.max_waiting_origin;
        let max_waiting = self.rule.settings.max_waiting;
        let Load { active, max_active } = self.load;
        let message = format!(
            "No room to wait on {}: {active} of {max_active} calls are active, and at most \
             {max_waiting} may wait. The limit is {setting}, {}.",
            self.place(),
            who_set(origin),
        );
        Problem::new(Code::LimitExceeded, message)
            .with("max_waiting", max_waiting)
            .with("setting", setting)
            .with("origin", origin.to_string())
    }

    fn place(&self) -> String {
        let route = self.route.name();
        match self.share {
            Some(share) => format!("the {route} route for the key {:?}", share.key),
            None => format!("the {route} route"),
        }
    }
}

fn who_set(origin: Origin) -> &'static str {
    match origin {
        Origin::Default => "left at its default",
        Origin::File => "set in the settings file",
        Origin::Env => "set in the environment",
        Origin::Flag => "set by a command-line flag",
        Origin::Admin => "set through the admin API",
    }
}
