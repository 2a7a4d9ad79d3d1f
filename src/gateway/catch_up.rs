//! Feeds a subscriber from history as fast as it reads, until it can go live.

use std::sync::Arc;

use super::router::{Router, gap};
use crate::{
    broker::Throttle,
    history::{Replay, Rule, Step},
    outbox::Outbox,
    protocol::GapReason,
    target::Target,
};

pub struct CatchUp {
    pub router: Arc<Router>,
    pub rule: Arc<Rule>,
    pub target: Target,
    pub outbox: Arc<Outbox>,
    pub throttle: Option<Arc<Throttle>>,
    pub replay: Replay,
}

impl CatchUp {
    pub async fn run(mut self) {
        loop {
            let room = self.outbox.room().await;
            if self.page(room) {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Returns whether the subscriber is now live.
    fn page(&mut self, room: usize) -> bool {
        let Self {
            target,
            outbox,
            throttle,
            ..
        } = self;
        let log = self.rule.log();
        self.replay
            .page(&log, room, |step| match (step, &throttle) {
                (Step::Missed(message), Some(throttle)) => throttle.offer(&message),
                // The newest wins. Sent first, an older one would stand for a whole interval.
                (Step::Superseded(_), Some(_)) => {}
                (Step::Missed(message) | Step::Superseded(message) | Step::Recent(message), _) => {
                    outbox.send(message.frame(target.kind, &target.name));
                }
                (Step::Gap, _) => {
                    throttle.iter().for_each(|throttle| throttle.flush());
                    outbox.send(gap(target, GapReason::History));
                }
            });
        let is_done = self.replay.is_done(&log);
        if is_done {
            self.router.broker.end_replay(target, outbox.id());
        }
        is_done
    }
}
