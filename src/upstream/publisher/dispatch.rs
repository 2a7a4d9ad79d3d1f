//! Which line each publish takes, and when, without I/O.
//!
//! Publishes that must keep their order share a lane. A lane uses one line at a time: when its
//! way changes, new publishes are held back until those under way have been answered.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    mem,
    sync::Arc,
};

use bytes::Bytes;
use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::job::{Answer, Job, LaneKey, Load, Outcome, unavailable};
use crate::{
    problem::Problem,
    target::{Kind, Target},
    upstream::topology::{HANDOVER, Node, Topology, hash_slot},
};

/// What a line's task and the dispatch share.
pub struct Line {
    pub node: Node,
    /// It has jobs to take.
    pub work: Notify,
    /// Its node is no longer a primary.
    pub retired: CancellationToken,
}

struct Depot {
    line: Arc<Line>,
    jobs: VecDeque<Job>,
    /// Why the line is not connected.
    fault: Option<String>,
}

#[derive(Default)]
struct Lane {
    /// Where those under way have gone.
    node: Option<Node>,
    under_way: usize,
    /// By number, which is the order of submission.
    held: BTreeMap<u64, Job>,
    /// Why the last of them came back.
    hindrance: Option<String>,
}

#[derive(Default)]
pub struct Dispatch {
    topology: Arc<Topology>,
    /// Topologies that channels have just left, and when each stops mattering.
    handovers: Vec<(Arc<Topology>, Instant)>,
    depots: BTreeMap<Node, Depot>,
    lanes: HashMap<LaneKey, Lane>,
    /// Lanes that may be holding jobs back.
    holding: BTreeSet<LaneKey>,
    load: Load,
    last_number: u64,
    /// Whether any line has ever connected.
    reached: bool,
    closed: bool,
}

impl Dispatch {
    pub fn submit(
        &mut self,
        target: Target,
        payload: Bytes,
        deadline: Instant,
    ) -> oneshot::Receiver<Answer> {
        let (answer, receiver) = oneshot::channel();
        let full = self.load.is_full();
        self.load.add(&payload);
        self.last_number += 1;
        let job = Job {
            lane: lane_of(&self.topology, &target),
            target,
            payload,
            deadline,
            number: self.last_number,
            answer,
        };
        if self.closed {
            self.load.answer(job, Err(Problem::shutting_down()));
        } else if full {
            let problem = unavailable("Redis is too far behind with earlier publishes");
            self.load.answer(job, Err(problem));
        } else {
            self.route(job);
        }
        receiver
    }

    pub fn has_room(&self) -> bool {
        self.load.has_room()
    }

    pub fn is_holding(&self) -> bool {
        !self.holding.is_empty() || !self.handovers.is_empty()
    }

    fn route(&mut self, job: Job) {
        let lane = self.lanes.entry(job.lane).or_default();
        let home = self.topology.home(&job.target).filter(|home| {
            let mut earlier = self.handovers.iter().map(|(earlier, _)| earlier);
            job.target.kind == Kind::Shard
                || earlier.all(|earlier| earlier.home(&job.target) == Some(home))
        });
        match home.and_then(|home| self.depots.get_mut(home)) {
            Some(depot)
                if lane.held.is_empty() && (lane.under_way == 0 || lane.node.as_ref() == home) =>
            {
                if lane.under_way == 0 {
                    lane.node = home.cloned();
                }
                lane.under_way += 1;
                if depot.jobs.is_empty() {
                    depot.line.work.notify_one();
                }
                depot.jobs.push_back(job);
            }
            _ => {
                self.holding.insert(job.lane);
                lane.held.insert(job.number, job);
            }
        }
    }

    /// The next job for `line`, which must [`Self::settle`] it.
    pub fn take(&mut self, line: &Line) -> Option<Job> {
        let jobs = &mut self.depot(line)?.jobs;
        if jobs.is_empty() {
            jobs.shrink_to(1024);
        }
        jobs.pop_front()
    }

    pub fn settle(&mut self, job: Job, outcome: Outcome) {
        let key = job.lane;
        let Some(lane) = self.lanes.get_mut(&key) else {
            return;
        };
        lane.under_way -= 1;
        match outcome {
            Outcome::Sent(answer) => {
                // Sending earlier ones now would put them out of order.
                while let Some(earlier) = lane.held.first_entry()
                    && *earlier.key() < job.number
                {
                    let problem = unavailable(lane.hindrance.as_deref().unwrap_or_default());
                    self.load.answer(earlier.remove(), Err(problem));
                }
                self.load.answer(job, answer);
            }
            Outcome::Failed(problem) => self.load.answer(job, Err(problem)),
            Outcome::Returned(_) if self.closed => {
                self.load.answer(job, Err(Problem::shutting_down()));
            }
            Outcome::Returned(hindrance) => {
                lane.hindrance = Some(hindrance);
                lane.held.insert(job.number, job);
                self.holding.insert(key);
            }
        }
        if lane.under_way == 0 && lane.held.is_empty() {
            self.lanes.remove(&key);
        }
    }

