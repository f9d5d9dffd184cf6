//! Faults that the proxy aims at one kind of command.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::ActiveFault;
use crate::net::{Trap, TrapAction};

pub const NOT_SPRUNG: &str = "no such command came";
/// How long a random fault leaves each trap set.
const PERIOD: Duration = Duration::from_millis(1500);

/// Keeps traps set until the heal, and returns how often one sprang.
pub async fn keep_set(fault: &ActiveFault<'_>, action: TrapAction) -> Result<usize> {
    if fault.plan.is_aimed() {
        let trap = spring(fault, action).await?;
        fault.await_heal().await;
        return Ok(trap.lift());
    }
    let (mut count, mut goes_on) = (0, true);
    while goes_on {
        let trap = set(fault, action).await?;
        // Under steady contention a client stays subscribed.
        if action == TrapAction::HoldSubscribe {
            fault.reset_targets().await?;
        }
        goes_on = fault.stays_for(PERIOD).await;
        count += trap.lift();
    }
    Ok(count)
}

async fn set(fault: &ActiveFault<'_>, action: TrapAction) -> Result<Arc<Trap>> {
    let stored = fault.key().map(|key| fault.system.db.stored_name(key));
    let key = if action == TrapAction::HoldSubscribe { fault.key() } else { stored.as_deref() };
    let trap = Trap::new(action, fault.workers(), key);
    fault.act_now(|| fault.system.network.set_trap(&trap)).await?;
    Ok(trap)
}

/// Sets a trap for the client that the fault is aimed at, and waits for its command.
pub async fn spring(fault: &ActiveFault<'_>, action: TrapAction) -> Result<Arc<Trap>> {
    let trap = set(fault, action).await?;
    fault.await_target().await;
    _ = timeout(fault.duration.max(PERIOD * 2), trap.sprung()).await;
    Ok(trap)
}
