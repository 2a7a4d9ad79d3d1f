//! The input as a pattern, a line feed and a channel.

use super::first_line;
use crate::glob;

/// The plain matcher below takes time in the product of the two lengths.
const MAX_LENGTH: usize = 64;

/// Returns whether the pattern matches.
pub fn check(input: &[u8]) -> bool {
    let (pattern, channel) = first_line(input);
    let [pattern, channel] = [pattern, channel].map(|part| &part[..part.len().min(MAX_LENGTH)]);
    let matches = glob::matches(pattern, channel);
    assert_eq!(matches, matches_plainly(pattern, channel));

    if let Ok(text) = str::from_utf8(pattern) {
        let prefix = glob::literal_prefix(text).as_bytes();
        assert!(!matches || channel.starts_with(prefix));

        let escaped = glob::escape(text);
        assert!(glob::matches(escaped.as_bytes(), pattern));
        assert_eq!(
            glob::matches(escaped.as_bytes(), channel),
            pattern == channel
        );
    }
    matches
}

/// Tracks every length of `channel` that the pattern so far can match, so it never backtracks.
fn matches_plainly(pattern: &[u8], channel: &[u8]) -> bool {
    let mut ends = vec![0];
    let mut at = 0;
    while at < pattern.len() && !ends.is_empty() {
        if pattern[at] == b'*' {
            ends = (ends[0]..=channel.len()).collect();
            at += 1;
            continue;
        }
        let (negated, ranges) = element(pattern, &mut at);
        let holds = |byte: &u8| {
            ranges
                .iter()
                .any(|r| (r.0..=r.1).contains(&byte.cast_signed()))
        };
        ends.retain(|&end| channel.get(end).is_some_and(|byte| holds(byte) != negated));
        ends.iter_mut().for_each(|end| *end += 1);
    }
    ends.contains(&channel.len())
}

/// Passes an element that matches one byte: whether it is negated, and its ranges of C chars.
fn element(pattern: &[u8], at: &mut usize) -> (bool, Vec<(i8, i8)>) {
    let char_at = |index: usize| pattern[index].cast_signed();
    let literal = |at: &mut usize| {
        *at += 1 + usize::from(pattern[*at] == b'\\' && *at + 1 < pattern.len());
        (char_at(*at - 1), char_at(*at - 1))
    };
    if pattern[*at] == b'?' {
        *at += 1;
        return (true, Vec::new());
    }
    if pattern[*at] != b'[' {
        return (false, vec![literal(at)]);
    }
    let negated = pattern.get(*at + 1) == Some(&b'^');
    *at += 1 + usize::from(negated);
    let mut ranges = Vec::new();
    while *at < pattern.len() && pattern[*at] != b']' {
        if pattern[*at] != b'\\' && *at + 2 < pattern.len() && pattern[*at + 1] == b'-' {
            let (from, to) = (char_at(*at), char_at(*at + 2));
            ranges.push((from.min(to), from.max(to)));
            *at += 3;
        } else {
            ranges.push(literal(at));
        }
    }
    *at += 1;
    (negated, ranges)
}
