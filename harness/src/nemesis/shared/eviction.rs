//! Servers that run out of memory for a moment, and evict all that their policy allows.

use std::time::Duration;

use anyhow::Result;

use super::ActiveFault;
use super::targets::Threat;
use crate::db::{Node, SETTLE_LIMIT};
use crate::poll::eventually;
use crate::setup::{NO_EVICTION, Setup};

const PERIOD: Duration = Duration::from_millis(500);

/// An imported policy replaces the fault's `own`.
pub fn policy(setup: &Setup, own: &str) -> String {
    setup.production.eviction_policy().unwrap_or_else(|| own.to_owned())
}

pub async fn fill(fault: &ActiveFault<'_>, own_policy: &str) -> Result<()> {
    let policy = &policy(fault.system.setup, own_policy);
    let db = fault.system.db;
    let mut evicted = 0;
    if fault.plan.is_aimed() {
        let node = &db.nodes[fault.server()];
        fault
            .await_fragile_grant(format!("filled {} under {policy}", node.name), Threat::Forgetting)
            .await?;
        evicted = fault.apply(fill_one(fault, node, policy)).await?;
        fault.await_heal().await;
    } else {
        fault.announce(format!("filled every server under {policy} every {PERIOD:?}"));
        while fault.stays_for(PERIOD).await {
            for node in &db.nodes[..db.layout.data_nodes()] {
                evicted += fault.apply(fill_one(fault, node, policy)).await?;
            }
        }
    }
    let result = if policy == NO_EVICTION { "writes were refused" } else { "keys were evicted" };
    fault.prove(evicted > 0, format!("{evicted} {result}"), format!("no {result}"));
    Ok(())
}

/// Returns how many keys went or, if none may go, how many writes were refused.
async fn fill_one(fault: &ActiveFault<'_>, node: &Node, policy: &str) -> Result<u64> {
    let count = || eventually(SETTLE_LIMIT, || node.info::<u64>("stats", "evicted_keys"));
    let order =
        async |command: &str| fault.act(eventually(SETTLE_LIMIT, || node.ask(command))).await;
    let before = count().await?;
    // With its usual tenacity, Redis would stop evicting after half a millisecond.
    order(&format!(
        "CONFIG SET maxmemory-eviction-tenacity 100 maxmemory-policy {policy} maxmemory 1"
    ))
    .await?;
    let is_full = policy == NO_EVICTION && refuses_writes(node).await;
    let production = &fault.system.setup.production;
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
