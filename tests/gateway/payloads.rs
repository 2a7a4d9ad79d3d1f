//! What a subscriber sees depends on the payload's bytes alone.

use crate::support::*;

on_every_broker!(
    objects_and_arrays_are_copied_in_verbatim,
    other_text_arrives_as_a_string,
    other_bytes_arrive_as_base64,
    a_payload_cannot_add_fields_to_its_frame,
    data_in_a_json_publish_maps_back_to_bytes,
    a_json_content_type_drops_a_byte_order_mark,
    nesting_past_128_levels_is_just_text,
    frames_of_every_length_encoding_arrive_whole,
    the_largest_payload_of_control_characters_is_delivered,
);

/// Publishes `payload`, checks that the next message is unharmed, and returns the first's frame.
async fn frame_for(gateway: &Gateway, client: &mut Client, payload: impl AsRef<[u8]>) -> String {
    gateway.publish("a", payload).await;
    gateway.publish("a", "next").await;
    let frame = client.next_text().await;
    client.expect_data("next").await;
    frame
}

fn parse(frame: &str) -> Value {
    serde_json::from_str(frame).unwrap()
}

async fn objects_and_arrays_are_copied_in_verbatim(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    for payload in [
        r#"{"z":1,"a":2,"z":3}"#,
        r#"{"id":12345678901234567890123,"price":1.10,"big":1E3}"#,
        "[ 1,\r\n\t2 ]",
        r#"["\u00e9","é","\/"]"#,
        "{}",
        "[]",
    ] {
        let frame = frame_for(&gateway, &mut client, payload).await;
        assert!(frame.contains(&format!(r#""data":{payload}"#)), "{frame}");
        assert_has(&parse(&frame), json!({"channel": "a", "encoding": null}));
    }

    let frame = frame_for(&gateway, &mut client, " {\"saved\":\"by an editor\"}\n").await;
    assert_eq!(parse(&frame)["data"], json!({"saved": "by an editor"}));
}

async fn other_text_arrives_as_a_string(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    for payload in [
        "hello",
        "",
        " ",
        "17",
        "12345678901234567890",
        "true",
        "null",
        r#""x""#,
        "a\0b",
        "one\r\ntwo\r\n",
        "*1\r\n$4\r\nPING\r\n",
        "🎉 \u{2028} \u{7f}",
        r"back\slash",
        "{broken",
        "[1,]",
        "{} {}",
    ] {
        let frame = frame_for(&gateway, &mut client, payload).await;
        assert_has(&parse(&frame), json!({"data": payload, "encoding": null}));
    }
}

async fn other_bytes_arrive_as_base64(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    for (payload, base64) in [
        (&b"\xff\xfe\x00"[..], "//4A"),
        (b"caf\xe9", "Y2Fm6Q=="),
        (b"[\"\xff\"]", "WyL/Il0="),
    ] {
        let frame = frame_for(&gateway, &mut client, payload).await;
        assert_has(
            &parse(&frame),
            json!({"data": base64, "encoding": "base64"}),
        );
    }
}

async fn a_payload_cannot_add_fields_to_its_frame(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    for payload in [r#"{},"channel":"b","x":{}"#, r#"","type":"gap"#] {
        let frame = frame_for(&gateway, &mut client, payload).await;
        let expected = json!({"type": "message", "channel": "a", "data": payload});
        assert_eq!(parse(&frame), expected);
    }
}

async fn data_in_a_json_publish_maps_back_to_bytes(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let mut publisher = gateway.connect().await;
    for (sent, seen) in [
        (r#""hello""#, r#""hello""#),
        (r#""""#, r#""""#),
        (r#""{\"a\":1}""#, r#"{"a":1}"#),
        (r#"{"z": 1.10,"a":2}"#, r#"{"z": 1.10,"a":2}"#),
        ("123456789012345678901", r#""123456789012345678901""#),
        ("true", r#""true""#),
        ("null", r#""null""#),
        (r#""aGk=","encoding":"base64""#, r#""hi""#),
        (
            r#""//4A","encoding":"base64""#,
            r#""//4A","encoding":"base64""#,
        ),
    ] {
        let item = format!(r#"{{"type":"publish","channel":"a","data":{sent}}}"#);
        gateway.post("/v1/publish", &item).await.ok();
        gateway.post("/v1/publish", format!("[{item}]")).await.ok();
        publisher.send_frame(item).await;
        publisher.expect(json!({"type": "published"})).await;
        for _ in 0..3 {
            let frame = client.next_text().await;
            assert!(frame.contains(&format!(r#""data":{seen}"#)), "{frame}");
        }
    }
}

async fn a_json_content_type_drops_a_byte_order_mark(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    for content_type in [
        "application/json",
        "Application/JSON; charset=utf-8",
        "application/cloudevents+json",
    ] {
        let request = gateway.post("/v1/channels/a", "\u{feff}{\"a\":1}");
        request.header("content-type", content_type).await.ok();
        client.expect_data(json!({"a": 1})).await;
    }

    let item = "\u{feff}{\"channel\":\"a\",\"data\":\"x\"}\r\n";
    gateway.post("/v1/publish", item).await.ok();
    client.expect_data("x").await;

    gateway.publish("a", "\u{feff}untyped").await;
    client.expect_data("\u{feff}untyped").await;
}

async fn nesting_past_128_levels_is_just_text(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);

    let frame = frame_for(&gateway, &mut client, nested(128)).await;
    assert!(frame.contains(&format!(r#""data":{}"#, nested(128))));
    for depth in [129, 100_000] {
        let frame = frame_for(&gateway, &mut client, nested(depth)).await;
        assert_has(&parse(&frame), json!({"data": nested(depth)}));
    }

    let only_looks_deep = json!([format!("\"{}", "[".repeat(200))]);
    let frame = frame_for(&gateway, &mut client, only_looks_deep.to_string()).await;
    assert_eq!(parse(&frame)["data"], only_looks_deep);
}

async fn frames_of_every_length_encoding_arrive_whole(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let envelope = frame_for(&gateway, &mut client, "").await.len();
    for length in [125, 126, 127, 65_535, 65_536, 65_537] {
        let frame = frame_for(&gateway, &mut client, "x".repeat(length - envelope)).await;
        assert_eq!(frame.len(), length);
    }
}

/// Escaped, it is six times `max_payload`, and so more than `client_queue`.
async fn the_largest_payload_of_control_characters_is_delivered(setup: Setup) {
    let gateway = setup.start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let payload = "\u{1}".repeat(1 << 20);

    gateway.publish("a", &payload).await;
    client.expect_data(payload.as_str()).await;

    let mut publisher = gateway.connect().await;
    let command = json!({"type": "publish", "channel": "a", "data": payload});
    assert_has(&publisher.ask(command).await, json!({"type": "published"}));
    client.expect_data(payload).await;
    client.expect_quiet().await;
}
