//! Feeds the ledger from each server's monitor, and stores the holds that are final.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::sleep;

use super::ledger::{Call, Claim, Ledger};
use crate::db::Db;
use crate::net::{KeyName, Monitor, Network, Sighting};
use crate::process::Supervisor;
use crate::setup::Setup;
use crate::store::{AppHold, Ending, HoldsWriter, Recorder, RunFolder};

const MOST_KEYS: usize = 100_000;
const RECONNECT: Duration = Duration::from_millis(10);
const PERIOD: Duration = Duration::from_millis(250);
/// By then a key's deletion has come through the monitor, if there was one.
const LAG: Duration = Duration::from_millis(100);
const MOST_LOOKED_FOR: usize = 100;

pub struct Watch {
    pub ledger: Arc<Mutex<Ledger>>,
    keys: String,
    key_name: KeyName,
    /// In nanoseconds.
    lease: u64,
    db: Arc<Db>,
    network: Arc<Network>,
    recorder: Arc<Recorder>,
    writer: Mutex<HoldsWriter>,
}

/// What one monitor has shown of the command that its server is running.
#[derive(Default)]
struct Running {
    call: Option<Call>,
    /// The keys that it made, each with its database, and those that it deleted.
    changes: Vec<(Vec<u8>, Option<u32>)>,
}

impl Watch {
    /// Returns once every server is watched.
    pub async fn start(
        setup: &Setup,
        keys: &str,
        (db, network, recorder): (&Arc<Db>, &Arc<Network>, &Arc<Recorder>),
        folder: &RunFolder,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>> {
        let watch = Arc::new(Self {
            ledger: Arc::new(Mutex::new(Ledger::new(setup))),
            keys: keys.to_owned(),
            key_name: KeyName::new(keys),
            lease: setup.knobs.lease.as_nanos() as u64,
            db: Arc::clone(db),
            network: Arc::clone(network),
            recorder: Arc::clone(recorder),
            writer: Mutex::new(HoldsWriter::create(folder)?),
        });
        for (index, node) in db.nodes[..db.layout.data_nodes()].iter().enumerate() {
            let monitor =
                node.monitor(keys).await.with_context(|| format!("cannot watch {}", node.name))?;
            supervisor.spawn(Arc::clone(&watch).follow(index, monitor));
            supervisor.spawn(Arc::clone(&watch).look_for_lost_keys(index));
        }
        supervisor.spawn(Arc::clone(&watch).keep_storing());
        Ok(watch)
    }

    /// The ledger, with its time brought up to now.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock();
        ledger.now = self.recorder.now();
        ledger
    }

    /// A restart ends the connection, and so does Sentinel when it changes the node's role.
    async fn follow(self: Arc<Self>, node: usize, mut monitor: Monitor) -> Result<()> {
        loop {
            let mut running = Running::default();
            while let Ok(sighting) = monitor.next().await {
                self.see(node, sighting, &mut running);
            }
            monitor = loop {
                match self.db.nodes[node].monitor(&self.keys).await {
                    Ok(monitor) => break monitor,
                    Err(_) => sleep(RECONNECT).await,
                }
            };
        }
    }

    fn see(&self, node: usize, sighting: Sighting, running: &mut Running) {
        match sighting {
            Sighting::Event { database, key, name } => match &name[..] {
                b"new" => running.changes.push((key, Some(database))),
                b"del" | b"rename_from" => running.changes.push((key, None)),
                b"expired" => self.ledger().see_gone(node, &key, Ending::Expired),
                b"evicted" => self.ledger().see_gone(node, &key, Ending::Evicted),
                _ => {}
            },
            Sighting::InScript => _ = self.apply(node, running),
            Sighting::Command { port, words } => {
                let copy = port.and_then(|port| self.network.worker_behind(node, port));
                running.call = copy.map(|copy| Call { copy, words });
                let has_released = self.apply(node, running);
                let Some(call) = &running.call else { return };
                let mut ledger = self.ledger();
                ledger.see_call(call, has_released);
                ledger.habits.subscribes |= call.is(&["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"])
                    && call.words.iter().skip(1).any(|channel| self.key_name.is_in(channel));
            }
        }
    }

    /// Returns whether the changes include a release.
    fn apply(&self, node: usize, Running { call, changes }: &mut Running) -> bool {
        let (copy, mut has_released) = (call.as_ref().map(|call| call.copy), false);
        for (key, database) in changes.drain(..) {
            match database {
                Some(database) => self.ledger().see_new(node, database, &key, call.as_ref()),
                None => has_released |= self.ledger().see_deleted(node, &key, copy),
            }
        }
        has_released
    }

    /// A restart, a flush and a replica's full sync take keys away with no notification.
    async fn look_for_lost_keys(self: Arc<Self>, index: usize) -> Result<()> {
        let node = &self.db.nodes[index];
        loop {
            sleep(PERIOD).await;
            if node.notify_of_keys().await.is_err() {
                continue;
            }
            let mut lost = Vec::new();
            for claim in self.oldest_on(index) {
                match node.lease_of(claim.database, &claim.key).await {
                    Ok(Some(-2)) => lost.push((claim, Ending::Lost)),
                    Ok(Some(-1)) if claim.hold.taking.taken + self.lease < self.recorder.now() => {
                        lost.push((claim, Ending::Permanent))
                    }
                    Ok(None) => lost.push((claim, Ending::Moved)),
                    _ => {}
                }
            }
            sleep(LAG).await;
            let mut ledger = self.ledger();
            for (Claim { key, hold, .. }, ending) in lost {
                if ledger.held().any(|it| it.key == key && it.hold.taking == hold.taking) {
                    ledger.see_gone(index, &key, ending);
                }
            }
        }
    }

    fn oldest_on(&self, node: usize) -> Vec<Claim> {
        let ledger = self.ledger();
        let is_old = |it: &&Claim| it.hold.taking.taken + (PERIOD.as_nanos() as u64) < ledger.now;
        let mut claims = Vec::from_iter(ledger.held().filter(|it| it.is_on(node)).filter(is_old));
        claims.sort_unstable_by_key(|claim| claim.hold.taking.taken);
        claims.into_iter().take(MOST_LOOKED_FOR).cloned().collect()
    }

    async fn keep_storing(self: Arc<Self>) -> Result<()> {
        loop {
            sleep(PERIOD).await;
            self.store()?;
            ensure!(
                self.ledger().keys() <= MOST_KEYS,
                "`keys` matches over {MOST_KEYS} keys at once; write a pattern that only the app's locks match"
            );
        }
    }

    pub fn store(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let finished = std::mem::take(&mut self.ledger().finished);
        if finished.iter().any(AppHold::outlived_its_key) {
            self.network.wire.pin();
        }
        writer.write(finished)
    }
}
