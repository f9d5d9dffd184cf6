//! What a fault can do to a node.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Cluster, MASTER_NAME, SETTLE_LIMIT, eventually};
use crate::clock::Clock;
use crate::scenario::Topology;

impl Cluster {
    pub async fn kill(&self, node: usize) -> Result<()> {
        self.network.set_down(node, true);
        self.hosts.kill(&self.launches[node]).await?;
        self.nodes[node].disconnect();
        Ok(())
    }

    /// Removes a dead node's data. It keeps its identity and its configuration.
    pub fn wipe(&self, node: usize) -> Result<()> {
        let home = &self.launches[node].home;
        let (snapshot, log) = (home.join("dump.rdb"), home.join("appendonlydir"));
        let removed = if snapshot.exists() { fs::remove_file(snapshot) } else { Ok(()) };
        removed
            .and_then(|()| if log.exists() { fs::remove_dir_all(log) } else { Ok(()) })
            .with_context(|| format!("cannot empty {}", home.display()))
    }

    /// Returns once it answers.
    pub async fn restart(&self, node: usize) -> Result<()> {
        self.launch(node).await
    }

    pub async fn set_paused(&self, node: usize, paused: bool) -> Result<()> {
        self.hosts.set_paused(&self.launches[node], paused).await
    }

    pub fn clock(&self, node: usize) -> Option<&Clock> {
        self.launches[node].clock.as_ref()
    }

    pub async fn set_failure_timeout(&self, timeout: Duration) -> Result<()> {
        let (judges, command) = match self.layout.topology {
            Topology::Cluster => (0, "CONFIG SET cluster-node-timeout".to_owned()),
            _ => (
                self.layout.data_nodes(),
                format!("SENTINEL SET {MASTER_NAME} down-after-milliseconds"),
            ),
        };
        let command = format!("{command} {}", timeout.as_millis());
        for judge in &self.nodes[judges..] {
            eventually(SETTLE_LIMIT, || judge.ask::<()>(&command)).await?;
        }
        Ok(())
    }
}
