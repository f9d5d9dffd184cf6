//! Plays a scenario's steps. This is the only module that talks to both the workload and the nemeses.
//!
//! A fault at a random moment almost never finds a lock at its weakest. So an aimed one first waits
//! for its key to be free everywhere. Then two clients follow the fault's script: the target, which
//! the fault is aimed at, and a contender on another worker.

mod aim;
mod aimed;
mod during_acquire;
mod during_hold;
mod during_wait;
mod final_checks;
mod objects;
mod progress;
mod turns;
mod uncontended;

use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::Share;
use lockstorm_protocol::history::Note;
use tokio::time::{Instant, sleep, sleep_until};

use crate::nemesis::{ActiveFault, Fault, Phase, Shape, System};
use crate::scenario::Step;
use crate::terminal::Progress;
use crate::workload::{Clients, LockClients};

pub struct Director<'a> {
    pub system: System<'a>,
    pub steps: &'a [Step],
    pub clients: &'a Clients,
    pub progress: &'a Progress,
}

/// Whether a run goes on after a fault.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Next {
    Continue,
    /// The lock no longer works, so further faults would only take time.
    Finish,
    /// Redis has not recovered, and promises assume one fault at a time.
    Abandon,
}

impl Director<'_> {
    pub async fn play(&self) -> Result<()> {
        let mut steps = self.steps.iter().peekable();
        // One key that stays stuck is proof enough, and no more time is spent on watching others.
        let (mut calm_since, mut was_stuck) = (Instant::now(), false);
        while let Some(step) = steps.next() {
            if self.system.workers.iter().any(|worker| worker.session().has_hung()) {
                return self.finish(true).await;
            }
            match step {
                Step::Calm { .. } if was_stuck && steps.peek().is_none() => {}
                Step::Calm { duration } => {
                    self.progress.stage("calm", *duration);
                    sleep(*duration).await;
                }
                Step::LongHold { key, duration } => {
                    self.locks().iter().for_each(|it| it.hold_long(key, *duration))
                }
                Step::Fault { fault: plan, duration } => {
                    was_stuck = was_stuck || self.stays_stuck(calm_since).await;
                    let next = match (self.clients, &plan.shape) {
                        (Clients::Objects(objects), _) => {
                            self.on_objects(objects, plan, *duration).await?
                        }
                        (Clients::Locks(locks), Shape::Aimed { key, worker }) => {
                            self.aimed(locks, plan, key, *worker, *duration).await?
                        }
                        _ => self.random(plan, *duration).await?,
                    };
                    if next != Next::Continue {
                        return self.finish(next == Next::Finish).await;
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

    fn locks(&self) -> Option<&LockClients> {
        if let Clients::Locks(locks) = self.clients { Some(locks) } else { None }
    }

    async fn finish(&self, is_healthy: bool) -> Result<()> {
        self.progress.stage("finishing", Duration::ZERO);
        self.clients.stop().await;
        let System { workload, db, workers, recorder, .. } = self.system;
        match self.locks().filter(|_| is_healthy) {
            Some(_) if workload.permits().is_some() => self.note_permits().await?,
            Some(locks) if workload.has_lock_keys() => {
                let all = Vec::from_iter(0..workers.len());
                let residue = async {
                    if db.knows_the_keys() {
                        self.note_residue(locks).await;
                    }
                };
                tokio::join!(progress::probe(self.system, &all, locks.exclusive_share()), residue);
                uncontended::time_a_free_lock(self.system, locks.exclusive_share()).await;
            }
            _ => {}
        }
        recorder.note(&Note::End);
        Ok(())
    }

    async fn random(&self, plan: &Fault, duration: Duration) -> Result<Next> {
        let (fault, end) =
            (ActiveFault::new(self.system, plan, Vec::new(), duration), Instant::now() + duration);
        fault.advance(Phase::Inject);
        let timing = async {
            fault.reached(Phase::InEffect).await;
            heal_at(&fault, end).await;
            Ok(())
        };
        Ok(tokio::try_join!(inject_and_heal(&fault, self.progress), timing)?.0)
    }
}

pub(super) async fn inject_and_heal(fault: &ActiveFault<'_>, progress: &Progress) -> Result<Next> {
    let (plan, recorder) = (fault.plan, fault.system.recorder);
    progress.stage(&format!("{} ({})", plan.nemesis, plan.shape_name()), fault.duration);
    fault.run().await?;
    recorder.note(&landing(plan, fault.landing()));
    recorder.note(&Note::Stop { fault: plan.nemesis.to_string() });
    fault.advance(Phase::Healed);

    progress.stage("recovering", Duration::ZERO);
    let settled = fault.system.db.settle().await;
    match &settled {
        Ok(()) => recorder.note(&Note::Healed),
        Err(error) => recorder.note(&Note::NotHealed { reason: format!("{error:#}") }),
    }
    Ok(if settled.is_ok() { Next::Continue } else { Next::Abandon })
}

/// A fault that the lock claims to survive also lasts until that claim has been tested.
async fn heal_at(fault: &ActiveFault<'_>, end: Instant) {
    let workers = fault.workers_to_probe();
    tokio::join!(progress::probe(fault.system, &workers, Share::default()), sleep_until(end));
    fault.advance(Phase::Heal);
}

pub(super) fn landing(plan: &Fault, proof: Result<String, String>) -> Note {
    let (fault, shape) = (plan.nemesis.to_string(), plan.shape_name());
    match proof {
        Ok(proof) => Note::Landed { fault, shape, proof },
        Err(reason) => Note::NotLanded { fault, shape, reason },
    }
}
