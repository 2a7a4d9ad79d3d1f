//! History rules: what is recorded, `last`, and the history route.

use crate::support::*;

on_every_broker!(
    a_channel_is_recorded_with_nobody_subscribed,
    the_route_tells_an_unknown_value_from_an_unrecorded_channel,
    only_targets_under_a_rule_carry_cursors,
    last_sends_the_newest_and_then_goes_live,
    last_on_a_pattern_covers_each_matching_channel,
    last_sends_nothing_for_an_unrecorded_target,
    a_replayed_payload_is_the_one_that_was_sent_live,
    repeating_a_subscribe_replays_nothing,
);

pub const KEY: &str = "a key that may do everything";

/// Records `stock.`, with any further lines of the rule.
pub fn recording(setup: Setup, lines: &str) -> Setup {
    setup.toml(&format!("[[history]]\nprefix = 'stock.'\n{lines}"))
}

/// What the history route has for a channel.
pub async fn kept(gateway: &Gateway, channel: &str) -> Vec<Value> {
    let path = format!("/v1/channels/{}?last=10000", url_encode(channel));
    let answer = gateway.get(&path).await.ok();
    answer["messages"].as_array().unwrap().clone()
}

/// Publishes each value, and waits until the last has come back from Redis and been recorded.
pub async fn record(gateway: &Gateway, channel: &str, values: &[&str]) {
    for value in values {
        gateway.publish(channel, value).await;
    }
    let path = format!("/v1/channels/{}", url_encode(channel));
    let newest = json!({"messages": [{"data": values.last()}]});
    let is_recorded = async || has(&gateway.get(&path).await.ok(), &newest);
    eventually("the message to be recorded", is_recorded).await;
}

/// A new client, subscribed with these fields, and its `subscribed` frame.
pub async fn subscribed(gateway: &Gateway, mut fields: Value) -> (Client, Value) {
    fields["type"] = "subscribe".into();
    let mut client = gateway.connect().await;
    client.send(fields).await;
    let reply = client.expect(json!({"type": "subscribed"})).await;
    (client, reply)
}

#[track_caller]
pub fn cursor(frame: &Value) -> String {
    let cursor = frame["cursor"].as_str();
    cursor
        .unwrap_or_else(|| panic!("no cursor: {frame}"))
        .into()
}

/// Expects these messages and then, with nothing between, one that is published now.
pub async fn expect_then_live(gateway: &Gateway, client: &mut Client, values: &[&str]) {
    for value in values {
        client.expect_data(*value).await;
    }
    gateway.publish("stock.a", "live").await;
    client.expect_data("live").await;
}

async fn a_channel_is_recorded_with_nobody_subscribed(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a/é", &["1", "2", "3"]).await;
    let message = |data| json!({"type": "message", "channel": "stock.a/é", "data": data});
    for (query, expected) in [
        ("", vec!["3"]),
        ("?last=0", vec![]),
        ("?last=2", vec!["2", "3"]),
        ("?last=10000", vec!["1", "2", "3"]),
    ] {
        let answer = gateway.get(&format!("/v1/channels/stock.a/%C3%A9{query}"));
        let messages: Vec<_> = expected.into_iter().map(message).collect();
        assert_has(&answer.await.ok(), json!({"messages": messages}));
    }
    let broker = json!({"channels": 0, "subscriptions": 0});
    gateway.wait_for_stats(json!({"broker": broker})).await;
}

async fn the_route_tells_an_unknown_value_from_an_unrecorded_channel(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    gateway.publish_shard("stock.a", "not recorded").await;
    gateway.publish("stock", "not recorded").await;
    record(&gateway, "stock.", &["recorded"]).await;
    let answer = gateway.get("/v1/channels/stock.a").await.ok();
    assert_eq!(answer, json!({"messages": []}));
    for channel in ["stock", "Stock.a"] {
        let answer = gateway.get(&format!("/v1/channels/{channel}")).await;
        assert_mentions(&answer.problem(404, "not_found")["message"], "history");
    }
}

