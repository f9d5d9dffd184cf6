//! Servers that run out of memory for a moment, and evict all that their policy allows.

use std::time::Duration;

use anyhow::Result;

use super::Strike;
use super::victims::Loss;
use crate::cluster::{Node, SETTLE_LIMIT, eventually};

const PERIOD: Duration = Duration::from_millis(500);

pub(super) async fn under(strike: &Strike<'_>, policy: &str) -> Result<()> {
    let cluster = strike.rig.cluster;
    let mut evicted = 0;
    if strike.fault.is_aimed() {
        let node = &cluster.nodes[strike.server()];
        strike
            .corner_server(format!("made {} evict under {policy}", node.name), Loss::Memory)
            .await?;
        evicted = squeeze(strike, node, policy).await?;
        strike.linger().await;
    } else {
        strike.announce(format!("made every server evict under {policy} every {PERIOD:?}"));
        while strike.linger_for(PERIOD).await {
            for node in &cluster.nodes[..cluster.topology.data_nodes()] {
                evicted += squeeze(strike, node, policy).await?;
            }
        }
    }
    strike.prove(evicted > 0, format!("{evicted} keys were evicted"), "no key was evicted");
    Ok(())
}

/// Returns how many keys went.
async fn squeeze(strike: &Strike<'_>, node: &Node, policy: &str) -> Result<u64> {
    let count = || eventually(SETTLE_LIMIT, || node.fact::<u64>("stats", "evicted_keys"));
    let order =
        async |command: &str| strike.act(eventually(SETTLE_LIMIT, || node.ask(command))).await;
    let before = count().await?;
    // With its usual tenacity, Redis would stop evicting after half a millisecond.
    order(&format!(
        "CONFIG SET maxmemory-eviction-tenacity 100 maxmemory-policy {policy} maxmemory 1"
    ))
    .await?;
    order("CONFIG SET maxmemory 0 maxmemory-policy noeviction").await?;
    Ok(count().await?.saturating_sub(before))
}
