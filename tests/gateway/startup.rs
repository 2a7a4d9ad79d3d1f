//! Starting: what is printed and logged, the port, and the limit on open files.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn it_prints_its_address_and_a_curl_line() {
    let gateway = Gateway::setup().args(["serve"]).start().await;
    let stdout = gateway.process.stdout();
    let curl = stdout.lines().find(|line| line.contains("curl "));
    let url = format!("http://{}/v1/channels/", gateway.address);
    assert_mentions(curl.expect("a curl line"), &url);
}

#[tokio::test]
async fn help_and_version_are_printed() {
    let help = Gateway::setup().args(["--help"]).run().await;
    assert_eq!(help.code, Some(0));
    assert_mentions(&help.stdout, "--listen");
    assert_mentions(&help.stdout, "--config");

    let version = Gateway::setup().args(["--version"]).run().await;
    assert_mentions(version.stdout, env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn a_port_in_use_gets_one_clear_line() {
    let first = Gateway::start().await;
    let exit = Gateway::setup().listen(first.address).run().await;
    assert_eq!(exit.code, Some(1));
    assert_eq!(exit.stdout, "");
    assert_eq!(exit.stderr.lines().count(), 1, "{}", exit.stderr);
    assert_mentions(&exit.stderr, &first.address.port().to_string());
    assert_mentions(&exit.stderr, "in use");
}

#[tokio::test]
async fn an_open_gateway_refuses_to_listen_beyond_loopback() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        assert_mentions(Gateway::setup().listen(address).refused().await, "loopback");
    }
}

#[tokio::test]
async fn it_restarts_on_the_port_its_clients_were_using() {
    let port = Port::reserve();
    let mut gateway = Gateway::setup().listen(port.address()).start().await;
    let old = gateway.subscriber("channel=a").await;
    gateway.restart().await;
    old.ending().await;

    let mut new = gateway.subscriber("channel=a").await;
    assert_eq!(gateway.publish("a", "back").await, 1);
    new.expect_data("back").await;
}

async fn log_of_a_short_life(setup: Setup) -> String {
    let mut gateway = setup.start().await;
    gateway.subscriber("channel=a").await.close().await;
    gateway.process.signal(Signal::TERM);
    gateway.process.exit().await.stderr
}

#[tokio::test]
async fn logs_are_plain_text_or_json_lines() {
    let text = log_of_a_short_life(Gateway::setup()).await;
    assert_mentions(&text, "INFO");
    assert!(!text.contains('\u{1b}'), "colours in a file: {text:?}");

    let setup = Gateway::setup().set("log.format", "json");
    let json = log_of_a_short_life(setup.env("FANWIRE_PORT", 1)).await;
    assert_ne!(json, "");
    for line in json.lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        assert!(entry["level"].is_string(), "{line}");
    }
}

#[tokio::test]
async fn the_log_level_silences_lesser_lines() {
    let setup = Gateway::setup().set("log.level", "error");
    assert_eq!(log_of_a_short_life(setup).await, "");
}

#[tokio::test]
async fn the_soft_limit_on_open_files_is_raised() {
    let gateway = Gateway::setup().open_files(64, 512).start().await;
    let _clients = join_all((0..100).map(|_| gateway.subscriber("channel=a"))).await;
    assert_eq!(gateway.publish("a", "x").await, 100);
}

#[tokio::test]
async fn running_out_of_open_files_is_survived() {
    let gateway = Gateway::setup().open_files(64, 64).start().await;
    let mut client = gateway.subscriber("channel=a").await;
    let crowd = join_all((0..100).map(|_| gateway.raw())).await;
    gateway.wait_for_log("open files").await;

    client
        .send(json!({"type": "publish", "channel": "a", "data": "during"}))
        .await;
    let frames = [json!({"type": "published"}), json!({"data": "during"})];
    client.expect_unordered(frames).await;

    drop(crowd);
    gateway.publish("a", "after").await;
    client.expect_data("after").await;
    let log = gateway.log();
    assert!(log.lines().count() < 20, "each retry was logged:\n{log}");
}
