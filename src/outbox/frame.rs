//! Bytes ready for the wire, encoded once and shared by every queue that holds them.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Control, Data, OpCode},
};

use super::{
    Transport,
    budget::{Budget, Charge, PayloadCharge},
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
    /// What ends a Server-Sent Event.
    end: &'static [u8],
    /// The length of the WebSocket header, or 0 for raw bytes.
    header: usize,
    /// The same text as a Server-Sent Event, made for the first client that needs it.
    event: OnceLock<Frame>,
    /// For the frame itself, and for its tail.
    charge: OnceLock<(Charge, Option<Arc<PayloadCharge>>)>,
}

impl Frame {
    /// Bytes that go out as they are.
    pub fn raw(bytes: Vec<u8>) -> Self {
        Self::from_parts(0, bytes, Bytes::new(), b"")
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
        let header = bytes.len();
        bytes.extend_from_slice(head);
        bytes.extend_from_slice(copied);
        Self::from_parts(header, bytes, shared, b"")
    }

    fn from_parts(header: usize, head: Vec<u8>, tail: Bytes, end: &'static [u8]) -> Self {
        Self(Arc::new(Parts {
            head,
            tail,
            end,
            header,
            event: OnceLock::new(),
            charge: OnceLock::new(),
        }))
    }

    pub(super) fn for_transport(&self, transport: Transport) -> &Self {
        if transport == Transport::WebSocket || self.0.header == 0 {
            return self;
        }
        self.0.event.get_or_init(|| {
            let Parts {
                head, tail, header, ..
            } = &*self.0;
            let head = [b"data: ", &on_one_line(&head[*header..])[..]].concat();
            let tail = match on_one_line(tail) {
                Cow::Borrowed(_) => tail.clone(),
                Cow::Owned(changed) => changed.into(),
            };
            Self::from_parts(0, head, tail, b"\n\n")
        })
    }

    /// Counts the frame against `budget` for the rest of its life, however many queues hold it.
    pub(super) fn charge_once(&self, budget: &Arc<Budget>) {
        let Parts { tail, charge, .. } = &*self.0;
        charge.get_or_init(|| {
            let own = budget.charge(self.size() - tail.len() + size_of::<Parts>());
            (own, (!tail.is_empty()).then(|| budget.charge_payload(tail)))
        });
    }

    pub fn size(&self) -> usize {
        self.0.head.len() + self.0.tail.len() + self.0.end.len()
    }

    /// The frame's bytes from `offset` on.
    pub(super) fn slices_from(&self, mut offset: usize) -> [&[u8]; 3] {
        [&self.0.head[..], &self.0.tail, self.0.end].map(|part| {
            let skipped = offset.min(part.len());
            offset -= skipped;
            &part[skipped..]
        })
    }
}

/// A line break would end an event's field. In JSON one can only stand between tokens.
fn on_one_line(json: &[u8]) -> Cow<'_, [u8]> {
    let mut line = Cow::Borrowed(json);
    for at in memchr::memchr2_iter(b'\r', b'\n', json) {
        line.to_mut()[at] = b' ';
    }
    line
}
