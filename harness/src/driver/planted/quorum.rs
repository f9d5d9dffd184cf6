//! A RedLock: the simple lock, on a majority of independent servers.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::Cmd;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::owner::{Attempt, Owner, try_again_soon};
use super::{Bug, simple};

/// How long the other servers get, once one has answered.
const STRAGGLERS: Duration = Duration::from_millis(250);

const TAKE: &str = "
    if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return 0 end
    return redis.call('INCR', KEYS[2])";
const WRITE_BACK: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
    local counter = tonumber(redis.call('GET', KEYS[2]) or 0)
    return redis.call('INCRBY', KEYS[2], math.max(0, ARGV[3] - counter))";

pub(super) async fn attempt(owner: &Owner) -> Result<Attempt> {
    let taken = take(owner).await;
    if !matches!(taken, Ok(Attempt::Granted { .. })) {
        _ = vote(owner, simple::RELEASE).await;
    }
    taken
}

async fn take(owner: &Owner) -> Result<Attempt> {
    let Some(token) = poll(owner, owner.script(TAKE, &["token"])).await? else {
        return Ok(try_again_soon());
    };
    // The next majority shares a server with this one, but perhaps not the one that counted highest.
    if owner.lock.spec.has_tokens() && !owner.has(Bug::MaxToken) {
        let mut write_back = owner.script(WRITE_BACK, &["token"]);
        write_back.arg(token);
        ensure!(poll(owner, write_back).await?.is_some(), "the lock was gone before its token");
    }
    Ok(Attempt::Granted { token: owner.lock.spec.has_tokens().then_some(token) })
}

pub(super) async fn vote(owner: &Owner, script: &str) -> Result<bool> {
    Ok(poll(owner, owner.script(script, &[])).await?.is_some())
}

/// The highest answer, if a majority answers above zero. An error if too few answer to tell.
async fn poll(owner: &Owner, command: Cmd) -> Result<Option<u64>> {
    let (servers, mut answers) = (owner.lock.servers.len(), ask_all(owner.clone(), command));
    let (mut heard, mut votes) = (0, Vec::new());
    let mut next = answers.recv().await;
    while let Some(answer) = next {
        heard += 1;
        votes.extend((answer > 0).then_some(answer));
        if votes.len() > servers / 2 {
            break;
        }
        next = timeout(STRAGGLERS, answers.recv()).await.ok().flatten();
    }
    let voters = if owner.has(Bug::SmallQuorum) { heard } else { servers };
    ensure!(heard > voters / 2, "only {heard} servers answered");
    Ok(votes.iter().copied().max().filter(|_| votes.len() > voters / 2))
}

/// Every server gets the command, even if the caller stops listening.
fn ask_all(owner: Owner, command: Cmd) -> mpsc::UnboundedReceiver<u64> {
    let (sender, answers) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let servers = owner.lock.servers.iter();
        let mut asks = FuturesUnordered::from_iter(servers.map(|it| it.ask(&owner.key, &command)));
        while let Some(answer) = asks.next().await {
            _ = answer.map(|answer| sender.send(answer));
        }
    });
    answers
}
