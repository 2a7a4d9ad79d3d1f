//! The whole path, with a real Redis that is paused.

use futures_util::future::join_all;
use tokio::time::sleep_until;

use super::*;

/// A gateway that has already connected to its Redis, and waits for its answers.
async fn connected(setup: Setup) -> Gateway {
    let setup = setup.set("redis.command_timeout", NEVER).own_redis().await;
    let gateway = setup.start().await;
    gateway.publish("warm-up", "x").await;
    gateway
}

/// How many publishes Redis has run since the warm-up.
async fn published(redis: &RedisServer) -> usize {
    let stats = redis.text("INFO commandstats").await;
    let (_, calls) = stats.split_once("cmdstat_publish:calls=").unwrap();
    calls.split(',').next().unwrap().parse::<usize>().unwrap() - 1
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn of_fifty_posts_under_a_limit_of_twenty_exactly_twenty_are_published() {
    let setup = Gateway::setup().set("routes.publish.max_active", 20);
    let gateway = connected(setup.set("routes.publish.timeout", "500ms")).await;
    let redis = gateway.redis().unwrap();
    redis.freeze();
    let pause_ends = Instant::now() + Duration::from_millis(1500);
    let posts: Vec<_> = (0..50)
        .map(|_| spawn(gateway.post("/v1/channels/a", "x")))
        .collect();
    wait_for_route(&gateway, "publish", json!({"rejected": 30})).await;
    sleep_until(pause_ends.into()).await;
    redis.thaw();

    let responses = join_all(posts).await.into_iter().map(Result::unwrap);
    let refusals: Vec<_> = responses.filter(|r| r.status != 200).collect();
    assert_eq!(refusals.len(), 30);
    for refusal in refusals {
        let problem = refusal.problem(429, "active_limit");
        let expected = json!({
            "route": "publish", "timeout_ms": 500, "active": 20, "max_active": 20,
            "setting": "routes.publish.max_active", "origin": "file",
        });
        assert_has(&problem, expected);
        assert!(problem["elapsed_ms"].as_u64().unwrap() >= 500);
    }
    assert_eq!(published(redis).await, 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_hundred_requests_keep_five_in_flight_while_other_routes_answer() {
    let setup = one_at_a_time("publish", NEVER).set("routes.publish.max_active", 5);
    let gateway = connected(setup).await;
    let redis = gateway.redis().unwrap();
    let _first = gateway.subscriber("channel=live").await;
    redis.freeze();
    let posts: Vec<_> = (0..100)
        .map(|_| spawn(gateway.post("/v1/channels/a", "x")))
        .collect();
    wait_for_route(&gateway, "publish", json!({"active": 5, "waiting": 95})).await;
    gateway.subscriber("channel=live").await;
    for path in ["/healthz", "/readyz", "/metrics", "/admin/", "/fanwire.js"] {
        assert_eq!(gateway.get(path).await.status, 200, "{path}");
    }

    redis.thaw();
    for response in join_all(posts).await {
        response.unwrap().ok();
    }
    assert_eq!(published(redis).await, 100);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn hanging_up_does_not_free_a_turn_while_the_work_is_with_redis() {
    let setup = one_at_a_time("publish", "200ms").set("routes.batch.max_active", 1);
    let gateway = connected(setup.set("routes.batch.timeout", "200ms")).await;
    let redis = gateway.redis().unwrap();
    let item = json!({"type": "publish", "channel": "a", "data": "x"});
    let body = item.to_string();
    for (route, path) in [
        ("publish", Some("/v1/channels/a")),
        ("batch", Some("/v1/publish")),
        ("publish", None),
    ] {
        let (mut http, mut websocket) = (gateway.raw().await, gateway.connect().await);
        // Unlike a frozen server, this one can say that the publish has reached it.
        redis.run("CLIENT PAUSE 600000 WRITE").await;
        match path {
            Some(path) => {
                let length = format!("Content-Length: {}", body.len());
                http.send_head(&format!("POST {path}"), &[&length]).await;
                http.send(&body).await;
            }
            None => websocket.send(item.clone()).await,
        }
        redis.wait_for("INFO clients", "blocked_clients:1").await;
        drop(http);
        websocket.reset();

        let next = || gateway.post(path.unwrap_or("/v1/channels/a"), &body);
        next().await.problem(429, "active_limit");
        redis.run("CLIENT UNPAUSE").await;
        wait_for_route(&gateway, route, json!({"active": 0})).await;
        next().await.ok();
    }
    assert_eq!(published(redis).await, 6);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_next_publish_is_admitted_however_the_last_one_ended() {
    let setup = one_at_a_time("publish", "0s").set("redis.command_timeout", "3s");
    let gateway = setup.own_redis().await.start().await;
    let redis = gateway.redis().unwrap();
    let post = || gateway.post("/v1/channels/a", "{");

    post().json_typed().await.problem(400, "bad_request");
    post().await.ok();

    drop(hold_turn(&gateway).await);
    wait_for_route(&gateway, "publish", json!({"active": 0})).await;
    post().await.ok();

    redis.run("ACL SETUSER default -publish").await;
    post().await.problem(502, "upstream_refused");
    redis.run("ACL SETUSER default +publish").await;
    post().await.ok();

    redis.freeze();
    post().await.problem(504, "outcome_unknown");
    let counts = json!({"active": 0, "total": 7, "failed": 4, "rejected": 0});
    assert_has(&gateway.stats().await["routes"]["publish"], counts);
    redis.thaw();
    eventually("a publish to succeed", async || post().await.status == 200).await;
    assert_eq!(gateway.stats().await["routes"]["publish"]["rejected"], 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_next_subscribe_is_admitted_after_a_full_pool_a_cancel_or_a_hang_up() {
    let setup = one_at_a_time("subscribe", "0s")
        .set("redis.subscriptions_per_connection", 1)
        .set("redis.subscription_connection_pool_size", 1)
        .set("redis.subscribe_timeout", "2s");
    let gateway = connected(setup).await;
    let mut holder = gateway.subscriber("channel=held").await;
    let mut client = gateway.connect().await;
    let active =
        async |count| wait_for_route(&gateway, "subscribe", json!({"active": count})).await;

    client.send(subscribe("channel", "a")).await;
    let error = client.expect_error("subscribe_timeout").await;
    assert_eq!(error["cause"], "pool_full");

    client.send(subscribe("channel", "a")).await;
    active(1).await;
    client.send(unsubscribe("channel", "a")).await;
    client.skip_to(json!({"type": "unsubscribed"})).await;
    active(0).await;

    client.send(subscribe("channel", "a")).await;
    active(1).await;
    client.reset();
    active(0).await;

    holder.unsubscribe("channel", "held").await;
    holder.subscribe("channel", "a").await;
    wait_for_route(&gateway, "subscribe", json!({"total": 5, "rejected": 0})).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn joining_a_live_target_takes_no_turn_on_a_full_subscribe_route() {
    let gateway = connected(one_at_a_time("subscribe", "0s")).await;
    let mut first = gateway.subscriber("channel=live").await;
    gateway.redis().unwrap().freeze();
    first.send(subscribe("channel", "a")).await;
    wait_for_route(&gateway, "subscribe", json!({"active": 1})).await;

    let mut second = gateway.subscriber("channel=live").await;
    second.send(subscribe("channel", "b")).await;
    let error = second.expect_error("active_limit").await;
    assert_has(&error, json!({"route": "subscribe", "channel": "b"}));
    gateway.redis().unwrap().thaw();
    first.expect(json!({"type": "subscribed"})).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_subscribe_still_waiting_is_judged_by_the_newest_credential() {
    let setup = Gateway::setup().set("auth.keys.narrow.key", KEY);
    let setup = setup.args(["--api-key", ADMIN_KEY]).admin_token(ADMIN_KEY);
    let gateway = setup.own_redis().await.start().await;
    let redis = gateway.redis().unwrap();
    let mut client = gateway.subscriber(&format!("token={ADMIN_KEY}")).await;
    redis.freeze();
    client.send(subscribe("channel", "a")).await;
    client.send(json!({"type": "auth", "token": KEY})).await;
    client.expect(json!({"type": "authenticated"})).await;
    redis.thaw();
    client.expect_error("forbidden").await;
    client.expect_quiet().await;
    client.close().await;
    gateway.wait_until_clean().await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_event_stream_ends_after_a_subscribe_failure_that_may_pass() {
    let gateway = connected(one_at_a_time("subscribe", "0s")).await;
    let mut holder = gateway.connect().await;
    gateway.redis().unwrap().freeze();
    holder.send(subscribe("channel", "a")).await;
    wait_for_route(&gateway, "subscribe", json!({"active": 1})).await;

    let whole_stream = gateway.get("/v1/events?channel=b").await;
    assert_mentions(whole_stream.text(), r#""code":"active_limit""#);
    let closed = json!({"clients": {"closed": {"subscribe_failed": 1}}});
    gateway.wait_for_stats(closed).await;
    gateway.redis().unwrap().thaw();
}
