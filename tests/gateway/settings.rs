//! Settings come from flags, the environment and a file, and a bad one stops the start.

use crate::support::*;

async fn heartbeat_ms(setup: Setup) -> Value {
    let gateway = setup.start().await;
    let mut client = gateway.get("/v1/subscribe").upgrade().await.unwrap();
    client.next().await["heartbeat_ms"].take()
}

#[tokio::test]
async fn a_flag_beats_the_environment_which_beats_the_file() {
    let ports = [(); 3].map(|()| Port::reserve());
    let [file, env, flag] = ports.each_ref().map(Port::address);
    let with_file = || {
        Gateway::setup()
            .without_listen_flag()
            .set("listen", file.to_string())
    };
    let with_env = || with_file().env("FANWIRE_LISTEN", env);

    assert_eq!(with_file().start().await.address, file);
    assert_eq!(with_env().start().await.address, env);
    assert_eq!(with_env().listen(flag).start().await.address, flag);
}

#[tokio::test]
async fn a_variable_replaces_one_setting_and_not_its_section() {
    let setup = || Gateway::setup().toml("[limits]\nping_interval = \"1m 30s\"");
    let sibling = setup().env("FANWIRE_LIMITS__MAX_PATTERNS", 5);
    assert_eq!(heartbeat_ms(sibling).await, 90_000);
    let same = setup().env("FANWIRE_LIMITS__PING_INTERVAL", "1500ms");
    assert_eq!(heartbeat_ms(same).await, 1500);
}

#[tokio::test]
async fn a_size_has_a_unit_or_is_bytes() {
    let in_file = |size: toml::Value| Gateway::setup().set("limits.max_payload", size);
    let in_env = |size| Gateway::setup().env("FANWIRE_LIMITS__MAX_PAYLOAD", size);
    for (setup, bytes) in [
        (in_file("2KiB".into()), 2048),
        (in_file("2 kB".into()), 2000),
        (in_file("300".into()), 300),
        (in_file(300.into()), 300),
        (in_env("2KiB"), 2048),
        (in_env("300"), 300),
    ] {
        let gateway = setup.start().await;
        gateway.publish("a", "x".repeat(bytes)).await;
        let answer = gateway.post("/v1/channels/a", "x".repeat(bytes + 1)).await;
        answer.problem(413, "too_large");
    }
}

#[tokio::test]
async fn a_file_saved_on_windows_is_read_like_any_other() {
    let saved = "\u{feff}[limits]\r\nping_interval = \"7s\" # often\r\n";
    let setup = Gateway::setup().file("saved.toml", saved);
    assert_eq!(
        heartbeat_ms(setup.args(["--config", "saved.toml"])).await,
        7000
    );
}

#[tokio::test]
async fn an_unknown_setting_stops_the_start_and_is_named() {
    for (setup, name) in [
        (Gateway::setup().set("lisen", "x"), "lisen"),
        (Gateway::setup().set("limits.max_paylod", 1), "max_paylod"),
        (Gateway::setup().set("limts.max_payload", 1), "limts"),
        (
            Gateway::setup().env("FANWIRE_LIMITS__MAX_PAYLOD", 1),
            "max_paylod",
        ),
        (
            Gateway::setup().env("FANWIRE_LIMTS__MAX_PAYLOAD", 1),
            "limts",
        ),
        (Gateway::setup().args(["--lisen"]), "--lisen"),
    ] {
        assert_mentions(setup.refused().await, name);
    }
}

#[tokio::test]
async fn an_invalid_value_stops_the_start_and_its_setting_is_named() {
    for (path, value) in [
        ("limits.max_payload", toml::Value::from("lots")),
        ("limits.max_payload", (-1).into()),
        ("limits.max_batch_items", "many".into()),
        ("limits.max_connections", (-1).into()),
        ("limits.write_timeout", 10.into()),
        ("limits.ping_interval", "0s".into()),
        ("shutdown_grace", "soon".into()),
        ("log.format", "xml".into()),
    ] {
        let setting = path.rsplit('.').next().unwrap();
        let variable = format!("FANWIRE_{}", path.replace('.', "__").to_uppercase());
        let text = value.as_str().map_or(value.to_string(), String::from);
        assert_mentions(
            Gateway::setup().env(&variable, text).refused().await,
            setting,
        );
        assert_mentions(Gateway::setup().set(path, value).refused().await, path);
    }
    assert_mentions(Gateway::setup().listen("nowhere").refused().await, "listen");
}

/// A value that overflows the clock or the address space is either refused or taken as no limit.
#[tokio::test]
async fn an_enormous_duration_or_size_causes_no_panic() {
    for (path, value) in [
        ("limits.ping_interval", "500000000000years"),
        ("limits.request_timeout", "500000000000years"),
        ("limits.write_timeout", "500000000000years"),
        ("limits.max_payload", "18446744073709551615"),
        ("limits.client_queue", "18446744073709551615"),
    ] {
        let setup = Gateway::setup().set(path, value);
        match setup.try_start().await {
            Ok(gateway) => {
                let mut client = gateway.subscriber("channel=a").await;
                gateway.publish("a", "x").await;
                client.expect_data("x").await;
            }
            Err(exit) => {
                assert_eq!(exit.code, Some(2), "{exit:?}");
                assert_mentions(exit.stderr, path);
            }
        }
    }
}

#[tokio::test]
async fn a_missing_file_is_named_and_a_malformed_one_gives_its_line() {
    let setup = || Gateway::setup().args(["--config", "mine.toml"]);
    assert_mentions(setup().refused().await, "mine.toml");

    let malformed = setup().file("mine.toml", "[limits]\n\nmax_payload = 1MiB\n");
    let explanation = malformed.refused().await;
    assert_mentions(&explanation, "line 3");
}

/// Kubernetes sets these for a service named `fanwire`.
#[tokio::test]
async fn an_unknown_variable_without_levels_only_warns() {
    let gateway = Gateway::setup()
        .env("FANWIRE_PORT", "tcp://127.0.0.1:8080")
        .env("FANWIRE_PORT_8080_TCP_PROTO", "tcp")
        .start()
        .await;
    assert_mentions(gateway.wait_for_log("FANWIRE_PORT").await, "WARN");
}
