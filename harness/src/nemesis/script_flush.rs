//! Servers that forget their scripts.

use std::time::Duration;

use anyhow::Result;

use super::Strike;
use crate::cluster::Node;

const PERIOD: Duration = Duration::from_millis(250);

pub(super) async fn flush(strike: &Strike<'_>) -> Result<()> {
    let cluster = strike.rig.cluster;
    strike.await_go().await;
    let holder = strike.key().map(|key| format!(" as {} held key {key}", strike.workers_by_name()));
    strike.announce(format!(
        "flushed the servers' scripts every {PERIOD:?}{}",
        holder.unwrap_or_default()
    ));
    let (mut flushed, mut goes_on) = (0, true);
    while goes_on {
        for node in &cluster.nodes[..cluster.layout.data_nodes()] {
            flushed += flush_one(strike, node).await.unwrap_or(0);
        }
        goes_on = strike.linger_for(PERIOD).await;
    }
    strike.prove(
        flushed > 0,
        format!("{flushed} cached scripts were flushed"),
        "no client's script was flushed",
    );
    Ok(())
}

/// Clients load their scripts again at once, so a script of our own shows that the flush worked.
async fn flush_one(strike: &Strike<'_>, node: &Node) -> Result<u64> {
    let cached = node.fact("memory", "number_of_cached_scripts").await?;
    let witness: String = node.ask("SCRIPT LOAD return").await?;
    strike.act(node.ask("SCRIPT FLUSH")).await?;
    let [survives]: [bool; 1] = node.ask(&format!("SCRIPT EXISTS {witness}")).await?;
    Ok(if survives { 0 } else { cached })
}
