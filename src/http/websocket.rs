//! The WebSocket route: the handshake, and the task that reads one client's socket.

mod reader;

use std::{pin::pin, sync::Arc};

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::time::{Instant, sleep_until};
use tokio_tungstenite::tungstenite::{
    Message, handshake::derive_accept_key, protocol::frame::coding::Control,
};

use super::{Shared, connection::Takeover, spec};
use crate::{
    client::Client,
    gateway::Gateway,
    outbox::{Ending, Frame, Outbox},
    problem::Problem,
    protocol::{Action, Command, Query, ServerFrame},
    target::Target,
};
use reader::Reader;

/// Subscribe over a WebSocket
///
/// Each text frame is one JSON object. The client sends `subscribe`, `unsubscribe`, `publish` and
/// `ping` commands, and the targets in the query are subscribed as the socket opens.
#[utoipa::path(
    get, path = "/v1/subscribe", tag = "subscribe",
    params(spec::SubscribeQuery),
    responses((status = 101, description = "The socket is open")),
)]
pub async fn subscribe(State(gateway): Shared, request: Request) -> Result<Response, Problem> {
    let accept_key = accept_key(request.method(), request.headers())?;
    let targets = Query::parse(request.uri().query())?.targets()?;
    let seat = gateway.roster.reserve()?;
    let takeover = Takeover::new(move |released| {
        let outbox = Outbox::new(seat.id(), released.socket, gateway.sweepers.clone());
        outbox.send(Frame::raw(released.head));
        let session = Session {
            client: Client::new(gateway.clone(), seat, outbox.clone()),
            reader: Reader::new(&released.unread, gateway.limits.max_payload),
            gateway: gateway.clone(),
            outbox,
        };
        gateway.connections.spawn(Box::new(session).run(targets));
    });
    let headers = [
        (header::CONNECTION, "upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept_key),
    ];
    Ok((
        StatusCode::SWITCHING_PROTOCOLS,
        headers,
        Extension(takeover),
    )
        .into_response())
}

fn accept_key(method: &Method, headers: &HeaderMap) -> Result<String, Problem> {
    let lists = |name: HeaderName, token: &str| {
        (headers.get_all(name).iter())
            .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
            .any(|listed| listed.trim_ascii().eq_ignore_ascii_case(token.as_bytes()))
    };
    let is_handshake = method == Method::GET
        && lists(header::CONNECTION, "upgrade")
        && lists(header::UPGRADE, "websocket")
        && lists(header::SEC_WEBSOCKET_VERSION, "13");
    match headers.get(header::SEC_WEBSOCKET_KEY) {
        Some(key) if is_handshake => Ok(derive_accept_key(key.as_bytes())),
        _ => Err(Problem::bad_request(
            "This route takes a WebSocket handshake, of version 13. \
             A proxy in between must pass on the Upgrade and Connection headers.",
        )),
    }
}

/// An idle connection costs little more than its task's future, so whatever is large and seldom
/// awaited here is boxed.
struct Session {
    gateway: Arc<Gateway>,
    outbox: Arc<Outbox>,
    client: Client,
    reader: Reader,
}

impl Session {
    async fn run(mut self: Box<Self>, targets: Vec<Target>) {
        let outbox = self.outbox.clone();
        let ending = tokio::select! {
            biased;
            ending = outbox.tend() => ending,
            ending = self.converse(targets) => ending,
        };
        self.client.leave(ending);
        drop(self.reader);
        Box::pin(outbox.finish(ending, ending.close_frame())).await;
    }

    async fn converse(&mut self, targets: Vec<Target>) -> Ending {
        Box::pin(self.open(targets)).await;
        let interval = self.gateway.limits.ping_interval.0;
        let mut next_ping = Instant::now() + interval;
        let mut give_up = next_ping + interval;
        let mut timer = pin!(sleep_until(next_ping));
        loop {
            let received = tokio::select! {
                received = self.reader.next(self.outbox.socket()) => Some(received),
                () = &mut timer => None,
            };
            match received {
                Some(message) => {
                    if let Err(ending) = Box::pin(self.receive(message)).await {
                        return ending;
                    }
                    give_up = Instant::now() + 2 * interval;
                }
                None if Instant::now() >= give_up => return Ending::NoPong,
                None => {
                    if Instant::now() >= next_ping {
                        self.outbox.send(Frame::control(Control::Ping, &[]));
                        self.outbox.send(ServerFrame::Heartbeat.encode());
                        next_ping = Instant::now() + interval;
                    }
                    timer.as_mut().reset(next_ping.min(give_up));
                }
            }
        }
    }

    async fn open(&mut self, targets: Vec<Target>) {
        for action in targets.into_iter().map(Action::Subscribe) {
            self.client.run(Command { id: None, action }).await;
        }
    }

    async fn receive(&mut self, message: Result<Message, Ending>) -> Result<(), Ending> {
        // Replies are work for the sweepers too, and one read can hold hundreds of commands.
        self.gateway.sweepers.room().await;
        tokio::task::consume_budget().await;
        match message? {
            Message::Text(text) => self.client.receive(&text).await,
            Message::Ping(payload) => self.outbox.send(Frame::control(Control::Pong, &payload)),
            Message::Pong(_) | Message::Frame(_) => {}
            Message::Binary(_) => return Err(Ending::BinaryFrame),
            Message::Close(_) => return Err(Ending::ClientClosed),
        }
        Ok(())
    }
}
