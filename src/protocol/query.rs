//! A URL's query.

use percent_encoding::percent_decode_str;

use crate::{
    problem::Problem,
    target::{Kind, Target},
};

/// Decoded strictly: replacing bytes that are not UTF-8 would subscribe to some other name.
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(query: Option<&str>) -> Result<Self, Problem> {
        let decode = |text: &str| match percent_decode_str(&text.replace('+', " ")).decode_utf8() {
            Ok(decoded) => Ok(decoded.into_owned()),
            Err(_) => Err(Problem::bad_request(
                "The query is not UTF-8 once its percent escapes are decoded.",
            )),
        };
        (query.unwrap_or_default().split('&'))
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(|(key, value)| Ok((decode(key)?, decode(value)?)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// In the order given.
    pub fn targets(&self) -> Result<Vec<Target>, Problem> {
        (self.0.iter())
            .filter_map(|(key, name)| {
                let kind = Kind::ALL.into_iter().find(|kind| kind.key() == key)?;
                Some(Target::new(kind, name))
            })
            .collect()
    }
}
