//! Collects one property's violations, and turns them into a finding.

use std::collections::BTreeMap;

use crate::evidence::{FaultContext, Violation};
use crate::history::{HarnessNote, Note};
use crate::report::{Finding, Property, Verdict};

const VIOLATIONS_KEPT: usize = 10;

/// Counts every violation of one property, and keeps the first few.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) evidence: Vec<Violation>,
    pub(crate) figures: BTreeMap<&'static str, u64>,
    /// Why the lack of a violation proves nothing.
    pub(crate) doubt: Option<String>,
}

impl Tally {
    pub(crate) fn add(&mut self, violation: impl FnOnce() -> Violation) {
        self.count += 1;
        if self.evidence.len() < VIOLATIONS_KEPT {
            self.evidence.push(violation());
        }
    }

    /// `doubts` apply to the whole history.
    pub(crate) fn into_finding(
        mut self,
        property: Property,
        doubts: &[String],
        notes: &[HarnessNote],
    ) -> Finding {
        for index in 0..self.evidence.len() {
            let (before, [violation, ..]) = self.evidence.split_at_mut(index) else { break };
            let id = format!("{property}:{}", violation.id);
            let is_taken = before.iter().any(|other| other.id == id);
            violation.id = if is_taken { format!("{id}#{}", index + 1) } else { id };
            violation.fault = violation.time.and_then(|time| fault_at(notes, time));
        }
        let (verdict, reason) = match (self.count, doubts, self.doubt) {
            (1.., ..) => (Verdict::Invalid, None),
            (0, [], None) => (Verdict::Valid, None),
            (0, [], doubt) => (Verdict::Unknown, doubt),
            (0, ..) => (Verdict::Unknown, Some(doubts.join("; "))),
        };
        let Self { count: violations, figures, evidence, .. } = self;
        Finding { verdict, violations, reason, figures, evidence }
    }
}

fn fault_at(notes: &[HarnessNote], time: u64) -> Option<FaultContext> {
    let mut in_force = true;
    for note in notes[..notes.partition_point(|note| note.time <= time)].iter().rev() {
        match &note.parsed {
            Some(Note::Stop { .. }) => in_force = false,
            Some(Note::Start(start)) => {
                return Some(FaultContext { name: start.fault.clone(), line: note.line, in_force });
            }
            _ => {}
        }
    }
    None
}
