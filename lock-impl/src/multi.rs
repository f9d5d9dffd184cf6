//! Taking several locks, all or none.
//!
//! Parts are kept in one order that all processes share, and a caller that holds some waits only
//! for later ones. That wait is also short: a caller that runs out of patience lets everything go
//! and queues for the part that stopped it. Two callers wait for each other only if one has another
//! order, or they take one name on different sets of servers. That is a delay, never a deadlock.
//!
//! Callers that kept taking parts only to let them go would starve those parts' other users. So
//! once a part is seen to be long held, a caller drops what it is doing and queues for that one.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, select_all, try_join_all};

use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::part::{Kind, Part};
use crate::runtime;
use crate::stake::{Attempt, Stake};
use crate::waiting::{self, Wait};

/// Short, since the parts that a caller holds meanwhile are of use to nobody.
const FIRST_PATIENCE: Duration = Duration::from_millis(8);
/// But long enough, however slow a round trip is, for this many callers to take a set like ours.
const TURNS_OF_PATIENCE: u32 = 4;
const LONGEST_PATIENCE: Duration = Duration::from_secs(1);

/// Puts parts in the shared order, and merges those of one key under the stricter terms.
pub(crate) fn arrange(parts: &mut Vec<Part>) {
    let order = |a: &Part, b: &Part| {
        let servers =
            a.clients.iter().map(Client::identity).cmp(b.clients.iter().map(Client::identity));
        a.name.cmp(&b.name).then(servers)
    };
    parts.sort_by(order);
    parts.dedup_by(|later, kept| {
        let same = order(later, kept).is_eq();
        if same {
            kept.kind = match (kept.kind, later.kind) {
                (Kind::Leased(one), Kind::Leased(other)) => Kind::Leased(one.max(other)),
                (shared, stricter) if !shared.is_exclusive() && stricter.is_exclusive() => stricter,
                (kind, _) => kind,
            };
            kept.terms.fenced |= later.terms.fenced;
            kept.terms.max_hold = kept.terms.max_hold.into_iter().chain(later.terms.max_hold).min();
            if later.home().settings().replica_acks > kept.home().settings().replica_acks {
                kept.clients = later.clients.clone();
            }
        }
        same
    });
}

pub(crate) async fn acquire(parts: &[Part], wait: Wait) -> Result<Vec<Stake>> {
    match parts {
        [only] => Ok(vec![waiting::acquire(only, wait).await?]),
        // Boxed, or every plain acquire would carry its size around.
        _ => Box::pin(acquire_all(parts, wait)).await,
    }
}

async fn acquire_all(parts: &[Part], wait: Wait) -> Result<Vec<Stake>> {
    let Some(shortest_lease) = parts.iter().map(|part| part.terms.lease).min() else {
        return Err(Error::invalid("a MultiLock needs at least one lock"));
    };
    let wait = wait.looking_for_long_holds();
    let long_holds =
        parts.iter().enumerate().filter_map(|(index, part)| Some((long_hold(part)?, index)));
    // Single tries keep to the shared order, so that one of several wins.
    let mut first = long_holds.max().filter(|_| !wait.is_over()).map_or(0, |(_, index)| index);
    let (mut round, mut failures) = (0, 0);
    loop {
        // A place in a fair queue is worth keeping.
        let may_move = parts[first].kind != Kind::Fair
            && long_hold(&parts[first]).is_none()
            && !wait.is_over();
        let mut stakes = tokio::select! {
            biased;
            index = other_long_hold(parts, first), if may_move => {
                first = index;
                continue;
            }
            stake = waiting::acquire(&parts[first], wait) => vec![stake?],
        };
        // Nothing is renewed until the whole set is held, so the lease bounds the patience.
        let longest = LONGEST_PATIENCE.min(shortest_lease / 4);
        let turns = stakes[0].round_trip.saturating_mul(parts.len() as u32 * TURNS_OF_PATIENCE);
        let patience = runtime::backoff(FIRST_PATIENCE, longest, round).max(turns.min(longest));
        let Err((obstacle, error)) =
            take_rest(parts, first, wait.at_most(patience), &mut stakes).await
        else {
            return Ok(stakes);
        };
        join_all(stakes.into_iter().map(Stake::abandon)).await;
        failures = if error.kind() == ErrorKind::Busy { 0 } else { failures + 1 };
        let may_retry =
            error.is_transient() && failures <= parts[0].home().settings().retry_attempts;
        if wait.is_over() || !(may_retry || error.kind() == ErrorKind::Busy) {
            return Err(error);
        }
        (first, round) = (obstacle, round.saturating_add(1));
    }
}

fn long_hold(part: &Part) -> Option<Duration> {
    part.home().sightings().long_hold(&part.name)
}

async fn until_long_hold(part: &Part) {
    part.home().sightings().until_long_hold(&part.name).await;
}

/// Resolves to a part, other than `first`, that is seen to be long held.
async fn other_long_hold(parts: &[Part], first: usize) -> usize {
    let others = parts.iter().enumerate().filter(|&(index, _)| index != first);
    let sighted = |(index, part)| Box::pin(until_long_hold(part).map(move |()| index));
    select_all(others.map(sighted)).await.0
}

/// On failure, says which part stood in the way.
async fn take_rest(
    parts: &[Part],
    first: usize,
    patience: Wait,
    stakes: &mut Vec<Stake>,
) -> std::result::Result<(), (usize, Error)> {
    let take = |index: usize| async move {
        let part = &parts[index];
        let must_not_wait = index < first || long_hold(part).is_some();
        let wait = if must_not_wait { patience.at_most(Duration::ZERO) } else { patience };
        tokio::select! {
            biased;
            stake = waiting::acquire(part, wait) => stake.map_err(|error| (index, error)),
            () = until_long_hold(part), if !wait.is_over() => Err((index, part.busy())),
        }
    };
    let mut start = 0;
    for copies in parts.chunk_by(|a, b| a.name == b.name) {
        // A name's first copy settles who goes on, so its others can be asked for at once.
        for batch in [start..start + 1, start + 1..start + copies.len()] {
            let mut obstacle = None;
            for result in join_all(batch.filter(|&index| index != first).map(take)).await {
                match result {
                    Ok(stake) => stakes.push(stake),
                    Err(error) => _ = obstacle.get_or_insert(error),
                }
            }
            obstacle.map_or(Ok(()), Err)?;
        }
        start += copies.len();
    }
    stakes[..=first].rotate_left(1);
    patience
        .bound(parts[0].home().settings(), level_tokens(stakes))
        .await
        .map_err(|error| (0, error))?;
    stakes.iter().try_for_each(Stake::check_in_time).map_err(|error| (0, error))
}

/// Gives one name the same token on every server, so that it survives all but one forgetting it.
async fn level_tokens(stakes: &mut [Stake]) -> Result<()> {
    let same_name = stakes.chunk_by_mut(|a, b| a.part.name == b.part.name);
    let mut raises = Vec::new();
    for copies in same_name {
        let Some(highest) = copies.iter().filter_map(|stake| stake.token).max() else { continue };
        for stake in
            copies.iter_mut().filter(|stake| stake.token.is_some_and(|token| token < highest))
        {
            raises.push(async move {
                match stake.raise_token(highest).await? {
                    Attempt::Granted => Ok(()),
                    Attempt::Busy { .. } => Err(stake.part.busy()),
                }
            });
        }
    }
    try_join_all(raises).await.map(drop)
}
