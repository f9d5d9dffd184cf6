//! The commands that turn started nodes into a Cluster or a Sentinel group.

use std::collections::HashMap;

use anyhow::Result;

use super::node::Node;
use super::{SETTLE_LIMIT, eventually};
use crate::scenario::Topology;

const SLOTS: usize = 16384;

/// Returns the shard of each key.
pub(super) async fn form_cluster(
    nodes: &[Node],
    keys: Vec<String>,
) -> Result<HashMap<String, usize>> {
    let shards = Topology::Cluster.shards();
    let slots_per_shard = SLOTS.div_ceil(shards);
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
        let primary: String = nodes[Topology::Cluster.shard_of(index)].ask("CLUSTER MYID").await?;
        let replicate = format!("CLUSTER REPLICATE {primary}");
        eventually(SETTLE_LIMIT, || replica.ask::<()>(&replicate)).await?;
    }
    let mut shard_by_key = HashMap::new();
    for key in keys {
        let slot: usize = nodes[0].ask(&format!("CLUSTER KEYSLOT {key}")).await?;
        shard_by_key.insert(key, slot / slots_per_shard);
    }
    Ok(shard_by_key)
}

/// With the stock periods, a deposed primary takes 20 s to rejoin. They cannot be set in a file.
pub(super) async fn hasten_sentinel(sentinel: &Node) -> Result<()> {
    sentinel.ask("SENTINEL DEBUG info-period 500 publish-period 200 ping-period 200 ask-period 200 tilt-period 1000").await
}
