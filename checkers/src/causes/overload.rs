//! How long processes were kept from the processor.

use std::collections::BTreeMap;

use super::Span;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Who {
    Harness,
    Worker(u64),
    /// The node's bit in a `NodeSet`.
    Node(u64),
}

/// For each process, its measurements in order: when, and how much of that time it waited.
#[derive(Default)]
pub(super) struct Overloads(BTreeMap<Who, Vec<(Span, u64)>>);

impl Overloads {
    pub(super) fn add(&mut self, who: Who, span: Span, waited: u64) {
        self.0.entry(who).or_default().push((span, waited));
    }

    /// How much of `span` a call lost. It passes through the harness, one worker and the slowest of
    /// `nodes`, and each lets it run for only a share of the time. With no `worker`, it may be any.
    pub(super) fn delay(&self, worker: Option<u64>, nodes: u64, span: Span) -> u64 {
        let mut longest = [0; 3];
        for (who, measurements) in &self.0 {
            let stage = match *who {
                Who::Harness => 0,
                Who::Worker(index) if worker.is_none_or(|it| it == index) => 1,
                Who::Node(node) if node & nodes != 0 => 2,
                Who::Worker(_) | Who::Node(_) => continue,
            };
            let recent = measurements.iter().rev().take_while(|(when, _)| when.to >= span.from);
            let waits = recent.map(|&(when, waited)| waited.min(when.overlap(span)));
            longest[stage] = waits.fold(0, u64::saturating_add).max(longest[stage]);
        }
        let length = u128::from(span.length().max(1));
        let share = |running, waited| running * length.saturating_sub(u128::from(waited)) / length;
        (length - longest.into_iter().fold(length, share)) as u64
    }
}
