//! What one token's user, and callers without a credential, may have of a route.

use super::*;

/// `serial` tells one user's tokens apart.
fn publisher(user: Option<&str>, serial: u64) -> String {
    let claims =
        json!({"sub": user, "exp": now() + 3600, "jti": serial, "fanwire": {"publish": ["a"]}});
    sign_with(SECRET, claims)
}

/// Four turns on `route`, and nothing that runs out but the wait for one.
fn four_turns(route: &str, timeout: &str) -> Setup {
    guarded(Gateway::setup())
        .set(&format!("routes.{route}.max_active"), 4)
        .set(&format!("routes.{route}.max_waiting"), 4)
        .set(&format!("routes.{route}.timeout"), timeout)
        .set("limits.request_timeout", "10m")
        .set("limits.write_timeout", "10m")
}

#[tokio::test]
async fn one_users_slow_uploads_leave_the_route_to_others_however_many_tokens_it_has() {
    let gateway = four_turns("publish", "10m").start().await;
    let mut uploads = Vec::new();
    for serial in 0..8 {
        uploads
            .push(start_upload(&gateway, "/v1/channels/a", &publisher(Some("ann"), serial)).await);
    }
    let counts = json!({"active": 1, "waiting": 1, "rejected": 6});
    wait_for_route(&gateway, "publish", counts).await;

    let post = |user| {
        gateway
            .post("/v1/channels/a", "x")
            .bearer(&publisher(Some(user), 9))
    };
    post("bob").await.ok();
    let problem = post("ann").await.problem(429, "limit_exceeded");
    assert_has(
        &problem,
        json!({"setting": "routes.user_percent", "origin": "default"}),
    );
    assert_mentions(problem["message"].as_str().unwrap(), r#"the user "ann""#);

    let change = gateway
        .request("PATCH", "/v1/admin/config")
        .bearer(ADMIN_KEY);
    change.json(&json!({"routes.user_percent": 75})).await.ok();
    post("ann").await.ok();
}

#[tokio::test]
async fn a_token_without_a_sub_is_a_user_of_its_own() {
    let setup = four_turns("publish", "0s").env("FANWIRE_ROUTES__USER_PERCENT", 10);
    let gateway = setup.start().await;
    let (busy, other) = (publisher(None, 1), publisher(None, 2));
    let _upload = start_upload(&gateway, "/v1/channels/a", &busy).await;
    wait_for_route(&gateway, "publish", json!({"active": 1})).await;

    let post = |token| gateway.post("/v1/channels/a", "x").bearer(token);
    let problem = post(&busy).await.problem(429, "active_limit");
    let expected = json!({"setting": "routes.user_percent", "origin": "env", "max_active": 1});
    assert_has(&problem, expected);
    post(&other).await.ok();
}

#[tokio::test]
async fn history_readers_hold_turns_until_they_have_read_and_the_anonymous_leave_some_free() {
    let setup = four_turns("history", "0s").set("auth.public", vec!["a"]);
    let gateway = setup.toml("[[history]]\nprefix = \"a\"").start().await;
    // More than the kernel's buffers take.
    for _ in 0..16 {
        publish_as_admin(&gateway, "a", &"x".repeat(1_000_000)).await;
    }
    let mut readers = Vec::new();
    for _ in 0..2 {
        let request = gateway.get("/v1/channels/a?last=16").small_window();
        readers.push(request.stream().await);
    }
    let read = || gateway.get("/v1/channels/a?last=0");
    let expected = json!({"route": "history", "setting": "routes.anonymous_percent", "active": 2});
    assert_has(&read().await.problem(429, "active_limit"), expected);
    read().bearer(&token(json!({}))).await.ok();

    drop(readers);
    let counts = json!({"active": 0, "total": 3, "failed": 2});
    wait_for_route(&gateway, "history", counts).await;
    read().await.ok();
}

#[tokio::test]
async fn a_share_that_is_no_percentage_stops_the_start() {
    for percent in [0, 101] {
        let refusal = Gateway::setup()
            .set("routes.user_percent", percent)
            .refused()
            .await;
        assert_mentions(&refusal, "routes.user_percent");
        assert_mentions(&refusal, "from 1 to 100");
    }
}
