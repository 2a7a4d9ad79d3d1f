//! The connected clients: how many there may be, who they are, and how others have left.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    outbox::{Ending, Outbox, Transport},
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
    seats: IndexMap<u64, Option<Occupant>>,
    closed: BTreeMap<Ending, u64>,
    dismissed: bool,
}

struct Occupant {
    outbox: Arc<Outbox>,
    user: Option<Box<str>>,
    subscriptions: usize,
}

#[derive(Serialize, ToSchema)]
pub struct ClientInfo {
    pub id: String,
    pub user: Option<String>,
    pub transport: Transport,
    pub subscriptions: usize,
    pub queued_bytes: usize,
}

#[derive(Serialize, ToSchema)]
pub struct ClientStats {
    pub connected: usize,
    /// How many connections have ended, by reason.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub closed: BTreeMap<Ending, u64>,
    /// What is held for clients whose sockets refuse bytes, against `limits.total_queue`.
    pub queued_bytes: usize,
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
        for occupant in state.seats.values().flatten() {
            occupant.outbox.end(Ending::Shutdown);
        }
    }

    pub fn outboxes(&self) -> Vec<Arc<Outbox>> {
        let state = self.state.lock();
        let occupants = state.seats.values().flatten();
        occupants.map(|occupant| occupant.outbox.clone()).collect()
    }

    /// Returns whether there was a client of that name.
    pub fn disconnect(&self, name: &str) -> bool {
        let state = self.state.lock();
        let seat = u64::from_str_radix(name, 16)
            .ok()
            .and_then(|id| state.seats.get(&id));
        (seat.and_then(Option::as_ref))
            .map(|occupant| occupant.outbox.end(Ending::Disconnected))
            .is_some()
    }

    /// How many clients belong to `user` and have `text` in their id or user, and the first
    /// `limit` of them.
    pub fn search(
        &self,
        user: Option<&str>,
        text: Option<&str>,
        limit: usize,
    ) -> (usize, Vec<ClientInfo>) {
        let state = self.state.lock();
        let mut found = state.seats.values().flatten().filter(|occupant| {
            let own = occupant.user.as_deref();
            user.is_none_or(|user| own == Some(user))
                && text.is_none_or(|text| {
                    own.is_some_and(|own| own.contains(text))
                        || name(occupant.outbox.id()).contains(text)
                })
        });
        let shown: Vec<_> = (found.by_ref().take(limit))
            .map(|occupant| ClientInfo {
                id: name(occupant.outbox.id()),
                user: occupant.user.as_deref().map(String::from),
                transport: occupant.outbox.transport(),
                subscriptions: occupant.subscriptions,
                queued_bytes: occupant.outbox.queued_bytes(),
            })
            .collect();
        (shown.len() + found.count(), shown)
    }

    pub fn stats(&self, queued_bytes: usize) -> ClientStats {
        let state = self.state.lock();
        ClientStats {
            connected: state.seats.len(),
            closed: state.closed.clone(),
            queued_bytes,
        }
    }
}

/// An id as clients and operators see it.
fn name(id: u64) -> String {
    format!("{id:016x}")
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

    pub fn name(&self) -> String {
        name(self.id)
    }

    pub fn occupy(&self, outbox: &Arc<Outbox>) {
        let mut state = self.roster.state.lock();
        if state.dismissed {
            outbox.end(Ending::Shutdown);
        }
        let occupant = Occupant {
            outbox: outbox.clone(),
            user: None,
            subscriptions: 0,
        };
        state.seats.insert(self.id, Some(occupant));
    }

    pub fn show_user(&self, user: Option<&str>) {
        self.update(|occupant| occupant.user = user.map(Box::from));
    }

    pub fn show_subscriptions(&self, count: usize) {
        self.update(|occupant| occupant.subscriptions = count);
    }

    fn update(&self, change: impl FnOnce(&mut Occupant)) {
        if let Some(Some(occupant)) = self.roster.state.lock().seats.get_mut(&self.id) {
            change(occupant);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.roster.state.lock();
        state.seats.swap_remove(&self.id);
        *state.closed.entry(self.ending).or_default() += 1;
    }
}
