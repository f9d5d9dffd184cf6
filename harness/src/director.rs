//! Plays a scenario's steps. The only module that talks to both the workload and the nemeses.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::nemesis::Partition;
use crate::network::Network;
use crate::report::Progress;
use crate::scenario::{Fault, Scenario, Shape, Step};
use crate::store::{Note, Recorder};
use crate::workload::{Client, Entry, Held, PAUSE_AFTER_ERROR, Workload};

/// Some clients look for a new primary only between two acquires, so an aimed one waits no longer.
const AIMED_WAIT: Duration = Duration::from_secs(1);
/// How long after a promotion the rival has to find the new primary.
const RIVAL_LIMIT: Duration = Duration::from_secs(3);

pub struct Director<'a> {
    pub scenario: &'a Scenario,
    pub cluster: &'a Cluster,
    pub network: &'a Network,
    pub workload: &'a Workload,
    pub recorder: &'a Recorder,
    pub progress: &'a Progress,
}

impl Director<'_> {
    pub async fn play(&self) -> Result<()> {
        for step in &self.scenario.steps {
            match step {
                Step::Calm { duration } => {
                    self.progress.stage("calm", *duration);
                    sleep(*duration).await;
                }
                Step::LongHold { key, duration } => self.workload.hold_long(key, *duration),
                Step::Fault { fault: Fault::Partition { shape, order }, duration } => {
                    self.partition(shape, order, *duration).await?;
                    if !self.recover().await {
                        break;
                    }
                }
            }
        }
        self.progress.stage("finishing", Duration::ZERO);
        self.workload.stop().await;
        self.recorder.note(&Note::End);
        Ok(())
    }

    async fn partition(&self, shape: &Shape, order: &[usize], duration: Duration) -> Result<()> {
        let design = |primaries: &[usize]| {
            Partition::design(
                shape,
                order,
                primaries,
                self.scenario.topology,
                self.scenario.knobs.workers,
            )
        };
        if let Shape::Aimed { key, worker } = shape {
            return self.aimed_partition(key, *worker, design, duration).await;
        }
        let partition = design(&[]);
        self.begin(&partition, duration);
        sleep(duration).await;
        self.heal(&partition, partition.prove_held(self.network));
        Ok(())
    }

    /// A cut at a random moment finds nothing: the promoted replica inherits somebody's lock and
    /// keeps it for a lease. So the key is first made free everywhere. Then one client takes it
    /// behind the cut and keeps it, while a rival tries from the other side.
    async fn aimed_partition(
        &self,
        key: &str,
        worker: usize,
        design: impl Fn(&[usize]) -> Partition,
        duration: Duration,
    ) -> Result<()> {
        self.progress.stage("aiming", Duration::ZERO);
        let knobs = &self.scenario.knobs;
        let keys = [key.to_owned()];
        let gate = self.workload.close_gate(key).await?;
        let mut insider = self.workload.borrow_client(worker).await?;
        let mut rival = self.workload.borrow_client((worker + 1) % knobs.workers).await?;
        // An acquire that an earlier fault delayed can have left a key for one lease.
        let primaries =
            match self.cluster.await_free(key, knobs.lease + Duration::from_secs(5)).await {
                Ok(primaries) => primaries,
                Err(error) => {
                    self.recorder.note(&Note::NotLanded(&design(&[]).note, &format!("{error:#}")));
                    return Ok(());
                }
            };

        let partition = design(&primaries);
        let planned_end = Instant::now() + duration;
        self.begin(&partition, duration);
        let entry = insider.enter(&keys, AIMED_WAIT).await?;
        drop(gate);
        let spoiled = matches!(entry, Entry::Busy);
        let (healed, rival_won) = (CancellationToken::new(), CancellationToken::new());
        let conduct = async {
            let failover = partition.await_failover(self.cluster).await;
            if matches!(failover, Ok(Some(_))) {
                _ = timeout(RIVAL_LIMIT, rival_won.cancelled()).await;
            }
            sleep_until(planned_end).await;
            let proof = failover.and_then(|failover| {
                ensure!(!spoiled, "key {key} was not free when the cut began");
                let held = partition.prove_held(self.network)?;
                Ok(failover.map_or(held.clone(), |failover| format!("{failover}; {held}")))
            });
            self.heal(&partition, proof);
            healed.cancel();
            Ok(())
        };
        let keep = async {
            match entry {
                Entry::Granted(held) => self.keep(&mut insider, held, &healed).await,
                Entry::Busy | Entry::Failed => Ok(()),
            }
        };
        tokio::try_join!(conduct, keep, self.contend(&mut rival, &keys, &healed, &rival_won))
            .map(drop)
    }

    async fn keep(
        &self,
        client: &mut Client,
        held: Held,
        healed: &CancellationToken,
    ) -> Result<()> {
        let work = self.workload.fit_to_lease(Duration::MAX, client, &held);
        _ = timeout(work, healed.cancelled()).await;
        client.write(&held);
        healed.cancelled().await;
        client.leave(held).await
    }

    /// Tries until it is granted once, whatever `--rate` and the other clients' choices of keys.
    async fn contend(
        &self,
        client: &mut Client,
        keys: &[String],
        healed: &CancellationToken,
        won: &CancellationToken,
    ) -> Result<()> {
        while !healed.is_cancelled() {
            if let Entry::Granted(held) = client.enter(keys, AIMED_WAIT).await? {
                won.cancel();
                let work = self.workload.fit_to_lease(self.scenario.knobs.hold, client, &held);
                _ = timeout(work, healed.cancelled()).await;
                client.write(&held);
                return client.leave(held).await;
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
        Ok(())
    }

    fn begin(&self, partition: &Partition, duration: Duration) {
        self.progress.stage(&format!("{} partition", partition.note.shape), duration);
        self.recorder.note(&Note::Start(&partition.note));
        partition.begin(self.network);
    }

    fn heal(&self, partition: &Partition, proof: Result<String>) {
        match proof {
            Ok(proof) => self.recorder.note(&Note::Landed(&partition.note, &proof)),
            Err(error) => {
                self.recorder.note(&Note::NotLanded(&partition.note, &format!("{error:#}")))
            }
        }
        partition.heal(self.network);
        self.recorder.note(&Note::Stop(&partition.note));
    }

    /// Promises assume one fault at a time, so the run goes on only if Redis is whole again.
    async fn recover(&self) -> bool {
        self.progress.stage("recovering", Duration::ZERO);
        let settled = self.cluster.settle().await;
        match &settled {
            Ok(()) => self.recorder.note(&Note::Healed),
            Err(error) => self.recorder.note(&Note::NotHealed(&format!("{error:#}"))),
        }
        settled.is_ok()
    }
}
