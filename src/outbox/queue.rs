//! The part of an outbox that publishers touch.

use std::{mem, sync::Arc, task::Waker};

use super::{
    Ending, Frame,
    batch::Batch,
    budget::{Budget, Charge},
};

/// What a queue spends on each frame besides the frame, allowing for spare capacity.
const SLOT_BYTES: usize = 2 * size_of::<Frame>();

#[derive(Default)]
pub struct Queue {
    frames: Vec<Frame>,
    pub bytes: usize,
    pub flow: Flow,
    pub ending: Option<Ending>,
    pub nudged: bool,
    /// A replay waits for room.
    pub awaited: bool,
    /// The connection's task.
    pub owner: Option<Waker>,
}

#[derive(Default)]
pub enum Flow {
    #[default]
    Idle,
    /// A sweeper will come.
    Listed,
    /// The socket refused bytes, and the connection's task waits until it takes more.
    Stalled(Box<Stall>),
}

pub struct Stall {
    /// [`Batch::waiting`], as of the last write.
    waiting_in_batch: usize,
    slots: Charge,
}

impl Queue {
    pub fn is_stalled(&self) -> bool {
        matches!(self.flow, Flow::Stalled(_))
    }

    /// The bytes that wait behind the frame being written, if the socket refuses them.
    pub fn stalled_bytes(&self) -> Option<usize> {
        match &self.flow {
            Flow::Stalled(stall) => Some(stall.waiting_in_batch + self.bytes),
            Flow::Idle | Flow::Listed => None,
        }
    }

    pub fn append(&mut self, frame: Frame, budget: &Arc<Budget>) {
        if let Flow::Stalled(stall) = &mut self.flow {
            frame.charge_once(budget);
            stall.slots.add(SLOT_BYTES);
        }
        self.bytes += frame.size();
        self.frames.push(frame);
    }

    /// Notes that `batch` is left unwritten.
    pub fn stall(&mut self, batch: &Batch, budget: &Arc<Budget>) {
        if !self.is_stalled() {
            (batch.frames().chain(&self.frames)).for_each(|frame| frame.charge_once(budget));
        }
        // The old charge goes first, lest both together overdraw the budget.
        self.flow = Flow::Idle;
        self.flow = Flow::Stalled(Box::new(Stall {
            waiting_in_batch: batch.waiting(),
            slots: budget.charge(SLOT_BYTES * (batch.frames().len() + self.frames.len())),
        }));
    }

    pub fn take(&mut self) -> Batch {
        Batch::new(mem::take(&mut self.frames), mem::take(&mut self.bytes))
    }

    pub fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.wake_owner();
    }

    pub fn wake_owner(&mut self) {
        if let Some(owner) = self.owner.take() {
            owner.wake();
        }
    }
}
