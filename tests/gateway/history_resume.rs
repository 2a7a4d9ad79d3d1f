//! `since`: exactly what was missed, or a `history` gap.

use crate::{history::*, support::*};

on_every_broker!(
    every_cursor_resumes_just_after_its_frame,
    a_pattern_resumes_across_channels_old_and_new,
    subscribed_carries_the_position_before_a_replay,
    last_applies_only_after_a_gap,
    a_cursor_is_good_until_something_after_it_is_trimmed,
    a_cursor_from_before_a_restart_gives_a_gap,
    since_on_an_unrecorded_target_gives_a_gap,
    a_replay_far_larger_than_the_queue_waits_for_its_reader,
    a_replay_overtaken_by_trimming_says_so,
    nothing_of_a_replay_follows_unsubscribed,
);

/// The position of a subscription that starts now.
pub async fn position(gateway: &Gateway, kind: &str, name: &str) -> String {
    cursor(&subscribed(gateway, json!({kind: name})).await.1)
}

pub async fn resume(gateway: &Gateway, since: &str) -> Client {
    let fields = json!({"channel": "stock.a", "since": since});
    subscribed(gateway, fields).await.0
}

pub async fn expect_history_gap(client: &mut Client) {
    let gap = json!({"type": "gap", "reason": "history"});
    client.expect(gap).await;
}

async fn every_cursor_resumes_just_after_its_frame(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    let (mut witness, reply) = subscribed(&gateway, json!({"channel": "stock.a"})).await;
    let values = ["1", "2", "3"];
    let mut cursors = vec![cursor(&reply)];
    for value in values {
        gateway.publish("stock.b", "another channel").await;
        gateway.publish("stock.a", value).await;
        cursors.push(cursor(&witness.expect_data(value).await));
    }
    let from_the_route: Vec<_> = kept(&gateway, "stock.a").await.iter().map(cursor).collect();
    assert_eq!(from_the_route, cursors[1..]);

    let mut clients = Vec::new();
    for since in &cursors {
        let query = format!("channel=stock.a&since={}", url_encode(since));
        clients.push(gateway.subscriber(&query).await);
    }
    gateway.publish("stock.a", "live").await;
    for (seen, mut client) in clients.into_iter().enumerate() {
        for value in values[seen..].iter().chain(&["live"]) {
            client.expect_data(*value).await;
        }
    }
}

async fn a_pattern_resumes_across_channels_old_and_new(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a", &["before"]).await;
    let since = position(&gateway, "pattern", "stock.?").await;
    record(&gateway, "stock.a", &["a1"]).await;
    record(&gateway, "stock.unmatched", &["no"]).await;
    record(&gateway, "stock.b", &["b1"]).await;
    record(&gateway, "stock.a", &["a2"]).await;
    let fields = json!({"pattern": "stock.?", "since": since});
    let (mut client, _) = subscribed(&gateway, fields).await;
    expect_then_live(&gateway, &mut client, &["a1", "b1", "a2"]).await;
}

async fn subscribed_carries_the_position_before_a_replay(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a", &["1"]).await;
    let since = position(&gateway, "channel", "stock.a").await;
    record(&gateway, "stock.a", &["2", "3"]).await;
    for fields in [
        json!({"channel": "stock.a", "since": since}),
        json!({"channel": "stock.a", "last": 2}),
    ] {
        let (_, reply) = subscribed(&gateway, fields).await;
        let mut client = resume(&gateway, &cursor(&reply)).await;
        client.expect_data("2").await;
        client.expect_data("3").await;
    }
}

async fn last_applies_only_after_a_gap(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a", &["1", "2"]).await;
    let since = position(&gateway, "channel", "stock.a").await;
    let fields = |since| json!({"channel": "stock.a", "since": since, "last": 1});
    let (mut client, _) = subscribed(&gateway, fields(&*since)).await;
    expect_then_live(&gateway, &mut client, &[]).await;

    record(&gateway, "stock.a", &["newest"]).await;
    let (mut client, _) = subscribed(&gateway, fields("lost")).await;
    expect_history_gap(&mut client).await;
    expect_then_live(&gateway, &mut client, &["newest"]).await;
}

async fn a_cursor_is_good_until_something_after_it_is_trimmed(setup: Setup) {
    let gateway = recording(setup, "size = 2").start().await;
    record(&gateway, "stock.a", &["1"]).await;
    let since = position(&gateway, "channel", "stock.a").await;
    let wide =
        json!({"pattern": "stock.*", "since": position(&gateway, "pattern", "stock.*").await});
    record(&gateway, "stock.a", &["2", "3"]).await;
    record(&gateway, "stock.busy", &["1", "2", "3"]).await;

    let (mut client, _) = subscribed(&gateway, wide).await;
    expect_history_gap(&mut client).await;
    let mut client = resume(&gateway, &since).await;
    expect_then_live(&gateway, &mut client, &["2", "3"]).await;
    let mut client = resume(&gateway, &since).await;
    expect_history_gap(&mut client).await;
    expect_then_live(&gateway, &mut client, &[]).await;
}

async fn a_cursor_from_before_a_restart_gives_a_gap(setup: Setup) {
    let mut gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a", &["1"]).await;
    let since = position(&gateway, "channel", "stock.a").await;
    gateway.restart().await;
    record(&gateway, "stock.a", &["1", "2"]).await;
    let mut client = resume(&gateway, &since).await;
    expect_history_gap(&mut client).await;
    expect_then_live(&gateway, &mut client, &[]).await;
}

