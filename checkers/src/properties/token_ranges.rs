//! A set of tokens stored as ranges, since most come from a counter.

use std::collections::BTreeMap;

/// Maps each range's first token to its last.
#[derive(Default)]
pub(super) struct TokenRanges(BTreeMap<u64, u64>);

impl TokenRanges {
    pub(super) fn insert(&mut self, token: u64) {
        match self.0.range_mut(..=token).next_back() {
            Some((_, last)) if token <= last.saturating_add(1) => *last = token.max(*last),
            _ => _ = self.0.insert(token, token),
        }
    }

    pub(super) fn contains(&self, token: u64) -> bool {
        self.0.range(..=token).next_back().is_some_and(|(_, &last)| token <= last)
    }

    pub(super) fn forget_below(&mut self, token: Option<u64>) {
        while let Some(range) = self.0.first_entry().filter(|range| Some(*range.get()) < token) {
            range.remove();
        }
    }
}
