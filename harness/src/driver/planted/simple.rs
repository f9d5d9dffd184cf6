//! The lock of the Redis manual: one string that names the owner.

use anyhow::Result;
use redis::cmd;

use super::Bug;
use super::owner::{Attempt, Owner, try_again_soon};

pub(super) const RENEW: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
    return redis.call('PEXPIRE', KEYS[1], ARGV[2])";
pub(super) const RELEASE: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
    return redis.call('DEL', KEYS[1])";

pub(super) async fn attempt(owner: &Owner) -> Result<Attempt> {
    let Owner { key, id, .. } = owner;
    let granted = if owner.has(Bug::TwoStep) {
        owner.ask(cmd("SETNX").arg(key).arg(id)).await?
            && owner.ask(cmd("PEXPIRE").arg(key).arg(owner.lease_ms())).await?
    } else {
        owner.ask(cmd("SET").arg(key).arg(id).arg("NX").arg("PX").arg(owner.lease_ms())).await?
    };
    Ok(if granted { Attempt::Granted { token: None } } else { try_again_soon() })
}

pub(super) async fn release(owner: &Owner) -> Result<bool> {
    match owner.has(Bug::BlindDelete) {
        true => owner.ask(cmd("DEL").arg(&owner.key)).await,
        false => owner.ask(&owner.script(RELEASE, &[])).await,
    }
}
