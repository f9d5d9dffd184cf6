//! What a fault can do to a node.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Db, MASTER_NAME, SETTLE_LIMIT};
use crate::poll::eventually;
use crate::process::Clock;
use crate::setup::Topology;
use crate::store::RunFolder;

const REPOINT_LIMIT: Duration = Duration::from_millis(1500);

impl Db {
    pub async fn kill(&self, node: usize) -> Result<()> {
        self.network.set_down(node, true);
        self.hosts.kill(&self.specs[node]).await?;
        self.nodes[node].disconnect();
        Ok(())
    }

    /// Has the other replicas of `old_primary` follow its successor. Sentinel does that at once for
    /// those that it reaches in time, and for the rest only after its `failover-timeout`.
    pub async fn repoint_replicas(&self, old_primary: usize) -> Result<()> {
        let successor = self.check_promoted(old_primary).await?;
        let address = self.nodes[successor].address;
        for replica in self.layout.siblings(old_primary).filter(|&replica| replica != successor) {
            let replica = &self.nodes[replica];
            let follows = async || {
                ensure!(replica.replication().await?.follows == Some(address.announced));
                Ok(())
            };
            if eventually(REPOINT_LIMIT, &follows).await.is_err() {
                replica.ask::<()>(&format!("REPLICAOF {}", address.words())).await?;
            }
        }
        Ok(())
    }

    pub fn wipe(&self, node: usize) -> Result<()> {
        RunFolder::wipe(&self.specs[node].home)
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
