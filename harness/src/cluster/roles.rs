//! Notes every node's role in the history, at the start and at each change.

use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use crate::store::{Note, Recorder, Role, RoleNote};
use crate::supervisor::Supervisor;

const INTERVAL: Duration = Duration::from_millis(50);

struct RoleWatch {
    cluster: Arc<Cluster>,
    recorder: Arc<Recorder>,
    node: usize,
    keys: Vec<String>,
    known: Option<Role>,
}

/// Each node has a task of its own, so that a paused one hides no other's promotion.
pub async fn watch_roles(
    cluster: &Arc<Cluster>,
    recorder: &Arc<Recorder>,
    keys: &[String],
    supervisor: &Supervisor,
) {
    for node in 0..cluster.layout.data_nodes() {
        let shard = cluster.layout.shard_of(node);
        let keys =
            keys.iter().filter(|key| cluster.shards_of(key).contains(&shard)).cloned().collect();
        let (cluster, recorder) = (Arc::clone(cluster), Arc::clone(recorder));
        let mut watch = RoleWatch { cluster, recorder, node, keys, known: None };
        watch.look().await;
        supervisor.spawn(async move {
            while watch.cluster.layout.replicas > 0 {
                tokio::time::sleep(INTERVAL).await;
                watch.look().await;
            }
            Ok(())
        });
    }
}

impl RoleWatch {
    async fn look(&mut self) {
        let node = &self.cluster.nodes[self.node];
        let Ok(state) = node.replication().await else { return };
        let role = if state.is_primary { Role::Primary } else { Role::Replica };
        let was = self.known.replace(role);
        if was != Some(role) {
            let (node, keys) = (node.name.clone(), self.keys.clone());
            self.recorder.note(&Note::Role(RoleNote { node, role, was, keys }));
        }
    }
}
