//! Redis's glob matching, on bytes, quirks included.

/// The bytes that end a pattern's literal beginning.
const SPECIAL: [char; 4] = ['*', '?', '[', '\\'];

/// What every channel that `pattern` matches must start with.
pub fn literal_prefix(pattern: &str) -> &str {
    pattern.split(SPECIAL).next().unwrap_or_default()
}

/// What every channel that `pattern` matches must end with, after its literal prefix. Empty for a
/// pattern with a class or an escape, which can swallow what looks like a wildcard.
pub fn literal_suffix(pattern: &str) -> &str {
    match pattern.rsplit_once(['*', '?']) {
        Some((_, suffix)) if !pattern.contains(['[', '\\']) => suffix,
        _ => "",
    }
}

/// Runs of text that every channel that `pattern` matches must hold, between its literal prefix
/// and suffix. Only those before any class or escape.
pub fn literal_infixes(pattern: &str) -> impl Iterator<Item = &str> {
    let plain = pattern.split(['[', '\\']).next().unwrap_or_default();
    let middle = &plain[literal_prefix(pattern).len()..plain.len() - literal_suffix(pattern).len()];
    middle.split(['*', '?']).filter(|run| !run.is_empty())
}

/// The pattern that matches `text` alone.
pub fn escape(text: &str) -> String {
    let escaped = |c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

/// Whether `pattern` matches all of `text`, in time no worse than the product of their lengths.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut pattern, mut text) = (pattern, text);
    // Only the latest star ever has to take more: whatever an earlier one could take, it can too.
    let mut latest_star = None;
    while let [byte, later_text @ ..] = text {
        if let [b'*', after_star @ ..] = pattern {
            pattern = after_star;
            latest_star = Some((after_star, later_text));
        } else if let Some(later_pattern) = match_one(pattern, *byte) {
            (pattern, text) = (later_pattern, later_text);
        } else if let Some((after_star, untaken)) = latest_star {
            (pattern, text) = (after_star, untaken);
            latest_star = untaken.get(1..).map(|untaken| (after_star, untaken));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of `pattern`, if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [] => None,
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => match scan_class(class, byte) {
            (false, rest) => Some(rest),
            (true, _) => None,
        },
        [b'[', class @ ..] => match scan_class(class, byte) {
            (true, rest) => Some(rest),
            (false, _) => None,
        },
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
    }
}

/// Whether the class holds `byte`, and what follows the class. The pattern's end closes it too.
fn scan_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (holds, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [from, b'-', to, rest @ ..] => {
                // Redis compares C chars, which are signed.
                let (from, to) = (from.cast_signed(), to.cast_signed());
                let range = from.min(to)..=from.max(to);
                (range.contains(&byte.cast_signed()), rest)
            }
            [literal, rest @ ..] => (*literal == byte, rest),
        };
        found |= holds;
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(serde::Deserialize)]
    struct Case {
        pattern: String,
        channel: String,
        matches: bool,
    }

    #[test]
    fn agrees_with_redis() {
        let lines: Vec<_> = include_str!("../tests/vectors/glob.jsonl")
            .lines()
            .collect();
        assert_eq!(lines.len(), 1500);
        for line in lines {
            let case: Case = serde_json::from_str(line).unwrap();
            let answer = matches(case.pattern.as_bytes(), case.channel.as_bytes());
            assert_eq!(answer, case.matches, "{line}");
        }
    }

    #[test]
    fn a_pattern_of_many_stars_finishes() {
        let pattern = "a*".repeat(255) + "b";
        assert!(!matches(pattern.as_bytes(), "a".repeat(512).as_bytes()));
    }

    proptest! {
        #[test]
        fn a_match_starts_with_the_literal_prefix(pattern in r"[ab*?\[\]^\\-]{0,6}", text in "[ab]{0,4}") {
            if matches(pattern.as_bytes(), text.as_bytes()) {
                prop_assert!(text.starts_with(literal_prefix(&pattern)));
            }
        }
    }
}
