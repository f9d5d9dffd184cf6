//! Exclusion: holds of two processes on one key never overlap.
//!
//! An acquire with an unknown outcome starts no hold, and a release ends one when it is invoked,
//! so every overlap is certain. Each hold that begins while another runs is one violation.
//! Memory follows the number of running holds.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Checker;
use crate::evidence::{Grant, Kind, Violation};
use crate::history::{Header, Key};
use crate::replay::Fact;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct Exclusion {
    lease: u64,
    /// Each key's running holds by id, and whether each has a deadline.
    running: HashMap<Key, BTreeMap<u64, (Grant, bool)>>,
    closed: u64,
    tally: Tally,
}

impl Exclusion {
    pub(crate) fn new(header: &Header) -> Self {
        Self { lease: header.params.lease.unwrap_or(0), ..Self::default() }
    }
}

impl Checker for Exclusion {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::HoldBegan(hold) => {
                let holders = self.running.entry(hold.key.clone()).or_default();
                if let Some(&(oldest, has_deadline)) = holders.values().next() {
                    let in_first_lease = hold.grant.granted - oldest.invoked < self.lease;
                    let kind = match has_deadline || in_first_lease {
                        true => Kind::TwoLeases,
                        false => Kind::NoDeadline,
                    };
                    self.tally.add(|| Violation::between(kind, &hold.key, oldest, hold.grant));
                }
                holders.insert(hold.id, (hold.grant, hold.deadline.is_some()));
            }
            Fact::HoldEnded(hold, time) => {
                if let Some(holders) = self.running.get_mut(&hold.key) {
                    holders.remove(&hold.id);
                    if holders.is_empty() {
                        self.running.remove(&hold.key);
                    }
                }
                let cited =
                    self.tally.evidence.iter_mut().filter(|violation| violation.key == *hold.key);
                let grants = cited.flat_map(|it| it.earlier.iter_mut().chain(&mut it.later));
                for grant in grants.filter(|grant| grant.line == hold.grant.line) {
                    grant.ended = Some(time);
                }
            }
            Fact::HistoryEnded(time) => self.closed = time,
            _ => {}
        }
    }

    fn finish(mut self) -> Option<Tally> {
        for violation in &mut self.tally.evidence {
            let grants = violation.earlier.iter().chain(&violation.later);
            let end = grants.filter_map(|grant| grant.ended).min().unwrap_or(self.closed);
            violation.overlap = violation.time.map(|start| end - start);
        }
        Some(self.tally)
    }
}
