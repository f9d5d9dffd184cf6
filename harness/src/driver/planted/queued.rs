//! A fair lock: the simple one, behind a list of waiters that each keep a key of their own alive.

use anyhow::Result;
use lockstorm_protocol::driver::WAITER_TIMEOUT;

use super::Bug;
use super::owner::{Attempt, Owner, try_again_soon};

/// ARGV[3]: the waiter timeout. ARGV[4]: 1 if the caller need not be first in line.
const ATTEMPT: &str = "
    local queue, owner = KEYS[2], ARGV[1]
    if not redis.call('SET', queue .. owner, 1, 'PX', ARGV[3], 'GET') then
        redis.call('RPUSH', queue, owner)
    end
    redis.call('PEXPIRE', queue, ARGV[3])
    local first = redis.call('LINDEX', queue, 0)
    while first and redis.call('EXISTS', queue .. first) == 0 do
        redis.call('LPOP', queue)
        first = redis.call('LINDEX', queue, 0)
    end
    local may_try = not first or first == owner or ARGV[4] == '1'
    if not (may_try and redis.call('SET', KEYS[1], owner, 'NX', 'PX', ARGV[2])) then return 0 end
    redis.call('LREM', queue, 0, owner)
    return redis.call('DEL', queue .. owner)";
const WITHDRAW: &str = "
    redis.call('LREM', KEYS[2], 0, ARGV[1])
    redis.call('DEL', KEYS[2] .. ARGV[1])";

pub(super) async fn attempt(owner: &Owner, is_newcomer: bool) -> Result<Attempt> {
    let may_pass = is_newcomer && owner.has(Bug::QueueJump);
    let arguments = (WAITER_TIMEOUT.as_millis() as u64, may_pass);
    let granted = owner.ask(owner.script(ATTEMPT, &["queue"]).arg(arguments)).await?;
    Ok(if granted { Attempt::Granted { token: None } } else { try_again_soon() })
}

pub(super) async fn withdraw(owner: &Owner) -> Result<()> {
    owner.ask(&owner.script(WITHDRAW, &["queue"])).await
}
