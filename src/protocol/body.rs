//! How a payload appears in a message frame.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;

use super::json;

/// The end of a message frame, from `"data"` on: the part that is the same for every target.
#[derive(Clone)]
pub struct Body(pub(super) Bytes);

impl Body {
    /// What a subscriber sees depends on the payload's bytes alone.
    pub fn encode(payload: &[u8]) -> Self {
        match str::from_utf8(payload) {
            Ok(text) if json::is_structured(text) && json::is_valid(text) => {
                Self::verbatim(payload)
            }
            Ok(text) => {
                let quoted = serde_json::to_vec(text).expect("a string always serialises");
                Self::verbatim(&quoted)
            }
            Err(_) => {
                let base64 = BASE64_STANDARD.encode(payload);
                Self::verbatim(format!(r#""{base64}","encoding":"base64""#).as_bytes())
            }
        }
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub(super) fn verbatim(json: &[u8]) -> Self {
        Self([br#""data":"#, json, b"}"].concat().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_objects_and_arrays_stay_json() {
        let cases: [(&[u8], &str); 6] = [
            (br#"{"b":1, "a":1e400}"#, r#""data":{"b":1, "a":1e400}}"#),
            (b"17", r#""data":"17"}"#),
            (b"", r#""data":""}"#),
            (b"[1]]", r#""data":"[1]]"}"#),
            (b"\0\n", r#""data":"\u0000\n"}"#),
            (b"\xff", r#""data":"/w==","encoding":"base64"}"#),
        ];
        for (payload, expected) in cases {
            assert_eq!(Body::encode(payload).0, expected);
        }
    }
}
