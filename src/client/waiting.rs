//! Subscribes that wait for Redis. Each holds up later commands for its own target, and no others.

use super::{
    Client, Event,
    errands::{Errands, Leash},
};
use crate::{
    gateway::Supply,
    problem::{Code, Problem},
    protocol::{Action, Command, CommandId, Options},
    target::Target,
};

/// What a deferred command weighs against `limits.client_queue`, besides its payload.
const COMMAND_BYTES: usize = 1024;

pub struct Waiting {
    id: CommandId,
    options: Options,
    deferred: Vec<Command>,
    errand: Option<Leash>,
}

impl Client {
    pub(super) fn wait_for_redis(&mut self, id: CommandId, target: Target, options: Options) {
        let waiting = Waiting {
            id,
            options,
            deferred: Vec::new(),
            errand: None,
        };
        self.errands()
            .waiting
            .insert(target.clone(), Box::new(waiting));
        self.ask_redis(&target);
    }

    /// Starts a waiting subscribe, once the client's earlier publishes to its target are answered:
    /// they go on another connection, so it could overtake them.
    pub(super) fn ask_redis(&mut self, target: &Target) {
        let waiting = self
            .errands
            .as_ref()
            .and_then(|errands| errands.waiting.get(target));
        if waiting.is_none_or(|waiting| waiting.errand.is_some()) || self.is_publishing_to(target) {
            return;
        }
        let (gateway, caller, wanted) = (self.gateway.clone(), self.caller.clone(), target.clone());
        let errands = self.errands();
        let errand = errands.start(async move {
            let supply = gateway.supply(&wanted, &caller).await;
            Some(Event::Supplied(wanted, supply))
        });
        if let Some(waiting) = errands.waiting.get_mut(target) {
            waiting.errand = Some(errand);
        }
    }

    /// Gives the command back if it can run now.
    pub(super) fn defer_if_waiting(&mut self, command: Command) -> Option<Command> {
        let (Some(errands), Some(target)) = (&mut self.errands, command.action.target()) else {
            return Some(command);
        };
        let runs_now = match command.action {
            Action::Unsubscribe(_) => true,
            // To be refused, rather than kept.
            Action::Publish(_) => self.caller.may_publish(target).is_err(),
            _ => false,
        };
        let Some(waiting) = errands.waiting.get_mut(target).filter(|_| !runs_now) else {
            return Some(command);
        };
        let limit = self.gateway.limits.client_queue;
        if errands.deferred_bytes < limit.0 {
            errands.deferred_bytes += weight(&command);
            waiting.deferred.push(command);
        } else {
            let cause =
                format_args!("{limit} of commands already wait behind this client's subscribes");
            let problem = Problem::over_limit(Code::LimitExceeded, "limits.client_queue", cause);
            self.refuse(&command.id, Some(target), &problem);
        }
        None
    }

    pub(super) async fn finish_waiting(
        &mut self,
        target: &Target,
        supply: Result<Supply, Problem>,
    ) {
        let Some(waiting) = self
            .errands
            .as_mut()
            .and_then(|errands| errands.stop_waiting(target))
        else {
            return;
        };
        let outcome = supply.and_then(|supply| {
            // The credential may have changed meanwhile.
            self.caller.may_subscribe(target)?;
            self.hold(&waiting.id, target, waiting.options, supply)
        });
        if let Err(problem) = &outcome {
            self.refuse_subscribe(&waiting.id, target, problem);
        }
        for Command { id, action } in waiting.deferred {
            match (action, &outcome) {
                (Action::Publish(publication), _) => self.publish(id, publication).await,
                // A repeated subscribe shares the fate of the first.
                (_, Ok(())) => self.subscribe(id, target.clone(), waiting.options),
                (_, Err(problem)) => self.refuse(&id, Some(target), problem),
            }
        }
    }

    /// Without a target, all of them.
    pub(super) async fn cancel_waiting(&mut self, target: Option<&Target>) {
        let targets: Vec<_> = match (target, &self.errands) {
            (_, None) => return,
            (Some(target), _) => vec![target.clone()],
            (None, Some(errands)) => errands.waiting.keys().cloned().collect(),
        };
        for target in targets {
            let cancelled = Problem::new(
                Code::Cancelled,
                "An unsubscribe ended this subscribe while it waited.",
            );
            self.finish_waiting(&target, Err(cancelled)).await;
        }
    }
}

impl Errands {
    fn stop_waiting(&mut self, target: &Target) -> Option<Waiting> {
        let waiting = self.waiting.remove(target)?;
        self.deferred_bytes -= waiting.deferred.iter().map(weight).sum::<usize>();
        Some(*waiting)
    }
}

fn weight(command: &Command) -> usize {
    match &command.action {
        Action::Publish(publication) => COMMAND_BYTES + publication.payload.len(),
        _ => COMMAND_BYTES,
    }
}
