//! Frames on their way into a socket, in as few system calls as possible.
//!
//! A write costs about the same whatever it carries, so throughput is frames for each write.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io::{self, IoSlice},
};

use socket2::SockRef;
use tokio::net::TcpStream;

use super::Frame;

/// Frames below this mean size are copied together: the kernel is slow over many small slices.
const COPY_BELOW: usize = 1024;
const MAX_COPIED: usize = 256 * 1024;
const MAX_SLICES: usize = 256;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Batch {
    frames: VecDeque<Frame>,
    /// How much of the first frame has gone out.
    offset: usize,
    unwritten: usize,
}

impl Batch {
    pub fn new(frames: Vec<Frame>, bytes: usize) -> Self {
        Self {
            frames: frames.into(),
            offset: 0,
            unwritten: bytes,
        }
    }

    pub fn frames(&self) -> impl ExactSizeIterator<Item = &Frame> {
        self.frames.iter()
    }

    pub fn unwritten(&self) -> usize {
        self.unwritten
    }

    /// The bytes that wait behind the frame being written.
    pub fn waiting(&self) -> usize {
        let first = self.frames.front().map_or(0, Frame::size);
        self.unwritten - (first - self.offset)
    }

    /// Drops every frame but a partly written one, which the next frame must not cut into.
    pub fn abandon(&mut self) {
        self.frames.truncate(usize::from(self.offset > 0));
        self.frames.shrink_to_fit();
        self.unwritten = self.frames.front().map_or(0, Frame::size) - self.offset;
    }

    /// Writes everything, or fails with `WouldBlock` once the socket takes no more.
    pub fn write(&mut self, socket: &TcpStream) -> io::Result<()> {
        while self.unwritten > 0 {
            let written = self.write_once(socket)?;
            self.advance(written);
        }
        Ok(())
    }

    fn write_once(&self, socket: &TcpStream) -> io::Result<usize> {
        // Straight to the kernel: Tokio would refuse on what it last heard of the socket.
        let socket = SockRef::from(socket);
        let mut offset = self.offset;
        let slices = (self.frames.iter())
            .flat_map(|frame| frame.slices_from(std::mem::take(&mut offset)))
            .filter(|slice| !slice.is_empty());
        if self.unwritten >= COPY_BELOW * self.frames.len() {
            let slices: Vec<_> = slices.take(MAX_SLICES).map(IoSlice::new).collect();
            return socket.send_vectored(&slices);
        }
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            for slice in slices {
                let room = MAX_COPIED - scratch.len();
                scratch.extend_from_slice(&slice[..slice.len().min(room)]);
                if slice.len() >= room {
                    break;
                }
            }
            socket.send(scratch)
        })
    }

    fn advance(&mut self, written: usize) {
        self.unwritten -= written;
        if self.unwritten == 0 {
            // An idle client keeps no capacity.
            *self = Self::default();
            return;
        }
        self.offset += written;
        while let Some(done) = self
            .frames
            .pop_front_if(|frame| frame.size() <= self.offset)
        {
            self.offset -= done.size();
        }
    }
}
