//! Random disconnects under load. `FANWIRE_TEST_SEED` replaces the fixed seed.

use std::{cell::Cell, env};

use fastrand::Rng;
use futures_util::future::join_all;

use crate::{history::*, support::*};

on_every_broker!(
    with_enough_history_every_message_is_seen_once_and_in_order,
    with_history_trimmed_by_size_every_hole_has_a_gap,
    with_history_trimmed_by_memory_every_hole_has_a_gap,
);

const CHANNELS: [&str; 3] = ["stock.0", "stock.1", "stock.2"];
const TARGETS: [(&str, &str, &[usize]); 4] = [
    ("channel", "stock.0", &[0]),
    ("channel", "stock.0", &[0]),
    ("pattern", "stock.[12]", &[1, 2]),
    ("pattern", "stock.*", &[0, 1, 2]),
];
const DISCONNECTS: usize = 25;

async fn with_enough_history_every_message_is_seen_once_and_in_order(setup: Setup) {
    assert_eq!(gaps_under_load(setup, "size = 1000000").await, 0);
}

async fn with_history_trimmed_by_size_every_hole_has_a_gap(setup: Setup) {
    let gaps = gaps_under_load(setup, "size = 60").await;
    assert!(gaps > 0, "nothing was trimmed");
}

async fn with_history_trimmed_by_memory_every_hole_has_a_gap(setup: Setup) {
    let gaps = gaps_under_load(setup, "size = 1000000\nmax_memory = '64KiB'").await;
    assert!(gaps > 0, "nothing was evicted");
}

/// How far publishing has come.
#[derive(Default)]
struct Progress {
    sent: [Cell<u64>; 3],
    restless_readers: Cell<usize>,
}

async fn gaps_under_load(setup: Setup, rule: &str) -> usize {
    let seed = env::var("FANWIRE_TEST_SEED").map_or(7, |text| text.parse().unwrap());
    println!("FANWIRE_TEST_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    let gateway = recording(setup, rule).start().await;
    let progress = Progress::default();

    let mut readers = Vec::new();
    for (kind, name, channels) in TARGETS {
        let reader = Reader::start(&gateway, json!({kind: name}), channels).await;
        progress.restless_readers.update(|n| n + 1);
        readers.push(reader.run(&gateway, &progress, rng.fork()));
    }
    let (gaps, ()) = tokio::join!(join_all(readers), publish(&gateway, &progress, rng));
    gaps.into_iter().sum()
}

/// Numbers each channel's messages from 0, until every reader has settled down.
async fn publish(gateway: &Gateway, progress: &Progress, mut rng: Rng) {
    let item = |channel: usize, is_final: bool| {
        let n = progress.sent[channel].replace(progress.sent[channel].get() + 1);
        let data = json!({"n": n, "final": is_final, "padding": "x".repeat(200)});
        json!({"channel": CHANNELS[channel], "data": data})
    };
    while progress.restless_readers.get() > 0 {
        let items = (0..rng.usize(1..20)).map(|_| item(rng.usize(..3), false));
        gateway.batch(items).await.ok();
    }
    let finals = (0..3).map(|channel| item(channel, true));
    gateway.batch(finals).await.ok();
}

struct Reader {
    client: Client,
    /// The subscribe command's target, and `since` from the latest frame.
    fields: Value,
    channels: &'static [usize],
    next: [u64; 3],
    /// A gap has come since the channel's last message.
    excused: [bool; 3],
    /// Where a resume was put, which counts only once its gap has been seen.
    after_gap: Option<String>,
    gaps: usize,
    finals: usize,
}

impl Reader {
    async fn start(gateway: &Gateway, mut fields: Value, channels: &'static [usize]) -> Self {
        let (client, reply) = subscribed(gateway, fields.clone()).await;
        fields["since"] = cursor(&reply).into();
        Self {
            client,
            fields,
            channels,
            next: [0; 3],
            excused: [false; 3],
            after_gap: None,
            gaps: 0,
            finals: 0,
        }
    }

    async fn run(mut self, gateway: &Gateway, progress: &Progress, mut rng: Rng) -> usize {
        for _ in 0..DISCONNECTS {
            for _ in 0..rng.usize(..150) {
                self.read().await;
            }
            if rng.bool() {
                self.client.reset();
            } else {
                drop(self.client);
            }
            let goal = progress.sent[0].get() + rng.u64(..100);
            eventually("publishes", async || progress.sent[0].get() >= goal).await;
            let (client, reply) = subscribed(gateway, self.fields.clone()).await;
            (self.client, self.after_gap) = (client, Some(cursor(&reply)));
        }
        // Once it has seen a message sent after its last resume, it is live.
        let channel = self.channels[0];
        let goal = progress.sent[channel].get();
        while self.next[channel] <= goal {
            self.read().await;
        }
        progress.restless_readers.update(|n| n - 1);
        while self.finals < self.channels.len() {
            self.read().await;
        }
        self.client.expect_quiet().await;
        self.gaps
    }

    async fn read(&mut self) {
        let frame = self.client.next().await;
        if frame["type"] == "gap" {
            assert_eq!(frame["reason"], "history");
            self.gaps += 1;
            self.excused = [true; 3];
            if let Some(since) = self.after_gap.take() {
                self.fields["since"] = since.into();
            }
            return;
        }
        let is_its = |&&channel: &&usize| frame["channel"] == CHANNELS[channel];
        let channel = *self.channels.iter().find(is_its).expect("its own channel");
        let (n, next) = (frame["data"]["n"].as_u64().unwrap(), self.next[channel]);
        let place = format!("{n} for {next} on channel {channel} of {}", self.fields);
        assert!(n >= next, "a repeat: {place}");
        assert!(n == next || self.excused[channel], "a hole: {place}");
        (self.next[channel], self.excused[channel]) = (n + 1, false);
        self.finals += usize::from(frame["data"]["final"] == true);
        (self.fields["since"], self.after_gap) = (cursor(&frame).into(), None);
    }
}
