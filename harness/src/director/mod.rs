//! Plays a scenario's steps. The only module that talks to both the workload and the nemeses.
//!
//! A fault at a random moment almost never finds a lock at its weakest. So an aimed one first has
//! its key made free everywhere, and then gets a scene of its own, played by two clients: the
//! insider, which the fault is aimed at, and a rival on another worker.

mod aftermath;
mod ambush;
mod cast;
mod duel;
mod lone_waiter;
mod objects;

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use crate::nemesis::{Cue, Rig, Strike};
use crate::report::Progress;
use crate::scenario::{Fault, Name, Nemesis, Shape, Step};
use crate::store::Note;
use crate::workload::{Load, Workload};
use cast::{Cast, Scene};

pub struct Director<'a> {
    pub rig: Rig<'a>,
    pub load: &'a Load,
    pub progress: &'a Progress,
}

impl Director<'_> {
    pub async fn play(&self) -> Result<()> {
        let mut steps = self.rig.scenario.steps.iter().peekable();
        // One key that stays stuck is proof enough, and no more time is spent on watching others.
        let (mut calm_since, mut was_stuck) = (Instant::now(), false);
        while let Some(step) = steps.next() {
            match step {
                Step::Calm { .. } if was_stuck && steps.peek().is_none() => {}
                Step::Calm { duration } => {
                    self.progress.stage("calm", *duration);
                    sleep(*duration).await;
                }
                Step::LongHold { key, duration } => {
                    self.locks().iter().for_each(|it| it.hold_long(key, *duration))
                }
                Step::Fault { fault, duration } => {
                    was_stuck = was_stuck || self.stays_stuck(calm_since).await;
                    let is_whole = match (self.load, &fault.shape) {
                        (Load::Objects(traffic), _) => {
                            self.on_objects(traffic, fault, *duration).await?
                        }
                        (Load::Locks(workload), Shape::Aimed { key, worker }) => {
                            self.aimed(workload, fault, key, *worker, *duration).await?
                        }
                        _ => self.random(fault, *duration).await?,
                    };
                    // Promises assume one fault at a time.
                    if !is_whole {
                        return self.finish(false).await;
                    }
                    calm_since = Instant::now();
                }
            }
        }
        if !was_stuck {
            self.stays_stuck(calm_since).await;
        }
        self.finish(true).await
    }

    fn locks(&self) -> Option<&Workload> {
        if let Load::Locks(workload) = self.load { Some(workload) } else { None }
    }

    async fn finish(&self, is_whole: bool) -> Result<()> {
        self.progress.stage("finishing", Duration::ZERO);
        self.load.stop().await;
        let kind = self.rig.scenario.workload;
        if is_whole && kind.has_permits() {
            self.note_permits().await?;
        } else if is_whole && !kind.is_data() && self.rig.cluster.knows_the_keys() {
            self.note_residue().await;
        }
        self.rig.recorder.note(&Note::End);
        Ok(())
    }

    async fn random(&self, fault: &Fault, duration: Duration) -> Result<bool> {
        let (strike, end) =
            (Strike::new(self.rig, fault, Vec::new(), duration), Instant::now() + duration);
        strike.give(Cue::Go);
        let timing = async {
            strike.reached(Cue::Ripe).await;
            sleep_until(end).await;
            strike.give(Cue::Over);
            Ok(())
        };
        Ok(tokio::try_join!(self.see_through(&strike, duration), timing)?.0)
    }

    async fn aimed(
        &self,
        workload: &Workload,
        fault: &Fault,
        key: &str,
        worker: usize,
        duration: Duration,
    ) -> Result<bool> {
        use Nemesis::*;
        self.progress.stage("aiming", Duration::ZERO);
        let scenario = self.rig.scenario;
        let rival_worker = (worker + 1) % scenario.knobs.workers;
        let cast = Cast {
            gate: workload.close_gate(key).await?,
            insider: workload.borrow_client(worker).await?,
            rival: workload.borrow_client(rival_worker).await?,
        };
        let Some(primaries) = self.take_aim(fault, key).await? else { return Ok(true) };
        let strike = Strike::new(self.rig, fault, primaries, duration);
        let scene = Scene::new(&strike, scenario, workload, key, rival_worker, duration);
        let play = async {
            strike.reached(Cue::Ready).await;
            match fault.nemesis {
                Reset | Latency | DropReply | Cancel => scene.ambush(cast).await,
                KillWaiter | DelaySubscribe => scene.lone_waiter(cast).await,
                _ => scene.duel(cast).await,
            }
        };
        let (is_whole, ()) = tokio::try_join!(self.see_through(&strike, duration), play)?;
        sleep_until(scene.planned_end).await;
        Ok(is_whole)
    }

    /// Waits for `key` to be free, and returns its primaries. If it never is, the fault is missed.
    async fn take_aim(&self, fault: &Fault, key: &str) -> Result<Option<Vec<usize>>> {
        let Rig { scenario, cluster, recorder, .. } = self.rig;
        // An earlier fault can have left a key for a lease, and a clock's jump for as long again.
        let limit = scenario.knobs.past_the_lease() * 2 + Duration::from_secs(5);
        if scenario.workload.has_permits() {
            self.await_permits(key, Instant::now() + limit).await?;
        }
        let primaries = cluster.await_free(key, limit).await;
        Ok(primaries
            .inspect_err(|error| recorder.note(&Note::NotLanded(fault, &format!("{error:#}"))))
            .ok())
    }

    /// Returns whether Redis is whole again.
    async fn see_through(&self, strike: &Strike<'_>, duration: Duration) -> Result<bool> {
        let (fault, recorder) = (strike.fault, self.rig.recorder);
        self.progress.stage(&format!("{} ({})", Name(fault.nemesis), fault.shape.name()), duration);
        strike.run().await?;
        match strike.landing() {
            Ok(proof) => recorder.note(&Note::Landed(fault, &proof)),
            Err(reason) => recorder.note(&Note::NotLanded(fault, &reason)),
        }
        recorder.note(&Note::Stop(fault));
        strike.give(Cue::Healed);

        self.progress.stage("recovering", Duration::ZERO);
        let settled = self.rig.cluster.settle().await;
        match &settled {
            Ok(()) => recorder.note(&Note::Healed),
            Err(error) => recorder.note(&Note::NotHealed(&format!("{error:#}"))),
        }
        Ok(settled.is_ok())
    }
}
