//! One subscriber's commands and their replies.

use std::{collections::HashSet, sync::Arc};

use crate::{
    gateway::Gateway,
    journal::IncidentKind,
    outbox::{Ending, Outbox},
    problem::{Code, Problem},
    protocol::{Action, Command, CommandId, Refusal, ServerFrame},
    roster::Seat,
    target::{Kind, Target},
};

/// Gives up its subscriptions and its seat when dropped.
pub struct Client {
    gateway: Arc<Gateway>,
    outbox: Arc<Outbox>,
    held: HashSet<Target>,
    seat: Seat,
}

impl Client {
    /// Says hello.
    pub fn new(gateway: Arc<Gateway>, seat: Seat, outbox: Arc<Outbox>) -> Self {
        let hello = ServerFrame::Hello {
            client: &seat.name(),
            heartbeat_ms: gateway.limits.ping_interval.0.as_millis() as u64,
        };
        outbox.send(hello.encode());
        seat.occupy(&outbox);
        Self {
            gateway,
            outbox,
            held: HashSet::new(),
            seat,
        }
    }

    pub async fn receive(&mut self, text: &str) {
        match Command::parse(text, self.gateway.limits.max_payload) {
            Ok(command) => self.run(command).await,
            Err(Refusal {
                id,
                target,
                problem,
            }) => self.refuse(&id, target.as_ref(), &problem),
        }
    }

    pub async fn run(&mut self, Command { id, action }: Command) {
        match action {
            Action::Subscribe(target) => {
                if let Err(problem) = self.subscribe(&id, &target) {
                    self.refuse(&id, Some(&target), &problem);
                }
            }
            Action::Unsubscribe(target) => self.unsubscribe(&id, target.as_ref()),
            Action::Publish(publication) => {
                let target = publication.target.clone();
                match self.gateway.publish(publication).await {
                    Ok(receivers) => self.reply(&id, &ServerFrame::Published { receivers }),
                    Err(problem) => self.refuse(&id, Some(&target), &problem),
                }
            }
            Action::Ping => self.reply(&id, &ServerFrame::Pong),
        }
    }

    pub fn leave(mut self, ending: Ending) {
        self.seat.ending = ending;
        if ending == Ending::SlowConsumer {
            let message = format!("Client {} was closed as a slow consumer.", self.seat.name());
            if (self.gateway.journal).note(IncidentKind::SlowConsumer, || message.clone()) {
                tracing::warn!("{message}");
            }
        }
        tracing::debug!(client = self.seat.name(), ?ending, "client left");
    }

    fn subscribe(&mut self, id: &CommandId, target: &Target) -> Result<(), Problem> {
        let is_new = !self.held.contains(target);
        if is_new {
            self.check_room_for(target)?;
        }
        let count = self.held.len() + usize::from(is_new);
        let greeting = ServerFrame::Subscribed { target, count }.answering(id);
        self.gateway.subscribe(target, &self.outbox, greeting)?;
        self.held.insert(target.clone());
        Ok(())
    }

    fn check_room_for(&self, target: &Target) -> Result<(), Problem> {
        let limits = &self.gateway.limits;
        let full = |setting, most, what| {
            let cause = format_args!("A client may hold at most {most} {what}");
            Err(Problem::over_limit(Code::LimitExceeded, setting, cause))
        };
        let most = limits.subscriptions_per_client.get();
        if self.held.len() >= most {
            return full("limits.subscriptions_per_client", most, "subscriptions");
        }
        let is_pattern = |target: &&Target| target.kind == Kind::Pattern;
        let most = limits.patterns_per_client;
        if is_pattern(&target) && self.held.iter().filter(is_pattern).count() >= most {
            return full("limits.patterns_per_client", most, "patterns");
        }
        Ok(())
    }

    fn unsubscribe(&mut self, id: &CommandId, target: Option<&Target>) {
        match target {
            Some(target) if self.held.remove(target) => {
                self.gateway.unsubscribe(target, &self.outbox)
            }
            Some(_) => {}
            None => self.release_all(),
        }
        let count = self.held.len();
        self.reply(id, &ServerFrame::Unsubscribed { target, count });
    }

    fn release_all(&mut self) {
        for target in self.held.drain() {
            self.gateway.unsubscribe(&target, &self.outbox);
        }
    }

    fn reply(&self, id: &CommandId, frame: &ServerFrame) {
        self.outbox.send(frame.answering(id));
    }

    fn refuse(&self, id: &CommandId, target: Option<&Target>, problem: &Problem) {
        self.reply(id, &ServerFrame::Error { problem, target });
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.release_all();
    }
}
