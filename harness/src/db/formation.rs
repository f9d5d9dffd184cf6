//! The commands that turn started nodes into a Cluster or a Sentinel group.

use anyhow::Result;
use lockstorm_servers::cluster;

use super::SETTLE_LIMIT;
use super::node::Node;
use crate::poll::eventually;
use crate::setup::Layout;

pub(super) async fn form_cluster(nodes: &[Node], layout: Layout) -> Result<()> {
    let shards = layout.shards();
    let announced =
        nodes.iter().map(|Node { address, .. }| (address.announced, address.announced_bus));
    for (node, command) in cluster::formation(&Vec::from_iter(announced), shards) {
        nodes[node].ask::<()>(&command).await?;
    }
    for (index, replica) in nodes.iter().enumerate().skip(shards) {
        let primary: String = nodes[layout.shard_of(index)].ask("CLUSTER MYID").await?;
        let replicate = format!("CLUSTER REPLICATE {primary}");
        eventually(SETTLE_LIMIT, || replica.ask::<()>(&replicate)).await?;
    }
    Ok(())
}

/// With the stock periods, a deposed primary takes 20 s to rejoin. They cannot be set in a file.
pub(super) async fn speed_up_sentinel(sentinel: &Node, is_imported: bool) -> Result<()> {
    // A short ping period also makes a failover give up on replicas sooner, and a production
    // Sentinel waits minutes before it tries again.
    let pings = if is_imported { "" } else { " ping-period 200" };
    let periods = "info-period 500 publish-period 200 ask-period 200 tilt-period 1000";
    sentinel.ask(&format!("SENTINEL DEBUG {periods}{pings}")).await
}
