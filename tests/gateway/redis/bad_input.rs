//! Bad URLs, bad credentials, the wrong server, and odd things from Redis.

use super::harness::*;

#[tokio::test]
async fn a_bad_url_stops_the_start_without_showing_its_password() {
    for url in [
        "",
        "user:hunter2@127.0.0.1",
        "http://:hunter2@127.0.0.1:1",
        "redis://:hunter2@",
        "redis://:hunter2@127.0.0.1:99999",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@[::1",
        "redis+sentinel://:hunter2@127.0.0.1:1",
    ] {
        for setup in [
            Gateway::setup().redis(url),
            Gateway::setup().set("redis.url", url),
        ] {
            let explanation = setup.refused().await;
            assert_mentions(&explanation, "redis");
            assert!(!explanation.contains("hunter2"), "{explanation}");
        }
    }
}

#[tokio::test]
async fn a_pool_with_no_slots_stops_the_start() {
    for (setup, setting) in [
        (pool_of(0, 1), "subscription_connection_pool_size"),
        (pool_of(1, 0), "subscriptions_per_connection"),
    ] {
        let url = format!("redis://{}", Port::reserve().address());
        assert_mentions(setup.redis(url).refused().await, setting);
    }
}

#[tokio::test]
async fn a_server_that_is_not_redis_is_named() {
    let web_server = Gateway::start().await;
    let url = format!("redis://{}", web_server.address);
    let gateway = Gateway::setup().redis(url).start_unready().await;
    expect_unready_because(&gateway, &["not Redis", "not a Redis"]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_may_hold_any_character() {
    let password = "p@ss:w/rd, 100%#é";
    let redis = RedisServer::setup().password(password).start().await;
    let url = redis.url_as(&format!(":{}", url_encode(password)));
    let gateway = Gateway::setup()
        .env("FANWIRE_REDIS__URL", url)
        .start()
        .await;
    let mut client = holding(&gateway, &EVERY_KIND).await;
    expect_delivery(&gateway, &mut client, &EVERY_KIND).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn wrong_or_missing_credentials_are_named_and_mending_them_is_enough() {
    let redis = RedisServer::setup().password("right").start().await;
    let start = |url| {
        let setup = Gateway::setup().set("redis.subscribe_timeout", "1s");
        setup.set("log.level", "debug").redis(url).start_unready()
    };
    let words = ["credentials", "password"];
    expect_unready_because(&start(redis.url()).await, &words).await;

    let gateway = start(redis.url_as(":hunter2")).await;
    expect_unready_because(&gateway, &words).await;
    let mut client = gateway.connect().await;
    client.send(subscribe("channel", "a")).await;
    assert_mentions_any(
        &expect_timeout(&mut client, "connect").await["message"],
        &words,
    );
    expect_hidden(&gateway, "hunter2").await;

    redis.run("ACL SETUSER default >hunter2").await;
    wait_until_strictly_ready(&gateway).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_message_over_max_payload_is_a_gap_for_its_target_alone() {
    let setup = Gateway::setup().set("limits.max_payload", "1KiB");
    let gateway = setup.own_redis().await.start().await;
    let redis = gateway.redis().unwrap();
    let mut client = holding(&gateway, &EVERY_KIND).await;
    let mut bystander = gateway.subscriber("channel=other").await;

    for ((kind, name), publish) in
        EVERY_KIND
            .into_iter()
            .zip(["PUBLISH a", "PUBLISH p1", "SPUBLISH s"])
    {
        for size in [1025, 500_000, 1024] {
            redis.run(&format!("{publish} {}", "x".repeat(size))).await;
            redis.run("PUBLISH other unharmed").await;
            bystander.expect_data("unharmed").await;
        }
        for _ in 0..2 {
            client
                .expect(json!({"type": "gap", kind: name, "reason": "too_large"}))
                .await;
        }
        client.expect_data("x".repeat(1024)).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_huge_message_is_skipped_and_not_buffered() {
    const SIZE: usize = 96 << 20;
    let unlimited = RedisServer::setup().with("client-output-buffer-limit pubsub 0 0 0");
    let redis = unlimited.start().await;
    let gateway = patient(Gateway::setup()).redis(redis.url()).start().await;
    let mut client = gateway.subscriber("channel=a").await;

    let mut publisher = redis.connect().await;
    publisher
        .call(&[b"PUBLISH", b"a", &vec![b'x'; SIZE]])
        .await
        .unwrap();
    publisher.run("PUBLISH a next").await;
    client
        .expect(json!({"type": "gap", "reason": "too_large"}))
        .await;
    client.expect_data("next").await;

    let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.process.id())).unwrap();
    let peak = status
        .split_whitespace()
        .skip_while(|&word| word != "VmHWM:")
        .nth(1);
    let peak_kib: usize = peak.unwrap().parse().unwrap();
    assert!(peak_kib * 1024 < SIZE, "{peak_kib} KiB");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_channel_that_is_no_valid_name_breaks_no_frame_and_no_link() {
    let gateway = Gateway::setup().own_redis().await.start().await;
    let mut client = gateway.subscriber("pattern=*").await;
    let mut publisher = gateway.redis().unwrap().connect().await;
    for channel in [&b"caf\xe9"[..], b"a\r\n\0\"", &[b'x'; 100_000]] {
        publisher
            .call(&[b"PUBLISH", channel, b"odd"])
            .await
            .unwrap();
        publisher.run("PUBLISH a next").await;
        let frame = client.expect(json!({"pattern": "*"})).await;
        assert!(frame["data"] == "odd" || frame["type"] == "gap", "{frame}");
        client.expect_data("next").await;
    }
}
