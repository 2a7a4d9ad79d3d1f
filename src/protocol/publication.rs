//! A message to publish, in each of the forms that it arrives in.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use bytes::Bytes;
use serde::{
    Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Body, command::Fields, json};
use crate::{
    problem::{Code, Problem},
    setting::Size,
    target::{Kind, Target},
};

pub struct Publication {
    /// A channel or a shard channel.
    pub target: Target,
    pub payload: Bytes,
    /// The payload was already found to be a JSON object or array.
    structured: bool,
}

impl Publication {
    pub fn raw(target: Target, payload: Bytes) -> Self {
        Self {
            target,
            payload,
            structured: false,
        }
    }

    /// A body that was declared to be JSON, and so must be.
    pub fn json(target: Target, body: &Bytes) -> Result<Self, Problem> {
        let text = json::body_text(body)?;
        json::validate(text)?;
        Ok(Self {
            target,
            payload: body.slice_ref(text.as_bytes()),
            structured: json::is_structured(text),
        })
    }

    pub(super) fn from_fields(fields: &Fields, max_payload: Size) -> Result<Self, Problem> {
        let target = match fields.target()? {
            Some(target) if target.kind != Kind::Pattern => target,
            pattern => {
                let hint = pattern.map_or("", |_| " A pattern cannot be published to.");
                let message = format!("A publish needs a \"channel\" or a \"shard\".{hint}");
                return Err(Problem::bad_request(message));
            }
        };
        let data = fields
            .data
            .ok_or_else(|| Problem::bad_request("A publish needs \"data\"."))?;
        let payload = decode(data, fields.encoding)?;
        if payload.len() > max_payload.0 {
            return Err(Problem::over_limit(
                Code::TooLarge,
                "limits.max_payload",
                format_args!("The payload is larger than {max_payload}"),
            ));
        }
        Ok(Self {
            target,
            payload: payload.into(),
            structured: json::is_structured(data.get()),
        })
    }

    pub fn body(&self) -> Body {
        if self.structured {
            Body::verbatim(&self.payload)
        } else {
            Body::encode(&self.payload)
        }
    }
}

fn decode(data: &RawValue, encoding: Option<&RawValue>) -> Result<Vec<u8>, Problem> {
    let encoding = encoding.map(|value| json::string("encoding", value));
    match encoding.transpose()?.as_deref() {
        None if data.get().starts_with('"') => Ok(json::string("data", data)?.into()),
        None => Ok(data.get().into()),
        Some("base64") => {
            // The `base64` command wraps its lines.
            let mut text = json::string("data", data)?;
            text.retain(|c| !c.is_ascii_whitespace());
            STANDARD_PAD_INDIFFERENT
                .decode(text)
                .map_err(|error| Problem::bad_request(format!("\"data\" is not base64: {error}")))
        }
        Some(_) => Err(Problem::bad_request(
            "\"encoding\" must be \"base64\", or be left out.",
        )),
    }
}

/// The body of `POST /v1/publish`.
pub enum PublishRequest {
    One(Publication),
    Batch(Vec<Publication>),
}

impl PublishRequest {
    pub fn parse(body: &[u8], max_payload: Size, max_items: usize) -> Result<Self, Problem> {
        let text = json::body_text(body)?;
        // Depth is checked item by item, since most have too few brackets to need a closer look.
        let item = |text, depth| {
            json::check_depth(text, depth)?;
            Publication::from_fields(&json::object(text)?, max_payload)
        };
        if json::first_byte(text) != Some(b'[') {
            return item(text, 0).map(Self::One);
        }
        let mut reader = serde_json::Deserializer::from_str(text);
        let items = (reader.deserialize_seq(FirstItems(max_items.saturating_add(1))))
            .and_then(|items| reader.end().map(|()| items))
            .map_err(|error| json::malformed(text, &error))?;
        if items.len() > max_items {
            return Err(Problem::over_limit(
                Code::TooLarge,
                "limits.max_batch_items",
                format_args!("The batch has more than {max_items} items"),
            ));
        }
        (items.into_iter().enumerate())
            .map(|(index, raw)| item(raw.get(), 1).map_err(|problem| problem.at_index(index)))
            .collect::<Result<_, _>>()
            .map(Self::Batch)
    }
}

/// Keeps only so many of an array's items, since tiny ones take more memory than their text.
struct FirstItems(usize);

impl<'de> Visitor<'de> for FirstItems {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while items.len() < self.0 {
            match array.next_element()? {
                Some(item) => items.push(item),
                None => return Ok(items),
            }
        }
        while array.next_element::<IgnoredAny>()?.is_some() {}
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch_nested_to(depth: usize) -> Result<PublishRequest, Problem> {
        let data = "[".repeat(depth - 2) + &"]".repeat(depth - 2);
        let body = format!(r#"[{{"channel":"a","data":1}},{{"channel":"a","data":{data}}}]"#);
        PublishRequest::parse(body.as_bytes(), Size::mib(4), 2)
    }

    #[test]
    fn a_batch_counts_as_a_level_and_the_item_that_is_too_deep_is_named() {
        assert!(batch_nested_to(json::MAX_DEPTH).is_ok());
        for depth in [json::MAX_DEPTH + 1, 1_000_000] {
            let problem = batch_nested_to(depth).err().unwrap();
            assert!(problem.message.contains("nested deeper"), "{problem}");
            assert_eq!(problem.details["index"], 1);
        }
    }
}
