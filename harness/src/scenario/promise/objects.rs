//! The known limits of semaphores and data objects. All come to Redis forgetting a write.

use super::Hazard;
use crate::scenario::{Nemesis, Scenario, WorkloadKind};

impl Hazard {
    const LOST_WRITES: Self = Self {
        reason: "a failover may lose acknowledged writes, and the old primary goes on answering meanwhile",
        fix: "keep what must not be lost in a store with consensus; --replica-acks all saves the writes, but not the reads",
        ..Self::STALE_REPLICA
    };
    const FORGOTTEN: Self = Self {
        reason: "a server that restarts without its files forgets its data",
        ..Self::EMPTY_RESTART
    };
    const EVICTED_DATA: Self = Self { reason: "Redis can evict the object", ..Self::EVICTED_LOCKS };
    const HURRIED: Self = Self {
        reason: "leases, delays and times to live follow the server's wall clock",
        fix: "slew the servers' clocks, never step them",
        ..Self::CLOCK_JUMP
    };
}

impl Scenario {
    pub(super) fn object_hazard(&self, suspect: Option<Nemesis>) -> Option<Hazard> {
        use WorkloadKind::*;
        let keeps_time = matches!(self.workload, ExpirableSemaphore | Bucket | DelayedQueue);
        // The others also read, or use up, what only the old primary has.
        let fails_over =
            if self.workload == Set { self.may_lose_grants() } else { self.allows_failover() };
        let hazard = |&nemesis: &Nemesis| match nemesis {
            Nemesis::KillServerEmpty | Nemesis::KillServerDelayed => Some(Hazard::FORGOTTEN),
            Nemesis::KillServerAof if !self.production.is_durable() => Some(Hazard::FORGOTTEN),
            _ if nemesis.can_cause_failover() && fails_over => Some(Hazard::LOST_WRITES),
            Nemesis::ClockServer if keeps_time => Some(Hazard::HURRIED),
            Nemesis::EvictAllkeys => self.eviction(nemesis).and(Some(Hazard::EVICTED_DATA)),
            _ => None,
        };
        let evicting =
            self.eviction(Nemesis::Evict).filter(|_| self.production.is_short_of_memory());
        let mut nemeses =
            suspect.iter().filter(|it| self.nemeses.contains(it)).chain(&self.nemeses);
        nemeses
            .find_map(hazard)
            .or(evicting.and(Some(Hazard::EVICTED_DATA)))
            .or(self.mixed_restart())
    }
}
