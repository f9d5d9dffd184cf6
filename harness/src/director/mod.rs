//! Plays a scenario's steps. The only module that talks to both the workload and the nemeses.

mod aimed;

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::nemesis::Partition;
use crate::network::Network;
use crate::report::Progress;
use crate::scenario::{Fault, Scenario, Shape, Step};
use crate::store::{Note, Recorder};
use crate::workload::Workload;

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
        let Scenario { topology, knobs, .. } = self.scenario;
        let design =
            |primaries: &[usize]| Partition::design(shape, order, primaries, *topology, knobs);
        if let Shape::Aimed { key, worker } = shape {
            return self.aimed_partition(key, *worker, design, duration).await;
        }
        let partition = design(&[]);
        self.begin(&partition, duration);
        sleep(duration).await;
        self.heal(&partition, partition.prove_held(self.network));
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