async fn since_on_an_unrecorded_target_gives_a_gap(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    let since = position(&gateway, "channel", "stock.a").await;
    for (kind, name) in [("channel", "news"), ("pattern", "*"), ("shard", "stock.a")] {
        let (mut client, _) = subscribed(&gateway, json!({kind: name, "since": since})).await;
        let gap = json!({"type": "gap", kind: name, "reason": "history"});
        client.expect(gap).await;
        client.expect_quiet().await;
    }
}

/// With 64 KiB each, more than the kernel buffers for a stalled socket.
const BACKLOG: u64 = 200;

async fn publish_large(gateway: &Gateway, numbers: std::ops::Range<u64>) {
    let padding = "x".repeat(64 * 1024);
    for n in numbers {
        gateway
            .publish("stock.a", json!([n, padding]).to_string())
            .await;
    }
    record(gateway, "stock.b", &[&fastrand::u64(..).to_string()]).await;
}

/// A client that has not begun to read a replay of [`BACKLOG`] messages.
async fn stalled_in_a_replay(setup: Setup, size: u64) -> (Gateway, Client) {
    let setup = setup
        .set("limits.client_queue", "256KiB")
        .set("limits.write_timeout", "1h");
    let gateway = recording(setup, &format!("size = {size}")).start().await;
    let since = url_encode(&position(&gateway, "channel", "stock.a").await);
    publish_large(&gateway, 0..BACKLOG).await;
    let request = gateway.get(&format!("/v1/subscribe?channel=stock.a&since={since}"));
    let client = request.small_window().subscriber().await;
    (gateway, client)
}

async fn a_replay_far_larger_than_the_queue_waits_for_its_reader(setup: Setup) {
    let (gateway, mut client) = stalled_in_a_replay(setup, 1000).await;
    publish_large(&gateway, BACKLOG..BACKLOG + 50).await;
    for n in 0..BACKLOG + 50 {
        assert_eq!(client.next().await["data"][0], n);
    }
    expect_then_live(&gateway, &mut client, &[]).await;
}

async fn a_replay_overtaken_by_trimming_says_so(setup: Setup) {
    let (gateway, mut client) = stalled_in_a_replay(setup, BACKLOG).await;
    // Small, since the gap may come at any point, and the client is live and not reading after it.
    for n in BACKLOG..2 * BACKLOG {
        gateway.publish("stock.a", json!([n]).to_string()).await;
    }
    record(&gateway, "stock.b", &["trimmed"]).await;
    let mut next = 0;
    loop {
        let frame = client.next().await;
        if frame["type"] == "gap" {
            break assert_eq!(frame["reason"], "history");
        }
        assert_eq!(frame["data"][0], next, "a hole with no gap");
        next += 1;
    }
    gateway.publish("stock.a", "live").await;
    client.skip_to(json!({"data": "live"})).await;
}

async fn nothing_of_a_replay_follows_unsubscribed(setup: Setup) {
    let (gateway, mut client) = stalled_in_a_replay(setup, 1000).await;
    client.send(unsubscribe("channel", "stock.a")).await;
    client.skip_to(json!({"type": "unsubscribed"})).await;
    record(&gateway, "stock.a", &["unseen"]).await;
    client.expect_quiet().await;
    let broker = json!({"channels": 0, "subscriptions": 0});
    gateway.wait_for_stats(json!({"broker": broker})).await;
}

#[tokio::test]
async fn a_throttled_resume_replays_only_each_channels_newest() {
    let gateway = recording(Gateway::setup(), "").start().await;
    let since = position(&gateway, "pattern", "stock.*").await;
    record(&gateway, "stock.b", &["b1", "b2"]).await;
    record(&gateway, "stock.c", &["c1", "c2"]).await;
    let fields = json!({"pattern": "stock.*", "since": since, "throttle_ms": 3_600_000});
    let (mut client, _) = subscribed(&gateway, fields).await;
    expect_then_live(&gateway, &mut client, &["b2", "c2"]).await;
}

#[tokio::test]
async fn a_cursor_that_is_malformed_or_foreign_gives_a_gap_and_no_data() {
    let rules = || recording(Gateway::setup(), "[[history]]\nprefix = 'news.'");
    let (gateway, other) = (rules().start().await, rules().start().await);
    let own = position(&gateway, "channel", "stock.a").await;
    let mut cursors = vec![
        position(&other, "channel", "stock.a").await,
        position(&gateway, "channel", "news.a").await,
        format!("{own}999999"),
        format!("{own}{}", "9".repeat(40)),
        format!("é{own}"),
        own[1..].into(),
        "x".repeat(5000),
    ];
    cursors.extend(["0", "-1", "-", ".", "\0", "null"].map(String::from));
    for since in cursors {
        record(&gateway, "stock.a", &["1", "2"]).await;
        let mut client = resume(&gateway, &since).await;
        let gap = json!({"type": "gap", "channel": "stock.a", "reason": "history"});
        assert!(has(&client.next().await, &gap), "since {since:.80?}");
        expect_then_live(&gateway, &mut client, &[]).await;
    }
}

#[tokio::test]
async fn since_in_a_query_needs_exactly_one_target() {
    let gateway = recording(Gateway::setup(), "").start().await;
    for query in ["since=x", "channel=stock.a&channel=stock.b&since=x"] {
        let upgrade = gateway.get(&format!("/v1/subscribe?{query}")).upgrade();
        let problem = upgrade.await.unwrap_err().problem(400, "bad_request");
        assert_mentions(&problem["message"], "since");
    }
}