    /// Fails the held jobs that are overdue, and sends on the others where it can.
    pub fn retry(&mut self, now: Instant) {
        // A handover counts from the old node's last answer.
        let busy = |key| self.lanes.get(key).is_some_and(|lane| lane.under_way > 0);
        if self.holding.iter().any(busy) {
            for (_, until) in &mut self.handovers {
                *until = now + HANDOVER;
            }
        }
        self.handovers.retain(|(_, until)| now < *until);

        for key in mem::take(&mut self.holding) {
            let Some(lane) = self.lanes.get_mut(&key) else {
                continue;
            };
            while let Some(oldest) = lane.held.first_entry()
                && oldest.get().deadline <= now
            {
                let hindrance = lane.hindrance.clone().or_else(|| self.topology.fault());
                let hindrance = hindrance.as_deref().unwrap_or("its Redis node is changing");
                self.load
                    .answer(oldest.remove(), Err(unavailable(hindrance)));
            }
            if lane.under_way > 0 {
                self.holding.extend((!lane.held.is_empty()).then_some(key));
            } else if let Some(Lane {
                held, hindrance, ..
            }) = self.lanes.remove(&key)
            {
                for mut job in held.into_values() {
                    job.lane = lane_of(&self.topology, &job.target);
                    self.route(job);
                }
                if let Some(lane) = self.lanes.get_mut(&key) {
                    lane.hindrance = hindrance;
                }
            }
        }
    }

    /// Returns the lines that now need a task.
    pub fn set_topology(&mut self, topology: Arc<Topology>, now: Instant) -> Vec<Arc<Line>> {
        let earlier = mem::replace(&mut self.topology, topology);
        if earlier.is_cluster() && !earlier.carriers().eq(self.topology.carriers()) {
            self.handovers.push((earlier, now + HANDOVER));
        }
        let gone = self
            .depots
            .extract_if(.., |node, _| !self.topology.has(node));
        for (node, depot) in gone.collect::<Vec<_>>() {
            depot.line.retired.cancel();
            for job in depot.jobs {
                self.settle(
                    job,
                    Outcome::Returned(format!("{node} is no longer a primary")),
                );
            }
        }
        let mut new = Vec::new();
        for node in self.topology.primaries() {
            self.depots.entry(node.clone()).or_insert_with(|| {
                let line = Arc::new(Line {
                    node: node.clone(),
                    work: Notify::new(),
                    retired: CancellationToken::new(),
                });
                new.push(line.clone());
                Depot {
                    line,
                    jobs: VecDeque::new(),
                    fault: Some(format!("still connecting to {node}")),
                }
            });
        }
        if self.topology.is_known() {
            self.retry(now);
        } else {
            self.fail_held(&unavailable(&self.topology.fault().unwrap_or_default()));
        }
        new
    }

    /// Notes that `line` is connected, or why it is not.
    pub fn set_fault(&mut self, line: &Line, fault: Option<String>) {
        self.reached |= fault.is_none();
        if let Some(depot) = self.depot(line) {
            depot.fault = fault;
        }
    }

    /// Why Redis has never been reached or, if `strict`, why some publish would fail now.
    pub fn fault(&self, strict: bool) -> Option<String> {
        if self.reached && !strict {
            return None;
        }
        let of_a_line = || self.depots.values().find_map(|depot| depot.fault.clone());
        self.topology.fault().or_else(of_a_line)
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.fail_held(&Problem::shutting_down());
        for job in mem::take(&mut self.depots)
            .into_values()
            .flat_map(|depot| depot.jobs)
        {
            self.settle(job, Outcome::Failed(Problem::shutting_down()));
        }
    }

    fn fail_held(&mut self, problem: &Problem) {
        self.holding.clear();
        self.lanes.retain(|_, lane| {
            for job in mem::take(&mut lane.held).into_values() {
                self.load.answer(job, Err(problem.clone()));
            }
            lane.under_way > 0
        });
    }

    fn depot(&mut self, line: &Line) -> Option<&mut Depot> {
        // A node that returns gets a new line, while the retired one may still be winding up.
        let depot = self.depots.get_mut(&line.node)?;
        std::ptr::eq(&*depot.line, line).then_some(depot)
    }
}

fn lane_of(topology: &Topology, target: &Target) -> LaneKey {
    (topology.is_cluster()).then(|| (target.kind, hash_slot(&target.name)))
}

#[cfg(test)]
mod tests;
