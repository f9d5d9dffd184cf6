//! Notes how long the harness, each worker and each server are kept from the processor.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::driver::Capability;
use lockstorm_protocol::history::{Note, Overload};
use tokio::task::spawn_blocking;

use crate::db::Db;
use crate::process::run_queue::{self, RunQueueWaits};
use crate::setup::worker_name;
use crate::store::Recorder;
use crate::worker::Worker;

const INTERVAL: Duration = Duration::from_millis(500);
/// A shorter wait explains no violation, and would only lengthen the history.
const SHORTEST_NOTED: Duration = Duration::from_millis(25);

pub(super) struct OverloadMeter {
    db: Arc<Db>,
    workers: Vec<Arc<Worker>>,
    recorder: Arc<Recorder>,
    /// Listing every process takes long, so that is done only when a group is new or can grow.
    groups: HashMap<i32, Vec<i32>>,
    /// The harness's come first, then the workers', then the servers'.
    waits: Vec<RunQueueWaits>,
    since: Option<u64>,
}

impl OverloadMeter {
    pub(super) fn new(db: &Arc<Db>, workers: &[Arc<Worker>], recorder: &Arc<Recorder>) -> Self {
        let (db, workers, recorder) = (Arc::clone(db), workers.to_vec(), Arc::clone(recorder));
        Self { db, workers, recorder, groups: HashMap::new(), waits: Vec::new(), since: None }
    }

    pub(super) async fn run(mut self) -> Result<()> {
        loop {
            self = spawn_blocking(move || self.sampled()).await?;
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn sampled(mut self) -> Self {
        let workers = self.workers.iter().enumerate().map(|(index, worker)| {
            let name = Overload { worker: Some(worker_name(index)), ..Overload::default() };
            (name, worker.session().process_group())
        });
        let servers = (0..self.db.layout.data_nodes()).filter_map(|index| {
            let node = Some(self.db.nodes[index].name.clone());
            Some((Overload { node, ..Overload::default() }, self.db.process_group(index)?))
        });
        let children = Vec::from_iter(workers.chain(servers));
        let can_grow =
            self.workers.iter().any(|it| it.introduction.declares(Capability::OneClientAtATime));
        if can_grow || children.iter().any(|(_, group)| !self.groups.contains_key(group)) {
            self.groups = run_queue::groups();
        }
        let harness = [std::process::id().cast_signed()];
        let children = children
            .into_iter()
            .map(|(name, group)| (name, self.groups.get(&group).map_or(&[][..], Vec::as_slice)));
        let measured =
            Vec::from_iter([(Overload::default(), &harness[..])].into_iter().chain(children));
        self.waits.resize_with(measured.len(), RunQueueWaits::default);

        let mut notes = Vec::new();
        for ((name, processes), waits) in measured.into_iter().zip(&mut self.waits) {
            let wait = waits.longest_since_last(processes);
            if let Some(since) = self.since.filter(|_| wait >= SHORTEST_NOTED) {
                notes.push(Overload { since, duration: wait.as_nanos() as u64, ..name });
            }
        }
        notes.into_iter().for_each(|note| self.recorder.note(&Note::Overload(note)));
        self.since = Some(self.recorder.now());
        self
    }
}
