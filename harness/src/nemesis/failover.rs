//! A failover that an operator orders, with every node alive.

use std::time::Duration;

use anyhow::Result;

use super::Strike;
use super::victims::Loss;
use crate::cluster::{MASTER_NAME, SETTLE_LIMIT, eventually};
use crate::scenario::Topology;

/// A split Sentinel election takes about 7 s.
const PROMOTION_LIMIT: Duration = Duration::from_secs(20);

pub(super) async fn order(strike: &Strike<'_>) -> Result<()> {
    let cluster = strike.rig.cluster;
    let (layout, shard) = (cluster.layout, cluster.layout.shard_of(strike.server()));
    let primary = cluster.await_primary(shard, SETTLE_LIMIT).await?;
    let (recipient, command) = match layout.siblings(primary).next() {
        // Without FORCE, the replica first catches up, and the primary's clients wait for that.
        Some(replica) if layout.topology == Topology::Cluster => (
            replica,
            format!("CLUSTER FAILOVER{}", if strike.fault.is_aimed() { " FORCE" } else { "" }),
        ),
        _ => (layout.data_nodes(), format!("SENTINEL FAILOVER {MASTER_NAME}")),
    };
    let deed = format!("deposed {} by `{command}`", cluster.nodes[primary].name);
    strike.corner_server(deed, Loss::Failover).await?;
    let order = eventually(PROMOTION_LIMIT, || cluster.nodes[recipient].ask::<()>(&command));
    match strike.act(order).await {
        Ok(()) => prove_replaced(strike, primary).await,
        Err(refusal) => strike.find(Err(refusal)),
    }
    // Until the old primary steps down, its clients have no cause to look for another.
    _ = cluster.await_primary(shard, PROMOTION_LIMIT + cluster.slack).await;
    strike.linger().await;
    Ok(())
}

pub(super) async fn prove_replaced(strike: &Strike<'_>, primary: usize) {
    let cluster = strike.rig.cluster;
    let successor = cluster.await_promotion(primary, PROMOTION_LIMIT + cluster.slack).await;
    let name = |node: usize| &cluster.nodes[node].name;
    strike
        .find(successor.map(|successor| format!("{} replaced {}", name(successor), name(primary))));
}
