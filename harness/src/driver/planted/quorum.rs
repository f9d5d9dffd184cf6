//! A RedLock: the simple lock, on a majority of independent servers.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::Cmd;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::claim::{Attempt, Claim, try_again_soon};
use super::simple;
use crate::scenario::LockKind::{BrokenMaxToken, BrokenSmallQuorum};

/// How long the other servers get, once one has answered.
const STRAGGLERS: Duration = Duration::from_millis(250);

const TAKE: &str = "
    if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return 0 end
    return redis.call('INCR', KEYS[2])";
const WRITE_BACK: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
    local counter = tonumber(redis.call('GET', KEYS[2]) or 0)
    return redis.call('INCRBY', KEYS[2], math.max(0, ARGV[3] - counter))";

pub(super) async fn attempt(claim: &Claim) -> Result<Attempt> {
    let taken = take(claim).await;
    if !matches!(taken, Ok(Attempt::Granted { .. })) {
        _ = vote(claim, simple::RELEASE).await;
    }
    taken
}

async fn take(claim: &Claim) -> Result<Attempt> {
    let Some(token) = poll(claim, claim.script(TAKE, &["token"])).await? else {
        return Ok(try_again_soon());
    };
    // The next majority shares a server with this one, but perhaps not the one that counted highest.
    if claim.lock.has_tokens() && !claim.is(BrokenMaxToken) {
        let mut write_back = claim.script(WRITE_BACK, &["token"]);
        write_back.arg(token);
        ensure!(poll(claim, write_back).await?.is_some(), "the lock was gone before its token");
    }
    Ok(Attempt::Granted { token: claim.lock.has_tokens().then_some(token) })
}

pub(super) async fn vote(claim: &Claim, script: &str) -> Result<bool> {
    Ok(poll(claim, claim.script(script, &[])).await?.is_some())
}

/// The highest answer, if a majority answers above zero. An error if too few answer to tell.
async fn poll(claim: &Claim, command: Cmd) -> Result<Option<u64>> {
    let (servers, mut answers) = (claim.lock.servers.len(), ask_all(claim.clone(), command));
    let (mut heard, mut ayes) = (0, Vec::new());
    let mut next = answers.recv().await;
    while let Some(answer) = next {
        heard += 1;
        ayes.extend((answer > 0).then_some(answer));
        if ayes.len() > servers / 2 {
            break;
        }
        next = timeout(STRAGGLERS, answers.recv()).await.ok().flatten();
    }
    let electorate = if claim.is(BrokenSmallQuorum) { heard } else { servers };
    ensure!(heard > electorate / 2, "only {heard} servers answered");
    Ok(ayes.iter().copied().max().filter(|_| ayes.len() > electorate / 2))
}

/// Every server gets the command, even if the caller stops listening.
fn ask_all(claim: Claim, command: Cmd) -> mpsc::UnboundedReceiver<u64> {
    let (sender, answers) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let servers = claim.lock.servers.iter();
        let mut asks = FuturesUnordered::from_iter(servers.map(|it| it.ask(&claim.key, &command)));
        while let Some(answer) = asks.next().await {
            _ = answer.map(|answer| sender.send(answer));
        }
    });
    answers
}
