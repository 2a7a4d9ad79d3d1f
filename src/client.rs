//! One subscriber's commands and their replies, whatever the transport.

mod errands;
mod publishing;
mod subscribing;
mod waiting;

use std::{
    collections::HashMap,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::{
    access::Caller,
    gateway::Gateway,
    journal::IncidentKind,
    outbox::{Ending, Outbox},
    problem::{Code, Problem},
    protocol::{Action, Command, CommandId, Refusal, ServerFrame},
    roster::Seat,
    setting::Secret,
    target::Target,
};
pub use errands::Event;
use errands::{Errands, meanwhile};
use subscribing::Held;

/// Gives up its subscriptions and its seat when dropped.
pub struct Client {
    gateway: Arc<Gateway>,
    outbox: Arc<Outbox>,
    caller: Caller,
    expiry: Option<Pin<Box<Sleep>>>,
    held: HashMap<Target, Box<Held>>,
    /// None for most clients most of the time.
    errands: Option<Box<Errands>>,
    seat: Seat,
}

impl Client {
    /// Says hello.
    pub fn new(gateway: Arc<Gateway>, seat: Seat, outbox: Arc<Outbox>, caller: Caller) -> Self {
        let hello = ServerFrame::Hello {
            client: &seat.name(),
            heartbeat_ms: gateway.limits.ping_interval.0.as_millis() as u64,
        };
        outbox.send(hello.encode());
        seat.occupy(&outbox);
        let mut client = Self {
            gateway,
            outbox,
            caller,
            expiry: None,
            held: HashMap::new(),
            errands: None,
            seat,
        };
        client.adopt_credential();
        client
    }

    pub async fn receive(&mut self, text: impl AsRef<str>) {
        let parsed = Command::parse(text.as_ref(), self.gateway.limits.max_payload);
        // The command has its own copy of the payload, and may have to wait.
        drop(text);
        match parsed {
            Ok(command) => self.run(command).await,
            Err(Refusal {
                id,
                target,
                problem,
            }) => self.refuse(&id, target.as_ref(), &problem),
        }
    }

    async fn run(&mut self, command: Command) {
        let Some(Command { id, action }) = self.defer_if_waiting(command) else {
            return;
        };
        match action {
            Action::Subscribe(target, options) => self.subscribe(id, target, options),
            Action::Unsubscribe(target) => self.unsubscribe(&id, target.as_ref()).await,
            Action::Publish(publication) => self.publish(id, publication).await,
            Action::Auth(token) => self.authenticate(&id, &token).await,
            Action::Ping => self.reply(&id, &ServerFrame::Pong),
        }
    }

    /// What the commands that wait behind its subscribes weigh.
    pub fn deferred_bytes(&self) -> usize {
        (self.errands.as_ref()).map_or(0, |errands| errands.deferred_bytes)
    }

    pub fn is_publisher(&self) -> bool {
        self.caller.is_publisher()
    }

    /// Awaits `wait` without stalling what the client has under way.
    pub fn meanwhile<F: Future>(&mut self, wait: Pin<&mut F>) -> impl Future<Output = F::Output> {
        meanwhile(&mut self.errands, wait)
    }

    /// When the connection must end, unless a new credential comes first.
    pub fn deadline(&self) -> Option<Instant> {
        self.expiry.as_ref().map(|expiry| expiry.deadline())
    }

    /// Whatever needs the client's attention besides a command. Pass it to [`Self::attend`].
    pub fn poll_event(&mut self, context: &mut Context) -> Poll<Box<Event>> {
        if (self.expiry)
            .take_if(|expiry| expiry.as_mut().poll(context).is_ready())
            .is_some()
        {
            return Poll::Ready(Box::new(Event::Expired));
        }
        if let Some(errands) = &mut self.errands
            && let Poll::Ready(event) = errands.poll(context)
        {
            return Poll::Ready(Box::new(event));
        }
        self.errands.take_if(|errands| errands.is_empty());
        ready!(self.outbox.poll_nudge(context));
        Poll::Ready(Box::new(Event::Nudged))
    }

    pub async fn attend(&mut self, event: Event) {
        match event {
            Event::Supplied(target, supply) => self.finish_waiting(&target, supply).await,
            Event::Published(id, target, outcome) => self.finish_publish(&id, &target, outcome),
            Event::Nudged => self.end_revoked(),
            Event::Expired => {
                let message = if self.caller.needs_credential() {
                    "No credential came in time (limits.request_timeout)."
                } else {
                    "The token has expired."
                };
                self.reject(&None, &Problem::new(Code::Unauthorized, message));
            }
        }
    }

    /// Tells the client that its credential is no good, and ends the connection.
    pub fn reject(&self, id: &CommandId, problem: &Problem) {
        self.refuse(id, None, problem);
        self.outbox.end(Ending::Unauthorized);
    }

    pub fn leave(mut self, ending: Ending) {
        self.seat.ending = ending;
        if ending == Ending::SlowConsumer {
            let message = || format!("Client {} was closed as a slow consumer.", self.seat.name());
            if (self.gateway.journal).note(IncidentKind::SlowConsumer, message) {
                tracing::warn!("{}", message());
            }
        }
        tracing::debug!(client = self.seat.name(), ?ending, "A client left.");
    }

    async fn authenticate(&mut self, id: &CommandId, token: &Secret) {
        let identified = {
            let identifying = pin!(self.gateway.access.identify(Some(token.expose())));
            meanwhile(&mut self.errands, identifying).await
        };
        self.caller = match identified {
            Ok(caller) => caller,
            Err(problem) => return self.reject(id, &problem),
        };
        self.adopt_credential();
        // Before the answer, so that nothing which the old credential allowed follows it.
        self.end_forbidden();
        let (user, expires_at) = (self.caller.user(), self.caller.expires_at());
        self.reply(id, &ServerFrame::Authenticated { user, expires_at });
    }

    fn adopt_credential(&mut self) {
        // Without this, anyone could hold a seat for ever.
        let patience = (self.caller.needs_credential())
            .then(|| Instant::now() + self.gateway.limits.request_timeout.0);
        self.expiry = (patience.or(self.caller.deadline())).map(|at| Box::pin(sleep_until(at)));
        self.seat.show_user(self.caller.user());
    }

    fn errands(&mut self) -> &mut Errands {
        self.errands.get_or_insert_default()
    }

    fn reply(&self, id: &CommandId, frame: &ServerFrame) {
        self.outbox.send(frame.answering(id));
    }

    fn refuse(&self, id: &CommandId, target: Option<&Target>, problem: &Problem) {
        self.reply(id, &ServerFrame::Error { problem, target });
    }
}
