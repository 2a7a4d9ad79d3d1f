//! The task that serves one subscriber's socket, WebSocket and Server-Sent Events alike.
//!
//! An idle connection costs little more than this task's future, so whatever is large and seldom
//! awaited is boxed.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep_until};
use tokio_tungstenite::tungstenite::{Message, protocol::frame::coding::Control};

use super::{
    connection::{Released, Takeover},
    reader::Reader,
};
use crate::{
    access::Caller,
    client::{Client, Event},
    gateway::Gateway,
    limit::{InputAccount, Pace, Permit},
    outbox::{Ending, Frame, Outbox, Transport, discard_input},
    problem::Problem,
    protocol::{Options, ServerFrame},
    roster::Seat,
    target::Target,
};

/// A client lets others run after this many frames. When a crowd subscribes at once, Redis's
/// answers then keep up, and few subscribes wait in memory.
const FRAMES_PER_TURN: u8 = 16;

/// A subscriber whose handshake is about to be answered.
pub struct Arrival {
    pub transport: Transport,
    pub seat: Seat,
    pub caller: Caller,
    /// An error here is a bad credential, which a browser can read only from an open WebSocket.
    /// One who may do nothing yet has no permit.
    pub admission: Result<Option<Permit>, Problem>,
    pub targets: Vec<Target>,
    pub options: Options,
}

impl Arrival {
    pub fn takeover(self, gateway: Arc<Gateway>) -> Takeover {
        Takeover::new(move |released| self.start(&gateway, released))
    }

    fn start(self, gateway: &Arc<Gateway>, released: Released) {
        let outbox = Outbox::new(
            self.seat.id(),
            self.transport,
            released.socket,
            gateway.sweepers.clone(),
        );
        outbox.send(Frame::raw(released.head));
        let mut client = Client::new(gateway.clone(), self.seat, outbox.clone(), self.caller);
        match self.admission {
            Ok(permit) => {
                // Here and not in the task, so that one write carries the head and all the answers.
                for target in self.targets {
                    client.subscribe(None, target, self.options);
                }
                permit.into_iter().for_each(Permit::succeed);
            }
            Err(problem) => client.reject(&None, &problem),
        }
        let unread = match self.transport {
            Transport::WebSocket => &released.unread[..],
            Transport::Events => &[],
        };
        let session = Box::new(Session {
            gateway: gateway.clone(),
            outbox,
            client,
            reader: Reader::new(unread),
            account: InputAccount::default(),
            pace: Pace::default(),
            frames_this_turn: 0,
            last_ping: Instant::now(),
        });
        gateway.connections.spawn(session.run());
    }
}

struct Session {
    gateway: Arc<Gateway>,
    outbox: Arc<Outbox>,
    client: Client,
    reader: Reader,
    account: InputAccount,
    pace: Pace,
    frames_this_turn: u8,
    last_ping: Instant,
}

enum Input {
    /// With the message that it completes, if any.
    Frame(Option<Box<Message>>),
    Event(Box<Event>),
}

impl Session {
    async fn run(mut self: Box<Self>) {
        let outbox = self.outbox.clone();
        let ending = tokio::select! {
            biased;
            ending = outbox.tend() => ending,
            ending = self.converse() => ending,
        };
        self.client.leave(ending);
        drop(self.reader);
        drop(self.account);
        Box::pin(outbox.finish(ending)).await;
    }

    async fn converse(&mut self) -> Ending {
        let mut timer = pin!(sleep_until(
            self.last_ping + self.gateway.limits.ping_interval.0
        ));
        loop {
            let step = match poll_fn(|context| self.poll_input(timer.as_mut(), context)).await {
                Ok(input) => Box::pin(self.step(input)),
                Err(ending) => return ending,
            };
            step.await;
            self.count_input(0);
        }
    }

    /// `in_hand` is the size of the message that is about to run.
    fn count_input(&mut self, in_hand: usize) {
        let bytes = self.reader.held() + in_hand + self.client.deferred_bytes();
        self.account.set(
            bytes,
            self.client.is_publisher(),
            &self.gateway.intake,
            &self.outbox,
        );
    }

