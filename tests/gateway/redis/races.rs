//! Commands that overlap while Redis is slow to answer.

use super::harness::*;

async fn with_slow_subscribes() -> (Gateway, Proxy, RedisServer) {
    let (gateway, proxy, redis) = proxied(Gateway::setup()).await;
    proxy.delay("SUBSCRIBE", Duration::from_millis(200));
    (gateway, proxy, redis)
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_of_two_clients_is_live_the_moment_it_is_acknowledged() {
    let (gateway, _proxy, redis) = with_slow_subscribes().await;
    let join_and_publish = async |data: &str| {
        let mut client = gateway.subscriber("channel=new").await;
        assert_eq!(redis.run(&format!("PUBLISH new {data}")).await, 1);
        client
            .skip_to(json!({"type": "message", "data": data}))
            .await;
        client
    };
    tokio::join!(join_and_publish("first"), join_and_publish("second"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_last_of_several_unawaited_commands_decides() {
    let (gateway, _proxy, redis) = with_slow_subscribes().await;
    let mut client = gateway.subscriber("channel=anchor").await;
    for target @ (kind, name) in EVERY_KIND {
        let (on, off) = (subscribe(kind, name), unsubscribe(kind, name));
        let last = |command: &Value| json!({"type": command["type"], kind: name, "id": "last"});

        client.send_all([on.clone(), off.clone(), last(&on)]).await;
        assert_eq!(
            client.skip_to(json!({"id": "last"})).await["type"],
            "subscribed"
        );
        expect_delivery(&gateway, &mut client, &[target]).await;
        assert_eq!(redis.subscriptions().await, 2);

        client.send_all([off.clone(), on.clone(), last(&off)]).await;
        assert_eq!(
            client.skip_to(json!({"id": "last"})).await["type"],
            "unsubscribed"
        );
        gateway
            .wait_for_stats(json!({"pool": {"slots_used": 1}}))
            .await;
        redis.wait_for_subscriptions(1).await;
        client.expect_quiet().await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_client_that_joins_as_another_leaves_is_really_subscribed() {
    let (gateway, _proxy, redis) = with_slow_subscribes().await;
    let mut leaver = holding(&gateway, &EVERY_KIND).await;
    let mut joiner = gateway.connect().await;
    for target @ (kind, name) in EVERY_KIND {
        // Its UNSUBSCRIBE is still on the way to Redis when the other client asks.
        leaver.unsubscribe(kind, name).await;
        joiner.subscribe(kind, name).await;
        expect_delivery(&gateway, &mut joiner, &[target]).await;
    }
    assert_eq!(redis.subscriptions().await, 3);
    expect_delivery(&gateway, &mut joiner, &EVERY_KIND).await;
    leaver.expect_quiet().await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_client_giving_up_does_not_cancel_anothers_subscribe() {
    let (gateway, proxy, _redis) = proxied(patient(Gateway::setup())).await;
    proxy.hold_at("SUBSCRIBE");
    let (mut quitter, mut stayer) = (gateway.connect().await, gateway.connect().await);
    for client in [&mut quitter, &mut stayer] {
        client.send(subscribe("channel", "a")).await;
        client.expect_quiet().await;
    }
    quitter.close().await;
    gateway
        .wait_for_stats(json!({"clients": {"connected": 1}}))
        .await;

    proxy.heal();
    stayer.expect(json!({"type": "subscribed"})).await;
    expect_delivery(&gateway, &mut stayer, &[("channel", "a")]).await;
}
