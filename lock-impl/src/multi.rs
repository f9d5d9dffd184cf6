//! Acquires several locks, all or none.
//!
//! All processes sort the members in the same order, and a caller that holds some waits only for
//! later ones. That *partial wait* is short: when it ends, the caller releases everything and
//! queues for the member that blocked it. Two callers can wait for each other only if their orders
//! differ, or if they take one name on different sets of servers. That causes a delay, never a
//! deadlock.
//!
//! Taking and releasing members over and over would starve their other users. So once a member is
//! found to have been held for long, the caller releases the others and waits for that one first.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, select_all, try_join_all};

use crate::Few;
use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::lock_spec::{LockKind, LockSpec};
use crate::quorum_lease::{Attempt, QuorumLease};
use crate::runtime;
use crate::waiting::{self, Wait};

/// The wait starts short, since the members that are held meanwhile block their other users.
const FIRST_PARTIAL_WAIT: Duration = Duration::from_millis(8);
/// The wait is at least the time that this many callers need to acquire a set as large as ours.
const PARTIAL_WAIT_TURNS: u32 = 4;
const MAX_PARTIAL_WAIT: Duration = Duration::from_secs(1);

/// Sorts specs into the order that all processes share, and merges those for one key under the
/// stricter options.
pub(crate) fn sort_and_merge(specs: &mut Few<LockSpec>) {
    let order = |a: &LockSpec, b: &LockSpec| {
        let servers =
            a.clients.iter().map(Client::identity).cmp(b.clients.iter().map(Client::identity));
        a.name.cmp(&b.name).then(servers)
    };
    specs.sort_by(order);
    specs.dedup_by(|later, kept| {
        let same = order(later, kept).is_eq();
        if same {
            kept.kind = match (kept.kind, later.kind) {
                (LockKind::ExpirablePermits(one), LockKind::ExpirablePermits(other)) => {
                    LockKind::ExpirablePermits(one.max(other))
                }
                (shared, stricter) if !shared.is_exclusive() && stricter.is_exclusive() => stricter,
                (kind, _) => kind,
            };
            kept.options.fenced |= later.options.fenced;
            kept.options.max_hold =
                kept.options.max_hold.into_iter().chain(later.options.max_hold).min();
            let safety = |spec: &LockSpec| {
                let settings = spec.first_client().settings();
                (settings.lock_delay, settings.replica_acks)
            };
            if safety(later) > safety(kept) {
                kept.clients = later.clients.clone();
            }
        }
        same
    });
}

pub(crate) async fn acquire(specs: &[LockSpec], wait: Wait) -> Result<Few<QuorumLease>> {
    match specs {
        [only] => Ok(Few::from_buf([waiting::acquire(only, wait).await?])),
        [first, ..] if first.givers.is_some() => Box::pin(take_over_all(specs, wait)).await,
        // These futures are boxed, or they would enlarge the future of every plain acquire.
        _ => Box::pin(wait.run_all_with_cut_off(specs, acquire_all(specs, wait))).await,
    }
}

/// No member is contended, so they need no order. If one is lost, the others are released.
async fn take_over_all(specs: &[LockSpec], wait: Wait) -> Result<Few<QuorumLease>> {
    let results = join_all(specs.iter().map(|spec| waiting::acquire(spec, wait))).await;
    let mut quorum_leases = results.into_iter().collect::<Result<Few<_>>>()?;
    equalize_tokens(&mut quorum_leases).await?;
    quorum_leases.iter().try_for_each(QuorumLease::check_still_valid)?;
    Ok(quorum_leases)
}

