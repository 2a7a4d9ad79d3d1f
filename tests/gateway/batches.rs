//! `POST /v1/publish`.

use futures_util::future::join_all;

use crate::support::*;

on_every_broker!(
    one_item_is_answered_like_a_plain_publish,
    an_array_gets_a_result_for_each_item,
    one_malformed_item_refuses_the_whole_batch,
    a_large_batch_closes_no_healthy_client,
);

async fn one_item_is_answered_like_a_plain_publish(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a&shard=a").await;
    for kind in ["channel", "shard"] {
        let item = json!({kind: "a", "data": "x", "unknown": true});
        let answer = gateway.post("/v1/publish", item.to_string()).await;
        assert_eq!(answer.ok(), json!({"receivers": 1}));
        client.expect(json!({kind: "a", "data": "x"})).await;
    }
}

async fn an_array_gets_a_result_for_each_item(setup: Setup) {
    let gateway = setup.start().await;
    let _client = gateway.subscriber("channel=a&pattern=a*&shard=s").await;
    let answer = gateway.batch([
        json!({"channel": "a", "data": 1}),
        json!({"channel": "nobody", "data": 2}),
        json!({"shard": "s", "data": 3}),
    ]);
    let results = [2, 0, 1].map(|n| json!({"receivers": n}));
    assert_eq!(answer.await.ok(), json!({"results": results}));
    assert_eq!(gateway.batch([]).await.ok(), json!({"results": []}));
}

async fn one_malformed_item_refuses_the_whole_batch(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let good = json!({"channel": "a", "data": "refused"});
    for bad in [
        json!({"data": 1}),
        json!({"channel": "a"}),
        json!({"channel": "", "data": 1}),
        json!({"channel": 7, "data": 1}),
        json!({"channel": "x".repeat(513), "data": 1}),
        json!({"channel": "a", "shard": "a", "data": 1}),
        json!({"pattern": "a*", "data": 1}),
        json!({"channel": "a", "data": "not base64!", "encoding": "base64"}),
        json!({"channel": "a", "data": 1, "encoding": "base64"}),
        json!({"channel": "a", "data": "00", "encoding": "hex"}),
        json!({"channel": "a", "data": (0..129).fold(json!(1), |inner, _| json!([inner]))}),
        json!(["a", "x"]),
        json!("text"),
        Value::Null,
    ] {
        let items = [good.clone(), good.clone(), bad.clone(), good.clone()];
        let answer = gateway.batch(items).await;
        assert_eq!(answer.status, 400, "{bad}");
        assert_eq!(answer.problem(400, "bad_request")["index"], 2, "{bad}");
    }
    gateway.publish("a", "first").await;
    client.expect_data("first").await;
}

/// The batch is larger than a client's queue, so it must be fed to the sockets as it goes.
async fn a_large_batch_closes_no_healthy_client(setup: Setup) {
    const ITEMS: usize = 10_000;
    let gateway = setup.start().await;
    let clients = join_all((0..3).map(|_| gateway.subscriber("channel=a"))).await;
    let padding = "x".repeat(500);
    let batch = gateway.batch((0..ITEMS).map(|n| json!({"channel": "a", "data": [n, padding]})));

    let readers = join_all(clients.into_iter().map(async |mut client| {
        for n in 0..ITEMS {
            let frame = client.next_text().await;
            assert!(frame.contains(&format!(r#""data":[{n},"#)), "{n}: {frame}");
        }
        client.expect_quiet().await;
    }));
    let (answer, _) = tokio::join!(batch, readers);
    assert_eq!(answer.ok()["results"].as_array().unwrap().len(), ITEMS);
}
