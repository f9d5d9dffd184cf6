//! One checker per property. Each makes one pass over the facts, with no search.

mod exclusion;
mod fencing;
mod token_order;

use crate::history::Key;
use crate::holds::Fact;
use crate::report::{Grant, Property, Violation};

const EVIDENCE_KEPT: usize = 10;

pub(crate) trait Checker {
    fn observe(&mut self, fact: &Fact<'_>);
    fn finish(self: Box<Self>) -> (Property, Tally);
}

pub(crate) fn all() -> Vec<Box<dyn Checker>> {
    vec![
        Box::<exclusion::Exclusion>::default(),
        Box::<fencing::Fencing>::default(),
        Box::<token_order::TokenOrder>::default(),
    ]
}

/// Counts every violation, and keeps the first few.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) evidence: Vec<Violation>,
}

impl Tally {
    fn add(&mut self, key: &Key, earlier: Grant, later: Grant) {
        self.count += 1;
        if self.evidence.len() < EVIDENCE_KEPT {
            self.evidence.push(Violation { key: key.to_string(), earlier, later, overlap: None });
        }
    }
}

/// The grant with the highest token. Grants with equal times are in no order, so one counts only
/// for questions about a later time.
#[derive(Default)]
struct HighWater {
    settled: Option<Grant>,
    latest: Option<Grant>,
}

impl HighWater {
    /// Times must not decrease from one call to the next.
    fn before(&mut self, time: u64) -> Option<Grant> {
        if let Some(latest) = self.latest.take_if(|latest| latest.granted < time) {
            self.settled = Some(latest);
        }
        self.settled
    }

    fn add(&mut self, grant: Grant) {
        let settled = self.before(grant.granted);
        if grant.token > self.latest.or(settled).and_then(|highest| highest.token) {
            self.latest = Some(grant);
        }
    }
}
