//! Servers that run out of memory for a moment, and evict all that their policy allows.

use std::time::Duration;

use anyhow::Result;

use super::Strike;
use super::victims::Loss;
use crate::cluster::{Node, SETTLE_LIMIT, eventually};
use crate::scenario::NO_EVICTION;

const PERIOD: Duration = Duration::from_millis(500);

pub(super) async fn fill(strike: &Strike<'_>) -> Result<()> {
    let policy = &strike.rig.scenario.production.eviction_policy(strike.fault.nemesis);
    let cluster = strike.rig.cluster;
    let mut evicted = 0;
    if strike.fault.is_aimed() {
        let node = &cluster.nodes[strike.server()];
        strike.corner_server(format!("filled {} under {policy}", node.name), Loss::Memory).await?;
        evicted = squeeze(strike, node, policy).await?;
        strike.linger().await;
    } else {
        strike.announce(format!("filled every server under {policy} every {PERIOD:?}"));
        while strike.linger_for(PERIOD).await {
            for node in &cluster.nodes[..cluster.layout.data_nodes()] {
                evicted += squeeze(strike, node, policy).await?;
            }
        }
    }
    let fate = if policy == NO_EVICTION { "writes were refused" } else { "keys were evicted" };
    strike.prove(evicted > 0, format!("{evicted} {fate}"), format!("no {fate}"));
    Ok(())
}

/// Returns how many keys went or, if none may go, how many writes were refused.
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
    let is_full = policy == NO_EVICTION && refuses_writes(node).await;
    let production = &strike.rig.scenario.production;
    let memory = production.get("maxmemory").unwrap_or(0u64);
    let usual = production.get("maxmemory-policy").unwrap_or(NO_EVICTION.to_owned());
    order(&format!("CONFIG SET maxmemory {memory} maxmemory-policy {usual}")).await?;
    Ok(count().await?.saturating_sub(before) + u64::from(is_full))
}

/// A script that declares no flags counts as a write, and needs no key of this node's.
async fn refuses_writes(node: &Node) -> bool {
    let refusal = node.ask::<()>("EVAL #!lua\nreturn 0").await.err();
    refusal.is_some_and(|error| format!("{error:#}").contains("OOM"))
}
