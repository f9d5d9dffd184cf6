//! Plays a scenario's steps. This is the only module that talks to both the workload and the nemeses.
//!
//! A fault at a random moment almost never finds a lock at its weakest. So an aimed one first waits
//! for its key to be free everywhere. Then two clients follow the fault's script: the target, which
//! the fault is aimed at, and a contender on another worker.

mod aimed;
mod during_acquire;
mod during_hold;
mod during_wait;
mod final_checks;
mod objects;

use std::time::Duration;

use aimed::{Aimed, Borrowed};
use anyhow::Result;
use lockstorm_protocol::history::Note;
use tokio::time::{Instant, sleep, sleep_until};

use crate::nemesis::{ActiveFault, Fault, Phase, Script, Shape, System};
use crate::scenario::Step;
use crate::terminal::Progress;
use crate::workload::{Clients, LockClients};

pub struct Director<'a> {
    pub system: System<'a>,
    pub steps: &'a [Step],
    pub clients: &'a Clients,
    pub progress: &'a Progress,
}

impl Director<'_> {
    pub async fn play(&self) -> Result<()> {
        let mut steps = self.steps.iter().peekable();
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
                Step::Fault { fault: plan, duration } => {
                    was_stuck = was_stuck || self.stays_stuck(calm_since).await;
                    let is_healthy = match (self.clients, &plan.shape) {
                        (Clients::Objects(objects), _) => {
                            self.on_objects(objects, plan, *duration).await?
                        }
                        (Clients::Locks(locks), Shape::Aimed { key, worker }) => {
                            self.aimed(locks, plan, key, *worker, *duration).await?
                        }
                        _ => self.random(plan, *duration).await?,
                    };
                    // Promises assume one fault at a time.
                    if !is_healthy {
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

    fn locks(&self) -> Option<&LockClients> {
        if let Clients::Locks(locks) = self.clients { Some(locks) } else { None }
    }

    async fn finish(&self, is_healthy: bool) -> Result<()> {
        self.progress.stage("finishing", Duration::ZERO);
        self.clients.stop().await;
        let workload = self.system.workload;
        if is_healthy && workload.permits().is_some() {
            self.note_permits().await?;
        } else if is_healthy && workload.has_lock_keys() && self.system.db.knows_the_keys() {
            self.note_residue().await;
        }
        self.system.recorder.note(&Note::End);
        Ok(())
    }

    async fn random(&self, plan: &Fault, duration: Duration) -> Result<bool> {
        let (fault, end) =
            (ActiveFault::new(self.system, plan, Vec::new(), duration), Instant::now() + duration);
        fault.advance(Phase::Inject);
        let timing = async {
            fault.reached(Phase::InEffect).await;
            sleep_until(end).await;
            fault.advance(Phase::Heal);
            Ok(())
        };
        Ok(tokio::try_join!(self.inject_and_heal(&fault, duration), timing)?.0)
    }

    async fn aimed(
        &self,
        locks: &LockClients,
        plan: &Fault,
        key: &str,
        worker: usize,
        duration: Duration,
    ) -> Result<bool> {
        self.progress.stage("aiming", Duration::ZERO);
        let setup = self.system.setup;
        let contender_worker = (worker + 1) % setup.knobs.workers;
        let borrowed = Borrowed {
            gate: locks.close_gate(key).await?,
            target: locks.borrow_client(worker).await?,
            contender: locks.borrow_client(contender_worker).await?,
        };
        let Some(primaries) = self.take_aim(plan, key).await? else { return Ok(true) };
        let fault = ActiveFault::new(self.system, plan, primaries, duration);
        let aimed = Aimed::new(&fault, locks, key, contender_worker, duration);
        let play = async {
            fault.reached(Phase::Ready).await;
            match plan.nemesis.script(setup) {
                Script::Hold(outage) => aimed.during_hold(borrowed, outage).await,
                Script::Acquire => aimed.during_acquire(borrowed).await,
                Script::Wait => aimed.during_wait(borrowed).await,
            }
        };
        let (is_healthy, ()) = tokio::try_join!(self.inject_and_heal(&fault, duration), play)?;
        sleep_until(aimed.planned_end).await;
        Ok(is_healthy)
    }

    /// Waits for `key` to be free, and returns its primaries. If it never is, the fault is missed.
    async fn take_aim(&self, plan: &Fault, key: &str) -> Result<Option<Vec<usize>>> {
        let System { setup, workload, db, recorder, .. } = self.system;
        // An earlier fault can have left a key for a lease, and a clock's jump for as long again.
        let limit = setup.knobs.past_the_lease() * 2 + Duration::from_secs(5);
        if workload.permits().is_some() {
            self.await_permits(key, Instant::now() + limit).await?;
        }
        let primaries = db.await_free(key, limit).await;
        Ok(primaries
            .inspect_err(|error| recorder.note(&landing(plan, Err(format!("{error:#}")))))
            .ok())
    }

    /// Returns whether Redis is whole again.
    async fn inject_and_heal(&self, fault: &ActiveFault<'_>, duration: Duration) -> Result<bool> {
        let (plan, recorder) = (fault.plan, self.system.recorder);
        self.progress.stage(&format!("{} ({})", plan.nemesis, plan.shape.name()), duration);
        fault.run().await?;
        recorder.note(&landing(plan, fault.landing()));
        recorder.note(&Note::Stop { fault: plan.nemesis.to_string() });
        fault.advance(Phase::Healed);

        self.progress.stage("recovering", Duration::ZERO);
        let settled = self.system.db.settle().await;
        match &settled {
            Ok(()) => recorder.note(&Note::Healed),
            Err(error) => recorder.note(&Note::NotHealed { reason: format!("{error:#}") }),
        }
        Ok(settled.is_ok())
    }
}

fn landing(plan: &Fault, proof: Result<String, String>) -> Note {
    let (fault, shape) = (plan.nemesis.to_string(), plan.shape.name());
    match proof {
        Ok(proof) => Note::Landed { fault, shape, proof },
        Err(reason) => Note::NotLanded { fault, shape, reason },
    }
}
