//! What a subscribe may ask for besides its target.

use std::time::Duration;

use super::Cursor;
use crate::problem::Problem;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub since: Option<Cursor>,
    /// How many of each channel's newest messages to send first.
    pub last: usize,
    pub throttle: Option<Duration>,
}

impl Options {
    pub const MAX_LAST: u64 = 10_000;
    const MAX_THROTTLE_MS: u64 = 60 * 60 * 1000;

    pub(super) fn parse(
        since: Option<&str>,
        last: Option<&str>,
        throttle_ms: Option<&str>,
    ) -> Result<Self, Problem> {
        let last = last.map_or(Ok(0), |text| number("last", text, Self::MAX_LAST))?;
        let throttle_ms = throttle_ms.map_or(Ok(0), |text| {
            number("throttle_ms", text, Self::MAX_THROTTLE_MS)
        })?;
        Ok(Self {
            since: since.map(Cursor::parse),
            last: last as usize,
            throttle: (throttle_ms > 0).then(|| Duration::from_millis(throttle_ms)),
        })
    }
}

pub(super) fn number(key: &str, text: &str, max: u64) -> Result<u64, Problem> {
    // Some languages write every number with a fraction.
    let digits = text.strip_suffix(".0").unwrap_or(text);
    (digits.parse().ok().filter(|number| *number <= max)).ok_or_else(|| {
        Problem::bad_request(format!("\"{key}\" must be a whole number from 0 to {max}."))
    })
}
