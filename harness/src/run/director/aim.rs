//! Gets a key and two clients ready for an aimed fault, and aims again if the first try proved little.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use super::aimed::{Aimed, Borrowed, WAIT};
use super::{Director, Next, inject_and_heal, landing};
use crate::nemesis::{ActiveFault, Fault, Phase, Script, System};
use crate::poll::Stopwatch;
use crate::worker::progress_limit;
use crate::workload::{Acquired, Client, LockClients, PAUSE_AFTER_ERROR};

/// How one try at an aimed fault went.
struct Try {
    next: Next,
    has_landed: bool,
    /// Whether the lock would not grant what the fault had made fragile.
    was_refused: bool,
    /// When the target should have begun its last hold, if it gave up one that could overlap.
    better_last_turn: Option<Duration>,
}

/// What a second try does differently.
#[derive(Default)]
struct Correction {
    spared_replicas: usize,
    last_turn: Option<Duration>,
}

impl Director<'_> {
    pub(super) async fn aimed(
        &self,
        locks: &LockClients,
        plan: &Fault,
        key: &str,
        worker: usize,
        duration: Duration,
    ) -> Result<Next> {
        let setup = self.system.setup;
        let first =
            self.try_aimed(locks, plan, key, worker, duration, Correction::default()).await?;
        let is_enough = first.has_landed && !first.was_refused && first.better_last_turn.is_none();
        if is_enough || first.next != Next::Continue || setup.knobs.placebo {
            return Ok(first.next);
        }
        // A lock that waits for one replica of its own accord may still lose a grant to another.
        let spared_replicas = usize::from(first.was_refused && setup.layout().replicas > 1);
        let correction = Correction { spared_replicas, last_turn: first.better_last_turn };
        Ok(self.try_aimed(locks, plan, key, worker, duration, correction).await?.next)
    }

    async fn try_aimed(
        &self,
        locks: &LockClients,
        plan: &Fault,
        key: &str,
        worker: usize,
        duration: Duration,
        correction: Correction,
    ) -> Result<Try> {
        self.progress.stage("aiming", Duration::ZERO);
        let setup = self.system.setup;
        let contender_worker = (worker + 1) % setup.knobs.workers;
        let mut borrowed = Borrowed {
            gate: locks.close_gate(key).await?,
            target: locks.borrow_client(worker).await?,
            contender: locks.borrow_client(contender_worker).await?,
        };
        let missed =
            |next| Ok(Try { next, has_landed: false, was_refused: false, better_last_turn: None });
        if let Err(next) = self.take_aim(plan, key).await? {
            return missed(next);
        }
        for client in [&mut borrowed.contender, &mut borrowed.target] {
            if !self.warm_up(locks, client, key).await? {
                let reason = format!("key {key} was not granted even before the fault");
                self.system.recorder.note(&landing(plan, Err(reason)));
                return missed(Next::Finish);
            }
        }
        let primaries = match self.take_aim(plan, key).await? {
            Ok(primaries) => primaries,
            Err(next) => return missed(next),
        };

        let mut fault = ActiveFault::new(self.system, plan, primaries, duration);
        fault.spared_replicas = plan.spared_replicas.max(correction.spared_replicas);
        let mut aimed = Aimed::new(&fault, locks, key, contender_worker, duration);
        aimed.turns.last_by = correction.last_turn;
        let play = async {
            fault.reached(Phase::Ready).await;
            match plan.nemesis.script(setup) {
                Script::Hold(outage) => aimed.during_hold(borrowed, outage).await,
                Script::Acquire => aimed.during_acquire(borrowed).await,
                Script::Wait => aimed.during_wait(borrowed).await,
            }
        };
        let (next, ()) = tokio::try_join!(inject_and_heal(&fault, self.progress), play)?;
        sleep_until(aimed.planned_end).await;
        Ok(Try {
            next,
            has_landed: fault.landing().is_ok(),
            was_refused: aimed.was_refused.get(),
            better_last_turn: aimed.turns.better_last_turn(setup.knobs.hold),
        })
    }

    /// Has the client use the key once, since some look for its server only then. Returns whether
    /// it was granted.
    async fn warm_up(&self, locks: &LockClients, client: &mut Client, key: &str) -> Result<bool> {
        let mut stopwatch = Stopwatch::start();
        while stopwatch.lap() < progress_limit(self.system.setup) {
            let acquired = locks.acquire_exclusively(client, &[key.to_owned()], WAIT).await?;
            if let Acquired::Granted(held) = acquired {
                client.write(&held).await;
                return client.release(held).await.map(|()| true);
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
        Ok(false)
    }

    /// Waits for `key` to be free, and returns its primaries. If it never is, the fault is missed.
    pub(super) async fn take_aim(
        &self,
        plan: &Fault,
        key: &str,
    ) -> Result<Result<Vec<usize>, Next>> {
        let System { setup, workload, db, recorder, .. } = self.system;
        // An earlier fault can have left a key for a lease, and a clock's jump for as long again.
        let limit = setup.knobs.past_the_lease() * 2 + Duration::from_secs(5);
        if workload.permits().is_some() {
            self.await_permits(key, Instant::now() + limit).await?;
        }
        match db.await_free(key, limit).await {
            Ok(primaries) => Ok(Ok(primaries)),
            Err(error) => {
                recorder.note(&landing(plan, Err(format!("{error:#}"))));
                let is_leaked = db.key_shows_a_hold() && db.lease_of(key).await.is_some();
                Ok(Err(if is_leaked { Next::Finish } else { Next::Continue }))
            }
        }
    }
}
