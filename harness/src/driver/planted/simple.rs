//! The lock of the Redis manual: one string that names the owner.

use anyhow::Result;
use redis::cmd;

use super::claim::{Attempt, Claim, try_again_soon};
use crate::scenario::LockKind::{BrokenBlindDelete, BrokenTwoStep};

pub(super) const RENEW: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
    return redis.call('PEXPIRE', KEYS[1], ARGV[2])";
pub(super) const RELEASE: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
    return redis.call('DEL', KEYS[1])";

pub(super) async fn attempt(claim: &Claim) -> Result<Attempt> {
    let Claim { key, owner, .. } = claim;
    let granted = if claim.is(BrokenTwoStep) {
        claim.ask(cmd("SETNX").arg(key).arg(owner)).await?
            && claim.ask(cmd("PEXPIRE").arg(key).arg(claim.lease_ms())).await?
    } else {
        claim.ask(cmd("SET").arg(key).arg(owner).arg("NX").arg("PX").arg(claim.lease_ms())).await?
    };
    Ok(if granted { Attempt::Granted { token: None } } else { try_again_soon() })
}

pub(super) async fn release(claim: &Claim) -> Result<bool> {
    match claim.is(BrokenBlindDelete) {
        true => claim.ask(cmd("DEL").arg(&claim.key)).await,
        false => claim.ask(&claim.script(RELEASE, &[])).await,
    }
}
