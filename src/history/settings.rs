//! The `[[history]]` tables.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::setting::{Size, Span};

/// One `[[history]]` table.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RuleSettings {
    pub prefix: String,
    /// Messages for each channel.
    #[serde(default = "default_size")]
    pub size: NonZeroUsize,
    #[serde(default = "default_ttl")]
    pub ttl: Span,
    #[serde(default = "default_max_memory")]
    pub max_memory: Size,
}

fn default_size() -> NonZeroUsize {
    const { NonZeroUsize::new(100).unwrap() }
}

fn default_ttl() -> Span {
    Span::secs(10 * 60)
}

fn default_max_memory() -> Size {
    Size::mib(256)
}
