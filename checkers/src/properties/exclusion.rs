//! Exclusion: holds of two processes on one key never overlap.
//!
//! An acquire with an unknown outcome starts no hold, and a release ends one when it is invoked,
//! so every overlap is certain. Each hold that begins while others run is one violation, and is
//! explained only if its overlap with each of them is. Memory follows the number of running holds.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::Checker;
use super::late_claims::LateClaims;
use crate::causes::Incident;
use crate::evidence::{Grant, Kind, Violation};
use crate::history::{Header, Key};
use crate::replay::{Fact, Hold, Holder};
use crate::tally::Tally;

/// A grant is compared with the oldest running hold and at most this many of the newest. A history
/// whose holds never end would otherwise take quadratic time.
const MOST_RIVALS: usize = 31;

/// When a hold ended. Its violations are written up later, and share this with it until then.
type End = Rc<Cell<Option<u64>>>;

struct Running {
    holder: Holder,
    /// This is `None` unless the hold is part of a violation.
    end: Option<End>,
}

impl Running {
    fn cite(&mut self) -> (Holder, End) {
        (self.holder, Rc::clone(self.end.get_or_insert_default()))
    }
}

#[derive(Default)]
pub(crate) struct Exclusion {
    lease: u64,
    /// Each key's running holds, by id.
    running: HashMap<Key, BTreeMap<u64, Running>>,
    late_claims: LateClaims,
    last_time: u64,
    tally: Tally,
}

impl Exclusion {
    pub(crate) fn new(header: &Header) -> Self {
        let (lease, late_claims) = (header.params.lease.unwrap_or(0), LateClaims::new(header));
        Self { lease, late_claims, ..Self::default() }
    }

    fn begin(&mut self, hold: &Hold) {
        let holders = self.running.entry(hold.key.clone()).or_default();
        let mut running = Running { holder: hold.holder(), end: None };
        let mut others = holders.values_mut();
        if let Some(oldest) = others.next() {
            let mut rivals = vec![oldest.cite()];
            rivals.extend(others.rev().take(MOST_RIVALS).map(Running::cite));
            let (key, lease, (later, its_end)) =
                (hold.key.name.clone(), self.lease, running.cite());
            let time = later.grant.granted;
            let incidents =
                rivals.iter().map(|(it, _)| Incident::two_holders(&key, *it, later, time));
            let kind = move |earlier: &Holder| {
                let is_valid = earlier.deadline.is_some() || time - earlier.grant.invoked < lease;
                if is_valid { Kind::TwoLeases } else { Kind::NoDeadline }
            };
            self.tally.add_several(kind(&rivals[0].0), incidents.collect(), move |index| {
                let (earlier, end) = &rivals[index];
                let (first, second) = (
                    Grant { ended: end.get(), ..earlier.grant },
                    Grant { ended: its_end.get(), ..later.grant },
                );
                Violation::between(kind(earlier), &key, first, second)
            });
        }
        holders.insert(hold.id, running);
    }

    fn end(&mut self, hold: &Hold, time: u64) {
        let Some(holders) = self.running.get_mut(&hold.key) else { return };
        let end = holders.remove(&hold.id).and_then(|it| it.end);
        if holders.is_empty() {
            self.running.remove(&hold.key);
        }
        let Some(end) = end else { return };
        end.set(Some(time));
        let cited = self.tally.evidence_mut().filter(|violation| violation.key == *hold.key);
        let grants = cited.flat_map(|it| it.earlier.iter_mut().chain(&mut it.later));
        for grant in grants.filter(|grant| grant.line == hold.grant.line) {
            grant.ended = Some(time);
        }
    }
}

impl Checker for Exclusion {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::HoldBegan(hold) => self.begin(hold),
            Fact::HoldEnded(hold, time) => self.end(hold, time),
            Fact::HistoryEnded(time) => self.last_time = time,
            _ => {}
        }
        self.late_claims.observe(fact, |key| self.running.contains_key(key), &mut self.tally);
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(mut self) -> Option<Tally> {
        for violation in self.tally.evidence_mut().filter(|it| it.earlier.is_some()) {
            let grants = violation.earlier.iter().chain(&violation.later);
            let end = grants.filter_map(|grant| grant.ended).min().unwrap_or(self.last_time);
            violation.overlap = violation.time.map(|start| end - start);
        }
        Some(self.tally)
    }
}
