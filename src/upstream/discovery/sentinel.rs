//! Asks every Sentinel where the primary is, and believes the one with the newest configuration.
//! The old primary is no witness: for seconds after a failover it still claims to be one.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, sleep_until, timeout},
};
use tracing::{debug, info};

use crate::upstream::{
    Context,
    health::{Backoff, Health},
    topology::{Node, Topology},
    wire::{self, Connection, Incoming, Reply},
};

/// Polling catches what `+switch-master` does not, such as a failover during a reconnect.
const POLL_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone)]
struct Opinion {
    /// Rises with each failover.
    epoch: u64,
    primary: Node,
}

struct Council {
    context: Arc<Context>,
    master: String,
    minutes: Mutex<Minutes>,
}

#[derive(Default)]
struct Minutes {
    /// Each Sentinel's last word, if it has had one.
    opinions: Vec<Option<Result<Opinion, String>>>,
    primary: Option<Node>,
    /// The epoch of `primary`, which outlives the Sentinel that told of it.
    epoch: u64,
}

pub async fn follow(context: Arc<Context>, sentinels: Vec<Node>, master: String) {
    let minutes = Mutex::new(Minutes {
        opinions: vec![None; sentinels.len()],
        ..Minutes::default()
    });
    let council = &Council {
        context,
        master,
        minutes,
    };
    let members = sentinels
        .iter()
        .enumerate()
        .map(|(seat, sentinel)| async move {
            let switched = Notify::new();
            join(
                council.poll(seat, sentinel, &switched),
                council.listen(sentinel, &switched),
            )
            .await
        });
    join_all(members).await;
}

impl Council {
    async fn poll(&self, seat: usize, sentinel: &Node, switched: &Notify) {
        let subject = format!("The connection to the Sentinel at {sentinel}");
        let mut health = Health::new(&self.context.journal, subject);
        let mut backoff = Backoff::new();
        loop {
            backoff.begin();
            let Err(fault): Result<Infallible, String> = async {
                let mut connection = self.context.dialer.sentinel(sentinel).await?;
                loop {
                    let opinion = self.ask(&mut connection).await?;
                    health.up();
                    self.record(seat, Ok(opinion));
                    let _ = timeout(POLL_EVERY, switched.notified()).await;
                }
            }
            .await;
            health.down(&fault);
            self.record(seat, Err(fault));
            sleep_until(backoff.next()).await;
        }
    }