    fn poll_input(
        &mut self,
        mut timer: Pin<&mut Sleep>,
        context: &mut Context,
    ) -> Poll<Result<Input, Ending>> {
        if self.outbox.is_ending() {
            // Commands that were already read must not run after, say, a refused credential.
            return Poll::Pending;
        }
        while timer.as_mut().poll(context).is_ready() {
            timer.as_mut().reset(self.beat()?);
        }
        if let Poll::Ready(event) = self.client.poll_event(context) {
            return Poll::Ready(Ok(Input::Event(event)));
        }
        let socket = self.outbox.socket();
        match self.outbox.transport() {
            Transport::WebSocket => {
                let max_payload = self.gateway.limits.max_payload;
                let read = self.reader.poll_frame(socket, max_payload, context);
                self.count_input(match &read {
                    Poll::Ready(Ok(Some(message))) => message.len(),
                    _ => 0,
                });
                // Counting may have closed this very client.
                if read.is_ready() && self.outbox.is_ending() {
                    return Poll::Pending;
                }
                read.map_ok(|message| Input::Frame(message.map(Box::new)))
            }
            Transport::Events => pin!(discard_input(socket))
                .poll(context)
                .map(|()| Err(Ending::ClientClosed)),
        }
    }

    /// Sends a heartbeat if one is due, and says when to look again.
    fn beat(&mut self) -> Result<Instant, Ending> {
        let (now, interval) = (Instant::now(), self.gateway.limits.ping_interval.0);
        if self.outbox.transport() == Transport::Events {
            self.reader.last_heard = now;
        }
        let give_up = self.reader.last_heard + 2 * interval;
        if now >= give_up {
            return Err(Ending::NoPong);
        }
        let patience = self.gateway.limits.request_timeout.0;
        if (self.reader.unfinished_since).is_some_and(|since| now >= since + patience) {
            return Err(Ending::UnfinishedMessage);
        }
        Ok(give_up.min(ping_if_due(&self.outbox, &mut self.last_ping, interval)))
    }

    /// Acts on one input. Nothing is read meanwhile, however long that has to wait for a turn.
    async fn step(&mut self, input: Input) {
        let expiry = self.client.deadline();
        let work = async {
            match input {
                Input::Frame(message) => {
                    let turn = take_turn(&self.gateway, &mut self.pace, &mut self.frames_this_turn);
                    self.client.meanwhile(pin!(turn)).await;
                    match message.map(|message| *message) {
                        Some(Message::Text(text)) => self.client.receive(text).await,
                        Some(Message::Ping(payload)) => {
                            self.outbox.send(Frame::control(Control::Pong, &payload));
                        }
                        Some(Message::Pong(_) | Message::Frame(_)) | None => {}
                        Some(Message::Binary(_)) => self.outbox.end(Ending::BinaryFrame),
                        Some(Message::Close(_)) => self.outbox.end(Ending::ClientClosed),
                    }
                }
                Input::Event(event) => self.client.attend(*event).await,
            }
        };
        let mut waiting_since = None;
        // Starts only if the work has to wait.
        let ping_until_expiry = async {
            waiting_since = Some(Instant::now());
            let interval = self.gateway.limits.ping_interval.0;
            while expiry.is_none_or(|expiry| Instant::now() < expiry) {
                let next = ping_if_due(&self.outbox, &mut self.last_ping, interval);
                sleep_until(expiry.map_or(next, |expiry| expiry.min(next))).await;
            }
        };
        tokio::select! {
            biased;
            () = work => {}
            () = ping_until_expiry => {}
        }
        if let Some(since) = waiting_since {
            self.reader.excuse(since.elapsed());
        }
    }
}

/// Returns when the next is due.
fn ping_if_due(outbox: &Arc<Outbox>, last_ping: &mut Instant, interval: Duration) -> Instant {
    let now = Instant::now();
    if now >= *last_ping + interval {
        *last_ping = now;
        if outbox.transport() == Transport::WebSocket {
            outbox.send(Frame::control(Control::Ping, &[]));
        }
        outbox.send(ServerFrame::Heartbeat.encode());
    }
    *last_ping + interval
}

/// Waits until a client's next frame may be acted on.
async fn take_turn(gateway: &Gateway, pace: &mut Pace, frames_this_turn: &mut u8) {
    // A client that sends too fast is read more slowly, never refused.
    if let Some(turn) = pace.take(Instant::now(), gateway.limits.commands_per_second) {
        sleep_until(turn).await;
    }
    // Replies are work for the sweepers too, and one read can hold hundreds of commands.
    gateway.sweepers.room().await;
    *frames_this_turn += 1;
    if *frames_this_turn == FRAMES_PER_TURN {
        *frames_this_turn = 0;
        tokio::task::yield_now().await;
    }
}
