//! Faults and stalls, which excuse what would otherwise break fairness or liveness.

use std::collections::BTreeSet;

use crate::history::{HarnessNote, Header, Note};

/// A stall is noted only after it has ended, so a violation is confirmed only after this long.
pub(super) const STALL_NOTICE: u64 = 1_000_000_000;

/// Clients need a moment to notice that Redis is whole again.
pub(super) const SETTLING: u64 = 1_000_000_000;

#[derive(Default)]
pub(crate) struct FaultWindows {
    /// The harness notes when Redis is whole again; other writers may only note the stop.
    awaits_healing: bool,
    faults_in_force: BTreeSet<String>,
    recovering: bool,
    calm_since: u64,
    /// When a fault last started or stopped, or a role changed.
    last_change: Option<u64>,
    /// Whether the latest fault said that it cannot strand a key.
    harmless: bool,
}

impl FaultWindows {
    pub(super) fn new(header: &Header) -> Self {
        Self { awaits_healing: header.is_recorded(), ..Self::default() }
    }

    /// Whether the note starts, stops or heals a fault, or changes a node's role.
    pub(crate) fn changes_at(note: &HarnessNote) -> bool {
        match &note.parsed {
            Some(Note::Role(role)) => role.was.is_some(),
            parsed => matches!(parsed, Some(Note::Start(_) | Note::Stop { .. } | Note::Healed)),
        }
    }

    pub(super) fn observe(&mut self, note: &HarnessNote) {
        if !Self::changes_at(note) {
            return;
        }
        match &note.parsed {
            Some(Note::Start(start)) => {
                let none_before = self.calm_since().is_some() || self.harmless;
                self.harmless = none_before && start.strands == Some(false);
                self.faults_in_force.insert(start.fault.clone());
            }
            Some(Note::Stop { fault }) => {
                self.faults_in_force.remove(fault);
                self.recovering = self.awaits_healing;
            }
            Some(Note::Healed) => self.recovering = false,
            _ => self.harmless = false,
        }
        self.calm_since = note.time;
        if note.parsed != Some(Note::Healed) {
            self.last_change = Some(note.time);
        }
    }

    pub(super) fn doubt(&self) -> Option<String> {
        let fault = self.faults_in_force.first()?;
        Some(format!("the fault {fault:?} never stopped, so it excuses all that came after it"))
    }

    /// Whether the latest disturbance could have left a key in Redis with no holder.
    pub(super) fn may_have_stranded(&self) -> bool {
        !self.harmless
    }

    pub(super) fn never_disturbed(&self) -> bool {
        self.last_change.is_none()
    }

    /// When the last fault stopped or a role last changed. It is `None` while a fault is in force.
    pub(super) fn stopped_at(&self) -> Option<u64> {
        self.last_change.filter(|_| self.faults_in_force.is_empty())
    }

    /// Whether there has been no disturbance from `margin` before `time` until now.
    pub(super) fn is_calm_from(&self, time: u64, margin: u64) -> bool {
        self.never_disturbed()
            || self.calm_since().is_some_and(|it| it.saturating_add(margin) <= time)
    }

    pub(super) fn has_settled_by(&self, time: u64) -> bool {
        self.is_calm_from(time, SETTLING)
    }

    /// `None` during a fault. Any fault counts as touching every client.
    pub(super) fn calm_since(&self) -> Option<u64> {
        (self.faults_in_force.is_empty() && !self.recovering).then_some(self.calm_since)
    }
}
