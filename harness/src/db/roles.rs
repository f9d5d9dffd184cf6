//! Notes every node's role in the history, at the start and at each change.

use std::sync::Arc;
use std::time::Duration;

use lockstorm_protocol::history::{Note, Role, RoleNote};

use super::Db;
use crate::process::Supervisor;
use crate::setup::Topology;
use crate::store::Recorder;

const INTERVAL: Duration = Duration::from_millis(50);

struct RoleWatch {
    db: Arc<Db>,
    recorder: Arc<Recorder>,
    node: usize,
    keys: Vec<String>,
    /// The latest answer, and when it was asked for.
    known: Option<(Role, u64)>,
}

/// Each node has a task of its own, so that a paused one hides no other's promotion.
pub async fn watch_roles(
    db: &Arc<Db>,
    recorder: &Arc<Recorder>,
    keys: &[String],
    supervisor: &Supervisor,
) {
    for node in 0..db.layout.data_nodes() {
        let shard = db.layout.shard_of(node);
        let keys = keys.iter().filter(|key| db.shards_of(key).contains(&shard)).cloned().collect();
        let (db, recorder) = (Arc::clone(db), Arc::clone(recorder));
        let mut watch = RoleWatch { db, recorder, node, keys, known: None };
        watch.poll().await;
        supervisor.spawn(async move {
            while watch.db.layout.replicas > 0 {
                tokio::time::sleep(INTERVAL).await;
                watch.poll().await;
            }
            Ok(())
        });
    }
}

impl RoleWatch {
    async fn poll(&mut self) {
        let node = &self.db.nodes[self.node];
        let asked = self.recorder.now();
        let Ok(state) = node.replication().await else { return };
        let role = if state.is_primary { Role::Primary } else { Role::Replica };
        // A Cluster's replica that has just restarted reports itself as a primary for a moment.
        if matches!((self.known, role), (Some((Role::Replica, _)), Role::Primary))
            && self.db.layout.topology == Topology::Cluster
            && !node
                .ask::<String>("CLUSTER NODES")
                .await
                .is_ok_and(|it| it.contains("myself,master"))
        {
            return;
        }
        let (was, since) = self.known.replace((role, asked)).unzip();
        if was != Some(role) {
            let (node, keys) = (node.name.clone(), self.keys.clone());
            self.recorder.note(&Note::Role(RoleNote { node, role, was, since, keys }));
        }
    }
}
