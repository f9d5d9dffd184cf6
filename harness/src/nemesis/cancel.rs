//! Callers that give up on an acquire.

use std::time::Duration;

use anyhow::Result;

use super::{Strike, traps};
use crate::network::Trick;

const PERIOD: Duration = Duration::from_millis(50);

pub(super) async fn acquires(strike: &Strike<'_>) -> Result<()> {
    let sessions =
        Vec::from_iter(strike.workers().iter().map(|&index| strike.rig.workers[index].session()));
    let cancel = || {
        strike.act_now(|| sessions.iter().for_each(|session| session.cancel_acquires(strike.key())))
    };
    let cancellations = || sessions.iter().map(|session| session.cancellations()).sum::<usize>();
    let (before, names) = (cancellations(), strike.workers_by_name());
    if let Some(key) = strike.key() {
        strike.announce(format!(
            "cancelled an acquire of key {key} by {names} after it ran, before the reply"
        ));
        let trap = traps::spring(strike, Trick::HoldReply).await?;
        cancel().await?;
        strike.await_moment(|| cancellations() > before).await;
        strike.prove(trap.lift() > 0, "the reply was held", traps::NOT_SPRUNG);
        strike.linger().await;
    } else {
        strike.announce(format!("cancelled the acquires of {names} every {PERIOD:?}"));
        while strike.linger_for(PERIOD).await {
            cancel().await?;
        }
    }
    let count = cancellations() - before;
    strike.prove(count > 0, format!("{count} acquires were cut short"), "no acquire was cut short");
    Ok(())
}
