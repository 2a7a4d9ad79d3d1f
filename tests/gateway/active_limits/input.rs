//! `limits.total_input`: one budget for what all WebSockets have sent that has yet to run.

use super::*;
use crate::soak::memory::resident_kib;

/// The budget has room for two of these.
const LARGE: usize = 40_000;

fn with_budget(setup: Setup) -> Setup {
    setup.set("limits.total_input", 100_000)
}

fn publish(bytes: usize) -> Value {
    json!({"type": "publish", "channel": "a", "data": "x".repeat(bytes)})
}

/// A client that has sent a frame's header, and `sent` of the bytes that it declares.
async fn stalled(gateway: &Gateway, kind: u8, declared: usize, sent: usize) -> Client {
    let mut client = gateway.connect().await;
    stall(&mut client, kind, declared, sent).await;
    client
}

async fn stall(client: &mut Client, kind: u8, declared: usize, sent: usize) {
    let frame = frame(kind, vec![b' '; declared]);
    send_bytes(client, &frame[..frame.len() - (declared - sent)]).await;
}

/// Waits until this many times `LARGE` is counted, with a little for headers and commands.
async fn wait_for_held(gateway: &Gateway, count: usize) {
    let held = async || gateway.stats().await["input_bytes"].as_u64().unwrap() as usize;
    let expected = count * LARGE..=count * (LARGE + 2000);
    wait_until("input to be held", held, |held| expected.contains(held)).await;
}

async fn expect_shed(client: Client) {
    assert_mentions(client.expect_close(1013).await.reason, "limits.total_input");
}

#[tokio::test]
async fn unfinished_messages_give_way_to_a_newcomer_oldest_first() {
    let gateway = with_budget(one_at_a_time("publish", NEVER)).start().await;
    let mut small = gateway.subscriber("channel=a").await;
    let fragmented = stalled(&gateway, FIRST_FRAGMENT, LARGE, LARGE).await;
    wait_for_held(&gateway, 1).await;
    let part_sent = stalled(&gateway, WHOLE_TEXT, 2 * LARGE, LARGE).await;
    wait_for_held(&gateway, 2).await;
    let metrics = gateway.get("/metrics").await;
    assert_mentions(metrics.text(), "fanwire_clients_input_bytes 80022");

    let mut newcomer = gateway.connect().await;
    assert_eq!(newcomer.ask(publish(LARGE)).await["type"], "published");
    small.expect_data("x".repeat(LARGE)).await;
    expect_shed(fragmented).await;
    gateway.wait_for_log("limits.total_input").await;
    wait_for_held(&gateway, 1).await;
    part_sent.reset();
    wait_for_held(&gateway, 0).await;
    let closed = json!({"clients": {"connected": 2, "closed": {"too_much_input": 1}}});
    gateway.wait_for_stats(closed).await;
}

#[tokio::test]
async fn declared_lengths_and_small_commands_take_nothing_and_one_message_always_fits() {
    let gateway = with_budget(one_at_a_time("publish", NEVER)).start().await;
    let mut others = Vec::new();
    for _ in 0..20 {
        others.push(stalled(&gateway, WHOLE_TEXT, 1_000_000, 10_000).await);
    }
    let mut client = gateway.connect().await;
    client.send_all(vec![publish(100); 1000]).await;
    client.send_all(vec![publish(500_000); 2]).await;
    for _ in 0..1002 {
        client.expect(json!({"type": "published"})).await;
    }
    let untouched = json!({"input_bytes": 0, "clients": {"connected": 21}});
    gateway.wait_for_stats(untouched).await;
}

