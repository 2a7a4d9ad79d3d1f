//! Bytes ready for the wire, encoded once and shared by every queue that holds them.

use std::sync::Arc;

use bytes::Bytes;
use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Control, Data, OpCode},
};

/// A shorter tail is cheaper to copy than to share.
const SHARE_FROM: usize = 1024;

/// The most that a WebSocket header from a server takes.
const MAX_HEADER: usize = 10;

/// One pointer wide, since a queue holds one for each delivery.
#[derive(Clone)]
pub struct Frame(Arc<Parts>);

struct Parts {
    head: Vec<u8>,
    /// A large payload, shared with the frames of the other targets that it reached.
    tail: Bytes,
}

impl Frame {
    /// Bytes that go out as they are.
    pub fn raw(bytes: Vec<u8>) -> Self {
        Self::from_parts(bytes, Bytes::new())
    }

    /// A WebSocket text frame holding `head` and then `tail`.
    pub fn text(head: &[u8], tail: &Bytes) -> Self {
        Self::websocket(OpCode::Data(Data::Text), head, tail)
    }

    pub fn control(kind: Control, payload: &[u8]) -> Self {
        Self::websocket(OpCode::Control(kind), payload, &Bytes::new())
    }

    fn websocket(opcode: OpCode, head: &[u8], tail: &Bytes) -> Self {
        let (copied, shared) = match tail.len() {
            ..SHARE_FROM => (&tail[..], Bytes::new()),
            _ => (&[][..], tail.clone()),
        };
        let mut bytes = Vec::with_capacity(MAX_HEADER + head.len() + copied.len());
        let header = FrameHeader {
            opcode,
            ..FrameHeader::default()
        };
        header
            .format((head.len() + tail.len()) as u64, &mut bytes)
            .expect("writing to a Vec cannot fail");
        bytes.extend_from_slice(head);
        bytes.extend_from_slice(copied);
        Self::from_parts(bytes, shared)
    }

    fn from_parts(head: Vec<u8>, tail: Bytes) -> Self {
        Self(Arc::new(Parts { head, tail }))
    }

    pub fn size(&self) -> usize {
        self.0.head.len() + self.0.tail.len()
    }

    /// The frame's bytes from `offset` on.
    pub(super) fn slices_from(&self, offset: usize) -> [&[u8]; 2] {
        let Parts { head, tail, .. } = &*self.0;
        match offset.checked_sub(head.len()) {
            None => [&head[offset..], tail],
            Some(offset) => [&[], &tail[offset..]],
        }
    }
}
