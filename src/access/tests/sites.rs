use super::*;

fn gateway(mode: Mode, allowed: &[&str]) -> Result<Access, String> {
    let allowed: Vec<_> = allowed.iter().map(ToString::to_string).collect();
    Access::new(AccessOptions {
        auth: (mode == Mode::Guarded).then_some(&AuthSettings::default()),
        insecure: mode == Mode::Insecure,
        allowed_origins: &allowed,
        ..options()
    })
}

fn serves(access: &Access, headers: &[(&'static str, &str)]) -> bool {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        map.append(*name, value.parse().unwrap());
    }
    access.check_request(&map).is_ok()
}

#[test]
fn an_open_gateway_serves_only_this_machine() {
    let access = gateway(Mode::Open, &["https://shop.example"]).unwrap();
    #[rustfmt::skip]
    let hosts = [
        ("localhost", true), ("LOCALHOST:80", true), ("app.localhost:1", true),
        ("127.0.0.1:8080", true), ("[::1]", true), ("[::1]:8080", true),
        ("localhost.example", false), ("127.0.0.1.example", false), ("notlocalhost", false),
        ("10.0.0.1:8080", false), ("0.0.0.0", false),
    ];
    for (host, local) in hosts {
        let origin = format!("http://{host}");
        assert_eq!(serves(&access, &[("host", host)]), local, "{host}");
        let headers = [("host", "localhost:8080"), ("origin", &origin)];
        assert_eq!(serves(&access, &headers), local, "{origin}");
        assert_eq!(access.allows_cors(&origin), local, "{origin}");
    }
    assert!(serves(&access, &[("origin", "https://shop.example")]));
    assert!(!serves(&access, &[("origin", "null")]));
    for name in ["forwarded", "x-forwarded-for", "x-real-ip", "via"] {
        assert!(!serves(&access, &[("host", "localhost"), (name, "a")]));
    }
}

#[test]
fn the_own_origin_has_the_hosts_name_and_port_whatever_its_scheme() {
    let access = gateway(Mode::Guarded, &[]).unwrap();
    for (host, origin, own) in [
        ("gw.example", "https://gw.example", true),
        ("GW.example:443", "https://gw.example", true),
        ("gw.example:8080", "https://gw.example:8080", true),
        ("[::1]:8080", "http://[::1]:8080", true),
        ("gw.example:8080", "http://gw.example", false),
        ("gw.example", "http://gw.example:8080", false),
        ("gw.example", "http://a.gw.example", false),
        ("localhost:8080", "http://localhost:3000", false),
    ] {
        let headers = [("host", host), ("origin", origin), ("via", "proxy")];
        assert_eq!(serves(&access, &headers), own, "{host} {origin}");
    }
}

#[test]
fn allowed_origins_are_read_as_typed_and_matched_whole() {
    let listed = [
        "HTTPS://Shop.example:443/",
        "https://*.cdn.example",
        "capacitor://localhost",
    ];
    let access = gateway(Mode::Guarded, &listed).unwrap();
    for (origin, allowed) in [
        ("https://shop.example", true),
        ("https://a.b.cdn.example", true),
        ("capacitor://localhost", true),
        ("http://shop.example", false),
        ("https://shop.example:8443", false),
        ("https://shop.example.other.example", false),
        ("https://cdn.example", false),
        ("https://notcdn.example", false),
        ("null", false),
    ] {
        assert_eq!(access.allows_cors(origin), allowed, "{origin}");
    }
}

#[test]
fn what_is_not_an_origin_stops_the_start() {
    for text in [
        "shop.example",
        "localhost:3000",
        "https://a.example/app",
        "https://a*.example",
        "*",
    ] {
        let error = gateway(Mode::Open, &[text]).err().unwrap();
        assert!(error.starts_with("allowed_origins: ") && error.contains(text));
    }
}

#[test]
fn insecure_serves_every_site_unless_some_are_listed() {
    let headers = [
        ("host", "gw.example"),
        ("origin", "https://a.example"),
        ("via", "proxy"),
    ];
    assert!(serves(&gateway(Mode::Insecure, &[]).unwrap(), &headers));
    assert!(serves(&gateway(Mode::Guarded, &["*"]).unwrap(), &headers));
    let listed = gateway(Mode::Insecure, &["https://b.example"]).unwrap();
    assert!(!serves(&listed, &headers));
}
