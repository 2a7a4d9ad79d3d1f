//! WebSocket commands and their replies.

use futures_util::StreamExt;
use tokio_tungstenite::tungstenite::{
    Message,
    protocol::frame::{
        Frame,
        coding::{Data, OpCode},
    },
};

use crate::support::*;

on_every_broker!(
    the_query_subscribes_as_the_socket_opens,
    count_is_everything_the_client_holds,
    a_reply_echoes_its_commands_id,
    repeating_a_command_changes_nothing,
    unsubscribe_without_a_target_ends_everything,
    a_client_can_publish,
    a_clients_publishes_keep_their_order,
    the_last_command_for_a_target_decides,
    messages_come_only_between_subscribed_and_unsubscribed,
);

async fn the_query_subscribes_as_the_socket_opens(setup: Setup) {
    let gateway = setup.start().await;
    let query = "channel=a&channel=caf%C3%A9%26&pattern=news.*&shard=c&unknown=1";
    let request = gateway.get(&format!("/v1/subscribe?{query}"));
    let mut client = request.upgrade().await.unwrap();
    client.expect(json!({"type": "hello"})).await;
    client
        .expect_unordered([
            json!({"type": "subscribed", "channel": "a"}),
            json!({"type": "subscribed", "channel": "café&"}),
            json!({"type": "subscribed", "pattern": "news.*"}),
            json!({"type": "subscribed", "shard": "c"}),
        ])
        .await;
    assert_eq!(client.subscribe("channel", "d").await["count"], 5);
}

async fn count_is_everything_the_client_holds(setup: Setup) {
    let gateway = setup.start().await;
    let _other = gateway.subscriber("channel=a&channel=z").await;
    let mut client = gateway.connect().await;
    for (kind, count) in [("channel", 1), ("pattern", 2), ("shard", 3)] {
        let reply = client.ask(subscribe(kind, "a")).await;
        assert_eq!(
            reply,
            json!({"type": "subscribed", kind: "a", "count": count})
        );
    }
    for (kind, count) in [("channel", 2), ("pattern", 1), ("shard", 0)] {
        let reply = client.ask(unsubscribe(kind, "a")).await;
        assert_eq!(
            reply,
            json!({"type": "unsubscribed", kind: "a", "count": count})
        );
    }
}

async fn a_reply_echoes_its_commands_id(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.connect().await;
    for id in [
        json!(0),
        json!(-1.5),
        json!(u64::MAX),
        json!("7"),
        json!("\"é\n"),
    ] {
        for (mut command, reply) in [
            (json!({"type": "ping", "unknown": [1]}), "pong"),
            (subscribe("channel", "a"), "subscribed"),
            (unsubscribe("channel", "a"), "unsubscribed"),
            (json!({"type": "unsubscribe"}), "unsubscribed"),
            (
                json!({"type": "publish", "shard": "b", "data": 1}),
                "published",
            ),
            (json!({"type": "dance"}), "error"),
        ] {
            command["id"] = id.clone();
            assert_has(&client.ask(command).await, json!({"type": reply, "id": id}));
        }
    }
    let reply = client.ask(json!({"type": "ping"})).await;
    assert_eq!(reply, json!({"type": "pong"}));
}

async fn repeating_a_command_changes_nothing(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.connect().await;
    let twice = |command: Value| [command.clone(), command];

    client.send_all(twice(subscribe("channel", "a"))).await;
    let subscribed = json!({"type": "subscribed", "channel": "a", "count": 1});
    client.expect_unordered(twice(subscribed)).await;
    for data in ["once", "only"] {
        assert_eq!(gateway.publish("a", data).await, 1);
        client.expect_data(data).await;
    }

    client.send_all(twice(unsubscribe("channel", "a"))).await;
    let unsubscribed = json!({"type": "unsubscribed", "channel": "a", "count": 0});
    client.expect_unordered(twice(unsubscribed)).await;
    client.expect_quiet().await;
}

async fn unsubscribe_without_a_target_ends_everything(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a&pattern=a*&shard=a").await;
    let reply = client.ask(json!({"type": "unsubscribe"})).await;
    assert_eq!(reply, json!({"type": "unsubscribed", "count": 0}));

    gateway.publish("a", "x").await;
    gateway.publish_shard("a", "x").await;
    client.expect_quiet().await;
    assert_has(
        &gateway.stats().await,
        json!({"broker": {"subscriptions": 0}}),
    );
}

