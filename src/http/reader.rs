//! Turns a client's bytes into messages, holding no buffer between them.
//!
//! tungstenite does the parsing, but it keeps its buffers for good and reserves whatever length a
//! header declares. So it is given whole frames only, and lives only while there are some.

use std::{
    io::{self, Cursor, ErrorKind::WouldBlock},
    mem,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, BufMut, BytesMut};
use tokio::{net::TcpStream, time::Instant};
use tokio_tungstenite::tungstenite::{
    Error, Message,
    protocol::{
        Role, WebSocketConfig, WebSocketContext,
        frame::{FrameHeader, coding::OpCode},
    },
};

use crate::{limit::FREE_INPUT, outbox::Ending, setting::Size};

const READ_SIZE: usize = 4096;

/// The most that is read past a frame's end, so that small commands never count as held input.
const READ_AHEAD: usize = FREE_INPUT / 2;

/// JSON escapes a control character as six bytes.
const ESCAPE_GROWTH: usize = 6;

/// Room in a command for all but its payload.
const ENVELOPE: usize = 32 * 1024;

pub struct Reader {
    /// When bytes last came, be they only part of a frame.
    pub last_heard: Instant,
    /// Since when part of a message has been held here.
    pub unfinished_since: Option<Instant>,
    unread: BytesMut,
    /// What has been parsed since `unread` was allocated, and may still take up room there.
    spent: usize,
    parser: Option<Box<WebSocketContext>>,
    /// The size of the frames that the parser holds, which begin a fragmented message.
    fragments: usize,
}

enum FirstFrame {
    Whole { header: FrameHeader, length: usize },
    Lacks(usize),
}

impl Reader {
    pub fn new(unread: &[u8]) -> Self {
        Self {
            last_heard: Instant::now(),
            unfinished_since: None,
            unread: unread.into(),
            spent: 0,
            parser: None,
            fragments: 0,
        }
    }

    /// The bytes that have come and are not yet a message.
    pub fn held(&self) -> usize {
        self.unread.len() + self.fragments
    }

    /// Stops the client's deadlines for a time in which it was not listened to.
    pub fn excuse(&mut self, time: Duration) {
        self.last_heard += time;
        if let Some(since) = &mut self.unfinished_since {
            *since += time;
        }
    }

    /// Reads one frame, and gives the message that it completes, if any.
    pub fn poll_frame(
        &mut self,
        socket: &TcpStream,
        max_payload: Size,
        context: &mut Context,
    ) -> Poll<Result<Option<Message>, Ending>> {
        let max_message = ESCAPE_GROWTH * max_payload.0 + ENVELOPE;
        loop {
            match self.first_frame(max_message)? {
                FirstFrame::Lacks(bytes) => ready!(self.poll_fill(socket, bytes, context))?,
                FirstFrame::Whole { header, length } => {
                    let message = self.parse(&header, length, max_message)?;
                    self.unfinished_since.take_if(|_| self.fragments == 0);
                    return Poll::Ready(Ok(message));
                }
            }
        }
    }

    fn poll_fill(
        &mut self,
        socket: &TcpStream,
        lacking: usize,
        context: &mut Context,
    ) -> Poll<Result<(), Ending>> {
        if self.held() > 0 {
            self.unfinished_since.get_or_insert_with(Instant::now);
        }
        if self.unread.is_empty() {
            (self.unread, self.spent) = (BytesMut::new(), 0);
            self.parser.take_if(|_| self.fragments == 0);
        }
        let read = ready!(socket.poll_read_ready(context)).and_then(|()| {
            self.unread.reserve(READ_SIZE);
            socket.try_read_buf(&mut (&mut self.unread).limit(lacking.max(READ_AHEAD)))
        });
        Poll::Ready(match read {
            Ok(1..) => {
                self.last_heard = Instant::now();
                Ok(())
            }
            Err(error) if error.kind() == WouldBlock => Ok(()),
            Ok(0) | Err(_) => Err(Ending::ConnectionLost),
        })
    }

    fn first_frame(&self, max_message: usize) -> Result<FirstFrame, Ending> {
        let mut cursor = Cursor::new(&self.unread);
        let header = FrameHeader::parse(&mut cursor).map_err(|_| Ending::ProtocolError)?;
        let Some((header, payload)) = header else {
            return Ok(FirstFrame::Lacks(1));
        };
        if payload > max_message as u64 {
            return Err(Ending::FrameTooLarge);
        }
        let length = (cursor.position() + payload) as usize;
        Ok(match length.saturating_sub(self.unread.len()) {
            0 => FirstFrame::Whole { header, length },
            lacking => FirstFrame::Lacks(lacking),
        })
    }

    fn parse(
        &mut self,
        header: &FrameHeader,
        length: usize,
        max_message: usize,
    ) -> Result<Option<Message>, Ending> {
        let parser = self.parser.get_or_insert_with(|| {
            let config = WebSocketConfig::default()
                .read_buffer_size(READ_SIZE)
                .max_frame_size(None)
                .max_message_size(Some(max_message));
            Box::new(WebSocketContext::new(Role::Server, Some(config)))
        });
        let parsed = parser.read(&mut OneFrame(&self.unread[..length]));
        self.unread.advance(length);
        self.spent += length;
        // Only `unread` counts as held, so it may not keep a much larger buffer alive. That is let
        // go now, since the message may wait long before the next read.
        if self.spent > READ_AHEAD.max(self.unread.len()) {
            (self.unread, self.spent) = (BytesMut::from(&self.unread[..]), 0);
        }
        if let OpCode::Data(_) = header.opcode {
            self.fragments += length;
            if header.is_final && mem::take(&mut self.fragments) > READ_AHEAD {
                self.parser = None;
            }
        }
        match parsed {
            Ok(message) => Ok(Some(message)),
            Err(Error::Io(error)) if error.kind() == WouldBlock => Ok(None),
            Err(Error::Capacity(_)) => Err(Ending::FrameTooLarge),
            Err(_) => Err(Ending::ProtocolError),
        }
    }
}

/// What the parser takes for a socket. Its replies are dropped, since ours go through the outbox.
struct OneFrame<'a>(&'a [u8]);

impl io::Read for OneFrame<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() {
            return Err(WouldBlock.into());
        }
        self.0.read(buffer)
    }
}

impl io::Write for OneFrame<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
