//! Finds the patterns that match a channel without trying them all.

use std::collections::{BTreeMap, HashMap};

use crate::{glob, target::Name};

/// Patterns, grouped by their literal beginning.
#[derive(Default)]
pub struct PatternIndex {
    by_prefix: HashMap<Box<[u8]>, Vec<Name>>,
    /// How many prefixes have each length: the only lengths worth looking up.
    lengths: BTreeMap<usize, usize>,
}

impl PatternIndex {
    pub fn insert(&mut self, pattern: Name) {
        let prefix = glob::literal_prefix(&pattern).as_bytes();
        let group = self.by_prefix.entry(prefix.into()).or_default();
        if group.is_empty() {
            *self.lengths.entry(prefix.len()).or_default() += 1;
        }
        group.push(pattern);
    }

    pub fn remove(&mut self, pattern: &Name) {
        let prefix = glob::literal_prefix(pattern).as_bytes();
        let Some(group) = self.by_prefix.get_mut(prefix) else {
            return;
        };
        group.retain(|other| other != pattern);
        if group.is_empty() {
            self.by_prefix.remove(prefix);
            match self.lengths.get_mut(&prefix.len()) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.lengths.remove(&prefix.len()),
            }
        }
    }

    pub fn matching(&self, channel: &[u8]) -> impl Iterator<Item = &Name> {
        self.candidates(channel)
            .filter(|pattern| glob::matches(pattern.as_bytes(), channel))
    }

    fn candidates(&self, channel: &[u8]) -> impl Iterator<Item = &Name> {
        (self.lengths.range(..=channel.len()))
            .filter_map(|(&length, _)| self.by_prefix.get(&channel[..length]))
            .flatten()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn patterns_with_another_beginning_are_not_tried() {
        let mut index = PatternIndex::default();
        for number in 0..10_000 {
            index.insert(Name::new(&format!("stock.{number}.*")).unwrap());
        }
        assert_eq!(index.candidates(b"stock.123.price").count(), 1);
    }

    proptest! {
        #[test]
        fn finds_what_trying_each_would(
            toggled in prop::collection::vec(r"[ab*?\[\]\\]{1,3}", 0..40),
            channel in "[ab]{1,4}",
        ) {
            let (mut index, mut held) = (PatternIndex::default(), BTreeSet::new());
            for pattern in toggled.iter().map(|text| Name::new(text).unwrap()) {
                if held.remove(&pattern) {
                    index.remove(&pattern);
                } else {
                    held.insert(pattern.clone());
                    index.insert(pattern);
                }
            }
            let mut found: Vec<_> = index.matching(channel.as_bytes()).collect();
            found.sort();
            let matches = |pattern: &&Name| glob::matches(pattern.as_bytes(), channel.as_bytes());
            prop_assert_eq!(found, held.iter().filter(matches).collect::<Vec<_>>());
        }
    }
}
