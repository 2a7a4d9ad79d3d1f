//! What the gateway tells a client.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{CommandId, Cursor};
use crate::{
    outbox::Frame,
    problem::{Code, Problem},
    target::Target,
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
        #[serde(skip_serializing_if = "Option::is_none")]
        cursor: Option<Cursor>,
    },
    Unsubscribed {
        #[serde(flatten)]
        target: Option<&'a Target>,
        count: usize,
        /// Set when the gateway ended the subscription.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<Code>,
    },
    Interrupted {
        #[serde(flatten)]
        target: &'a Target,
    },
    Gap {
        #[serde(flatten)]
        target: &'a Target,
        reason: GapReason,
    },
    Authenticated {
        user: Option<&'a str>,
        expires_at: Option<u64>,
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

/// Why messages may be missing.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GapReason {
    Upstream,
    TooLarge,
    History,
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
