//! What a scenario promises. This comes from the scenario alone; checkers never see it.

mod objects;
mod overrides;

use std::borrow::Cow;

use lockstorm_checkers::Property;
use serde::{Deserialize, Serialize};

pub use overrides::{Override, property_named};

use super::{Nemesis, Scenario};
use crate::worker::protocol::Capability;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strength {
    MustHold,
    MayBreak,
}

#[derive(Clone, Debug, Serialize)]
pub struct Promise {
    #[serde(rename = "promise")]
    pub strength: Strength,
    #[serde(rename = "promise_reason")]
    pub reason: Cow<'static, str>,
}

impl Promise {
    pub const STALLED: Self =
        Self::may_break("the machine stalled for long enough to outlast a holder's lease");

    const fn may_break(reason: &'static str) -> Self {
        Self { strength: Strength::MayBreak, reason: Cow::Borrowed(reason) }
    }

    const fn must_hold(reason: &'static str) -> Self {
        Self { strength: Strength::MustHold, reason: Cow::Borrowed(reason) }
    }
}

/// A known limit of Redis: a way in which a fault breaks even a correct lock.
#[derive(Clone, Copy)]
pub struct Hazard {
    exclusion: bool,
    fencing: bool,
    pub reason: &'static str,
    pub fix: &'static str,
}

impl Hazard {
    const STALE_REPLICA: Self = Self {
        exclusion: true,
        fencing: true,
        reason: "a failover can promote a replica that never saw the grant",
        fix: "wait for every replica (--replica-acks all), or use RedLock on independent servers",
    };
    const UNAWAITED_REPLICA: Self = Self {
        fix: "have the lock send WAIT for every replica after each grant, or use a RedLock on independent servers",
        ..Self::STALE_REPLICA
    };
    const EMPTY_RESTART: Self = Self {
        exclusion: true,
        fencing: true,
        reason: "a server that restarts empty forgets locks and token counters, and wipes its replicas",
        fix: "run Redis with `appendonly yes` and `appendfsync always`",
    };
    const UNSYNCED: Self = Self {
        reason: "with these persistence settings, a server that is killed can forget what it granted",
        ..Self::EMPTY_RESTART
    };
    const BLIND_HOLDER: Self = Self {
        exclusion: true,
        fencing: false,
        reason: "this lock tells its holder no deadline, so one whose renewals fail goes on unawares",
        fix: "stop work once a renewal is overdue, or use a fixed lease and finish within it",
    };
    const LOST_COUNTERS: Self = Self {
        exclusion: false,
        reason: "a delayed restart outlasts every lease, but still forgets the token counters",
        ..Self::EMPTY_RESTART
    };
    const CLOCK_JUMP: Self = Self {
        exclusion: true,
        fencing: false,
        reason: "keys expire by the server's wall clock, so a jump forward ends a lease early",
        fix: "slew the servers' clocks, never step them, and have the store check fencing tokens",
    };
    const EVICTED_LOCKS: Self = Self {
        exclusion: true,
        fencing: false,
        reason: "Redis can evict a lock that is still held",
        fix: "keep locks on a server with `maxmemory-policy noeviction`",
    };
    const EVICTED_COUNTERS: Self = Self {
        fencing: true,
        reason: "Redis can evict a lock that is still held, and its token counter",
        ..Self::EVICTED_LOCKS
    };
    const MIXED_RESTART: Self = Self {
        exclusion: true,
        fencing: true,
        reason: "what a restart promises is known only for runs with no other fault",
        fix: "run each of the faults alone, to see which promise it breaks",
    };

    const OVERRUN: Self = Self {
        exclusion: false,
        fencing: false,
        reason: "no lock can stop a holder that is slow or cut off from writing after its lease",
        fix: "have the store refuse a fencing token below the highest that it has seen",
    };
    const STRETCHED_LEASE: Self = Self {
        reason: "a clock's jump can stretch a lease or a wait",
        fix: "slew clocks, never step them",
        ..Self::OVERRUN
    };

    /// `token-order` and `lost-updates` need both of the others.
    fn threatens(self, property: Property) -> bool {
        match property {
            Property::Exclusion | Property::Reentrancy | Property::Fairness => self.exclusion,
            Property::Fencing | Property::LostUpdatesFenced => self.fencing,
            _ => self.exclusion || self.fencing,
        }
    }
}

impl Scenario {
    /// Whether a failover can promote a replica that lacks a grant.
    pub fn may_lose_grants(&self) -> bool {
        self.allows_failover() && self.knobs.replica_acks < self.layout().replicas
    }

