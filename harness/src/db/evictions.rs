//! Notes when a server with a memory limit evicts keys, which it can do with no fault.

use std::sync::Arc;
use std::time::Duration;

use lockstorm_protocol::history::{Eviction, Note};

use super::Db;
use crate::process::Supervisor;
use crate::store::Recorder;

const INTERVAL: Duration = Duration::from_millis(250);

/// `policy` is the servers' `maxmemory-policy`.
pub fn watch_evictions(
    db: &Arc<Db>,
    policy: &str,
    recorder: &Arc<Recorder>,
    supervisor: &Supervisor,
) {
    let all_keys = policy.starts_with("allkeys");
    for node in 0..db.layout.data_nodes() {
        let (db, recorder) = (Arc::clone(db), Arc::clone(recorder));
        supervisor.spawn(async move {
            let (node, mut known, mut since) = (&db.nodes[node], 0, 0);
            loop {
                let asked = recorder.now();
                if let Ok(count) = node.info::<u64>("stats", "evicted_keys").await {
                    // A restart sets the count back.
                    if count != known && count > 0 {
                        let node = node.name.clone();
                        recorder.note(&Note::Evicted(Eviction { node, since, all_keys }));
                    }
                    (known, since) = (count, asked);
                }
                tokio::time::sleep(INTERVAL).await;
            }
        });
    }
}
