//! The places that settings come from, each read into the same shape.

use std::ffi::OsString;

use serde_json::{Map, Value};

use super::{StartError, Values};
use crate::setting::Origin;

const ENV_PREFIX: &str = "FANWIRE_";

/// Read by the command line, not a setting.
const ENV_CONFIG: &str = "FANWIRE_CONFIG";

/// Some settings from one place.
#[derive(Clone)]
pub struct Layer {
    pub origin: Origin,
    pub tree: Value,
}

impl Layer {
    pub fn defaults() -> Self {
        Self {
            origin: Origin::Default,
            tree: serde_json::to_value(Values::default()).expect("settings have only string keys"),
        }
    }

    /// From dotted paths and their values.
    pub fn from_paths<P: AsRef<str>>(
        origin: Origin,
        values: impl IntoIterator<Item = (P, Value)>,
    ) -> Self {
        let mut tree = Value::Object(Map::new());
        for (path, value) in values {
            let leaf = path.as_ref().split('.').fold(&mut tree, |node, key| {
                if !node.is_object() {
                    *node = Value::Object(Map::new());
                }
                &mut node[key]
            });
            *leaf = value;
        }
        Self { origin, tree }
    }

    pub fn from_toml(text: &str) -> Result<Self, StartError> {
        match toml::from_str(text) {
            Ok(tree) => Ok(Self {
                origin: Origin::File,
                tree,
            }),
            // The error's own text quotes the line, which may hold a secret.
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let line = 1 + text.bytes().take(offset).filter(|&b| b == b'\n').count();
                // Text pasted from a web page brings these, and they look right in an editor.
                let hint = match text.get(offset..).and_then(|rest| rest.chars().next()) {
                    Some('\u{a0}') => ". There is a no-break space there",
                    Some('“' | '”' | '‘' | '’') => ". There is a curly quote there",
                    _ => "",
                };
                Err(StartError::Settings(format!(
                    "the settings file is not valid TOML at line {line}: {}{hint}",
                    error.message().trim()
                )))
            }
        }
    }

    /// Also returns the variables that were passed over. One without `__` may not be meant for
    /// us: Kubernetes sets `FANWIRE_PORT` for a service of that name.
    pub fn from_env(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<(Self, Vec<String>), StartError> {
        let known = Self::defaults().tree;
        let (mut values, mut ignored) = (Vec::new(), Vec::new());
        for (name, value) in variables {
            let name = name.to_string_lossy();
            let Some(rest) = name.strip_prefix(ENV_PREFIX).filter(|_| name != ENV_CONFIG) else {
                continue;
            };
            let path = rest.to_lowercase().replace("__", ".");
            if !path.contains('.') && known.get(&path).is_none_or(Value::is_object) {
                ignored.push(name.into_owned());
                continue;
            }
            let text = (value.into_string())
                .map_err(|_| StartError::Settings(format!("{name} is not UTF-8")))?;
            let value = if is_list(&path) {
                list(&text).ok_or_else(|| {
                    StartError::Settings(format!(
                        "{name} starts with [ but is not a JSON or TOML list"
                    ))
                })?
            } else {
                Value::String(text)
            };
            values.push((path, value));
        }
        Ok((Self::from_paths(Origin::Env, values), ignored))
    }

    pub fn has(&self, path: &str) -> bool {
        let mut keys = path.split('.');
        let found = keys.try_fold(&self.tree, |node, key| match key.parse::<usize>() {
            Ok(index) if node.is_array() => node.get(index),
            _ => node.get(key),
        });
        found.is_some()
    }
}

fn is_list(path: &str) -> bool {
    matches!(
        path.split('.').collect::<Vec<_>>()[..],
        ["allowed_origins" | "history"]
            | ["auth", "public"]
            | ["auth", "keys", _, "publish" | "subscribe"]
    )
}

/// A list in a variable: in brackets as JSON or TOML, or else separated by commas.
fn list(text: &str) -> Option<Value> {
    let text = text.trim();
    if !text.starts_with('[') {
        return Some(
            text.split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .collect(),
        );
    }
    let as_toml = || serde_json::to_value(text.parse::<toml::Value>().ok()?).ok();
    serde_json::from_str(text).ok().or_else(as_toml)
}
