//! The kinds of client. Each runs for one round.

use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use super::{Soak, audit::Audit, count, pause};
use crate::support::*;

const TARGETS: [(&str, &str); 6] = [
    ("channel", "feed.a"),
    ("channel", "feed.b"),
    ("channel", "kept.a"),
    ("pattern", "feed.*"),
    ("pattern", "kept.*"),
    ("shard", "feed.a"),
];

/// Together, more than the kernel and `limits.client_queue` will hold for a stalled socket.
const BULK_MESSAGES: usize = 24;
const BULK_SIZE: usize = 256 * 1024;

/// Stays on one gateway, holds every target, and must in the end have read all that is due.
pub async fn resident(soak: &Soak, index: usize) {
    loop {
        let audits = TARGETS.map(|(kind, name)| Audit::new(soak, kind, name));
        let request = async {
            subscribe_route(&*soak.fleet.gateway(index).await)
                .upgrade()
                .await
        };
        let mut reader = Reader::new(soak, request.await.unwrap(), audits.into()).await;
        if reader.read_until(|_| !soak.publishing.get()).await && reader.catch_up().await {
            return reader.client.close().await;
        }
    }
}

/// Comes and goes, with some of the targets and one that nobody else will ever ask for.
pub async fn visitor(soak: &Soak) {
    while soak.disturbed.get() {
        let own = format!("visitor.{}", fastrand::u64(..));
        let targets = TARGETS.into_iter().filter(|_| fastrand::u8(..3) == 0);
        let targets = targets.chain([("channel", own.as_str())]);
        let audits = targets.map(|(kind, name)| Audit::new(soak, kind, name));
        let mut reader = Reader::on_any_gateway(soak, audits.collect()).await;
        if !reader.read_for_a_while().await {
            continue;
        }
        let Audit { kind, name, .. } = &reader.audits[0];
        reader.send(unsubscribe(kind, name)).await;
        if !reader.read_for_a_while().await {
            continue;
        }
        match fastrand::u8(..3) {
            0 => drop(reader.client.socket.close(None).await),
            1 => reader.client.reset(),
            _ => drop(reader),
        }
    }
}

/// Leaves and returns with its cursor, and is audited as though it had never left.
pub async fn resumer(soak: &Soak) {
    let mut audits = vec![Audit::new(soak, "channel", "kept.a")];
    while soak.disturbed.get() {
        let mut reader = Reader::on_any_gateway(soak, audits).await;
        // A `gap` may follow `subscribed`, and leaving between the two would lose it.
        let _is_open = reader.read_for_a_while().await && reader.catch_up().await;
        audits = std::mem::take(&mut reader.audits);
        drop(reader);
        pause(0..300).await;
    }
}

/// Reads nothing during a flood. It may be closed for that, but must see no hole.
pub async fn staller(soak: &Soak) {
    let client = {
        let gateway = soak.fleet.any().await;
        subscribe_route(&gateway).small_window().upgrade().await
    };
    let audits = vec![Audit::new(soak, "channel", "bulk")];
    let mut reader = Reader::new(soak, client.unwrap(), audits).await;
    reader.may_be_slow = true;
    if reader.catch_up().await {
        for _ in 0..BULK_MESSAGES {
            soak.bulk.publish(&*soak.fleet.any().await, BULK_SIZE).await;
        }
        pause(0..1500).await;
        reader.catch_up().await;
    }
}

fn subscribe_route(gateway: &Gateway) -> Request {
    gateway.get("/v1/subscribe")
}

/// Each way of reading returns whether the connection is still open.
struct Reader<'a> {
    soak: &'a Soak,
    client: Client,
    audits: Vec<Audit<'a>>,
    may_be_slow: bool,
}

impl<'a> Reader<'a> {
    async fn on_any_gateway(soak: &'a Soak, audits: Vec<Audit<'a>>) -> Self {
        let client = subscribe_route(&*soak.fleet.any().await).upgrade().await;
        Self::new(soak, client.unwrap(), audits).await
    }

    async fn new(soak: &'a Soak, client: Client, mut audits: Vec<Audit<'a>>) -> Self {
        count(&soak.tally.connections);
        let commands: Vec<_> = audits.iter_mut().map(Audit::subscribe).collect();
        let mut reader = Self {
            soak,
            client,
            audits,
            may_be_slow: false,
        };
        for command in commands {
            reader.send(command).await;
        }
        reader
    }

    async fn send(&mut self, command: Value) {
        // If the gateway has just closed the connection, the next read says why.
        let _ = self.client.socket.send(command.to_string().into()).await;
    }

    async fn read_for_a_while(&mut self) -> bool {
        let end = Instant::now() + Duration::from_millis(fastrand::u64(..700));
        self.read_until(|_| Instant::now() > end).await
    }

    async fn catch_up(&mut self) -> bool {
        let read = self.read_until(|audits| audits.iter().all(Audit::is_settled));
        within("a published message, or a gap in its place", read).await
    }

    async fn read_until(&mut self, is_done: impl Fn(&[Audit]) -> bool) -> bool {
        let tally = &self.soak.tally;
        while !is_done(&self.audits) {
            match timeout(Duration::from_millis(100), self.client.socket.next()).await {
                Err(_) | Ok(Some(Ok(Message::Ping(_)))) => {}
                Ok(Some(Ok(Message::Text(text)))) => self.check(&text),
                Ok(Some(Ok(Message::Close(Some(close))))) => {
                    match close.code.into() {
                        1001_u16 => count(&tally.shutdowns),
                        4008 if self.may_be_slow => count(&tally.slow_consumers),
                        _ => panic!("a client was closed with {close}"),
                    }
                    return false;
                }
                Ok(other) => panic!("instead of a frame or a close code: {other:?}"),
            }
        }
        true
    }

    fn check(&mut self, text: &str) {
        let frame: Value = serde_json::from_str(text).unwrap();
        if frame["type"] == "hello" || frame["type"] == "heartbeat" {
            return;
        }
        // A pattern's message names its channel too.
        let kinds = ["pattern", "shard", "channel"];
        let kind = kinds.into_iter().find(|kind| frame[kind].is_string());
        let is_for =
            |audit: &&mut Audit| Some(audit.kind) == kind && frame[audit.kind] == audit.name;
        let audit = self.audits.iter_mut().find(is_for);
        audit
            .unwrap_or_else(|| panic!("for no subscription: {text:.200}"))
            .check(&frame);
    }
}
