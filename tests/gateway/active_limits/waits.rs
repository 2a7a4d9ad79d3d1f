//! What goes on for a WebSocket while its publish waits for a turn.

use futures_util::StreamExt;

use super::*;

fn publish(channel: &str) -> Value {
    json!({"type": "publish", "channel": channel, "data": "x"})
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_subscribe_gives_up_its_turn_when_redis_answers() {
    let setup = one_at_a_time("publish", NEVER).set("redis.command_timeout", NEVER);
    let setup = setup.set("redis.subscribe_timeout", NEVER);
    let gateway = setup.own_redis().await.start().await;
    let held = hold_turn(&gateway).await;
    let mut client = gateway.connect().await;
    gateway.redis().unwrap().freeze();
    client
        .send_all([subscribe("channel", "a"), publish("b")])
        .await;
    wait_for_route(&gateway, "subscribe", json!({"active": 1})).await;
    wait_for_route(&gateway, "publish", json!({"waiting": 1})).await;
    gateway.redis().unwrap().thaw();
    wait_for_route(&gateway, "subscribe", json!({"active": 0, "failed": 0})).await;

    finish_upload(held).await;
    let answers = [json!({"type": "subscribed"}), json!({"type": "published"})];
    client.expect_unordered(answers).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn heartbeats_go_on_and_the_wait_counts_against_no_deadline_of_the_client() {
    let setup = one_at_a_time("publish", NEVER).set("limits.ping_interval", "1s");
    let gateway = setup.own_redis().await.start().await;
    let held = hold_turn(&gateway).await;
    let mut client = gateway.connect().await;
    // The publish is deferred, and so begins its wait when Redis answers.
    client
        .send_all([subscribe("channel", "a"), publish("a")])
        .await;
    client.expect(json!({"type": "subscribed"})).await;
    let mut pings = 0;
    while pings < 3 {
        let frame = within("a ping", client.socket.next()).await;
        pings += u32::from(frame.unwrap().unwrap().is_ping());
    }
    finish_upload(held).await;
    client.skip_to(json!({"type": "published"})).await;
    client.send(json!({"type": "ping"})).await;
    client.skip_to(json!({"type": "pong"})).await;
}
