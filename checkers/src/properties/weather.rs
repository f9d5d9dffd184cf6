//! Faults and stalls, which excuse what would otherwise break fairness or liveness.

use crate::history::{HarnessNote, Header};

/// A stall is noted only after it has ended, so a suspicion waits this long for one.
pub(super) const STALL_NOTICE: u64 = 1_000_000_000;

#[derive(Default)]
pub(super) struct Weather {
    /// The harness notes when Redis is whole again; other writers may only note the stop.
    awaits_healing: bool,
    faults_in_force: u32,
    recovering: bool,
    calm_since: u64,
    /// Whether the latest fault said that it cannot strand a key.
    harmless: bool,
}

impl Weather {
    pub(super) fn new(header: &Header) -> Self {
        Self { awaits_healing: header.is_recorded(), ..Self::default() }
    }

    /// Returns whether the note starts, stops or heals a fault, or changes a node's role.
    pub(super) fn observe(&mut self, note: &HarnessNote) -> bool {
        match note.name.as_str() {
            name if name.starts_with("start-") => {
                let none_before = self.calm_since().is_some() || self.harmless;
                self.harmless = none_before && note.value["strands"] == false;
                self.faults_in_force += 1;
            }
            name if name.starts_with("stop-") => {
                self.faults_in_force = self.faults_in_force.saturating_sub(1);
                self.recovering = self.awaits_healing;
            }
            "healed" => self.recovering = false,
            "role" if !note.value["was"].is_null() => self.harmless = false,
            _ => return false,
        }
        self.calm_since = note.time;
        true
    }

    /// Whether the latest disturbance could have left a key in Redis with no holder.
    pub(super) fn may_have_stranded(&self) -> bool {
        !self.harmless
    }

    /// `None` during a fault. Any fault counts as touching every client.
    pub(super) fn calm_since(&self) -> Option<u64> {
        (self.faults_in_force == 0 && !self.recovering).then_some(self.calm_since)
    }
}