    /// The known limit that can break `property` here: the `suspect`'s, if that one can.
    pub fn hazard(&self, property: Property, suspect: Option<Nemesis>) -> Option<Hazard> {
        let Self { nemeses, knobs, .. } = self;
        match property {
            Property::LostUpdates => {
                let overruns = knobs.fixed_lease && knobs.hold > knobs.lease / 2;
                let overrun = (overruns || !nemeses.is_empty()).then_some(Hazard::OVERRUN);
                overrun.or_else(|| self.safety_hazard(Property::Exclusion, suspect))
            }
            Property::Liveness | Property::Cleanup => {
                let jumps =
                    |it: &Nemesis| matches!(it, Nemesis::ClockServer | Nemesis::ClockClient);
                nemeses.iter().any(jumps).then_some(Hazard::STRETCHED_LEASE)
            }
            Property::ReadWrite => self.safety_hazard(Property::Exclusion, suspect),
            _ if !self.workload.is_lock() => self.object_hazard(suspect),
            _ => self.safety_hazard(property, suspect),
        }
    }

    fn safety_hazard(&self, property: Property, suspect: Option<Nemesis>) -> Option<Hazard> {
        let nemeses = suspect.iter().filter(|it| self.nemeses.contains(it)).chain(&self.nemeses);
        let blind = self.holds_blindly() && self.nemeses.iter().any(|it| it.can_outlast_a_lease());
        let evicting =
            self.eviction(Nemesis::Evict).filter(|_| self.production.is_short_of_memory());
        nemeses
            .filter_map(|&nemesis| self.hazard_of(nemesis))
            .chain(evicting)
            .chain(blind.then_some(Hazard::BLIND_HOLDER))
            .chain(self.mixed_restart())
            .find(|hazard| hazard.threatens(property))
    }

    fn mixed_restart(&self) -> Option<Hazard> {
        let restarts = self.nemeses.iter().any(|nemesis| nemesis.restarts_a_server());
        (restarts && self.nemeses.len() > 1).then_some(Hazard::MIXED_RESTART)
    }

    fn hazard_of(&self, nemesis: Nemesis) -> Option<Hazard> {
        match nemesis {
            Nemesis::KillServerEmpty => Some(Hazard::EMPTY_RESTART),
            Nemesis::KillServerAof if !self.production.is_durable() => Some(Hazard::UNSYNCED),
            _ if nemesis.can_cause_failover() && self.may_lose_grants() => {
                let has_flag =
                    self.lock.can_wait_for_replicas() && !self.lacks(Capability::ReplicaAcks);
                Some(if has_flag { Hazard::STALE_REPLICA } else { Hazard::UNAWAITED_REPLICA })
            }
            Nemesis::KillServerDelayed => Some(Hazard::LOST_COUNTERS),
            Nemesis::ClockServer => Some(Hazard::CLOCK_JUMP),
            Nemesis::Evict | Nemesis::EvictAllkeys => self.eviction(nemesis),
            _ => None,
        }
    }

    fn eviction(&self, nemesis: Nemesis) -> Option<Hazard> {
        match self.production.eviction_policy(nemesis).split('-').next() {
            Some("volatile") => Some(Hazard::EVICTED_LOCKS),
            Some("allkeys") => Some(Hazard::EVICTED_COUNTERS),
            _ => None,
        }
    }

    pub fn override_of(&self, property: Property) -> Option<&Override> {
        self.promises.iter().rfind(|asked| asked.property == property)
    }

    pub fn promise(&self, property: Property) -> Promise {
        use Property::*;
        if let Some(asked) = self.override_of(property) {
            return Promise { strength: asked.strength, reason: asked.reason.clone().into() };
        }
        let is_safety = match self.workload.is_lock() {
            true => matches!(property, Exclusion | Fencing | TokenOrder | LostUpdatesFenced),
            false => property != Cleanup,
        };
        Promise::must_hold(match self.hazard(property, None) {
            Some(_) if self.knobs.expect_safe && is_safety => "--expect safe asks for it",
            Some(Hazard { reason, .. }) => return Promise::may_break(reason),
            None if self.nemeses.is_empty() => "no fault is injected",
            None if matches!(property, Liveness | Cleanup) => {
                "whatever a fault strands has a lease, and no clock jumps"
            }
            None if !self.workload.is_lock() => {
                "no fault here makes Redis forget what it acknowledged"
            }
            None if self.hazard(TokenOrder, None).is_some() => match property {
                Fencing | LostUpdatesFenced => "token counters have no lease to end",
                _ => "every lease ends before a server that forgot it is back",
            },
            None if self.allows_failover() => {
                "every replica acknowledges a grant, so whichever is promoted has it"
            }
            None => "no server forgets, and a key outlives its holder's deadline",
        })
    }
}

#[cfg(test)]
mod tests;
