//! The commands that turn started nodes into a Cluster or a Sentinel group.

use anyhow::Result;

use super::node::Node;
use super::{SETTLE_LIMIT, eventually};
use crate::scenario::Layout;

const SLOTS: usize = 16384;

pub(super) async fn form_cluster(nodes: &[Node], layout: Layout) -> Result<()> {
    let (shards, slots_per_shard) = (layout.shards(), slots_per_shard(layout));
    for (index, node) in nodes.iter().enumerate() {
        // Distinct epochs spare the nodes a slow round of resolving collisions.
        node.ask::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1)).await?;
        if index < shards {
            let (first, end) = (index * slots_per_shard, SLOTS.min((index + 1) * slots_per_shard));
            node.ask::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1)).await?;
        }
    }
    for (index, node) in nodes.iter().enumerate() {
        for Node { address, .. } in &nodes[..index] {
            node.ask::<()>(&format!("CLUSTER MEET {} {}", address.words(), address.announced_bus))
                .await?;
        }
    }
    for (index, replica) in nodes.iter().enumerate().skip(shards) {
        let primary: String = nodes[layout.shard_of(index)].ask("CLUSTER MYID").await?;
        let replicate = format!("CLUSTER REPLICATE {primary}");
        eventually(SETTLE_LIMIT, || replica.ask::<()>(&replicate)).await?;
    }
    Ok(())
}

pub(super) fn slots_per_shard(layout: Layout) -> usize {
    SLOTS.div_ceil(layout.shards())
}

/// With the stock periods, a deposed primary takes 20 s to rejoin. They cannot be set in a file.
pub(super) async fn hasten_sentinel(sentinel: &Node, is_imported: bool) -> Result<()> {
    // A short ping period also makes a failover give up on replicas sooner, and a production
    // Sentinel waits minutes before it tries again.
    let pings = if is_imported { "" } else { " ping-period 200" };
    let periods = "info-period 500 publish-period 200 ask-period 200 tilt-period 1000";
    sentinel.ask(&format!("SENTINEL DEBUG {periods}{pings}")).await
}
