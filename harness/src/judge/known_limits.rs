//! The ways in which Redis breaks even a correct lock. Which of them apply to a run follows from
//! its faults' effects, never from their names.

use lockstorm_checkers::Property;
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
    const CLOCK_BOUND: Self = Self {
        reason: "leases, delays and times to live follow the server's wall clock",
        fix: "slew the servers' clocks, never step them",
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

/// Returns a known limit that can break `property` here. The `suspect` fault's limit comes first.
pub fn known_limit(
    scenario: &Scenario,
    property: Property,
    suspect: Option<Nemesis>,
) -> Option<KnownLimit> {
    let (knobs, workload) = (&scenario.knobs, scenario.workload);
    let of_a_lock = |property| lock_limit(scenario, property, suspect);
    match property {
        Property::LostUpdates => {
            let overruns = knobs.fixed_lease && knobs.hold > knobs.lease / 2;
            let overrun = (overruns || !scenario.nemeses.is_empty()).then_some(KnownLimit::OVERRUN);
            overrun.or_else(|| of_a_lock(Property::Exclusion))
        }
        Property::Liveness | Property::Cleanup => scenario
            .has_effect(|it| it.moves_a_server_clock || it.moves_a_client_clock)
            .then_some(KnownLimit::STRETCHED_LEASE),
        _ if workload.is_lock() => of_a_lock(property),
        _ if workload.has_lock_keys() => of_a_lock(Property::Exclusion),
        _ => effects(scenario, suspect)
            .find_map(|effects| object_limit(scenario, effects))
            .or(mixed_restart(scenario)),
    }
}

/// Lists the effects of each fault, and of a server that is so small that it evicts by itself.
fn effects(scenario: &Scenario, suspect: Option<Nemesis>) -> impl Iterator<Item = Effects> {
    let (nemeses, production) = (&scenario.nemeses, &scenario.production);
    let suspect = suspect.filter(|it| nemeses.contains(it));
    let policy = production.eviction_policy().filter(|_| production.is_short_of_memory());
    let faults = suspect.into_iter().chain(nemeses.iter().copied()).map(|it| it.effects(scenario));
    faults.chain(policy.map(|policy| Effects::of_eviction(&policy)))
}

fn lock_limit(
    scenario: &Scenario,
    property: Property,
    suspect: Option<Nemesis>,
) -> Option<KnownLimit> {
    let is_unaware = scenario.has_no_deadline() && scenario.has_effect(|it| it.can_outlast_a_lease);
    effects(scenario, suspect)
        .flat_map(|effects| lock_limits_of(scenario, effects))
        .chain(is_unaware.then_some(KnownLimit::NO_DEADLINE))
        .chain(mixed_restart(scenario))
        .find(|limit| limit.threatens(property))
}

/// Returns every limit that these effects can reach, the most direct one first.
fn lock_limits_of(
    scenario: &Scenario,
    effects: Effects,
) -> impl Iterator<Item = KnownLimit> + use<> {
    let leases = effects.loses_leases.map(|loss| match loss {
        Loss::EmptyRestart => KnownLimit::EMPTY_RESTART,
        Loss::UnsyncedRestart => KnownLimit::UNSYNCED,
        Loss::Eviction if effects.loses_data.is_some() => KnownLimit::EVICTED_COUNTERS,
        Loss::Eviction => KnownLimit::EVICTED_LOCKS,
    });
    let has_flag = scenario.lock.can_wait_for_replicas && !scenario.lacks(Capability::ReplicaAcks);
    let failover =
        (effects.promotes_a_replica && may_lose_grants(scenario)).then_some(if has_flag {
            KnownLimit::STALE_REPLICA
        } else {
            KnownLimit::UNAWAITED_REPLICA
        });
    let counters = effects.loses_data.map(|_| KnownLimit::LOST_COUNTERS);
    let clock = effects.moves_a_server_clock.then_some(KnownLimit::CLOCK_JUMP);
    [leases, failover, counters, clock].into_iter().flatten()
}

/// Every limit of a semaphore or a data object comes to Redis forgetting a write.
fn object_limit(scenario: &Scenario, effects: Effects) -> Option<KnownLimit> {
    let workload = scenario.workload;
    let loses_writes = if workload.is_safe_with_all_acks {
        may_lose_grants(scenario)
    } else {
        scenario.allows_failover()
    };
    match effects.loses_data.or(effects.loses_leases) {
        Some(Loss::EmptyRestart | Loss::UnsyncedRestart) => Some(KnownLimit::FORGOTTEN),
        Some(Loss::Eviction) => Some(KnownLimit::EVICTED_DATA),
        None if effects.promotes_a_replica && loses_writes => Some(KnownLimit::LOST_WRITES),
        None => (effects.moves_a_server_clock && workload.follows_server_clock)
            .then_some(KnownLimit::CLOCK_BOUND),
    }
}

/// Whether a failover can promote a replica that lacks a grant.
fn may_lose_grants(scenario: &Scenario) -> bool {
    scenario.allows_failover() && scenario.knobs.replica_acks < scenario.layout().replicas
}

fn mixed_restart(scenario: &Scenario) -> Option<KnownLimit> {
    let is_mixed = scenario.nemeses.len() > 1 && scenario.has_effect(|it| it.crashes_a_primary);
    is_mixed.then_some(KnownLimit::MIXED_RESTART)
}