#[tokio::test]
async fn publishes_that_wait_for_a_turn_count_and_one_that_is_shed_is_not_published() {
    let gateway = with_budget(one_at_a_time("publish", NEVER)).start().await;
    let held = hold_turn(&gateway).await;
    let mut clients = Vec::new();
    for count in 1..=3 {
        let mut client = gateway.connect().await;
        client.send(publish(LARGE)).await;
        clients.push(client);
        wait_for_held(&gateway, count.min(2)).await;
    }
    expect_shed(clients.remove(0)).await;
    finish_upload(held).await;
    for client in &mut clients {
        client.expect(json!({"type": "published"})).await;
    }
    wait_for_held(&gateway, 0).await;
    assert_eq!(gateway.stats().await["broker"]["published"], 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn commands_deferred_behind_a_subscribe_count() {
    let setup = with_budget(Gateway::setup()).set("redis.command_timeout", NEVER);
    let setup = setup.set("redis.subscribe_timeout", NEVER);
    let gateway = setup.own_redis().await.start().await;
    gateway.redis().unwrap().freeze();
    let mut clients = Vec::new();
    for count in 1..=3 {
        let mut client = gateway.connect().await;
        client.send(subscribe("channel", "a")).await;
        // Each is small by itself, and weighs 1 KiB more than its payload.
        client.send_all(vec![publish(LARGE / 10 - 1024); 10]).await;
        client.expect_quiet().await;
        clients.push(client);
        wait_for_held(&gateway, count.min(2)).await;
    }
    expect_shed(clients.remove(0)).await;
    gateway.redis().unwrap().thaw();
    gateway
        .wait_for_stats(json!({"broker": {"published": 20}}))
        .await;
    wait_for_held(&gateway, 0).await;
}

#[tokio::test]
async fn those_who_may_not_publish_give_way_first() {
    let setup = with_budget(one_at_a_time("publish", NEVER)).set("auth.keys.reader.key", KEY);
    let setup = setup.args(["--api-key", ADMIN_KEY]).admin_token(ADMIN_KEY);
    let gateway = setup
        .set("auth.keys.reader.subscribe", vec!["a"])
        .start()
        .await;
    let mut publisher = gateway.subscriber(&format!("token={ADMIN_KEY}")).await;
    let message = frame(WHOLE_TEXT, publish(LARGE).to_string());
    send_bytes(&mut publisher, &message[..LARGE]).await;
    wait_for_held(&gateway, 1).await;
    for query in [String::new(), format!("token={KEY}")] {
        let mut other = gateway.subscriber(&query).await;
        stall(&mut other, WHOLE_TEXT, 3 * LARGE, 2 * LARGE).await;
        expect_shed(other).await;
    }
    let mut reader = gateway.subscriber(&format!("token={KEY}")).await;
    assert_eq!(reader.ask(publish(LARGE)).await["code"], "forbidden");
    reader.expect_quiet().await;
    send_bytes(&mut publisher, &message[LARGE..]).await;
    publisher.expect(json!({"type": "published"})).await;
}

#[tokio::test]
async fn a_message_whose_last_bytes_close_its_sender_is_not_published() {
    let gateway = with_budget(one_at_a_time("publish", NEVER)).start().await;
    let mut oldest = gateway.connect().await;
    let message = frame(WHOLE_TEXT, publish(LARGE + 2000).to_string());
    send_bytes(&mut oldest, &message[..LARGE]).await;
    wait_for_held(&gateway, 1).await;
    let _newer = stalled(&gateway, WHOLE_TEXT, 60_000, 59_000).await;
    gateway.wait_for_stats(json!({"input_bytes": 99_008})).await;
    send_bytes(&mut oldest, &message[LARGE..]).await;
    expect_shed(oldest).await;
    assert_eq!(gateway.stats().await["broker"]["published"], 0);
}

#[tokio::test]
async fn what_came_with_the_handshake_is_not_kept_uncounted() {
    const CLIENTS: u64 = 200;
    const UPGRADE: &str = "Connection: upgrade\r\nUpgrade: websocket\r\n\
        Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
    // A long head makes the gateway read in large pieces, and so far past the head's end.
    let padding = "p".repeat(125_000);
    let mut input = frame(PONG, [0; 125]).repeat(700);
    input.extend(frame(WHOLE_TEXT, r#"{"type":"ping"}"#));
    input.push(PONG);
    for (path, headers, last) in [("events", "", "subscribed"), ("subscribe", UPGRADE, "pong")] {
        let gateway = one_at_a_time("publish", NEVER)
            .in_small_pages()
            .start()
            .await;
        let head = format!(
            "GET /v1/{path}?channel=a HTTP/1.1\r\nHost: localhost\r\n{headers}X-Pad: {padding}\r\n\r\n"
        );
        let request = [head.as_bytes(), &input].concat();
        let (mut sockets, mut before) = (Vec::new(), 0);
        // The first half warms the allocator up.
        for count in 0..2 * CLIENTS {
            if count == CLIENTS {
                before = resident_kib(&gateway.process);
            }
            let mut socket = gateway.raw().await;
            socket.send(&request).await;
            socket.skip_past(last).await;
            sockets.push(socket);
        }
        let each = resident_kib(&gateway.process).saturating_sub(before) / CLIENTS;
        assert!(each < 40, "{each} KiB for each client of /v1/{path}");
    }
}
