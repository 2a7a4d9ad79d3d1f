//! A subscribe that fails says why, and leaves nothing behind.

use super::harness::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_pool_an_unreachable_redis_and_a_withheld_ack_are_three_causes() {
    let (gateway, proxy, _redis) = proxied(patient(pool_of(1, 2))).await;
    let mut client = gateway.subscriber("channel=a&channel=b").await;

    expect_no_subscribe(&gateway, &mut client, ("channel", "c"), "pool_full").await;
    client.unsubscribe("channel", "b").await;
    gateway
        .wait_for_stats(json!({"pool": {"slots_used": 1}}))
        .await;

    proxy.hold_replies();
    expect_no_subscribe(&gateway, &mut client, ("channel", "d"), "ack").await;

    proxy.refuse();
    proxy.cut();
    expect_interrupted(&mut client, &[("channel", "a")]).await;
    expect_no_subscribe(&gateway, &mut client, ("channel", "e"), "connect").await;

    let timeouts = json!({"pool_full": 1, "ack": 1, "connect": 1});
    gateway
        .wait_for_stats(json!({"pool": {"timeouts": timeouts}}))
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_subscribe_fails_while_redis_is_away_and_succeeds_once_it_is_back() {
    let mut redis = RedisServer::setup().stopped();
    let gateway = Gateway::setup().redis(redis.url()).start_unready().await;
    let mut client = gateway.connect().await;
    expect_no_subscribe(&gateway, &mut client, ("channel", "a"), "connect").await;

    redis.start_again().await;
    wait_until_strictly_ready(&gateway).await;
    client.subscribe("channel", "a").await;
    expect_delivery(&gateway, &mut client, &[("channel", "a")]).await;
    assert_has(&gateway.stats().await, json!({"pool": {"slots_used": 1}}));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_subscribe_waits_for_a_redis_that_comes_in_time() {
    let mut redis = RedisServer::setup().stopped();
    let setup = Gateway::setup().set("redis.subscribe_timeout", "1h");
    let gateway = setup.redis(redis.url()).start_unready().await;
    let mut client = gateway.connect().await;
    client.send(subscribe("channel", "a")).await;
    client.expect_quiet().await;

    redis.start_again().await;
    client
        .expect(json!({"type": "subscribed", "channel": "a"}))
        .await;
    redis.run("PUBLISH a x").await;
    client.expect_data("x").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn subscriptions_acknowledged_too_late_are_undone() {
    let (gateway, proxy, redis) = proxied(patient(Gateway::setup())).await;
    let anchor = gateway.subscriber("channel=anchor").await;
    proxy.hold_replies();
    let mut clients = Vec::new();
    impatiently(&gateway, async {
        for n in 0..10 {
            let mut client = gateway.connect().await;
            client.send(subscribe("channel", &n.to_string())).await;
            clients.push(client);
        }
        redis.wait_for_subscriptions(11).await;
        clients.drain(..5).for_each(Client::reset);
        for client in &mut clients {
            expect_timeout(client, "ack").await;
        }
    })
    .await;
    // They have taken effect, so their slots are not free yet.
    assert_has(&gateway.stats().await, json!({"pool": {"slots_used": 11}}));

    redis.run("PUBLISH 9 unwanted").await;
    proxy.heal();
    redis.wait_for_subscriptions(1).await;
    for client in &mut clients {
        client.expect_quiet().await;
    }
    drop((anchor, clients));
    wait_until_clean(&gateway, &redis).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_connection_that_never_answers_an_unsubscribe_is_replaced() {
    let (gateway, proxy, redis) = proxied(Gateway::setup()).await;
    let kept = [("channel", "kept")];
    let mut client = gateway.subscriber("channel=kept&channel=dropped").await;

    proxy.hold_at("UNSUBSCRIBE");
    client.unsubscribe("channel", "dropped").await;
    expect_recovery(&mut client, &kept).await;
    redis.wait_for_subscriptions(1).await;
    expect_delivery(&gateway, &mut client, &kept).await;

    client.close().await;
    wait_until_clean(&gateway, &redis).await;
}

/// The URL of a way to `redis` that brings back 25 KB a second.
async fn narrow_way_to(redis: &RedisServer) -> String {
    use tokio::{
        io::{self, AsyncReadExt},
        net::{TcpListener, TcpStream},
    };

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, server) = (
        format!("redis://{}", listener.local_addr().unwrap()),
        redis.address(),
    );
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let (mut commands, mut to_gateway) = near.into_split();
            let (mut replies, mut to_redis) =
                TcpStream::connect(server).await.unwrap().into_split();
            tokio::spawn(async move { io::copy(&mut commands, &mut to_redis).await });
            tokio::spawn(async move {
                while let Ok(1000) = io::copy(&mut (&mut replies).take(1000), &mut to_gateway).await
                {
                    tokio::time::sleep(Duration::from_millis(40)).await;
                }
            });
        }
    });
    url
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_acknowledgement_behind_a_slow_message_does_not_cost_the_connection() {
    let redis = RedisServer::start().await;
    let setup = Gateway::setup().set("redis.subscribe_timeout", "1h");
    let gateway = setup.redis(narrow_way_to(&redis).await).start().await;
    let mut client = gateway.subscriber("channel=a").await;

    // Four seconds' worth, against a command timeout of three.
    let data = "x".repeat(100_000);
    redis.run(&format!("PUBLISH a {data}")).await;
    client.send(subscribe("channel", "b")).await;
    client.expect_data(data.as_str()).await;
    client
        .expect(json!({"type": "subscribed", "channel": "b"}))
        .await;
}
