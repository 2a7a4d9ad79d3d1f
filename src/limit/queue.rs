//! Who runs and who waits on one route. It has no lock, clock or task of its own.
//!
//! Each API key with a share has a lane, and all other callers have one in common. Tickets are
//! numbered across lanes, and a free place goes to the lowest ticket whose lane has room. So the
//! order is first come, first served, except that a key at its cap holds nobody else up.

use std::collections::BTreeMap;

pub type Lane = usize;

pub const COMMON_LANE: Lane = 0;

/// A place in the queue.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub lane: Lane,
    number: u64,
}

/// Calls that run, against a cap on them where 0 is none.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub active: usize,
    pub max_active: usize,
}

impl Load {
    fn idle(max_active: usize) -> Self {
        Self {
            active: 0,
            max_active,
        }
    }

    pub fn room(self) -> usize {
        match self.max_active {
            0 => usize::MAX,
            max_active => max_active.saturating_sub(self.active),
        }
    }
}

struct LaneState<W> {
    load: Load,
    waiters: BTreeMap<u64, W>,
}

/// `W` is whatever wakes a waiter. After anything that makes room, drain [`Queue::admit_next`].
pub struct Queue<W> {
    load: Load,
    lanes: Vec<LaneState<W>>,
    waiting: usize,
    next_number: u64,
}

impl<W> Queue<W> {
    /// The lanes of `shares` follow the common lane, in order.
    pub fn new(max_active: usize, shares: impl IntoIterator<Item = usize>) -> Self {
        let lanes = [0].into_iter().chain(shares).map(|share| LaneState {
            load: Load::idle(share),
            waiters: BTreeMap::new(),
        });
        Self {
            load: Load::idle(max_active),
            lanes: lanes.collect(),
            waiting: 0,
            next_number: 0,
        }
    }

    pub fn load(&self) -> Load {
        self.load
    }

    pub fn lane_load(&self, lane: Lane) -> Load {
        self.lanes[lane].load
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn set_max_active(&mut self, max_active: usize) {
        self.load.max_active = max_active;
    }

    /// Starts a call if there is room. It overtakes nobody: a waiter with room is never left waiting.
    pub fn try_start(&mut self, lane: Lane) -> bool {
        let has_room = self.load.room() > 0 && self.lanes[lane].load.room() > 0;
        if has_room {
            self.load.active += 1;
            self.lanes[lane].load.active += 1;
        }
        has_room
    }

    pub fn finish(&mut self, lane: Lane) {
        self.load.active -= 1;
        self.lanes[lane].load.active -= 1;
    }

    /// The waiters that count against a newcomer's `max_waiting`. Those that a share holds back
    /// count only against their own key, or one busy key could fill the queue for everyone.
    pub fn rivals(&self, lane: Lane) -> usize {
        let own = &self.lanes[lane];
        if own.waiters.len() >= own.load.room() {
            return own.waiters.len();
        }
        let within_share = |lane: &LaneState<W>| lane.waiters.len().min(lane.load.room());
        self.lanes.iter().map(within_share).sum()
    }

    pub fn join(&mut self, lane: Lane, waker: W) -> Ticket {
        let number = self.next_number;
        self.next_number += 1;
        self.waiting += 1;
        self.lanes[lane].waiters.insert(number, waker);
        Ticket { lane, number }
    }

    /// Gives up a place. False means that it is too late: the call has been started.
    pub fn leave(&mut self, ticket: Ticket) -> bool {
        let waiters = &mut self.lanes[ticket.lane].waiters;
        let was_waiting = waiters.remove(&ticket.number).is_some();
        self.waiting -= usize::from(was_waiting);
        was_waiting
    }

    /// Starts the longest-waiting call that has room.
    pub fn admit_next(&mut self) -> Option<W> {
        if self.waiting == 0 || self.load.room() == 0 {
            return None;
        }
        let (_, lane) = (self.lanes.iter_mut())
            .filter(|lane| lane.load.room() > 0)
            .filter_map(|lane| Some((*lane.waiters.first_key_value()?.0, lane)))
            .min_by_key(|(number, _)| *number)?;
        let (_, waker) = lane.waiters.pop_first()?;
        lane.load.active += 1;
        self.load.active += 1;
        self.waiting -= 1;
        Some(waker)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The cap of each lane, the common one first.
    const CAPS: [usize; 3] = [usize::MAX, 1, 2];

    #[derive(Clone, Debug)]
    enum Step {
        Arrive(Lane),
        Finish(usize),
        Leave(usize),
        Resize(usize),
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            5 => (0..CAPS.len()).prop_map(Step::Arrive),
            3 => (0..99usize).prop_map(Step::Finish),
            1 => (0..99usize).prop_map(Step::Leave),
            1 => (0..5usize).prop_map(Step::Resize),
        ]
    }

    proptest! {
        /// The model is one plain list, searched from the front.
        #[test]
        fn the_earliest_call_with_room_always_runs_next(steps in prop::collection::vec(step(), 0..200)) {
            let mut max_active = 2;
            let mut queue = Queue::new(max_active, CAPS[1..].to_vec());
            let mut running: Vec<Lane> = Vec::new();
            let mut waiting: Vec<(usize, Ticket)> = Vec::new();
            let fits = |running: &[Lane], max_active, lane: Lane| {
                (max_active == 0 || running.len() < max_active)
                    && running.iter().filter(|other| **other == lane).count() < CAPS[lane]
            };
            for (id, step) in steps.into_iter().enumerate() {
                match step {
                    Step::Arrive(lane) => {
                        let expected = fits(&running, max_active, lane);
                        prop_assert_eq!(queue.try_start(lane), expected);
                        if expected {
                            running.push(lane);
                        } else {
                            waiting.push((id, queue.join(lane, id)));
                        }
                    }
                    Step::Finish(pick) if !running.is_empty() => {
                        queue.finish(running.remove(pick % running.len()));
                    }
                    Step::Leave(pick) if !waiting.is_empty() => {
                        prop_assert!(queue.leave(waiting.remove(pick % waiting.len()).1));
                    }
                    Step::Resize(to) => {
                        max_active = to;
                        queue.set_max_active(to);
                    }
                    _ => {}
                }
                while let Some(next) =
                    waiting.iter().position(|(_, ticket)| fits(&running, max_active, ticket.lane))
                {
                    let (id, ticket) = waiting.remove(next);
                    prop_assert_eq!(queue.admit_next(), Some(id));
                    prop_assert!(!queue.leave(ticket));
                    running.push(ticket.lane);
                }
                prop_assert_eq!(queue.admit_next(), None);
                prop_assert_eq!(queue.load().active, running.len());
                prop_assert_eq!(queue.waiting(), waiting.len());
            }
        }
    }
}
