//! Finding Redis, and following it as it changes.

mod seeds;
mod sentinel;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{
    Context, RedisUrl,
    topology::{Node, Topology},
};

pub fn start(context: &Arc<Context>, url: &RedisUrl) {
    let seeds = url.seeds.clone();
    match url.master.clone() {
        Some(master) => context.spawn(sentinel::follow(context.clone(), seeds, master)),
        None => context.spawn(seeds::follow(context.clone(), seeds)),
    }
}

/// The current topology, as discovery found it and as dialling has borne out.
#[derive(Default)]
pub struct Atlas {
    topology: watch::Sender<Arc<Topology>>,
    doubted: Notify,
    /// The node of the last dial for publishing, if that failed or found a replica.
    unusable: Mutex<Option<Node>>,
}

impl Atlas {
    /// The first change that it sees is the first that has happened, however late it is made.
    pub fn watch(&self) -> watch::Receiver<Arc<Topology>> {
        let mut receiver = self.topology.subscribe();
        if **receiver.borrow() != Topology::default() {
            receiver.mark_changed();
        }
        receiver
    }

    /// Asks discovery to look again soon.
    pub fn doubt(&self) {
        self.doubted.notify_one();
    }

    pub fn set_reachable(&self, node: &Node, reachable: bool) {
        *self.unusable.lock() = (!reachable).then(|| node.clone());
        self.topology
            .send_if_modified(|topology| Arc::make_mut(topology).set_reachable(node, reachable));
        if !reachable && self.topology.borrow().is_cluster() {
            self.doubt();
        }
    }

    /// Returns whether it differs from the last.
    fn found(&self, found: Topology) -> bool {
        self.topology.send_if_modified(|topology| {
            let found = found.succeeding(topology);
            let differs = found != **topology;
            *topology = Arc::new(found);
            differs
        })
    }

    /// A search has failed. Nodes that were found before are still the best guess.
    fn not_found(&self, fault: String) {
        self.topology.send_if_modified(|topology| {
            let unknown = !topology.is_known();
            if unknown {
                *topology = Arc::new(Topology::unknown(fault));
            }
            unknown
        });
    }
}

/// The faults of several nodes as one, which reads the same whichever answered first.
fn summarise(mut faults: Vec<String>) -> String {
    const SHOWN: usize = 3;
    faults.sort();
    faults.dedup();
    if faults.len() > SHOWN {
        let more = faults.len() - SHOWN;
        faults.splice(SHOWN.., [format!("and {more} more")]);
    }
    faults.join("; ")
}
