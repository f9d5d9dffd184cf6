//! Exclusion: holds of two processes on one key never overlap.
//!
//! An acquire with an unknown outcome starts no hold, and a release ends one when it is invoked,
//! so every overlap is certain. Each hold that begins while another runs is one violation.
//! Memory follows the number of running holds.

use std::collections::{BTreeMap, HashMap};

use super::{Checker, Tally};
use crate::history::Key;
use crate::holds::Fact;
use crate::report::{Grant, Property};

#[derive(Default)]
pub(super) struct Exclusion {
    running: HashMap<Key, BTreeMap<u64, Grant>>,
    closed: u64,
    tally: Tally,
}

impl Checker for Exclusion {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Began(hold) => {
                let holders = self.running.entry(hold.key.clone()).or_default();
                if let Some(oldest) = holders.values().next() {
                    self.tally.add(&hold.key, *oldest, hold.grant);
                }
                holders.insert(hold.id, hold.grant);
            }
            Fact::Ended(hold, time) => {
                if let Some(holders) = self.running.get_mut(&hold.key) {
                    holders.remove(&hold.id);
                    if holders.is_empty() {
                        self.running.remove(&hold.key);
                    }
                }
                let cited =
                    self.tally.evidence.iter_mut().filter(|violation| violation.key == *hold.key);
                for grant in
                    cited.flat_map(|violation| [&mut violation.earlier, &mut violation.later])
                {
                    if grant.line == hold.grant.line {
                        grant.ended = Some(time);
                    }
                }
            }
            Fact::Closed(time) => self.closed = time,
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>) -> (Property, Tally) {
        for violation in &mut self.tally.evidence {
            let end = violation.earlier.ended.into_iter().chain(violation.later.ended).min();
            violation.overlap = Some(end.unwrap_or(self.closed) - violation.later.granted);
        }
        (Property::Exclusion, self.tally)
    }
}
