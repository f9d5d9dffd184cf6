//! A reentrant lock: a hash from the owner to its depth, and a message at each release.

use std::time::Duration;

use anyhow::Result;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use redis::aio::PubSub;
use tokio::time::{sleep, timeout};

use super::claim::{Attempt, Claim, Release};
use crate::scenario::LockKind::{BrokenDoubleCount, BrokenFlatReentry, BrokenLostWakeup};

const POLL: Duration = Duration::from_secs(1);

/// ARGV[3] and ARGV[4]: the command that changes the depth, and its number.
const ENTER: &str = "
    local remaining = redis.call('PTTL', KEYS[1])
    if remaining ~= -2 and not redis.call('HGET', KEYS[1], ARGV[1]) then return remaining end
    redis.call(ARGV[3], KEYS[1], ARGV[1], ARGV[4])
    redis.call('PEXPIRE', KEYS[1], ARGV[2])
    return false";
const LEAVE: &str = "
    if not redis.call('HGET', KEYS[1], ARGV[1]) then return false end
    redis.call(ARGV[3], KEYS[1], ARGV[1], ARGV[4])
    local depth = tonumber(redis.call('HGET', KEYS[1], ARGV[1]))
    if depth == 0 then
        redis.call('DEL', KEYS[1])
        redis.call('PUBLISH', 'released:{' .. KEYS[1] .. '}', '')
    end
    return depth";
pub(super) const RENEW: &str = "
    if not redis.call('HGET', KEYS[1], ARGV[1]) then return 0 end
    return redis.call('PEXPIRE', KEYS[1], ARGV[2])";

/// Setting the depth is safe to repeat. Adding to it is not.
fn change(claim: &Claim, depth: u64, by: i64) -> (&'static str, i64) {
    if claim.is(BrokenDoubleCount) { ("HINCRBY", by) } else { ("HSET", depth as i64) }
}

pub(super) async fn enter(claim: &Claim, depth: u64) -> Result<Attempt> {
    let remaining: Option<u64> =
        claim.ask(claim.script(ENTER, &[]).arg(change(claim, depth, 1))).await?;
    Ok(match remaining.map(Duration::from_millis) {
        None => Attempt::Granted { token: None },
        Some(remaining) if claim.is(BrokenLostWakeup) => Attempt::Busy(remaining),
        Some(remaining) => Attempt::Busy(remaining.min(POLL)),
    })
}

pub(super) async fn leave(claim: &Claim, depth: u64) -> Result<Release> {
    let depth = if claim.is(BrokenFlatReentry) { 0 } else { depth };
    let left: Option<u64> =
        claim.ask(claim.script(LEAVE, &[]).arg(change(claim, depth, -1))).await?;
    Ok(match left {
        None => Release::NotOwner,
        Some(0) => Release::Freed,
        Some(_) => Release::StillHeld,
    })
}

/// Connections that no waiter is using.
pub(super) type Subscribers = Mutex<Vec<PubSub>>;

/// One waiter's subscription.
#[derive(Default)]
pub(super) struct Listener(Option<PubSub>);

impl Listener {
    /// Returns when another attempt is due.
    pub(super) async fn sleep(&mut self, claim: &Claim, pause: Duration) {
        if self.0.is_none() {
            self.0 = timeout(POLL, subscribe(claim)).await.ok().and_then(Result::ok);
            // The release may have come before the subscription did.
            if self.0.is_some() && !claim.is(BrokenLostWakeup) {
                return;
            }
        }
        let Some(subscriber) = &mut self.0 else { return sleep(pause.min(POLL / 20)).await };
        let heard = timeout(pause, subscriber.on_message().next()).await;
        if matches!(heard, Ok(None)) {
            self.0 = None;
        }
    }

    pub(super) async fn close(self, claim: Claim) {
        let Some(mut subscriber) = self.0 else { return };
        if matches!(timeout(POLL, subscriber.unsubscribe(channel(&claim))).await, Ok(Ok(()))) {
            while subscriber.on_message().next().now_or_never().flatten().is_some() {}
            claim.lock.subscribers.lock().push(subscriber);
        }
    }
}

async fn subscribe(claim: &Claim) -> Result<PubSub> {
    let idle = claim.lock.subscribers.lock().pop();
    let mut subscriber = match idle {
        Some(subscriber) => subscriber,
        None => claim.lock.servers[0].subscriber(&claim.key).await?,
    };
    subscriber.subscribe(channel(claim)).await?;
    Ok(subscriber)
}

fn channel(claim: &Claim) -> String {
    format!("released:{{{}}}", claim.key)
}