async fn only_targets_under_a_rule_carry_cursors(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    for (kind, name, is_recorded) in [
        ("channel", "stock.a", true),
        ("pattern", "stock.*", true),
        ("pattern", "stock.[ab]", true),
        ("pattern", "stock.a", true),
        ("pattern", "stock*", false),
        ("pattern", "stock?a", false),
        ("pattern", "*", false),
        ("shard", "stock.a", false),
    ] {
        let (mut client, reply) = subscribed(&gateway, json!({kind: name})).await;
        gateway.publish("stock.a", name).await;
        gateway.publish_shard("stock.a", name).await;
        let message = client.expect_data(name).await;
        for frame in [reply, message] {
            assert_eq!(frame["cursor"].is_string(), is_recorded, "{frame}");
        }
        record(&gateway, "stock.a", &["settled"]).await;
    }
}

async fn last_sends_the_newest_and_then_goes_live(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    for (last, expected) in [(0, &[][..]), (1, &["3"]), (2, &["2", "3"])] {
        record(&gateway, "stock.a", &["1", "2", "3"]).await;
        let fields = json!({"channel": "stock.a", "last": last});
        let (mut client, _) = subscribed(&gateway, fields).await;
        expect_then_live(&gateway, &mut client, expected).await;
    }
    record(&gateway, "stock.b", &["only"]).await;
    let mut client = gateway.subscriber("channel=stock.b&last=10000").await;
    client.expect_data("only").await;
    client.expect_quiet().await;
}

async fn last_on_a_pattern_covers_each_matching_channel(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a", &["a1", "a2", "a3"]).await;
    record(&gateway, "stock.c", &["c1"]).await;
    record(&gateway, "stock.b", &["b1"]).await;
    let fields = json!({"pattern": "stock.[ab]", "last": 2});
    let (mut client, _) = subscribed(&gateway, fields).await;
    let message =
        |channel, data| json!({"pattern": "stock.[ab]", "channel": channel, "data": data});
    let replay = [("stock.a", "a2"), ("stock.a", "a3"), ("stock.b", "b1")];
    for (channel, data) in replay {
        client.expect(message(channel, data)).await;
    }
    expect_then_live(&gateway, &mut client, &[]).await;
}

async fn last_sends_nothing_for_an_unrecorded_target(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a", &["old"]).await;
    let query = "pattern=sto*&shard=stock.a&channel=news&last=5";
    let mut client = gateway.subscriber(query).await;
    expect_then_live(&gateway, &mut client, &[]).await;
}

async fn a_replayed_payload_is_the_one_that_was_sent_live(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    let mut live = gateway.subscriber("channel=stock.a").await;
    let json = br#"{"z": 12345678901234567890, "a": 1.0}"#;
    let mut frames = Vec::new();
    for payload in [&json[..], b"", b"\"text\"\n", b"\xff\x00"] {
        gateway.publish("stock.a", payload).await;
        frames.push(live.next_text().await);
    }
    let without_cursor = |text: &str| text.replace(&cursor(&text.parse().unwrap()), "");
    let mut late = gateway.subscriber("channel=stock.a&last=4").await;
    let route = gateway.get("/v1/channels/stock.a?last=4").await;
    for frame in frames {
        let replayed = late.next_text().await;
        assert_eq!(without_cursor(&replayed), without_cursor(&frame));
        assert!(route.text().contains(&frame), "{frame} is not in {route:?}");
    }
}

async fn repeating_a_subscribe_replays_nothing(setup: Setup) {
    let gateway = recording(setup, "").start().await;
    record(&gateway, "stock.a", &["old"]).await;
    let mut client = gateway.subscriber("channel=stock.a").await;
    let again = json!({"type": "subscribe", "channel": "stock.a", "last": 1, "since": "x"});
    assert_has(
        &client.ask(again).await,
        json!({"type": "subscribed", "count": 1}),
    );
    expect_then_live(&gateway, &mut client, &[]).await;
}