    async fn ask(&self, connection: &mut Connection) -> Result<Opinion, String> {
        let (sentinel, master) = (connection.node().clone(), &self.master);
        // The first gives the epoch, but keeps the old address until the failover has ended.
        connection.queue(&[b"SENTINEL", b"MASTER", master.as_bytes()]);
        connection.queue(&[b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", master.as_bytes()]);
        let (state, address) = (connection.reply().await?, connection.reply().await?);
        if address == Reply::Null {
            return Err(format!(
                "the Sentinel at {sentinel} knows no master named {master:?}"
            ));
        }
        if let (Reply::Error(error), _) | (_, Reply::Error(error)) = (&state, &address) {
            return Err(format!(
                "the Sentinel at {sentinel} refused to name the primary: {error}"
            ));
        }
        let opinion = || {
            let [host, port] = wire::items(&address) else {
                return None;
            };
            Some(Opinion {
                epoch: wire::field(&state, "config-epoch")?.parse().ok()?,
                primary: Node::new(wire::text(host)?, wire::text(port)?.parse().ok()?),
            })
        };
        opinion().ok_or_else(|| connection.unexpected())
    }

    async fn listen(&self, sentinel: &Node, switched: &Notify) {
        loop {
            let Err(fault): Result<Infallible, String> = async {
                let mut connection = self.context.dialer.sentinel(sentinel).await?;
                connection.queue(&[b"SUBSCRIBE", b"+switch-master"]);
                loop {
                    if timeout(self.context.ping_interval, connection.exchange())
                        .await
                        .ok()
                        .transpose()?
                        .is_none()
                    {
                        connection.queue(&[b"PING"]);
                        connection.reply().await?;
                    }
                    while let Some(incoming) = connection.next()? {
                        if matches!(incoming, Incoming::Message(_)) {
                            switched.notify_one();
                        }
                    }
                }
            }
            .await;
            // Polling reports a Sentinel's faults, and covers for this connection meanwhile.
            debug!("Not listening to the Sentinel at {sentinel}: {fault}.");
            sleep(2 * POLL_EVERY).await;
        }
    }

    fn record(&self, seat: usize, opinion: Result<Opinion, String>) {
        let minutes = &mut *self.minutes.lock();
        minutes.opinions[seat] = Some(opinion);
        let unusable = self.context.atlas.unusable.lock().clone();
        match minutes.adopt(unusable.as_ref()) {
            Some(primary) => {
                info!(
                    "The Sentinels name {primary} as the primary of {:?}.",
                    self.master
                );
                self.context.atlas.found(Topology::single(primary));
            }
            None if minutes
                .opinions
                .iter()
                .all(|word| matches!(word, Some(Err(_)))) =>
            {
                let faults = minutes.opinions.iter().flatten();
                let faults = faults.filter_map(|opinion| opinion.clone().err()).collect();
                self.context.atlas.not_found(super::summarise(faults));
            }
            _ => {}
        }
    }
}

impl Minutes {
    /// The primary to change to, if any. While a Sentinel that may know of a later epoch is not
    /// answering, an older one is believed only once the current primary is `unusable`.
    fn adopt(&mut self, unusable: Option<&Node>) -> Option<Node> {
        let Opinion { epoch, primary } = self.verdict()?;
        // Epochs start again when the Sentinels are set up afresh.
        if self.opinions.iter().all(|word| matches!(word, Some(Ok(_)))) {
            self.epoch = epoch;
        }
        if self.primary.as_ref() == Some(&primary) {
            self.epoch = self.epoch.max(epoch);
            return None;
        }
        if epoch < self.epoch && self.primary.as_ref() != unusable {
            return None;
        }
        (self.epoch, self.primary) = (epoch, Some(primary.clone()));
        Some(primary)
    }

    /// The primary of the highest epoch. A tie keeps the current one.
    fn verdict(&self) -> Option<Opinion> {
        let opinions = self.opinions.iter().flatten().flatten();
        let rank = |opinion: &&Opinion| {
            (
                opinion.epoch,
                self.primary.as_ref() == Some(&opinion.primary),
            )
        };
        opinions.max_by_key(rank).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(current: u16, opinions: &[(u64, u16)]) -> u16 {
        let opinions = opinions.iter().map(|&(epoch, port)| {
            let primary = Node::new("h", port);
            Some(Ok(Opinion { epoch, primary }))
        });
        let minutes = Minutes {
            opinions: opinions.chain([None, Some(Err("dead".into()))]).collect(),
            primary: Some(Node::new("h", current)),
            epoch: 0,
        };
        minutes.verdict().unwrap().primary.port
    }

    #[test]
    fn news_outlives_its_sentinel_until_the_primary_is_unusable() {
        let (old, new) = (Node::new("h", 1), Node::new("h", 2));
        let says = |epoch, primary: &Node| {
            let primary = primary.clone();
            Some(Ok(Opinion { epoch, primary }))
        };
        let mut minutes = Minutes {
            opinions: vec![says(4, &old), says(5, &new)],
            ..Minutes::default()
        };
        assert_eq!(minutes.adopt(None), Some(new.clone()));
        minutes.opinions[1] = Some(Err("dead".into()));
        assert_eq!(minutes.adopt(None), None);
        assert_eq!(minutes.adopt(Some(&old)), None);
        assert_eq!(minutes.adopt(Some(&new)), Some(old));
    }

    #[test]
    fn a_failover_is_followed_after_the_epochs_start_again() {
        let mut minutes = Minutes::default();
        let mut all_say = |epoch, port| {
            let primary = Node::new("h", port);
            minutes.opinions = vec![Some(Ok(Opinion { epoch, primary })); 3];
            minutes.adopt(None).map(|primary| primary.port)
        };
        assert_eq!(all_say(5, 1), Some(1));
        assert_eq!(all_say(0, 1), None);
        assert_eq!(all_say(1, 2), Some(2));
    }

    #[test]
    fn one_sentinel_with_news_outweighs_those_without() {
        assert_eq!(verdict(1, &[(4, 1), (5, 2), (4, 1)]), 2);
    }

    #[test]
    fn sentinels_that_disagree_do_not_make_the_gateway_flap() {
        assert_eq!(verdict(1, &[(4, 1), (4, 2)]), 1);
        assert_eq!(verdict(2, &[(4, 1), (4, 2)]), 2);
    }
}
