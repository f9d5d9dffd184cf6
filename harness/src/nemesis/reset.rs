//! Connections that end with a TCP reset.

use std::time::Duration;

use anyhow::Result;

use super::{Strike, traps};
use crate::network::Trick;

const PERIOD: Duration = Duration::from_millis(250);

pub(super) async fn connections(strike: &Strike<'_>) -> Result<()> {
    let names = strike.workers_by_name();
    if let Some(key) = strike.key() {
        strike.announce(format!(
            "reset {names} after its acquire of key {key} ran, before the reply"
        ));
        let trap = traps::spring(strike, Trick::ResetOnReply).await?;
        strike.linger().await;
        strike.prove(trap.lift() > 0, "a reset came in place of the reply", traps::NOT_SPRUNG);
        return Ok(());
    }
    let before = strike.rig.network.resets();
    strike.announce(format!("reset the connections of {names} every {PERIOD:?}"));
    once(strike).await?;
    while strike.linger_for(PERIOD).await {
        once(strike).await?;
    }
    let resets = strike.rig.network.resets() - before;
    strike.prove(resets > 0, format!("{resets} connections were reset"), "no connection was reset");
    Ok(())
}

pub(super) async fn once(strike: &Strike<'_>) -> Result<()> {
    strike
        .act_now(|| strike.workers().iter().for_each(|&worker| strike.rig.network.reset(worker)))
        .await
}
