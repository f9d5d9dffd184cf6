//! Collects one property's violations, has their causes found, and turns them into a finding.

mod counts;

use std::collections::{BTreeMap, VecDeque};

use counts::Counts;

use crate::causes::{Incident, Timeline};
use crate::evidence::{Cause, Kind, Violation};
use crate::report::{Finding, Property, Verdict};

const VIOLATIONS_KEPT: usize = 10;
/// A promotion or overload is noted after it happens, so a cause is sought only this much later.
const NOTE_DELAY: u64 = 2_000_000_000;
/// Beyond this many, violations wait no longer, so that memory stays bounded.
const MOST_PENDING: usize = 20_000;

/// A violation whose cause is not yet known.
struct Pending {
    kind: Kind,
    time: u64,
    /// Every one of these must be explained.
    incidents: Vec<Incident>,
    /// Makes the evidence for the incident with this index.
    evidence: Box<dyn FnOnce(usize) -> Violation>,
}

/// Counts every violation of one property, and keeps the evidence of a few.
#[derive(Default)]
pub(crate) struct Tally {
    pending: VecDeque<Pending>,
    /// The violations of Jepsen's models have no cause.
    counts: BTreeMap<Option<Cause>, Counts>,
    /// Each with its time. These are the first ten, and the first of each cause and kind.
    kept: Vec<(u64, Violation)>,
    seen: Vec<(Cause, Kind)>,
    pub(crate) figures: BTreeMap<&'static str, u64>,
    /// Why the lack of a violation proves nothing.
    pub(crate) doubt: Option<String>,
}

impl Tally {
    pub(crate) fn add(
        &mut self,
        kind: Kind,
        incident: Incident,
        evidence: impl FnOnce() -> Violation + 'static,
    ) {
        self.add_several(kind, vec![incident], |_| evidence());
    }

    /// Adds one violation that has several incidents, such as a grant that overlaps several holds.
    /// It takes the cause, and the evidence, of the one that is least explained.
    pub(crate) fn add_several(
        &mut self,
        kind: Kind,
        incidents: Vec<Incident>,
        evidence: impl FnOnce(usize) -> Violation + 'static,
    ) {
        let time = incidents.iter().map(|it| it.span.to).max().unwrap_or(0);
        self.pending.push_back(Pending { kind, time, incidents, evidence: Box::new(evidence) });
    }

    pub(crate) fn add_without_cause(&mut self, evidence: impl FnOnce() -> Violation) {
        self.counts.entry(None).or_default().add(0);
        if self.kept.len() < VIOLATIONS_KEPT {
            self.kept.push((0, evidence()));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.counts.is_empty()
    }

    pub(crate) fn evidence_mut(&mut self) -> impl Iterator<Item = &mut Violation> {
        self.kept.iter_mut().map(|(_, violation)| violation)
    }

    /// Finds the causes of the violations for which all notes have come by `now`.
    pub(crate) fn find_causes(&mut self, timeline: &Timeline, now: u64) {
        while let Some(first) = self.pending.front()
            && (first.time.saturating_add(NOTE_DELAY) <= now || self.pending.len() > MOST_PENDING)
            && let Some(pending) = self.pending.pop_front()
        {
            self.settle(pending, timeline);
        }
    }

    fn settle(
        &mut self,
        Pending { kind, time, incidents, evidence }: Pending,
        timeline: &Timeline,
    ) {
        let causes = incidents.iter().map(|it| timeline.cause(it)).enumerate();
        let rank = |&(_, cause): &(usize, Cause)| (cause != Cause::Lock, cause != Cause::Overload);
        let Some((index, cause)) = causes.min_by_key(rank) else { return };
        self.counts.entry(Some(cause)).or_default().add(time);
        let is_first = !self.seen.contains(&(cause, kind));
        self.seen.extend(is_first.then_some((cause, kind)));
        if is_first || self.kept.len() < VIOLATIONS_KEPT {
            let mut violation = Violation { cause: Some(cause), ..evidence(index) };
            // These causes say that one of the two leases had run out unnoticed.
            if violation.kind == Kind::TwoLeases
                && matches!(cause, Cause::NoDeadline | Cause::Overload)
            {
                violation.kind = Kind::NoDeadline;
            }
            violation.fault =
                timeline.fault_behind(&incidents[index], violation.time.unwrap_or(time));
            self.kept.push((time, violation));
        }
    }

    /// Finds the remaining causes, and drops what a failed driver said.
    pub(crate) fn close(&mut self, timeline: &Timeline) {
        self.find_causes(timeline, u64::MAX);
        if let Some(from) = timeline.void_from() {
            self.kept.retain(|(time, _)| *time < from);
            self.counts.values_mut().for_each(|counts| counts.drop_from(from));
            self.counts.retain(|_, counts| counts.total() > 0);
            self.figures.retain(|_, _| from > 0);
        }
    }

    /// `doubts` apply to the whole history.
    pub(crate) fn into_finding(self, property: Property, doubts: &[String]) -> Finding {
        let mut evidence = select(self.kept.into_iter().map(|(_, violation)| violation).collect());
        for index in 0..evidence.len() {
            let id = format!("{property}:{}", evidence[index].id);
            let is_taken = evidence[..index].iter().any(|other| other.id == id);
            evidence[index].id = if is_taken { format!("{id}#{}", index + 1) } else { id };
        }
        let violations = self.counts.values().map(Counts::total).sum();
        let causes = self.counts.iter().filter_map(|(cause, it)| Some(((*cause)?, it.total())));
        let (verdict, reason) = match (violations, doubts, self.doubt) {
            (1.., ..) => (Verdict::Invalid, None),
            (0, [], None) => (Verdict::Valid, None),
            (0, [], doubt) => (Verdict::Unknown, doubt),
            (0, ..) => (Verdict::Unknown, Some(doubts.join("; "))),
        };
        Finding {
            verdict,
            violations,
            causes: causes.collect(),
            reason,
            figures: self.figures,
            evidence,
        }
    }
}

/// Chooses the first of each cause, then the first of each kind, then the earliest. The lock's own
/// are listed first, and otherwise the order stays.
fn select(violations: Vec<Violation>) -> Vec<Violation> {
    let priority = |(index, it): (usize, &Violation)| {
        let mut same_cause = violations[..index].iter().filter(|other| other.cause == it.cause);
        (same_cause.clone().next().is_some(), same_cause.any(|other| other.kind == it.kind), index)
    };
    let priorities = Vec::from_iter(violations.iter().enumerate().map(priority));
    let mut chosen = Vec::from_iter(priorities.into_iter().zip(violations));
    chosen.sort_by_key(|(priority, _)| *priority);
    chosen.truncate(VIOLATIONS_KEPT);
    chosen.sort_by_key(|((.., index), it)| (it.cause != Some(Cause::Lock), *index));
    chosen.into_iter().map(|(_, violation)| violation).collect()
}
