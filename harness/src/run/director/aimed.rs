//! The two clients of an aimed fault, and the steps that its scripts share.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::turns::Turns;
use crate::nemesis::{ActiveFault, Outage, Phase, Script};
use crate::setup::Setup;
use crate::workload::{Acquired, Client, ClosedGate, Held, LockClients, PAUSE_AFTER_ERROR};

/// Some clients look for a new primary only between two acquires, so these two wait no longer.
pub(super) const WAIT: Duration = Duration::from_secs(1);

pub(super) struct Borrowed<'a> {
    pub(super) gate: ClosedGate<'a>,
    pub(super) target: MutexGuard<'a, Client>,
    pub(super) contender: MutexGuard<'a, Client>,
}

pub(super) struct Aimed<'a> {
    pub(super) fault: &'a ActiveFault<'a>,
    pub(super) setup: &'a Setup,
    pub(super) locks: &'a LockClients,
    pub(super) keys: [String; 1],
    pub(super) contender_worker: usize,
    pub(super) planned_end: Instant,
    /// It fires when the contender is granted the lock, or is told that it is busy
    /// while the fault is in effect.
    pub(super) contender_served: CancellationToken,
    /// Whether the contender has been told "busy" while the fault is in effect.
    pub(super) was_told_busy: Cell<bool>,
    pub(super) target_done: CancellationToken,
    /// Whether the lock refused the target, or kept it waiting, when its settings did not say that
    /// it would.
    pub(super) was_refused: Cell<bool>,
    pub(super) turns: Turns,
}

impl<'a> Aimed<'a> {
    pub(super) fn new(
        fault: &'a ActiveFault<'a>,
        locks: &'a LockClients,
        key: &str,
        contender_worker: usize,
        duration: Duration,
    ) -> Self {
        Self {
            fault,
            setup: fault.system.setup,
            locks,
            keys: [key.to_owned()],
            contender_worker,
            planned_end: Instant::now() + duration,
            contender_served: CancellationToken::new(),
            was_told_busy: Cell::new(false),
            target_done: CancellationToken::new(),
            was_refused: Cell::new(false),
            turns: Turns::default(),
        }
    }

    pub(super) async fn acquire(&self, client: &mut Client, wait: Duration) -> Result<Acquired> {
        self.locks.acquire_exclusively(client, &self.keys, wait).await
    }

    /// Keeps the lock until `done`, or for as long as `--hold` allows. However short that is, the
    /// fault gets the moment that it needs to find a holder.
    pub(super) async fn keep(
        &self,
        client: &mut Client,
        held: Held,
        done: impl AsyncFn(),
    ) -> Result<()> {
        let Some(limit) = self.setup.knobs.hold_limit() else {
            return self.keep_until(client, held, done).await;
        };
        let (end, work) = (held.granted + limit, self.locks.fit_to_lease(limit, client, &held));
        let is_up = async {
            sleep_until(end.min(Instant::now() + work)).await;
            self.fault.announced.cancelled().await;
        };
        tokio::select! {
            () = done() => {}
            () = is_up => {}
        }
        client.write(&held).await;
        client.release(held).await
    }

    /// Works until `done`, or for as long as a fixed lease allows, and releases after `done`.
    pub(super) async fn keep_until(
        &self,
        client: &mut Client,
        held: Held,
        done: impl AsyncFn(),
    ) -> Result<()> {
        _ = timeout(self.locks.fit_to_lease(Duration::MAX, client, &held), done()).await;
        client.write(&held).await;
        done().await;
        client.release(held).await
    }

    /// For how long the fault must go on for a new primary to grant, if the lock makes that one wait
    /// and the target is cut off from it.
    pub(super) fn promotion_wait(&self) -> Option<Duration> {
        let promotes = self.fault.plan.nemesis.effects(self.setup).promotes_a_replica;
        self.setup.promotion_wait().filter(|_| promotes && self.fault.holds_traffic())
    }

    /// Whether a contender that is told that the lock is busy has put it to the test.
    fn is_busy_an_answer(&self) -> bool {
        // An attempt that waits for lost replicas makes the key busy, yet comes to nothing.
        let awaits_replicas = self.setup.knobs.replica_acks.count() + self.fault.spared_replicas
            > 0
            && self.fault.plan.nemesis.script(self.setup) == Script::Hold(Outage::Split);
        !awaits_replicas && self.promotion_wait().is_none()
    }

    /// Tries until it is granted once, and then keeps the lock until the target is done. If `--hold`
    /// is too short for that, it takes the lock again.
    pub(super) async fn contend(&self, contender: &mut Client) -> Result<()> {
        // A library that reconnects can send acquires whose callers have given up, and these take
        // the key for a moment. So after a failover or an error, one "busy" proves nothing.
        let mut may_have_reconnected = self.setup.can_fail_over()
            && self.fault.plan.nemesis.effects(self.setup).promotes_a_replica;
        while !self.fault.has_reached(Phase::Healed) {
            let is_in_effect = self.fault.has_reached(Phase::InEffect);
            match self.acquire(contender, WAIT).await? {
                Acquired::Granted(held) => {
                    self.contender_served.cancel();
                    self.keep(contender, held, async || self.target_done.cancelled().await).await?;
                    if self.target_done.is_cancelled() {
                        break;
                    }
                }
                Acquired::Busy if is_in_effect && self.is_busy_an_answer() => {
                    if self.was_told_busy.replace(true) || !may_have_reconnected {
                        self.contender_served.cancel()
                    }
                }
                Acquired::Busy => {}
                Acquired::Failed => may_have_reconnected = true,
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
        Ok(())
    }
}
