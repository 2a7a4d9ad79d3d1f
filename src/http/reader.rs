//! Turns a client's bytes into messages, holding no buffer between them.
//!
//! tungstenite does the parsing, but it keeps its buffers for good and reserves whatever length a
//! header declares. So it is given whole frames only, and lives only while there are some.

use std::{
    io::{self, Cursor, ErrorKind::WouldBlock},
    task::{Context, Poll, ready},
};

use bytes::{Buf, BytesMut};
use tokio::{net::TcpStream, time::Instant};
use tokio_tungstenite::tungstenite::{
    Error, Message,
    protocol::{
        Role, WebSocketConfig, WebSocketContext,
        frame::{FrameHeader, coding::OpCode},
    },
};

use crate::{outbox::Ending, setting::Size};

const READ_SIZE: usize = 4096;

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
    parser: Option<Box<WebSocketContext>>,
    /// The parser holds the start of a fragmented message.
    mid_message: bool,
    max_message: usize,
}

impl Reader {
    pub fn new(unread: &[u8], max_payload: Size) -> Self {
        Self {
            last_heard: Instant::now(),
            unfinished_since: None,
            unread: unread.into(),
            parser: None,
            mid_message: false,
            max_message: ESCAPE_GROWTH * max_payload.0 + ENVELOPE,
        }
    }

    pub fn poll_message(
        &mut self,
        socket: &TcpStream,
        context: &mut Context,
    ) -> Poll<Result<Message, Ending>> {
        loop {
            while let Some(length) = self.whole_frame()? {
                if let Some(message) = self.parse(length)? {
                    self.unfinished_since.take_if(|_| !self.mid_message);
                    return Poll::Ready(Ok(message));
                }
            }
            ready!(self.poll_fill(socket, context))?;
        }
    }

    fn poll_fill(&mut self, socket: &TcpStream, context: &mut Context) -> Poll<Result<(), Ending>> {
        if self.mid_message || !self.unread.is_empty() {
            self.unfinished_since.get_or_insert_with(Instant::now);
        }
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
            self.parser.take_if(|_| !self.mid_message);
        }
        let read = ready!(socket.poll_read_ready(context)).and_then(|()| {
            self.unread.reserve(READ_SIZE);
            socket.try_read_buf(&mut self.unread)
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

    /// The length of the first frame, once all of it is here.
    fn whole_frame(&mut self) -> Result<Option<usize>, Ending> {
        let mut cursor = Cursor::new(&self.unread);
        let header = FrameHeader::parse(&mut cursor).map_err(|_| Ending::ProtocolError)?;
        let Some((header, payload)) = header else {
            return Ok(None);
        };
        if payload > self.max_message as u64 {
            return Err(Ending::FrameTooLarge);
        }
        let length = (cursor.position() + payload) as usize;
        if length > self.unread.len() {
            return Ok(None);
        }
        if let OpCode::Data(_) = header.opcode {
            self.mid_message = !header.is_final;
        }
        Ok(Some(length))
    }

    fn parse(&mut self, length: usize) -> Result<Option<Message>, Ending> {
        let parser = self.parser.get_or_insert_with(|| {
            let config = WebSocketConfig::default()
                .read_buffer_size(READ_SIZE)
                .max_frame_size(None)
                .max_message_size(Some(self.max_message));
            Box::new(WebSocketContext::new(Role::Server, Some(config)))
        });
        let parsed = parser.read(&mut OneFrame(&self.unread[..length]));
        self.unread.advance(length);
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
