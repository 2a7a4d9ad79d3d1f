//! The admin's view of the targets.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::Broker;
use crate::{
    glob,
    target::{Kind, Target},
};

/// A search lets go of the broker, and of the thread, after this many targets.
const SLICE: usize = 1024;

/// The targets whose names match a glob: how many, and those with the most subscribers.
pub struct Ranking<'a> {
    glob: Option<&'a str>,
    limit: usize,
    total: usize,
    /// The least subscribed is on top, to be pushed out first.
    best: BinaryHeap<(Reverse<usize>, Target)>,
}

impl<'a> Ranking<'a> {
    pub fn new(glob: Option<&'a str>, limit: usize) -> Self {
        Self {
            glob,
            limit,
            total: 0,
            best: BinaryHeap::new(),
        }
    }

    fn consider(&mut self, target: Target, subscribers: usize) {
        if (self.glob).is_none_or(|glob| glob::matches(glob.as_bytes(), target.name.as_bytes())) {
            self.total += 1;
            let entry = (Reverse(subscribers), target);
            if self.best.len() < self.limit {
                self.best.push(entry);
            } else if let Some(mut worst) = self.best.peek_mut().filter(|worst| entry < **worst) {
                *worst = entry;
            }
        }
    }

    pub fn finish(self) -> (usize, Vec<(Target, usize)>) {
        let best = self.best.into_sorted_vec().into_iter();
        (
            self.total,
            best.map(|(Reverse(count), target)| (target, count))
                .collect(),
        )
    }
}

impl Broker {
    /// A target that comes or goes meanwhile can make this miss another.
    pub async fn rank_all(&self, ranking: &mut Ranking<'_>) {
        for kind in Kind::ALL {
            let mut start = 0;
            while self.rank_slice(kind, start, ranking) {
                start += SLICE;
                tokio::task::yield_now().await;
            }
        }
    }

    pub async fn rank(&self, targets: &[Target], ranking: &mut Ranking<'_>) {
        for slice in targets.chunks(SLICE) {
            for target in slice {
                let subscribers = self
                    .topics
                    .lock()
                    .get(target)
                    .map_or(0, |topic| topic.subscribers.count());
                ranking.consider(target.clone(), subscribers);
            }
            tokio::task::yield_now().await;
        }
    }

    /// Returns whether more follow.
    fn rank_slice(&self, kind: Kind, start: usize, ranking: &mut Ranking) -> bool {
        let topics = self.topics.lock();
        let Some(rest) = topics.by_kind[kind as usize].get_range(start..) else {
            return false;
        };
        for (name, topic) in rest.iter().take(SLICE) {
            let name = name.clone();
            ranking.consider(Target { kind, name }, topic.subscribers.count());
        }
        rest.len() > SLICE
    }
}