#[tokio::test]
async fn reading_history_needs_a_subscribe_grant() {
    let key = "[auth.keys.reader]\nkey = 'a key that reads one'\nsubscribe = ['stock.a']";
    let setup = Gateway::setup().toml(key).args(["--api-key", KEY]);
    let gateway = recording(setup, "").start().await;
    let published = gateway.post("/v1/channels/stock.a", "1").bearer(KEY).await;
    assert_eq!(published.receivers(), 0);

    let get = |channel| gateway.get(&format!("/v1/channels/{channel}"));
    get("stock.a").await.problem(401, "unauthorized");
    let read = |channel| get(channel).bearer("a key that reads one");
    read("stock.b").await.problem(403, "forbidden");
    read("news").await.problem(403, "forbidden");
    let answer = read("stock.a").await.ok();
    assert_has(&answer, json!({"messages": [{"data": "1"}]}));
}

#[tokio::test]
async fn a_bad_last_or_throttle_is_refused_by_name() {
    let gateway = recording(Gateway::setup(), "").start().await;
    let mut client = gateway.connect().await;
    for (field, most) in [("last", 10_000), ("throttle_ms", 3_600_000)] {
        let command = |n| json!({"type": "subscribe", "channel": "stock.a", "id": 7, field: n});
        let too_much = (most + 1).to_string();
        for bad in ["-1", &too_much, "99999999999999999999", "1.5", "true"] {
            client.send(command(bad.parse::<Value>().unwrap())).await;
            let error = client.expect_error("bad_request").await;
            assert_has(&error, json!({"id": 7, "channel": "stock.a"}));
            assert_mentions(&error["message"], field);

            let query = format!("channel=stock.a&{field}={bad}");
            let upgrade = gateway.get(&format!("/v1/subscribe?{query}")).upgrade();
            let mut refusals = vec![
                *upgrade.await.unwrap_err(),
                gateway.get(&format!("/v1/events?{query}")).await,
            ];
            if field == "last" {
                let path = format!("/v1/channels/stock.a?last={bad}");
                refusals.push(gateway.get(&path).await);
            }
            for refusal in refusals {
                assert_mentions(&refusal.problem(400, "bad_request")["message"], field);
            }
        }
        assert_eq!(client.ask(command(most.into())).await["type"], "subscribed");
        client.unsubscribe("channel", "stock.a").await;
    }
}

#[tokio::test]
async fn overlapping_prefixes_stop_the_start_and_both_are_named() {
    for (first, second) in [("shop.", "shop.eu."), ("shop.eu.", "shop."), ("a.", "a.")] {
        let rules = format!("[[history]]\nprefix = '{first}'\n[[history]]\nprefix = '{second}'");
        let explanation = Gateway::setup().toml(&rules).refused().await;
        for prefix in [first, second] {
            assert_mentions(&explanation, &format!("{prefix:?}"));
        }
    }
}

#[tokio::test]
async fn a_bad_rule_stops_the_start_and_its_setting_is_named() {
    for (line, setting) in [
        ("size = 0", "size"),
        ("size = -1", "size"),
        ("ttl = 'soon'", "ttl"),
        ("max_memory = 'lots'", "max_memory"),
        ("length = 5", "length"),
    ] {
        assert_mentions(recording(Gateway::setup(), line).refused().await, setting);
    }
    let no_prefix = Gateway::setup().toml("[[history]]\nsize = 5");
    assert_mentions(no_prefix.refused().await, "prefix");
}

#[tokio::test]
async fn an_answer_that_is_not_being_read_holds_its_turn_on_the_history_route() {
    let setup = Gateway::setup()
        .set("routes.history.max_active", 1)
        .set("routes.history.timeout", "0s")
        .set("limits.write_timeout", "1h");
    let gateway = recording(setup, "").start().await;
    for _ in 0..16 {
        gateway.publish("stock.a", "x".repeat(1 << 20)).await;
    }
    let request = gateway.get("/v1/channels/stock.a?last=16");
    let unread = request.small_window().stream().await;
    let refusal = gateway.get("/v1/channels/stock.b").await;
    assert_eq!(refusal.problem(429, "active_limit")["route"], "history");

    drop(unread);
    gateway.wait_for_status("/v1/channels/stock.b", 200).await;
}
