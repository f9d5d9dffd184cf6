//! Faults that the proxy aims at one kind of command.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::{Strike, reset};
use crate::network::{Trap, Trick};

pub(super) const NOT_SPRUNG: &str = "no such command came";
/// How long a random fault leaves each trap set.
const PERIOD: Duration = Duration::from_millis(1500);

pub(super) async fn drop_reply(strike: &Strike<'_>) -> Result<()> {
    let names = strike.workers_by_name();
    strike.announce(match strike.key() {
        Some(key) => format!("let an acquire of key {key} by {names} run, and never answered it"),
        None => format!("let commands of {names} run, and never answered them"),
    });
    let count = keep_trapping(strike, Trick::DropReply).await?;
    strike.prove(count > 0, format!("replies were dropped on {count} connections"), NOT_SPRUNG);
    Ok(())
}

pub(super) async fn delay_subscribe(strike: &Strike<'_>) -> Result<()> {
    let names = strike.workers_by_name();
    strike.announce(match strike.key() {
        Some(key) => format!("held back the subscription of {names} until key {key} was released"),
        None => format!("made {names} subscribe anew, and held the subscriptions back"),
    });
    let count = keep_trapping(strike, Trick::HoldSubscribe).await?;
    strike.prove(count > 0, format!("subscriptions were held on {count} connections"), NOT_SPRUNG);
    Ok(())
}

/// Returns how often a trap sprang.
async fn keep_trapping(strike: &Strike<'_>, trick: Trick) -> Result<usize> {
    if strike.fault.is_aimed() {
        let trap = spring(strike, trick).await?;
        strike.linger().await;
        return Ok(trap.lift());
    }
    let (mut count, mut goes_on) = (0, true);
    while goes_on {
        let trap = set(strike, trick).await?;
        // Under steady contention a client stays subscribed.
        if trick == Trick::HoldSubscribe {
            reset::once(strike).await?;
        }
        goes_on = strike.linger_for(PERIOD).await;
        count += trap.lift();
    }
    Ok(count)
}

async fn set(strike: &Strike<'_>, trick: Trick) -> Result<Arc<Trap>> {
    let stored = strike.key().map(|key| strike.rig.cluster.stored_name(key));
    let key = if trick == Trick::HoldSubscribe { strike.key() } else { stored.as_deref() };
    let trap = Trap::new(trick, strike.workers(), key);
    strike.act_now(|| strike.rig.network.set_trap(&trap)).await?;
    Ok(trap)
}

/// Sets a trap for the client that the fault is aimed at, and gives it time to walk in.
pub(super) async fn spring(strike: &Strike<'_>, trick: Trick) -> Result<Arc<Trap>> {
    let trap = set(strike, trick).await?;
    strike.await_go().await;
    _ = timeout(strike.duration.max(PERIOD * 2), trap.sprung()).await;
    Ok(trap)
}
