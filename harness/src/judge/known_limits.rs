//! The ways in which Redis breaks even a correct lock. Which of them apply to a run follows from
//! its faults' effects, never from their names.

use lockstorm_checkers::{Cause, Property};
use lockstorm_protocol::driver::Capability;

use crate::nemesis::{Effects, Loss, Nemesis};
use crate::scenario::Scenario;

/// A known limit of Redis: a way in which a fault breaks even a correct lock.
#[derive(Clone, Copy)]
pub struct KnownLimit {
    exclusion: bool,
    fencing: bool,
    pub reason: &'static str,
    pub fix: &'static str,
}

impl KnownLimit {
    const STALE_REPLICA: Self = Self {
        exclusion: true,
        fencing: true,
        reason: "a failover can promote a replica that never saw the grant",
        fix: "wait for every replica (--replica-acks all), or use RedLock on independent servers",
    };
    const OVERRIDDEN_DEFAULT: Self = Self {
        fix: "use the lock's own protection against failovers, which this run turned off (--replica-acks default); or wait for every replica (--replica-acks all), or use RedLock on independent servers",
        ..Self::STALE_REPLICA
    };
    const LOST_GRANT: Self = Self {
        fencing: false,
        reason: "a failover can lose a grant or a place in the queue, though no rival is granted before the holder's deadline",
        ..Self::STALE_REPLICA
    };
    const SKEWED_FAILOVER: Self = Self {
        reason: "a lock that waits out a failover relies on the servers' clocks, and these jump",
        fix: Self::CLOCK_JUMP.fix,
        ..Self::STALE_REPLICA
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
    const NO_DEADLINE: Self = Self {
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
        fix: "slew the servers' clocks, and never step them",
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
    const OVERRUN_WITHOUT_TOKENS: Self = Self {
        fix: "make the write conditional in the store, or use a lock that gives fencing tokens",
        ..Self::OVERRUN
    };
    const STRETCHED_LEASE: Self = Self {
        reason: "a clock's jump can stretch a lease or a wait",
        fix: Self::CLOCK_JUMP.fix,
        ..Self::OVERRUN
    };

    const LOST_WRITES: Self = Self {
        reason: "a failover may lose acknowledged writes, and the old primary goes on answering meanwhile",
        fix: "keep what must not be lost in a store with consensus; --replica-acks all saves the writes, but not the reads",
        ..Self::STALE_REPLICA
    };
    const OVERRIDDEN_DEFAULT_OF_OBJECT: Self = Self {
        fix: "use the library's own protection against failovers, which this run turned off (--replica-acks default)",
        ..Self::LOST_WRITES
    };
    const FORGOTTEN: Self = Self {
        reason: "a server that restarts without its files forgets its data",
        ..Self::EMPTY_RESTART
    };
    const EVICTED_DATA: Self = Self { reason: "Redis can evict the object", ..Self::EVICTED_LOCKS };
    const CLOCK_BOUND: Self = Self {
        reason: "leases, delays and times to live follow the server's wall clock",
        ..Self::CLOCK_JUMP
    };

    /// `token-order` needs both exclusion and sound tokens.
    fn threatens(self, property: Property) -> bool {
        match property {
            Property::Exclusion | Property::Reentrancy | Property::Fairness => self.exclusion,
            Property::Fencing | Property::LostUpdatesFenced => self.fencing,
            _ => self.exclusion || self.fencing,
        }
    }
}

/// Returns a known limit that can break `property` here.
pub(super) fn known_limit(scenario: &Scenario, property: Property) -> Option<KnownLimit> {
    let (knobs, workload) = (&scenario.knobs, scenario.workload);
    match property {
        Property::LostUpdates => {
            let overruns = scenario.has_a_fixed_lease() && knobs.hold > knobs.lease / 2;
            let overrun = (overruns || !scenario.nemeses.is_empty()).then_some(KnownLimit::OVERRUN);
            overrun.or_else(|| lock_limit(scenario, Property::Exclusion))
        }
        Property::Liveness | Property::Cleanup => scenario
            .has_effect(|it| it.moves_a_server_clock || it.moves_a_client_clock)
            .then_some(KnownLimit::STRETCHED_LEASE),
        _ if workload.is_lock() => lock_limit(scenario, property),
        _ if workload.has_lock_keys() => lock_limit(scenario, Property::Exclusion),
        _ => effects(scenario)
            .find_map(|effects| object_limit(scenario, effects, property))
            .or(mixed_restart(scenario)),
    }
}

/// Returns the limit through which `cause` breaks `property` even for a correct lock, if there is
/// one. `fault` is the one behind the violation.
pub fn limit_behind(
    scenario: &Scenario,
    property: Property,
    cause: Cause,
    fault: Option<Nemesis>,
) -> Option<KnownLimit> {
    let is_about_waiting = matches!(property, Property::Liveness | Property::Cleanup);
    let is_a_lock = scenario.workload.has_lock_keys();
    let effects = fault.map(|it| it.effects(scenario));
    match cause {
        Cause::Clock if is_about_waiting => Some(KnownLimit::STRETCHED_LEASE),
        _ if is_about_waiting => None,
        // Nothing helps once a server has forgotten, and has wiped its replicas.
        Cause::Failover => failover_limit(scenario, property).or_else(|| {
            let forgets = scenario.has_effect(|it| it.loses_data.or(it.loses_leases).is_some());
            known_limit(scenario, property).filter(|_| forgets)
        }),
        Cause::DataLoss if !is_a_lock => Some(KnownLimit::FORGOTTEN),
        Cause::DataLoss => Some(match effects.map(|it| it.loses_leases) {
            Some(Some(Loss::UnsyncedRestart)) => KnownLimit::UNSYNCED,
            Some(None) => KnownLimit::LOST_COUNTERS,
            _ => KnownLimit::EMPTY_RESTART,
        }),
        Cause::Eviction if !is_a_lock => Some(KnownLimit::EVICTED_DATA),
        Cause::Eviction if KnownLimit::EVICTED_LOCKS.threatens(property) => {
            Some(KnownLimit::EVICTED_LOCKS)
        }
        Cause::Eviction => Some(KnownLimit::EVICTED_COUNTERS),
        Cause::Clock if is_a_lock => Some(KnownLimit::CLOCK_JUMP),
        Cause::Clock => Some(KnownLimit::CLOCK_BOUND),
        Cause::Overrun if scenario.lacks(Capability::Tokens) => {
            Some(KnownLimit::OVERRUN_WITHOUT_TOKENS)
        }
        Cause::Overrun => Some(KnownLimit::OVERRUN),
        Cause::NoDeadline => Some(KnownLimit::NO_DEADLINE),
        _ => None,
    }
}

/// Whether a failover can give even a correct lock two holders.
pub fn can_overlap_in_a_failover(scenario: &Scenario) -> bool {
    limit_behind(scenario, Property::Exclusion, Cause::Failover, None).is_some()
}

/// Lists the effects of each fault, and of a server that is so small that it evicts by itself.
fn effects(scenario: &Scenario) -> impl Iterator<Item = Effects> {
    let faults = scenario.nemeses.iter().map(|it| it.effects(scenario));
    faults.chain(effects_of_low_memory(scenario))
}

pub(super) fn effects_of_low_memory(scenario: &Scenario) -> Option<Effects> {
    let production = &scenario.production;
    let policy = production.eviction_policy().filter(|_| production.is_short_of_memory());
    policy.map(|policy| Effects::of_eviction(&policy))
}

fn lock_limit(scenario: &Scenario, property: Property) -> Option<KnownLimit> {
    let is_unaware = scenario.has_no_deadline() && scenario.has_effect(|it| it.can_outlast_a_lease);
    effects(scenario)
        .flat_map(|effects| lock_limits_of(scenario, effects, property))
        .chain(is_unaware.then_some(KnownLimit::NO_DEADLINE))
        .chain(mixed_restart(scenario))
        .find(|limit| limit.threatens(property))
}

/// Returns every limit that these effects can reach, the most direct one first.
fn lock_limits_of(
    scenario: &Scenario,
    effects: Effects,
    property: Property,
) -> impl Iterator<Item = KnownLimit> + use<> {
    let leases = effects.loses_leases.map(|loss| match loss {
        Loss::EmptyRestart => KnownLimit::EMPTY_RESTART,
        Loss::UnsyncedRestart => KnownLimit::UNSYNCED,
        Loss::Eviction if effects.loses_data.is_some() => KnownLimit::EVICTED_COUNTERS,
        Loss::Eviction => KnownLimit::EVICTED_LOCKS,
    });
    let failover = failover_limit_of(scenario, effects, property);
    let counters = effects.loses_data.map(|_| KnownLimit::LOST_COUNTERS);
    let clock = effects.moves_a_server_clock.then_some(KnownLimit::CLOCK_JUMP);
    [leases, failover, counters, clock].into_iter().flatten()
}

/// Every limit of a semaphore or a data object comes to Redis forgetting a write.
fn object_limit(scenario: &Scenario, effects: Effects, property: Property) -> Option<KnownLimit> {
    let is_early = effects.moves_a_server_clock && scenario.workload.follows_server_clock;
    match effects.loses_data.or(effects.loses_leases) {
        Some(Loss::EmptyRestart | Loss::UnsyncedRestart) => Some(KnownLimit::FORGOTTEN),
        Some(Loss::Eviction) => Some(KnownLimit::EVICTED_DATA),
        None => failover_limit_of(scenario, effects, property)
            .or(is_early.then_some(KnownLimit::CLOCK_BOUND)),
    }
}

fn failover_limit_of(
    scenario: &Scenario,
    effects: Effects,
    property: Property,
) -> Option<KnownLimit> {
    failover_limit(scenario, property)
        .filter(|_| effects.promotes_a_replica && scenario.can_fail_over())
}

/// Returns how a failover can break `property`, if it can.
pub(super) fn failover_limit(scenario: &Scenario, property: Property) -> Option<KnownLimit> {
    let (workload, acks) = (scenario.workload, scenario.knobs.replica_acks.count());
    let is_saved_by_acks = workload.has_lock_keys() || workload.is_safe_with_all_acks;
    if is_saved_by_acks && acks >= scenario.layout().replicas {
        return None;
    }
    if scenario.survives_failover() {
        return match property {
            Property::Reentrancy | Property::Fairness => Some(KnownLimit::LOST_GRANT),
            _ => scenario
                .has_effect(|it| it.moves_a_server_clock)
                .then_some(KnownLimit::SKEWED_FAILOVER),
        };
    }
    let has_flag = scenario.lock.can_wait_for_replicas && !scenario.lacks(Capability::ReplicaAcks);
    Some(match workload.has_lock_keys() {
        true if scenario.has_safe_default => KnownLimit::OVERRIDDEN_DEFAULT,
        true if has_flag => KnownLimit::STALE_REPLICA,
        true => KnownLimit::UNAWAITED_REPLICA,
        false if scenario.has_safe_default => KnownLimit::OVERRIDDEN_DEFAULT_OF_OBJECT,
        false => KnownLimit::LOST_WRITES,
    })
}

fn mixed_restart(scenario: &Scenario) -> Option<KnownLimit> {
    let is_mixed = scenario.nemeses.len() > 1 && scenario.has_effect(|it| it.crashes_a_primary);
    is_mixed.then_some(KnownLimit::MIXED_RESTART)
}
