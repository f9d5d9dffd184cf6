//! A reentrant lock: a hash from the owner to its depth, and a message at each release.

use std::time::Duration;

use anyhow::Result;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use redis::aio::PubSub;
use tokio::time::{sleep, timeout};

use super::Bug;
use super::owner::{Attempt, Owner, Release};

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
fn change(owner: &Owner, depth: u64, by: i64) -> (&'static str, i64) {
    if owner.has(Bug::DoubleCount) { ("HINCRBY", by) } else { ("HSET", depth as i64) }
}

pub(super) async fn enter(owner: &Owner, depth: u64) -> Result<Attempt> {
    let remaining: Option<u64> =
        owner.ask(owner.script(ENTER, &[]).arg(change(owner, depth, 1))).await?;
    Ok(match remaining.map(Duration::from_millis) {
        None => Attempt::Granted { token: None },
        Some(remaining) if owner.has(Bug::LostWakeup) => Attempt::Busy(remaining),
        Some(remaining) => Attempt::Busy(remaining.min(POLL)),
    })
}

pub(super) async fn leave(owner: &Owner, depth: u64) -> Result<Release> {
    let depth = if owner.has(Bug::FlatReentry) { 0 } else { depth };
    let left: Option<u64> =
        owner.ask(owner.script(LEAVE, &[]).arg(change(owner, depth, -1))).await?;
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
    pub(super) async fn sleep(&mut self, owner: &Owner, pause: Duration) {
        if self.0.is_none() {
            self.0 = timeout(POLL, subscribe(owner)).await.ok().and_then(Result::ok);
            // The release may have come before the subscription did.
            if self.0.is_some() && !owner.has(Bug::LostWakeup) {
                return;
            }
        }
        let Some(subscriber) = &mut self.0 else { return sleep(pause.min(POLL / 20)).await };
        let heard = timeout(pause, subscriber.on_message().next()).await;
        if matches!(heard, Ok(None)) {
            self.0 = None;
        }
    }

    pub(super) async fn close(self, owner: Owner) {
        let Some(mut subscriber) = self.0 else { return };
        if matches!(timeout(POLL, subscriber.unsubscribe(channel(&owner))).await, Ok(Ok(()))) {
            while subscriber.on_message().next().now_or_never().flatten().is_some() {}
            owner.lock.subscribers.lock().push(subscriber);
        }
    }
}

async fn subscribe(owner: &Owner) -> Result<PubSub> {
    let idle = owner.lock.subscribers.lock().pop();
    let mut subscriber = match idle {
        Some(subscriber) => subscriber,
        None => owner.lock.servers[0].subscriber(&owner.key).await?,
    };
    subscriber.subscribe(channel(owner)).await?;
    Ok(subscriber)
}

fn channel(owner: &Owner) -> String {
    format!("released:{{{}}}", owner.key)
}
