//! Starts a topology of real Redis servers behind the proxy, and inspects them.

mod config;
mod contents;
mod control;
mod evictions;
mod formation;
mod health;
mod keyspace;
mod naming;
mod node;
mod residue;
mod roles;
mod sentinels;
mod slots;

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use contents::{Contents, Entry};
pub use evictions::watch_evictions;
use futures_util::future::try_join_all;
use lockstorm_servers::launch::CONFIG;
use naming::Naming;
use node::Address;
pub use node::Node;
pub use residue::Residue;
pub use roles::watch_roles;
pub use slots::Migration;

use crate::backend::{Hosts, NodeSpec};
use crate::net::Network;
use crate::poll::eventually;
use crate::process::{Clock, log_tail};
use crate::setup::{Layout, Setup, Topology};
use crate::store::RunFolder;

pub const MASTER_NAME: &str = "lockstorm";
/// Starting or recovering takes a few seconds, so this is enough even on a busy machine.
pub const SETTLE_LIMIT: Duration = Duration::from_secs(45);

/// What a run's faults need of the servers from their start.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub append_only_file: bool,
    pub movable_clocks: bool,
    /// The Sentinels start as if they had seen some failovers.
    pub sentinel_epochs: bool,
}

pub struct Db {
    pub layout: Layout,
    pub nodes: Vec<Node>,
    specs: Vec<NodeSpec>,
    hosts: Hosts,
    network: Arc<Network>,
    /// How much longer than usual imported timeouts can make a recovery.
    pub slack: Duration,
    has_imported_sentinels: bool,
    /// It is `None` if the driver's keys were not found.
    naming: Option<Naming>,
    /// It is empty unless keys are spread over shards.
    shard_by_key: HashMap<String, usize>,
}

impl Db {
    pub async fn start(
        setup: &Setup,
        extras: Extras,
        hosts: Hosts,
        folder: &RunFolder,
        network: &Arc<Network>,
    ) -> Result<Self> {
        let layout = setup.layout();
        let (mut addresses, mut nodes, mut specs) = (Vec::new(), Vec::new(), Vec::new());
        for node in 0..layout.nodes() {
            addresses.push(Address::behind_proxy(hosts.place(node)?, node, network).await?);
        }
        for (node, &address) in addresses.iter().enumerate() {
            let name = layout.node_name(node);
            let (home, log) = (folder.node_home(&name), folder.log(&name));
            fs::create_dir_all(&home)
                .and_then(|()| {
                    fs::write(home.join(CONFIG), config::for_node(setup, extras, node, &addresses))
                })
                .with_context(|| format!("cannot prepare {}", home.display()))?;
            let is_sentinel = node >= layout.data_nodes();
            let jumps = !is_sentinel && extras.movable_clocks;
            let clock = jumps.then(|| Clock::install(&home)).transpose()?;
            nodes.push(Node::at(name.clone(), address)?);
            specs.push(NodeSpec { name, ip: address.real.ip(), home, log, is_sentinel, clock });
        }
        let mut db = Self {
            layout,
            nodes,
            specs,
            hosts,
            network: Arc::clone(network),
            slack: setup.slack(),
            has_imported_sentinels: setup.production.sentinel_conf.is_some(),
            naming: Some(Naming::default()),
            shard_by_key: HashMap::new(),
        };

        db.launch_all(0..layout.data_nodes()).await?;
        let formed = db.form(setup).await;
        formed.context("Redis did not come up")?;
        Ok(db)
    }

    async fn form(&mut self, setup: &Setup) -> Result<()> {
        if self.layout.topology == Topology::Cluster {
            formation::form_cluster(&self.nodes, self.layout).await?;
            self.locate(setup.key_names()).await?;
        }
        // A Sentinel that starts before the replicas have synced takes long to learn of them.
        eventually(SETTLE_LIMIT, || self.check_replication()).await?;
        self.launch_all(self.layout.sentinels()).await?;
        self.settle().await
    }

    async fn launch_all(&self, nodes: Range<usize>) -> Result<()> {
        // A replica that finds no primary waits a second before it tries again.
        let leaders = if self.layout.topology == Topology::Sentinel && nodes.start == 0 {
            1
        } else {
            nodes.end
        };
        for batch in [nodes.start..leaders, leaders..nodes.end] {
            try_join_all(batch.map(|node| self.launch(node))).await?;
        }
        Ok(())
    }

    async fn launch(&self, index: usize) -> Result<()> {
        let (node, spec) = (&self.nodes[index], &self.specs[index]);
        self.network.set_down(index, true);
        self.hosts.start(spec).await?;
        self.network.set_down(index, false);
        let answered = eventually(SETTLE_LIMIT, || node.ask::<()>("PING")).await;
        answered.with_context(|| format!("a server does not answer. {}", log_tail(&spec.log)))?;
        if spec.is_sentinel {
            formation::speed_up_sentinel(node, self.has_imported_sentinels).await?;
        }
        Ok(())
    }

    /// What a client is told to connect to.
    pub fn entry_points(&self) -> Vec<String> {
        let first =
            if self.layout.topology == Topology::Sentinel { self.layout.data_nodes() } else { 0 };
        self.nodes[first..]
            .iter()
            .map(|node| format!("redis://{}", node.address.announced))
            .collect()
    }

    /// The shards that store `key`: one, or all of them if they are independent.
    pub fn shards_of(&self, key: &str) -> Vec<usize> {
        self.shard_by_key
            .get(key)
            .map_or_else(|| (0..self.layout.shards()).collect(), |&shard| vec![shard])
    }

    /// Waits until every shard has one primary with all its replicas, and every node agrees.
    pub async fn settle(&self) -> Result<()> {
        eventually(SETTLE_LIMIT + self.slack, || self.check_healthy()).await
    }

    /// Waits until `key` is free on its primaries and their replicas know it. Returns the primaries.
    pub async fn await_free(&self, key: &str, limit: Duration) -> Result<Vec<usize>> {
        ensure!(
            self.knows_the_keys() || self.layout.topology != Topology::Cluster,
            "the driver's key was not found, so nobody knows which node stores it"
        );
        eventually(limit, || self.check_free(key)).await
    }

    /// Waits until `shard` has exactly one primary, and returns it.
    pub async fn await_primary(&self, shard: usize, limit: Duration) -> Result<usize> {
        eventually(limit, || self.sole_primary(shard)).await
    }

    /// Waits until one of `primary`'s replicas has taken over, and returns it.
    pub async fn await_promotion(&self, primary: usize, limit: Duration) -> Result<usize> {
        eventually(limit, || self.check_promoted(primary)).await
    }
}
