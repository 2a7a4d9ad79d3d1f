//! Reading JSON without building it, so that payloads stay verbatim.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, value::RawValue};

use crate::problem::Problem;

pub const MAX_DEPTH: usize = 128;

/// A request's body as text, without the byte-order mark that some editors save.
pub fn body_text(body: &[u8]) -> Result<&str, Problem> {
    let text = str::from_utf8(body).map_err(|error| {
        Problem::bad_request(format!("The body is not UTF-8, as JSON must be: {error}."))
    })?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

pub fn parse_object(body: &[u8]) -> Result<Map<String, Value>, Problem> {
    parse(body_text(body)?)
}

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Problem> {
    serde_json::from_str(text).map_err(malformed)
}

pub fn malformed(error: serde_json::Error) -> Problem {
    Problem::bad_request(format!("Malformed JSON: {error}."))
        .with("line", error.line())
        .with("column", error.column())
}

pub fn validate(text: &str) -> Result<(), Problem> {
    parse::<IgnoredAny>(text)?;
    check_depth(text)
}

pub fn first_byte(text: &str) -> Option<u8> {
    text.trim_ascii_start().bytes().next()
}

/// Whether valid JSON is an object or an array.
pub fn is_structured(text: &str) -> bool {
    matches!(first_byte(text), Some(b'{' | b'['))
}

/// serde_json does not limit the depth of what it skips or keeps raw.
pub fn check_depth(json: &str) -> Result<(), Problem> {
    let bytes = json.as_bytes();
    if memchr::memchr2_iter(b'{', b'[', bytes)
        .nth(MAX_DEPTH)
        .is_none()
    {
        return Ok(());
    }
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = bytes.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) if depth == MAX_DEPTH => {
                return Err(Problem::bad_request(format!(
                    "The JSON is nested deeper than {MAX_DEPTH} levels."
                )));
            }
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// The string that the field `key` holds.
pub fn string(key: &str, value: &RawValue) -> Result<String, Problem> {
    serde_json::from_str(value.get()).map_err(|_| {
        Problem::bad_request(match first_byte(value.get()) {
            Some(b'"') => format!("\"{key}\" holds half of a surrogate pair, which is not text."),
            _ => format!("\"{key}\" must be a string."),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(depth: usize) -> String {
        "[".repeat(depth) + &"]".repeat(depth)
    }

    #[test]
    fn depth_is_limited_exactly() {
        assert!(validate(&nested(MAX_DEPTH)).is_ok());
        assert!(validate(&nested(MAX_DEPTH + 1)).is_err());
        assert!(validate(&nested(1_000_000)).is_err());
    }

    #[test]
    fn brackets_in_strings_and_side_by_side_are_not_depth() {
        assert!(validate(&format!(r#"["\"{}"]"#, "[".repeat(500))).is_ok());
        assert!(validate(&format!("[{}[]]", "[],".repeat(500))).is_ok());
    }
}
