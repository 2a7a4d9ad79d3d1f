//! Waiting for conditions, and comparing JSON.

use std::{fmt::Debug, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

/// How long anything may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Awaits `future`, and fails the test if `what` takes too long.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Repeats `look` until `accept` likes what it saw, and returns that.
pub async fn wait_until<T: Debug>(
    what: &str,
    mut look: impl AsyncFnMut() -> T,
    accept: impl Fn(&T) -> bool,
) -> T {
    let started = Instant::now();
    loop {
        let seen = look().await;
        if accept(&seen) {
            return seen;
        }
        let waited = started.elapsed();
        assert!(
            waited < PATIENCE,
            "gave up waiting for {what}; last saw {seen:?}"
        );
        sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(50))).await;
    }
}

/// Repeats `check` until it holds.
pub async fn eventually(what: &str, check: impl AsyncFnMut() -> bool) {
    wait_until(what, check, |held| *held).await;
}

/// Whether `actual` has every field of `expected`, at any depth. It may have more, and a `null`
/// in `expected` also matches a field that is absent.
pub fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| has(&actual[key], value))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| has(a, e))
        }
        _ => actual == expected,
    }
}

/// Asserts [`has`].
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(
        has(actual, &expected),
        "expected {:.1000}\n but got {:.1000}",
        expected.to_string(),
        actual.to_string()
    );
}

/// Asserts that `text` contains `word`, in any case.
#[track_caller]
pub fn assert_mentions(text: impl ToString, word: &str) {
    assert_mentions_any(text, &[word]);
}

/// Asserts that `text` contains one of `words`, in any case.
#[track_caller]
pub fn assert_mentions_any(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    let lowercase = text.to_lowercase();
    assert!(
        words.iter().any(|w| lowercase.contains(&w.to_lowercase())),
        "expected one of {words:?} in: {text}"
    );
}
