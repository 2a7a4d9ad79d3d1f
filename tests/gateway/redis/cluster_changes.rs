//! A cluster in motion: migrations, failovers, and nodes that come and go.

use super::harness::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_migration_interrupts_only_the_shards_of_that_hash_slot() {
    let cluster = Cluster::start().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let targets = [
        ("shard", "a"),
        ("shard", "{a}.tagged"),
        ("shard", "foo"),
        ("channel", "a"),
    ];
    let mut client = holding(&gateway, &targets).await;

    cluster.migrate("a", 2, 0).await;
    expect_recovery(&mut client, &targets[..2]).await;
    expect_delivery(&gateway, &mut client, &targets).await;
    assert_eq!(
        cluster.nodes[0].run("PUBSUB SHARDNUMSUB a").await,
        json!(["a", 1])
    );

    client.close().await;
    for node in &cluster.nodes {
        wait_until_clean(&gateway, node).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stale_map_is_corrected_by_moved() {
    let cluster = Cluster::start().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let mut client = gateway.connect().await;

    cluster.migrate("a", 2, 0).await;
    client.subscribe("shard", "a").await;
    expect_delivery(&gateway, &mut client, &[("shard", "a")]).await;

    cluster.migrate("c", 1, 0).await;
    let mut subscriber = cluster.nodes[0].connect().await;
    subscriber.run("SSUBSCRIBE c").await;
    for data in ["once", "only"] {
        assert_eq!(gateway.publish_shard("c", data).await, 1);
        assert_eq!(subscriber.next().await.unwrap()[2], data);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn commands_outstanding_while_a_hash_slot_moves_get_their_own_replies() {
    let cluster = Cluster::start().await;
    let proxies = cluster.behind_proxies().await;
    let gateway = patient(Gateway::setup())
        .redis(proxies[0].url())
        .start()
        .await;
    let mut follower = gateway.subscriber("shard=a").await;
    let mut other = holding(&gateway, &[("shard", "{a}.leaving")]).await;

    proxies[2].hold_at("SUBSCRIBE");
    other.unsubscribe("shard", "{a}.leaving").await;
    other
        .send_all([subscribe("shard", "foo"), subscribe("shard", "{a}.joining")])
        .await;
    other.expect_quiet().await;
    cluster.migrate("a", 2, 0).await;
    expect_recovery(&mut follower, &[("shard", "a")]).await;
    other.expect_quiet().await;

    proxies[2].heal();
    let joined = [("shard", "foo"), ("shard", "{a}.joining")];
    let replies = joined.map(|(kind, name)| json!({"type": "subscribed", kind: name}));
    other.expect_unordered(replies).await;
    expect_delivery(&gateway, &mut other, &joined).await;
    expect_delivery(&gateway, &mut follower, &[("shard", "a")]).await;
    assert_eq!(cluster.subscriptions().await, [2, 0, 1]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn shards_follow_onto_an_added_node_and_off_a_removed_one() {
    let mut cluster = Cluster::start().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let shard = [("shard", "a")];
    let mut client = holding(&gateway, &shard).await;

    let added = cluster.add_node().await;
    for (from, to) in [(2, added), (added, 1)] {
        cluster.migrate("a", from, to).await;
        expect_recovery(&mut client, &shard).await;
        expect_delivery(&gateway, &mut client, &shard).await;
        assert_eq!(cluster.nodes[to].subscriptions().await, 1);
    }

    cluster.remove_node(added).await;
    gateway
        .wait_for_stats(json!({"pool": {"slots_total": 750_000}}))
        .await;
    wait_until_strictly_ready(&gateway).await;
    expect_delivery(&gateway, &mut client, &shard).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn numbered_publishes_through_a_migration_leave_no_silent_hole() {
    let cluster = Cluster::start().await;
    let publisher = Gateway::setup().redis(cluster.url()).start().await;
    let subscriber = Gateway::setup().redis(cluster.url()).start().await;
    let gaps = audit_traffic(&publisher, &subscriber, &MIXED, cluster.migrate("a", 2, 0)).await;
    assert_eq!(gaps, [0, 0, 1, 0, 0, 0, 0, 0]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn numbered_publishes_through_a_killed_primary_leave_no_silent_hole() {
    let mut cluster = Cluster::with_replicas().await;
    let publisher = Gateway::setup().redis(cluster.url()).start().await;
    let subscriber = Gateway::setup().redis(cluster.url()).start().await;
    let kill_the_seed = async {
        cluster.nodes[0].stop();
        cluster.detect_failures_quickly().await;
        cluster.wait_for_promotion(3).await;
    };
    let gaps = audit_traffic(&publisher, &subscriber, &MIXED, kill_the_seed).await;
    assert!(gaps[0] > 0, "{gaps:?}");
    assert_eq!(gaps[1..3], [0, 0], "shards on other nodes were disturbed");
    wait_until_strictly_ready(&subscriber).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn numbered_publishes_through_a_manual_failover_leave_no_silent_hole() {
    let cluster = Cluster::with_replicas().await;
    let gateway = Gateway::setup().redis(cluster.url()).start().await;
    let fail_over = async {
        cluster.nodes[5].run("CLUSTER FAILOVER").await;
        cluster.wait_for_promotion(5).await;
        cluster.nodes[5].wait_for("PUBSUB SHARDCHANNELS", "a").await;
    };
    let gaps = audit_traffic(&gateway, &gateway, &MIXED, fail_over).await;
    assert!(gaps[2] > 0, "{gaps:?}");
    assert_eq!(gaps[..2], [0, 0], "shards on other nodes were disturbed");
}