async fn acquire_all(specs: &[LockSpec], wait: Wait) -> Result<Few<QuorumLease>> {
    let Some(shortest_lease) = specs.iter().map(LockSpec::trusted_for).min() else {
        return Err(Error::invalid("a MultiLock needs at least one lock"));
    };
    let wait = wait.probing_long_holds();
    let long_holds =
        specs.iter().enumerate().filter_map(|(index, spec)| Some((long_hold(spec)?, index)));
    // A single attempt keeps to the shared order, so that one of several concurrent callers wins.
    let mut first = long_holds.max().filter(|_| !wait.is_over()).map_or(0, |(_, index)| index);
    let (mut round, mut failures) = (0, 0);
    loop {
        // A caller never switches away from a fair lock, since it would lose its place in the
        // queue.
        let may_move = specs[first].kind != LockKind::Fair
            && long_hold(&specs[first]).is_none()
            && !wait.is_over();
        let mut quorum_leases = tokio::select! {
            biased;
            index = other_long_hold(specs, first), if may_move => {
                first = index;
                continue;
            }
            quorum_lease = waiting::acquire(&specs[first], wait) => Few::from_buf([quorum_lease?]),
        };
        // Nothing is renewed until the whole set is held, so the wait must end well within the
        // lease.
        let longest = MAX_PARTIAL_WAIT.min(shortest_lease / 4);
        let turns =
            quorum_leases[0].round_trip.saturating_mul(specs.len() as u32 * PARTIAL_WAIT_TURNS);
        let partial_wait =
            runtime::backoff(FIRST_PARTIAL_WAIT, longest, round).max(turns.min(longest));
        let Err((blocker, error)) =
            take_rest(specs, first, wait.at_most(partial_wait), &mut quorum_leases).await
        else {
            return Ok(quorum_leases);
        };
        join_all(quorum_leases.into_iter().map(QuorumLease::abandon)).await;
        failures = if error.kind() == ErrorKind::Busy { 0 } else { failures + 1 };
        let may_retry =
            error.is_transient() && failures <= specs[0].first_client().settings().retry_attempts;
        if wait.is_over() || !(may_retry || error.kind() == ErrorKind::Busy) {
            return Err(error);
        }
        (first, round) = (blocker, round.saturating_add(1));
    }
}

fn long_hold(spec: &LockSpec) -> Option<Duration> {
    spec.first_client().contention_hints().long_hold(&spec.name)
}

async fn until_long_hold(spec: &LockSpec) {
    spec.first_client().contention_hints().until_long_hold(&spec.name).await;
}

/// Waits until a member other than `first` is found to be held for long, and returns its index.
async fn other_long_hold(specs: &[LockSpec], first: usize) -> usize {
    let others = specs.iter().enumerate().filter(|&(index, _)| index != first);
    let reported = |(index, spec)| Box::pin(until_long_hold(spec).map(move |()| index));
    select_all(others.map(reported)).await.0
}

/// Acquires every member but `first`. An error comes with the index of the member that failed.
async fn take_rest(
    specs: &[LockSpec],
    first: usize,
    partial_wait: Wait,
    quorum_leases: &mut Few<QuorumLease>,
) -> std::result::Result<(), (usize, Error)> {
    let take = |index: usize| async move {
        let spec = &specs[index];
        let must_not_wait = index < first || long_hold(spec).is_some();
        let wait = if must_not_wait { partial_wait.at_most(Duration::ZERO) } else { partial_wait };
        tokio::select! {
            biased;
            quorum_lease = waiting::acquire(spec, wait) => quorum_lease.map_err(|error| (index, error)),
            () = until_long_hold(spec), if !wait.is_over() => Err((index, spec.busy())),
        }
    };
    let mut start = 0;
    for copies in specs.chunk_by(|a, b| a.name == b.name) {
        // Only the caller that wins a name on its first server goes on, so it can ask the name's
        // other servers concurrently.
        for batch in [start..start + 1, start + 1..start + copies.len()] {
            let mut blocker = None;
            for result in join_all(batch.filter(|&index| index != first).map(take)).await {
                match result {
                    Ok(quorum_lease) => quorum_leases.push(quorum_lease),
                    Err(error) => _ = blocker.get_or_insert(error),
                }
            }
            blocker.map_or(Ok(()), Err)?;
        }
        start += copies.len();
    }
    quorum_leases[..=first].rotate_left(1);
    partial_wait
        .run_with_cut_off(specs[0].first_client().settings(), equalize_tokens(quorum_leases))
        .await
        .map_err(|error| (0, error))?;
    quorum_leases.iter().try_for_each(QuorumLease::check_still_valid).map_err(|error| (0, error))
}

/// Gives a name the same token on all its servers, so that tokens keep rising as long as one server
/// keeps its counter.
async fn equalize_tokens(quorum_leases: &mut [QuorumLease]) -> Result<()> {
    let same_name = quorum_leases.chunk_by_mut(|a, b| a.spec.name == b.spec.name);
    let mut raises = Vec::new();
    for copies in same_name {
        let Some(highest) = copies.iter().filter_map(|quorum_lease| quorum_lease.token).max()
        else {
            continue;
        };
        for quorum_lease in copies
            .iter_mut()
            .filter(|quorum_lease| quorum_lease.token.is_some_and(|token| token < highest))
        {
            raises.push(async move {
                match quorum_lease.raise_token(highest).await? {
                    Attempt::Granted => Ok(()),
                    Attempt::Busy { .. } => Err(quorum_lease.spec.busy()),
                }
            });
        }
    }
    try_join_all(raises).await.map(drop)
}