async fn a_client_can_publish(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a&shard=a").await;
    for kind in ["channel", "shard"] {
        let command = json!({"type": "publish", kind: "a", "data": {"n": 1}});
        client.send(command).await;
        client
            .expect_unordered([
                json!({"type": "published", "receivers": 1}),
                json!({"type": "message", kind: "a", "data": {"n": 1}}),
            ])
            .await;
    }
}

async fn a_clients_publishes_keep_their_order(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let mut publisher = gateway.connect().await;
    let publish = |n| json!({"type": "publish", "id": n, "channel": "a", "data": [n]});
    publisher.send_all((0..2000).map(publish)).await;
    for n in 0..2000 {
        client.expect_data([n]).await;
    }
    let replies = (0..2000).map(|n| json!({"type": "published", "id": n}));
    publisher.expect_unordered(replies).await;
}

async fn the_last_command_for_a_target_decides(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.connect().await;
    let toggles = |name, count| {
        let pair = [subscribe("channel", name), unsubscribe("channel", name)];
        pair.into_iter().cycle().take(count)
    };
    let commands = toggles("kept", 21).chain(toggles("dropped", 20));
    client.send_all(commands).await;
    for _ in 0..41 {
        let reply = client.next().await;
        if reply["type"] == "error" {
            assert_has(&reply, json!({"code": "cancelled"}));
        }
    }

    if let Some(redis) = gateway.redis() {
        let channels = async || redis.run("PUBSUB CHANNELS").await;
        wait_until("Redis to agree", channels, |c| *c == json!(["kept"])).await;
    }
    gateway.publish("dropped", "wrong").await;
    gateway.publish("kept", "right").await;
    client.expect_data("right").await;
    client.expect_quiet().await;
}

async fn messages_come_only_between_subscribed_and_unsubscribed(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.connect().await;
    let publish_forever = async {
        loop {
            let items = vec![json!({"channel": "a", "data": "x"}); 20];
            gateway.batch(items).await.ok();
        }
    };
    let come_and_go = async {
        for _ in 0..50 {
            client.subscribe("channel", "a").await;
            client.expect_data("x").await;
            client.send(unsubscribe("channel", "a")).await;
            client.skip_to(json!({"type": "unsubscribed"})).await;
            client.expect_quiet().await;
        }
    };
    tokio::select! {
        () = publish_forever => {}
        () = come_and_go => {}
    }
}

#[tokio::test]
async fn hello_comes_first_with_a_unique_id() {
    let gateway = Gateway::start().await;
    let mut client = gateway.get("/v1/subscribe").upgrade().await.unwrap();
    let hello = json!({"type": "hello", "heartbeat_ms": 25000});
    let hello = client.expect(hello).await;
    assert_ne!(
        hello["client"].as_str().unwrap(),
        gateway.connect().await.id
    );
}

#[tokio::test]
async fn a_fragmented_command_may_have_a_ping_in_its_middle() {
    let gateway = Gateway::start().await;
    let mut client = gateway.connect().await;
    let part = |text, kind, last| Message::Frame(Frame::message(text, OpCode::Data(kind), last));
    client
        .send_frame(part("{\"type\":", Data::Text, false))
        .await;
    client.send_frame(Message::Ping("echo".into())).await;
    client
        .send_frame(part("\"ping\"}", Data::Continue, true))
        .await;

    let pong = within("a pong", client.socket.next()).await;
    assert_eq!(pong.unwrap().unwrap(), Message::Pong("echo".into()));
    client.expect(json!({"type": "pong"})).await;
}

#[tokio::test]
async fn a_command_sent_with_the_handshake_is_not_lost() {
    let gateway = Gateway::start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let command = r#"{"type":"publish","channel":"a","data":"eager"}"#;
    let handshake = format!(
        "GET /v1/subscribe HTTP/1.1\r\nHost: {}\r\nConnection: keep-alive, Upgrade\r\n\
         Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n\
         Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
        gateway.address
    );
    let masked_with_zeros = [0x81, 0x80 | command.len() as u8, 0, 0, 0, 0];
    let bytes = [handshake.as_bytes(), &masked_with_zeros, command.as_bytes()];

    let mut socket = gateway.raw().await;
    socket.send(bytes.concat()).await;
    assert_eq!(socket.response().await.status, 101);
    client.expect_data("eager").await;
}
