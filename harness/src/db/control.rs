//! What a fault can do to a node.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Db, MASTER_NAME, SETTLE_LIMIT};
use crate::poll::eventually;
use crate::process::Clock;
use crate::setup::Topology;

impl Db {
    pub async fn kill(&self, node: usize) -> Result<()> {
        self.network.set_down(node, true);
        self.hosts.kill(&self.specs[node]).await?;
        self.nodes[node].disconnect();
        Ok(())
    }

    /// Removes a dead node's data. It keeps its identity and its configuration.
    pub fn wipe(&self, node: usize) -> Result<()> {
        let home = &self.specs[node].home;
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
        self.hosts.set_paused(&self.specs[node], paused).await
    }

    /// It is `None` in a container, whose processes the harness may be unable to see.
    pub fn process_group(&self, node: usize) -> Option<i32> {
        self.hosts.process_group(&self.specs[node])
    }

    pub fn clock(&self, node: usize) -> Option<&Clock> {
        self.specs[node].clock.as_ref()
    }

    pub async fn set_failure_timeout(&self, timeout: Duration) -> Result<()> {
        let (first_detector, command) = match self.layout.topology {
            Topology::Cluster => (0, "CONFIG SET cluster-node-timeout".to_owned()),
            _ => (
                self.layout.data_nodes(),
                format!("SENTINEL SET {MASTER_NAME} down-after-milliseconds"),
            ),
        };
        let command = format!("{command} {}", timeout.as_millis());
        for detector in &self.nodes[first_detector..] {
            eventually(SETTLE_LIMIT, || detector.ask::<()>(&command)).await?;
        }
        Ok(())
    }
}
