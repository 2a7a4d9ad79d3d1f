//! A message as its subscribers see it.

use std::{fmt, io::Write};

use bytes::Bytes;
use serde::{Serialize, Serializer};

use super::Body;
use crate::{outbox::Frame, target::Kind};

#[derive(Clone, Copy)]
pub struct Message<'a> {
    /// From Redis, this can be any bytes.
    pub channel: &'a [u8],
    pub body: &'a Body,
    /// Set if the message was recorded.
    pub cursor: Option<Cursor>,
}

impl Message<'_> {
    /// The frame for a subscription to `name`.
    pub fn frame(&self, kind: Kind, name: &str) -> Frame {
        Frame::text(&self.head(kind, name), &self.body.0)
    }

    /// The same JSON, in two pieces so that the payload is not copied.
    pub fn json(&self, kind: Kind, name: &str) -> [Bytes; 2] {
        [self.head(kind, name).into(), self.body.0.clone()]
    }

    fn head(&self, kind: Kind, name: &str) -> Vec<u8> {
        let mut head = Vec::with_capacity(96 + name.len() + self.channel.len());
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
            field("channel", &String::from_utf8_lossy(self.channel));
        }
        if let Some(cursor) = self.cursor {
            write!(head, r#""cursor":"{cursor}","#).expect("writing to a Vec cannot fail");
        }
        head
    }
}

/// A place in one history rule's record. Opaque to clients.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    /// Tells one rule in one run of one gateway from all others. Never 0.
    pub epoch: u64,
    /// The number of the last message passed.
    pub position: u64,
}

impl Cursor {
    /// A malformed cursor is treated like another gateway's, which also gives a gap.
    const FOREIGN: Self = Self {
        epoch: 0,
        position: 0,
    };

    pub fn parse(text: &str) -> Self {
        let mut parts = text.split('-').map(|hex| u64::from_str_radix(hex, 16).ok());
        let (Some(Some(position)), Some(Some(epoch))) = (parts.next(), parts.next()) else {
            return Self::FOREIGN;
        };
        let cursor = Self { epoch, position };
        if cursor.to_string() == text {
            cursor
        } else {
            Self::FOREIGN
        }
    }
}

impl fmt::Display for Cursor {
    /// The epoch is last, so that a cursor which was cut short is nobody's.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.position, self.epoch)
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
