//! Notes every node's role in the history, at the start and at each change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::Cluster;
use crate::store::{Note, Recorder, Role, RoleNote};

const INTERVAL: Duration = Duration::from_millis(50);

pub struct RoleWatch {
    cluster: Arc<Cluster>,
    recorder: Arc<Recorder>,
    keys_by_shard: Vec<Vec<String>>,
    known: Vec<Option<Role>>,
}

impl RoleWatch {
    pub async fn begin(cluster: Arc<Cluster>, recorder: Arc<Recorder>, keys: Vec<String>) -> Self {
        let mut keys_by_shard = vec![Vec::new(); cluster.topology.shards()];
        for key in keys {
            cluster
                .shards_of(&key)
                .into_iter()
                .for_each(|shard| keys_by_shard[shard].push(key.clone()));
        }
        let known = vec![None; cluster.topology.data_nodes()];
        let mut watch = Self { cluster, recorder, keys_by_shard, known };
        watch.look().await;
        watch
    }

    pub async fn run(mut self) -> Result<()> {
        while self.cluster.topology.replicas() > 0 {
            tokio::time::sleep(INTERVAL).await;
            self.look().await;
        }
        Ok(())
    }

    async fn look(&mut self) {
        for (index, (node, known)) in self.cluster.nodes.iter().zip(&mut self.known).enumerate() {
            let Ok(state) = node.replication().await else { continue };
            let role = if state.is_primary { Role::Primary } else { Role::Replica };
            let was = known.replace(role);
            if was != Some(role) {
                let keys = self.keys_by_shard[self.cluster.topology.shard_of(index)].clone();
                self.recorder.note(&Note::Role(RoleNote {
                    node: node.name.clone(),
                    role,
                    was,
                    keys,
                }));
            }
        }
    }
}
