//! Says in plain words what happened, why, and what this user can do about it.

use lockstorm_checkers::{Cause, Kind, Property, Violation};

use crate::judge::{KnownLimit, Summary, limit_behind, waiver_of};
use crate::nemesis::Nemesis;
use crate::scenario::Scenario;
use crate::store::RunFolder;

const WAIT_FOR_ALL: &str = "the lock sends WAIT already; have it wait for every replica, and \
    refuse the grant if fewer answer";

/// What leads every account of a run, such as "Two clients held the lock at once. Cause: a Redis
/// failover, not a bug in the lock." It is `None` if nothing was violated.
pub(super) fn lead(summary: &Summary) -> Option<String> {
    let &(property, _, violation) = summary.violated().first()?;
    let what = match violation.follows_a_cancel() {
        true => "The lock stayed taken after an acquire was cancelled.",
        false => what_happened(property, violation.kind),
    };
    let Some((cause, scenario)) = violation.cause.zip(summary.scenario.as_ref()) else {
        return Some(what.to_owned());
    };
    let subject = if scenario.workload.has_lock_keys() { "lock" } else { "object" };
    let blame = match cause {
        Cause::Lock => return Some(format!("{what} Cause: a bug in the {subject}.")),
        Cause::Overload => "so this run cannot tell".to_owned(),
        _ if limit(scenario, property, violation).is_some() => {
            format!("not a bug in the {subject}")
        }
        _ => format!("which this {subject} should survive"),
    };
    Some(format!("{what} Cause: {}, {blame}.", in_words(cause)))
}

pub(super) fn what_happened(property: Property, kind: Kind) -> &'static str {
    match (property, kind) {
        (_, Kind::FalseRenewal) => "A client was told that it still held a lock that it had lost.",
        (Property::Invariant, _) => "The app's own check failed.",
        (Property::Exclusion, _) => "Two clients held the lock at once.",
        (Property::LostUpdates | Property::LostUpdatesFenced, _) => {
            "An update that was made under the lock was lost."
        }
        (Property::TokenOrder, _) => "Clients held the lock out of the order of their tokens.",
        (_, Kind::RepeatedToken) => "Two clients were given the same fencing token.",
        (_, Kind::TokenWentBack) => "A fencing token went backwards.",
        (_, Kind::ReentryRefused) => "The lock refused its own holder a reentry.",
        (_, Kind::ReleaseRefused | Kind::ReleaseFailed) => "A holder could not release the lock.",
        (_, Kind::Overtaken) => "A newcomer was served ahead of a waiter.",
        (_, Kind::Stuck) => "Clients could not get a lock that nobody held.",
        (_, Kind::NoProgress) => "The lock stopped working for some clients.",
        (_, Kind::Residue) => "The lock left something behind in Redis.",
        (_, Kind::WriterOverlaps) => "A writer and another client held the lock at once.",
        (_, Kind::ReaderRefused | Kind::DowngradeRefused) => "A reader was wrongly refused.",
        (_, Kind::TooManyHolders) => "Clients held more permits than the semaphore has.",
        (_, Kind::PermitMinted) => "The semaphore gained permits.",
        (_, Kind::PermitLost) => "The semaphore lost permits.",
        (_, Kind::LostAdd) => "An acknowledged write was lost.",
        (_, Kind::StaleRead) => "A client read a value long after it was gone.",
        (_, Kind::Early) => "An item was delivered early.",
        _ => "Clients saw results that no correct object gives.",
    }
}

pub(super) fn in_words(cause: Cause) -> &'static str {
    match cause {
        Cause::Failover => "a Redis failover",
        Cause::DataLoss => "a Redis server that restarted without its data",
        Cause::Eviction => "Redis's eviction of keys",
        Cause::Clock => "a jump of a Redis server's clock",
        Cause::Overrun => "a holder that worked on after its lease",
        Cause::NoDeadline => "a lease that ran out without its holder's knowledge",
        Cause::Overload => "an overloaded machine",
        _ => "a bug in the library",
    }
}

fn limit(scenario: &Scenario, property: Property, violation: &Violation) -> Option<KnownLimit> {
    let fault = violation.fault.as_ref().and_then(|it| Nemesis::named(&it.name));
    limit_behind(scenario, property, violation.cause?, fault)
}

/// Returns why it happened, and what to do.
pub(super) fn advice(
    summary: &Summary,
    scenario: &Scenario,
    property: Property,
    violation: &Violation,
) -> [String; 2] {
    if let Some(KnownLimit { reason, fix, .. }) = limit(scenario, property, violation) {
        let waits_by_itself = violation.cause == Some(Cause::Failover)
            && scenario.knobs.replica_acks.count() == 0
            && RunFolder::at(summary.source.path()).sent_wait() == Some(true);
        let fix = if waits_by_itself { WAIT_FOR_ALL } else { fix };
        return [format!("This is a known limit: {reason}."), format!("Fix: {fix}.")];
    }
    let (why, hint) = match violation.cause {
        Some(Cause::Overload) => (
            "The clients or servers were kept from the processor for long enough to explain it.",
            "run it on a quieter machine, with fewer clients, or with a longer --lease",
        ),
        Some(Cause::Lock) if violation.follows_a_cancel() => (
            "Redis can grant an acquire just as its caller gives up. Besides the `cancel` fault, \
             a run cancels the waits that are open at its end.",
            "have a cancelled acquire release what it is granted, and start no renewal for it",
        ),
        Some(Cause::Lock) | None => (
            "Nothing that Redis did, and no fault, explains it.",
            where_to_look(scenario, violation.kind),
        ),
        Some(_) => (
            "With these settings, that cause should not have this effect.",
            where_to_look(scenario, violation.kind),
        ),
    };
    let waiver = waiver_of(scenario, property);
    let allowed = waiver.map(|it| format!("It is allowed to break: {}.", it.reason));
    [why.to_owned(), allowed.unwrap_or(format!("Fix: {hint}."))]
}

fn where_to_look(scenario: &Scenario, kind: Kind) -> &'static str {
    match kind {
        Kind::Stuck if scenario.lock.takes_a_majority() => {
            "look for clients that keep splitting the servers' votes, or a key that is kept with no holder"
        }
        Kind::Stuck => "look for a missed wake-up, or a key that is kept with no holder",
        Kind::NoProgress => {
            "look for a call with no timeout, a client that never reconnects, or one that gives up at any server's error"
        }
        Kind::Residue if scenario.driver.is_some() => {
            "if it is meant to stay, as a token counter is, list it in the driver's `permanent_keys`; \
             else look for a key with no lease, or a renewal that outlives its holder"
        }
        Kind::Residue => "look for a key with no lease, or a renewal that outlives its holder",
        Kind::FalseRenewal => "have a renewal report failure when the key is no longer its own",
        Kind::ReleaseRefused | Kind::ReleaseFailed => {
            "check that a release compares the owner in the form in which the acquire stored it"
        }
        Kind::TwoLeases | Kind::NoDeadline => {
            "check that each acquire, renewal and release is one atomic step that tests the owner"
        }
        _ => "correct the library; this run's folder is the evidence",
    }
}
