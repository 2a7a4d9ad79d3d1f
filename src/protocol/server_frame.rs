//! What the gateway tells a client.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Body, CommandId};
use crate::{
    outbox::Frame,
    problem::Problem,
    target::{Kind, Target},
};

/// Every frame but a message.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ServerFrame<'a> {
    Hello {
        client: &'a str,
        heartbeat_ms: u64,
    },
    Subscribed {
        #[serde(flatten)]
        target: &'a Target,
        count: usize,
    },
    Unsubscribed {
        #[serde(flatten)]
        target: Option<&'a Target>,
        count: usize,
    },
    Published {
        receivers: u64,
    },
    Pong,
    Heartbeat,
    Error {
        #[serde(flatten)]
        problem: &'a Problem,
        #[serde(flatten)]
        target: Option<&'a Target>,
    },
}

#[derive(Serialize)]
struct Reply<'a> {
    #[serde(flatten)]
    frame: &'a ServerFrame<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
}

impl ServerFrame<'_> {
    pub fn encode(&self) -> Frame {
        self.answering(&None)
    }

    pub fn answering(&self, id: &CommandId) -> Frame {
        let reply = Reply {
            frame: self,
            id: id.as_deref(),
        };
        let json = serde_json::to_vec(&reply).expect("frames have only string keys");
        Frame::text(&json, &Bytes::new())
    }
}

/// The frame that a subscription to `name` gets for a message published to `channel`.
pub fn message_frame(kind: Kind, name: &str, channel: &str, body: &Body) -> Frame {
    let mut head = Vec::with_capacity(96 + name.len() + channel.len());
    head.extend_from_slice(br#"{"type":"message","#);
    let mut field = |key: &str, value: &str| {
        for part in ["\"", key, "\":"] {
            head.extend_from_slice(part.as_bytes());
        }
        serde_json::to_writer(&mut head, value).expect("a string always serialises");
        head.push(b',');
    };
    field(kind.key(), name);
    if kind == Kind::Pattern {
        field("channel", channel);
    }
    Frame::text(&head, &body.0)
}
