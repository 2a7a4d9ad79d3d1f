//! A target's subscribers, kept side by side, since every message walks them.

use std::{collections::HashMap, slice, sync::Arc};

use super::Throttle;
use crate::outbox::Outbox;

#[derive(Clone)]
pub struct Subscriber {
    pub outbox: Arc<Outbox>,
    pub throttle: Option<Arc<Throttle>>,
    /// Its messages come from history for now. It still hears of interruptions and gaps.
    pub replaying: bool,
}

#[derive(Default)]
pub enum Subscribers {
    #[default]
    None,
    /// Most channels never have a second, and so allocate nothing.
    One(Subscriber),
    Many(Box<Crowd>),
}

#[derive(Default)]
pub struct Crowd {
    members: Vec<Subscriber>,
    /// Each client's index in `members`.
    places: HashMap<u64, usize>,
}

impl Subscribers {
    pub fn all(&self) -> &[Subscriber] {
        match self {
            Self::None => &[],
            Self::One(only) => slice::from_ref(only),
            Self::Many(crowd) => &crowd.members,
        }
    }

    pub fn count(&self) -> usize {
        self.all().len()
    }

    pub fn get_mut(&mut self, client: u64) -> Option<&mut Subscriber> {
        match self {
            Self::None => None,
            Self::One(only) => (only.outbox.id() == client).then_some(only),
            Self::Many(crowd) => crowd.members.get_mut(*crowd.places.get(&client)?),
        }
    }

    /// Returns whether its client is new here.
    pub fn insert(&mut self, subscriber: Subscriber) -> bool {
        if let Some(earlier) = self.get_mut(subscriber.outbox.id()) {
            *earlier = subscriber;
            return false;
        }
        match self {
            Self::None => *self = Self::One(subscriber),
            Self::One(first) => {
                let mut crowd = Box::<Crowd>::default();
                crowd.add(first.clone());
                crowd.add(subscriber);
                *self = Self::Many(crowd);
            }
            Self::Many(crowd) => crowd.add(subscriber),
        }
        true
    }

    /// Returns whether the client was here.
    pub fn remove(&mut self, client: u64) -> bool {
        let was_here = self.get_mut(client).is_some();
        match self {
            Self::Many(crowd) => crowd.remove(client),
            _ if was_here => *self = Self::None,
            _ => {}
        }
        was_here
    }
}

impl Crowd {
    fn add(&mut self, subscriber: Subscriber) {
        (self.places).insert(subscriber.outbox.id(), self.members.len());
        self.members.push(subscriber);
    }

    fn remove(&mut self, client: u64) {
        let Some(place) = self.places.remove(&client) else {
            return;
        };
        self.members.swap_remove(place);
        if let Some(moved) = self.members.get(place) {
            self.places.insert(moved.outbox.id(), place);
        }
    }
}
