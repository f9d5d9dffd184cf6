//! Starts a topology of real Redis servers behind the proxy, and inspects them.

mod addresses;
mod binary;
mod config;
mod formation;
mod health;
mod local;
mod node;
mod roles;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

pub use binary::Binary;
pub use roles::RoleWatch;

use crate::network::Network;
use crate::scenario::{Scenario, Topology};
use crate::store::RunFolder;
use crate::supervisor::{Supervisor, log_tail};
use addresses::Subnet;
use node::Node;

pub const MASTER_NAME: &str = "lockstorm";
/// Far above the few seconds that starting or recovering takes, even on a busy machine.
const SETTLE_LIMIT: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(25);

pub struct Cluster {
    pub topology: Topology,
    nodes: Vec<Node>,
    /// Empty unless keys are spread over shards.
    shard_by_key: HashMap<String, usize>,
    _subnet: Subnet,
}

impl Cluster {
    pub async fn start(
        scenario: &Scenario,
        binary: &Binary,
        folder: &RunFolder,
        network: &Arc<Network>,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let topology = scenario.topology;
        let subnet = Subnet::reserve()?;
        let mut addresses = Vec::new();
        for node in 0..topology.nodes() {
            addresses.push(subnet.allocate(node, network).await?);
        }
        let backend = local::Local { binary, folder, supervisor };
        let launch = async |node: usize| {
            let name = topology.node_name(node);
            backend.launch(
                &name,
                &config::for_node(topology, node, &addresses),
                node >= topology.data_nodes(),
            )?;
            let log = folder.log(&name);
            let node = Node::at(name, &addresses[node])?;
            let answered = eventually(SETTLE_LIMIT, || node.ask::<()>("PING")).await;
            answered.with_context(|| format!("a server does not answer. {}", log_tail(&log)))?;
            anyhow::Ok(node)
        };

        let mut cluster =
            Self { topology, nodes: Vec::new(), shard_by_key: HashMap::new(), _subnet: subnet };
        for node in 0..topology.data_nodes() {
            cluster.nodes.push(launch(node).await?);
        }
        if topology == Topology::Cluster {
            cluster.shard_by_key =
                formation::form_cluster(&cluster.nodes, scenario.key_names()).await?;
        }
        // A Sentinel that starts before the replicas have synced takes long to learn of them.
        eventually(SETTLE_LIMIT, || cluster.check_replication()).await?;
        for node in topology.data_nodes()..topology.nodes() {
            let sentinel = launch(node).await?;
            formation::hasten_sentinel(&sentinel).await?;
            cluster.nodes.push(sentinel);
        }
        cluster.settle().await.context("Redis did not come up")?;
        Ok(cluster)
    }

    /// What a client is told to connect to.
    pub fn entry_points(&self) -> Vec<String> {
        let first =
            if self.topology == Topology::Sentinel { self.topology.data_nodes() } else { 0 };
        self.nodes[first..]
            .iter()
            .map(|node| format!("redis://{}:{}", node.ip, node.announced_port))
            .collect()
    }

    /// The shards that store `key`: one, or all of them if they are independent.
    pub fn shards_of(&self, key: &str) -> Vec<usize> {
        self.shard_by_key
            .get(key)
            .map_or_else(|| (0..self.topology.shards()).collect(), |&shard| vec![shard])
    }

    /// Waits until every shard has one primary with all its replicas, and every node agrees.
    pub async fn settle(&self) -> Result<()> {
        eventually(SETTLE_LIMIT, || self.check_whole()).await
    }

    /// Waits until `key` is free on its primaries and their replicas know it. Returns the primaries.
    pub async fn await_free(&self, key: &str, limit: Duration) -> Result<Vec<usize>> {
        eventually(limit, || self.check_free(key)).await
    }

    /// Waits until one of `primary`'s replicas has taken over, and returns it.
    pub async fn await_promotion(&self, primary: usize, limit: Duration) -> Result<usize> {
        eventually(limit, || self.check_promoted(primary)).await
    }
}

/// Polls until `check` succeeds. After `limit`, its last error is the result.
async fn eventually<T, F: Future<Output = Result<T>>>(
    limit: Duration,
    check: impl Fn() -> F,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(POLL).await,
            result => return result.with_context(|| format!("after {limit:?}")),
        }
    }
}
