//! The connected clients: how many there may be, who they are, and how others have left.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    outbox::{Ending, Outbox},
    problem::{Code, Problem},
};

pub struct Roster {
    max_connections: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    /// A seat is empty during its handshake.
    seats: IndexMap<u64, Option<Arc<Outbox>>>,
    closed: BTreeMap<Ending, u64>,
    dismissed: bool,
}

#[derive(Serialize, ToSchema)]
pub struct ClientStats {
    pub connected: usize,
    /// How many connections have ended, by reason.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub closed: BTreeMap<Ending, u64>,
}

impl Roster {
    pub fn new(max_connections: usize) -> Arc<Self> {
        let state = State {
            // So that an id from one gateway or run is unlikely to name a client of another.
            last_id: fastrand::u64(..u64::MAX / 2),
            ..State::default()
        };
        Arc::new(Self {
            max_connections,
            state: Mutex::new(state),
        })
    }

    pub fn reserve(self: &Arc<Self>) -> Result<Seat, Problem> {
        let mut state = self.state.lock();
        if state.dismissed {
            return Err(Problem::shutting_down());
        }
        if state.seats.len() >= self.max_connections {
            return Err(Problem::over_limit(
                Code::LimitExceeded,
                "limits.max_connections",
                format_args!("The gateway already has {} clients", self.max_connections),
            ));
        }
        state.last_id += 1;
        let id = state.last_id;
        state.seats.insert(id, None);
        Ok(Seat {
            roster: self.clone(),
            id,
            ending: Ending::ConnectionLost,
        })
    }

    /// Ends every connection, and admits no more.
    pub fn dismiss_all(&self) {
        let mut state = self.state.lock();
        state.dismissed = true;
        for outbox in state.seats.values().flatten() {
            outbox.end(Ending::Shutdown);
        }
    }

    pub fn stats(&self) -> ClientStats {
        let state = self.state.lock();
        ClientStats {
            connected: state.seats.len(),
            closed: state.closed.clone(),
        }
    }
}

/// One client's place, given up when dropped.
pub struct Seat {
    roster: Arc<Roster>,
    id: u64,
    /// What the departure is counted as.
    pub ending: Ending,
}

impl Seat {
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The id as clients and operators see it.
    pub fn name(&self) -> String {
        format!("{:016x}", self.id)
    }

    pub fn occupy(&self, outbox: &Arc<Outbox>) {
        let mut state = self.roster.state.lock();
        if state.dismissed {
            outbox.end(Ending::Shutdown);
        }
        state.seats.insert(self.id, Some(outbox.clone()));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.roster.state.lock();
        state.seats.swap_remove(&self.id);
        *state.closed.entry(self.ending).or_default() += 1;
    }
}
