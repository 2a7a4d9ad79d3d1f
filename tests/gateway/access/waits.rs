//! A credential's deadline, for a socket that waits or is waited for.

use super::*;

#[tokio::test]
async fn a_token_that_expires_while_its_publish_waits_for_a_turn_publishes_nothing() {
    let setup = guarded(Gateway::setup())
        .set("routes.publish.max_active", 1)
        .set("routes.publish.timeout", "10m")
        .set("limits.request_timeout", "10m");
    let gateway = setup.start().await;
    let route_has = |counts| wait_for_route(&gateway, "publish", counts);
    let mut watcher = gateway
        .subscriber(&format!("channel=a&token={ADMIN_KEY}"))
        .await;
    let upload = start_upload(&gateway, "/v1/channels/a", ADMIN_KEY).await;
    route_has(json!({"active": 1})).await;

    let token = sign_with(
        SECRET,
        json!({"exp": now() + 2, "fanwire": {"publish": ["a"]}}),
    );
    let mut client = gateway.subscriber(&format!("token={token}")).await;
    client
        .send(json!({"type": "publish", "channel": "a", "data": "late"}))
        .await;
    route_has(json!({"waiting": 1})).await;
    assert_mentions(&expect_turned_away(client).await["message"], "expired");
    route_has(json!({"active": 1, "waiting": 0})).await;

    drop(upload);
    publish_as_admin(&gateway, "a", "first").await;
    watcher.expect_data("first").await;
}

#[tokio::test]
async fn a_socket_that_needs_a_credential_is_closed_unless_one_comes_in_time() {
    let setup = || guarded(Gateway::setup()).set("limits.request_timeout", "3s");
    let gateway = setup().start().await;
    let with_public = setup().set("auth.public", vec!["news"]).start().await;
    let mut needs_none = with_public.connect().await;
    let mut prompt = gateway.connect().await;
    assert_eq!(prompt.ask(auth(ADMIN_KEY)).await["type"], "authenticated");

    let started = Instant::now();
    let mut tardy = gateway.connect().await;
    tardy.expect_quiet().await;
    let error = expect_turned_away(tardy).await;
    assert_mentions(&error["message"], "limits.request_timeout");
    assert!(started.elapsed() >= Duration::from_secs(3));
    prompt.expect_quiet().await;
    needs_none.expect_quiet().await;
}
