//! A cluster at rest: where things are subscribed and published.

use std::collections::BTreeSet;

use super::harness::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_shard_lives_on_the_node_that_owns_its_hash_slot() {
    let cluster = Cluster::start().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let mut client = gateway.connect().await;
    let mut expected = [0; 3];
    let mut names = BTreeSet::new();
    for line in include_str!("../../vectors/slots.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let name = case["channel"].as_str().unwrap();
        if !name.is_empty() && !name.contains(char::is_control) && names.insert(name.to_owned()) {
            client.subscribe("shard", name).await;
            assert_eq!(gateway.publish_shard(name, name).await, 1);
            client
                .expect(json!({"type": "message", "shard": name}))
                .await;
            let hash_slot = case["slot"].as_u64().unwrap();
            expected[[5461, 10923].partition_point(|&first| first <= hash_slot)] += 1;
        }
    }
    assert_eq!(cluster.subscriptions().await, expected);

    let stats = gateway.stats().await;
    let connections = stats["pool"]["connections"].as_array().unwrap();
    for (node, held) in cluster.nodes.iter().zip(expected) {
        let shown =
            json!({"node": node.address().to_string(), "state": "live", "slots_used": held});
        assert!(connections.iter().any(|c| has(c, &shown)), "{stats}");
        let errors = node.text("INFO errorstats").await;
        assert!(!errors.contains("MOVED"), "the owner was guessed: {errors}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn channels_and_patterns_are_spread_over_the_nodes_and_subscribed_once() {
    let cluster = Cluster::start().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let mut client = gateway.connect().await;
    let mut before = vec![0; 3];
    for (kind, suffix) in [("channel", ""), ("pattern", ".*")] {
        let names: Vec<_> = (0..30).map(|n| format!("{kind}.{n}{suffix}")).collect();
        let targets: Vec<_> = names.iter().map(|name| (kind, name.as_str())).collect();
        for name in &names {
            client.subscribe(kind, name).await;
        }
        expect_delivery(&gateway, &mut client, &targets).await;

        let after = cluster.subscriptions().await;
        let added: Vec<_> = after.iter().zip(&before).map(|(a, b)| a - b).collect();
        assert_eq!(added.iter().sum::<usize>(), 30);
        assert!(!added.contains(&0), "{kind}s: {added:?}");
        before = after;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_batch_may_cross_hash_slots_and_each_channel_keeps_its_order() {
    let cluster = Cluster::start().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let targets = ["channel", "shard"]
        .map(|kind| ON_NODE.map(|name| (kind, name)))
        .concat();
    let mut clients = Vec::new();
    for &target in &targets {
        clients.push(holding(&gateway, &[target]).await);
    }
    clients.push(gateway.subscriber("pattern=[a]").await);

    let round = |n| {
        targets
            .iter()
            .map(move |&(kind, name)| json!({kind: name, "data": [n]}))
    };
    let answer = gateway.batch((0..300).flat_map(round)).await.ok();
    let results = answer["results"].as_array().unwrap();
    assert_eq!(
        results.iter().filter(|r| r["receivers"].is_u64()).count(),
        1800
    );
    for client in &mut clients {
        for n in 0..300 {
            client.expect_data([n]).await;
        }
        client.expect_quiet().await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn pool_sizes_count_for_each_node() {
    let cluster = Cluster::start().await;
    let gateway = pool_of(1, 1).redis(cluster.url()).start().await;
    let mut client = holding(&gateway, &ON_NODE.map(|name| ("shard", name))).await;
    gateway
        .wait_for_stats(json!({"pool": {"slots_used": 3, "slots_total": 3}}))
        .await;

    expect_no_subscribe(&gateway, &mut client, ("shard", "{a}.more"), "pool_full").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_live_seed_of_several_is_enough() {
    let cluster = Cluster::start().await;
    let dead = Port::reserve();
    let url = format!("redis://{},{}", dead.address(), cluster.nodes[1].address());
    let gateway = Gateway::setup().redis(url).start().await;
    let shards = ON_NODE.map(|name| ("shard", name));
    let mut client = holding(&gateway, &shards).await;
    expect_delivery(&gateway, &mut client, &shards).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn shards_in_different_hash_slots_both_return_after_a_cut() {
    let cluster = Cluster::start().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let shards = [("shard", "a"), ("shard", "foo")];
    let mut client = holding(&gateway, &shards).await;
    assert_eq!(cluster.nodes[2].subscriptions_by_connection().await, [2]);

    cluster.nodes[2].run("CLIENT KILL TYPE pubsub").await;
    expect_recovery(&mut client, &shards).await;
    expect_delivery(&gateway, &mut client, &shards).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_that_is_down_is_named_and_used_once_it_is_up() {
    let cluster = Cluster::unassigned(RedisServer::setup(), 3).await;
    let gateway = Gateway::setup().redis(cluster.url()).start_unready().await;
    expect_unready_because(&gateway, &["CLUSTERDOWN", "cluster is down"]).await;
    let mut client = gateway.connect().await;
    let error = impatiently(&gateway, client.ask(subscribe("shard", "a"))).await;
    assert_eq!(error["type"], "error");
    assert_mentions(&error["message"], "cluster");
    let answer = gateway.post("/v1/shards/a", "x").await;
    assert_mentions(
        &answer.problem(503, "upstream_unavailable")["message"],
        "cluster",
    );

    cluster.assign_hash_slots().await;
    cluster.wait_until_up().await;
    wait_until_strictly_ready(&gateway).await;
    client.subscribe("shard", "a").await;
    expect_delivery(&gateway, &mut client, &[("shard", "a")]).await;
}
