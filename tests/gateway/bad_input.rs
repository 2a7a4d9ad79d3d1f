//! Bad input gets an error that names the cause, and no other client notices.

use crate::support::*;

/// A gateway with a client that hears every channel.
async fn watched_gateway() -> (Gateway, Client) {
    let gateway = Gateway::start().await;
    let bystander = gateway.subscriber("pattern=*").await;
    (gateway, bystander)
}

async fn assert_nothing_was_published(gateway: &Gateway, mut bystander: Client) {
    gateway.publish("a", "first").await;
    bystander.expect_data("first").await;
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[tokio::test]
async fn malformed_json_is_refused_with_its_line_and_column() {
    let (gateway, bystander) = watched_gateway().await;
    for path in ["/v1/channels/a", "/v1/shards/a", "/v1/publish"] {
        let answer = gateway.post(path, "{\n\n  \"a\": ?}").json_typed().await;
        let message = &answer.problem(400, "bad_request")["message"];
        assert_mentions(message, "line 3");
        assert_mentions(message, "column 8");

        let latin_1 = gateway.post(path, b"{\n\"a\":\"\xe9\"}").json_typed().await;
        assert_has(
            &latin_1.problem(400, "bad_request"),
            json!({"line": 2, "column": 6}),
        );

        for body in [&b""[..], b"{} {}", b"[1,", b"[\"\xff\"]"] {
            let answer = gateway.post(path, body).json_typed().await;
            answer.problem(400, "bad_request");
        }
    }
    for body in ["17", "null", "\"a\"", "{}", "channel=a&data=x"] {
        let answer = gateway.post("/v1/publish", body).await;
        answer.problem(400, "bad_request");
    }
    assert_nothing_was_published(&gateway, bystander).await;
}

#[tokio::test]
async fn deep_nesting_is_refused_wherever_json_is_required() {
    let (gateway, bystander) = watched_gateway().await;
    let mut client = gateway.connect().await;
    for data in [nested(129), nested(100_000)] {
        let item = format!(r#"{{"type":"publish","channel":"a","data":{data}}}"#);
        for request in [
            gateway.post("/v1/channels/a", &data).json_typed(),
            gateway.post("/v1/publish", &item),
            gateway.post("/v1/publish", format!("[{item}]")),
        ] {
            assert_mentions(&request.await.problem(400, "bad_request")["message"], "128");
        }
        for command in [item, format!(r#"{{"type":"ping","unknown":{data}}}"#)] {
            client.send_frame(command).await;
            assert_mentions(&client.expect_error("bad_request").await["message"], "128");
        }
    }
    assert_nothing_was_published(&gateway, bystander).await;
}

#[tokio::test]
async fn a_bad_name_in_a_url_is_refused_with_the_reason() {
    let (gateway, bystander) = watched_gateway().await;
    for (name, cause) in [
        ("", "empty"),
        (&"x".repeat(513), "512"),
        (&"%C3%A9".repeat(257), "512"),
        ("a%00b", "control"),
        ("a%0D%0Ab", "control"),
        ("a%7F", "control"),
        ("a%FF", "UTF-8"),
    ] {
        for route in ["channels", "shards"] {
            let answer = gateway.post(&format!("/v1/{route}/{name}"), "x").await;
            assert_mentions(&answer.problem(400, "bad_request")["message"], cause);
        }
        for kind in ["channel", "pattern", "shard"] {
            let request = gateway.get(&format!("/v1/subscribe?channel=good&{kind}={name}"));
            let refusal = request.upgrade().await.unwrap_err();
            assert_mentions(&refusal.problem(400, "bad_request")["message"], cause);
        }
    }
    assert_has(
        &gateway.stats().await,
        json!({"broker": {"subscriptions": 1}}),
    );
    assert_nothing_was_published(&gateway, bystander).await;
}

#[tokio::test]
async fn a_bad_command_is_refused_with_its_id_and_the_reason() {
    let (gateway, bystander) = watched_gateway().await;
    let mut client = gateway.subscriber("shard=kept").await;
    for (mut command, cause) in [
        (json!({"type": "dance"}), "dance"),
        (json!({"channel": "a"}), "type"),
        (json!({"type": "subscribe"}), "channel"),
        (
            json!({"type": "subscribe", "channel": "a", "pattern": "b"}),
            "one",
        ),
        (
            json!({"type": "unsubscribe", "channel": "a", "shard": "kept"}),
            "one",
        ),
        (
            json!({"type": "subscribe", "channel": ["a", "b"]}),
            "string",
        ),
        (json!({"type": "subscribe", "channel": 42}), "string"),
        (subscribe("channel", ""), "empty"),
        (unsubscribe("channel", ""), "empty"),
        (subscribe("pattern", &"x".repeat(513)), "512"),
        (subscribe("shard", "a\nb"), "control"),
        (json!({"type": "publish", "channel": "a"}), "data"),
        (
            json!({"type": "publish", "pattern": "a*", "data": 1}),
            "pattern",
        ),
        (
            json!({"type": "publish", "channel": "a", "data": "!", "encoding": "base64"}),
            "base64",
        ),
    ] {
        command["id"] = "mine".into();
        let error = client.ask(command).await;
        assert_has(
            &error,
            json!({"type": "error", "code": "bad_request", "id": "mine"}),
        );
        assert_mentions(&error["message"], cause);
    }
    gateway.publish_shard("kept", "x").await;
    client.expect_data("x").await;
    assert_nothing_was_published(&gateway, bystander).await;
}

#[tokio::test]
async fn a_frame_that_is_no_command_leaves_the_connection_open() {
    let gateway = Gateway::start().await;
    let mut client = gateway.connect().await;
    for frame in [
        "",
        "ping",
        "{\"type\":",
        "null",
        "[]",
        r#"["ping"]"#,
        r#"{"type":"ping"}{"type":"ping"}"#,
        r#"{"type":"ping","id":{}}"#,
        r#"{"type":"subscribe","channel":"\ud800"}"#,
    ] {
        client.send_frame(frame).await;
        client.expect_error("bad_request").await;
    }
    client.expect_quiet().await;
}

#[tokio::test]
async fn every_damaged_command_gets_exactly_one_reply() {
    let gateway = Gateway::start().await;
    let mut client = gateway.connect().await;
    let command = br#"{"type":"publish","id":1,"channel":"a","data":{"b":["\u00e9\"",-1.5e3]}}"#;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let mut damaged = command.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..damaged.len());
            match random.choice(b"{}[]\",:\\0 \0").filter(|_| random.bool()) {
                Some(&byte) => damaged[at] = byte,
                None => drop(damaged.remove(at)),
            }
        }
        client.send_frame(String::from_utf8(damaged).unwrap()).await;
        assert_mentions_any(&client.next().await["type"], &["error", "published"]);
    }
    client.expect_quiet().await;
}

#[tokio::test]
async fn a_body_that_is_cut_short_is_not_published() {
    let (gateway, bystander) = watched_gateway().await;
    let mut socket = gateway.raw().await;
    socket
        .send_head("POST /v1/channels/a", &["Content-Length: 10"])
        .await;
    socket.send("half").await;
    socket.finish().await;
    assert!(!socket.rest().await.contains("200 OK"));
    assert_nothing_was_published(&gateway, bystander).await;
}

#[tokio::test]
async fn bytes_that_are_not_http_end_only_their_own_connection() {
    let (gateway, bystander) = watched_gateway().await;
    let mut socket = gateway.raw().await;
    socket
        .send(b"\x16\x03\x01\x02\x00 a TLS greeting\r\n\r\n")
        .await;
    assert_mentions(socket.rest().await, "400");
    assert_nothing_was_published(&gateway, bystander).await;
}
