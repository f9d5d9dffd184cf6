//! What a driver must answer to a client that asks for a lock which another holds.

use anyhow::{Result, ensure};
use lockstorm_protocol::{BUSY, EventType};

use super::driver_process::Reply;
use super::findings::lock_bug;

/// Checks the answer to `rival`, who has asked for a lock that another holds.
pub(super) fn no_grant(answer: &Reply, rival: &str) -> Result<()> {
    match answer.kind {
        EventType::Ok => {
            Err(lock_bug(format!("the lock had two holders: {rival} got {}", answer.line)))
        }
        _ => Ok(()),
    }
}

/// The same, where the refusal must also be `busy`.
pub(super) fn busy(answer: &Reply, rival: &str) -> Result<()> {
    no_grant(answer, rival)?;
    ensure!(answer.is_refusal(BUSY), "to {rival}, it answered {}", answer.line);
    Ok(())
}
