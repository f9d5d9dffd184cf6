//! Lists the schedules for a life: each fault that can meet each of its commands.

use std::time::Duration;

use lockstorm_protocol::driver::{Capability, LIVENESS_BOUND};

use super::life::{Life, Seen};
use super::schedule::{Code, Fault, Phase, Point, Schedule, family};
use super::subject::Subject;
use crate::text::distinct;

/// A wait's schedule also shows its wake-up.
const WATCHED: [Phase; 8] = {
    use Phase::*;
    [Acquire, Try, Wait, Reenter, InnerRelease, Extend, Release, Renew]
};
const HOLD_STARTS_MS: [u32; 6] = [250, 550, 850, 150, 400, 700];

pub fn quiet_phases(subject: &Subject) -> impl Iterator<Item = Phase> {
    WATCHED.into_iter().filter(|&phase| subject.has_phase(phase))
}

/// Every command has its first fault before any has its second, so a budget cuts the last faults.
pub fn schedules(subject: &Subject, life: &Life) -> Vec<Schedule> {
    let shapes = |phase| Vec::from_iter(life.of(phase).map(|seen| &seen.shape));
    let is_a_try_like_any = shapes(Phase::Try) == shapes(Phase::Acquire);
    let commands = life.commands.iter().filter(|it| it.phase != Phase::Try || !is_a_try_like_any);
    let mut faults = Vec::from_iter(commands.flat_map(|seen| {
        let faults = faults(subject, seen).into_iter();
        faults.flat_map(move |(rank, fault)| {
            let placed = places(subject, seen, fault).into_iter();
            placed.map(move |servers| (rank, Schedule::Fault { at: point(seen, servers), fault }))
        })
    }));
    faults.sort_by_key(|(rank, _)| *rank);
    // Nothing but the loss of its keys can make a renewing holder stale.
    let can_be_stale = !subject.renews() || life.has_lock_keys();
    let handles = [false, true]
        .into_iter()
        .filter(|&same| can_be_stale && (!same || subject.can(Capability::ReleaseStale)));
    let handles = handles.map(|same_process| Schedule::StaleHandle { same_process });
    let handles = can_be_stale.then_some(Schedule::LateRelease).into_iter().chain(handles);
    let mut all = Vec::from_iter(handles.chain(faults.into_iter().map(|(_, schedule)| schedule)));
    // A rival has to try often to hit a short part of a second. So the holds are spread out, and
    // none comes while the lanes are starting their workers.
    let gap = all.len() / HOLD_STARTS_MS.len();
    for (number, start_ms) in (1..).zip(HOLD_STARTS_MS) {
        all.insert(number * gap, Schedule::Hold { start_ms });
    }
    all
}

/// What a replay plays. A fix may have changed the commands, and then the fault meets each one
/// that its phase has now.
pub fn in_place_of(stored: &Schedule, subject: &Subject, life: &Life) -> Vec<Schedule> {
    let Some((point, fault)) = stored.aim() else { return vec![stored.clone()] };
    let is_it = |seen: &Seen| (family(&seen.name), seen.nth) == (family(&point.command), point.nth);
    if life.of(point.phase).any(is_it) {
        return vec![stored.clone()];
    }
    let is_alike = |other: &Schedule| {
        other.aim().is_some_and(|(at, own)| at.phase == point.phase && own.name() == fault.name())
    };
    schedules(subject, life).into_iter().filter(is_alike).collect()
}

/// A waiter that misses its message sleeps until the lease ends, which has to be past the bound.
pub fn lease(schedule: &Schedule, subject: &Subject, life: &Life) -> Duration {
    match schedule.aim() {
        Some((Point { phase: Phase::Wait, .. }, Fault::Interleave)) if life.wakes_on_a_message => {
            subject.lease().max(LIVENESS_BOUND * 3)
        }
        _ => subject.lease(),
    }
}

fn point(seen: &Seen, servers: Vec<usize>) -> Point {
    Point { phase: seen.phase, command: seen.name.clone(), nth: seen.nth, servers }
}

/// Each comes with its place in the order of faults.
fn faults(subject: &Subject, seen: &Seen) -> Vec<(usize, Fault)> {
    let (phase, is_a_redlock) = (seen.phase, subject.scenario.lock.takes_a_majority());
    let error = |code, lasts| Fault::Error { code, lasts };
    let can_load = !seen.flags.runs_while_loading;
    let all = [
        (Fault::Kill, true),
        (Fault::Delay { rival_leaves: false }, true),
        (Fault::Delay { rival_leaves: true }, phase.prolongs() || phase == Phase::Reenter),
        (Fault::ServerDown { silent: false }, is_a_redlock && phase != Phase::Wait),
        (Fault::ServerDown { silent: true }, is_a_redlock && phase != Phase::Wait),
        (
            error(Code::ReadOnly, true),
            is_a_redlock && phase == Phase::Acquire && seen.flags.may_write,
        ),
        (Fault::Interleave, true),
        (Fault::Reset, true),
        (error(Code::ReadOnly, false), seen.flags.may_write),
        (error(Code::Loading, false), can_load && !seen.flags.may_write),
        (error(Code::Loading, true), can_load && phase == Phase::Renew),
        (error(Code::NoScript, false), seen.name.starts_with("EVALSHA")),
        (Fault::Cancel, phase.acquires() && subject.can(Capability::Cancel)),
        (Fault::LateReply, true),
        (Fault::DropReply, true),
    ];
    all.into_iter().enumerate().filter(|(_, it)| it.1).map(|(rank, it)| (rank, it.0)).collect()
}

/// Independent servers differ only in their order, so a fault meets the first and the last, and
/// then all of them at once. A client that stops in the middle has a majority on neither side.
fn places(subject: &Subject, seen: &Seen, fault: Fault) -> Vec<Vec<usize>> {
    let (mut all, phase) = (seen.servers.clone(), seen.phase);
    all.sort_unstable();
    let [first, middle, last] = [0, all.len() / 2, all.len() - 1].map(|index| vec![all[index]]);
    let majority = all[all.len().saturating_sub(subject.quorum())..].to_vec();
    let places = match fault {
        Fault::ServerDown { .. } if phase == Phase::Acquire || phase.prolongs() => {
            vec![first, last, majority]
        }
        Fault::ServerDown { .. } => vec![first, last],
        Fault::Error { lasts: true, .. } if phase == Phase::Acquire => vec![first],
        Fault::Error { lasts: true, .. } | Fault::Delay { rival_leaves: true } => vec![all],
        // A waiter's tries repeat those of an acquire, in which each place has been met.
        Fault::Kill | Fault::Delay { .. } | Fault::Interleave if phase.waits() => vec![all, middle],
        _ if phase.waits() => vec![all],
        Fault::Kill | Fault::Delay { .. } | Fault::Interleave => vec![all, first, middle, last],
        _ => vec![all, first, last],
    };
    distinct(places.into_iter())
}
