//! A WebSocket client. It reads, and so answers pings, only while a test awaits it.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio_tungstenite::{WebSocketStream, tungstenite::Message};

use super::{assert_has, has, within};

#[derive(Debug)]
pub struct Client {
    /// From `hello`, where the harness has read that.
    pub id: String,
    pub socket: WebSocketStream<TcpStream>,
}

/// The rest of a connection.
#[derive(Debug, Default)]
pub struct Ending {
    pub frames: Vec<Value>,
    /// `None` if it ended without a close frame.
    pub code: Option<u16>,
    pub reason: String,
}

impl Client {
    pub(super) fn new(socket: WebSocketStream<TcpStream>) -> Self {
        let id = String::new();
        Self { id, socket }
    }

    pub async fn send(&mut self, command: Value) {
        self.send_frame(command.to_string()).await;
    }

    /// Sends text as it is, or any other WebSocket message.
    pub async fn send_frame(&mut self, frame: impl Into<Message>) {
        let sent = within("a frame to be sent", self.socket.send(frame.into())).await;
        sent.expect("the connection is open");
    }

    /// Sends commands in as few writes as possible.
    pub async fn send_all(&mut self, commands: impl IntoIterator<Item = Value>) {
        let send = async {
            for command in commands {
                self.socket.feed(command.to_string().into()).await?;
            }
            self.socket.flush().await
        };
        within("commands to be sent", send).await.unwrap();
    }

    /// The next frame but for heartbeats, as it was sent.
    pub async fn next_text(&mut self) -> String {
        within("a frame", async {
            loop {
                match self.socket.next().await {
                    Some(Ok(Message::Text(text))) if text == r#"{"type":"heartbeat"}"# => {}
                    Some(Ok(Message::Text(text))) => return text.to_string(),
                    Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                    other => panic!("expected a text frame, but got {other:?}"),
                }
            }
        })
        .await
    }

    /// The next frame but for heartbeats.
    pub async fn next(&mut self) -> Value {
        serde_json::from_str(&self.next_text().await).unwrap()
    }

    /// Sends a command and returns the next frame.
    pub async fn ask(&mut self, command: Value) -> Value {
        self.send(command).await;
        self.next().await
    }

    /// Expects the next frame to have these fields, and returns it.
    pub async fn expect(&mut self, fields: Value) -> Value {
        let frame = self.next().await;
        assert_has(&frame, fields);
        frame
    }

    /// Expects the next frames to be these, in any order.
    pub async fn expect_unordered(&mut self, expected: impl IntoIterator<Item = Value>) {
        let mut expected: Vec<_> = expected.into_iter().collect();
        while !expected.is_empty() {
            let frame = self.next().await;
            let index = expected.iter().position(|fields| has(&frame, fields));
            let index = index.unwrap_or_else(|| panic!("{frame} is none of {}", json!(expected)));
            expected.remove(index);
        }
    }

    /// Expects the next frame to be a message with this `data`.
    pub async fn expect_data(&mut self, data: impl Into<Value>) -> Value {
        self.expect(json!({"type": "message", "data": data.into()}))
            .await
    }

    /// Expects the next frame to be an error with this code and a message.
    pub async fn expect_error(&mut self, code: &str) -> Value {
        let error = self.expect(json!({"type": "error", "code": code})).await;
        assert_ne!(error["message"].as_str().unwrap_or(""), "", "{error}");
        error
    }

    /// Expects that the connection is open and that no frame is on its way.
    pub async fn expect_quiet(&mut self) {
        self.send(json!({"type": "ping"})).await;
        self.expect(json!({"type": "pong"})).await;
    }

    /// Reads up to the first frame with these fields, and returns it.
    pub async fn skip_to(&mut self, fields: Value) -> Value {
        within(&format!("a frame with {fields}"), async {
            loop {
                let frame = self.next().await;
                if has(&frame, &fields) {
                    return frame;
                }
            }
        })
        .await
    }

    /// Subscribes to a `channel`, `pattern` or `shard`, and expects that to succeed.
    pub async fn subscribe(&mut self, kind: &str, name: &str) -> Value {
        self.send(subscribe(kind, name)).await;
        self.expect(json!({"type": "subscribed", kind: name})).await
    }

    pub async fn unsubscribe(&mut self, kind: &str, name: &str) -> Value {
        self.send(unsubscribe(kind, name)).await;
        self.expect(json!({"type": "unsubscribed", kind: name}))
            .await
    }

    /// Reads until the connection ends.
    pub async fn ending(mut self) -> Ending {
        let mut ending = Ending::default();
        within("the connection to end", async {
            while let Some(Ok(message)) = self.socket.next().await {
                match message {
                    Message::Text(text) => ending.frames.push(serde_json::from_str(&text).unwrap()),
                    Message::Close(Some(close)) => {
                        ending.code = Some(close.code.into());
                        ending.reason = close.reason.to_string();
                    }
                    _ => {}
                }
            }
        })
        .await;
        ending
    }

    /// Reads until the connection ends, and expects this close code and a reason.
    pub async fn expect_close(self, code: u16) -> Ending {
        let ending = self.ending().await;
        assert_eq!(ending.code, Some(code), "reason: {:?}", ending.reason);
        assert_ne!(ending.reason, "", "close {code} gave no reason");
        ending
    }

    /// Leaves with a closing handshake.
    pub async fn close(mut self) {
        self.socket.close(None).await.unwrap();
        self.ending().await;
    }

    /// Leaves with a TCP reset.
    pub fn reset(self) {
        let socket = SockRef::from(self.socket.get_ref());
        socket.set_linger(Some(Duration::ZERO)).unwrap();
    }
}

/// The command that subscribes to a `channel`, `pattern` or `shard`.
pub fn subscribe(kind: &str, name: &str) -> Value {
    json!({"type": "subscribe", kind: name})
}

pub fn unsubscribe(kind: &str, name: &str) -> Value {
    json!({"type": "unsubscribe", kind: name})
}
