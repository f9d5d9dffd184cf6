//! The two clients of an aimed fault, and the moves that its scenes share.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::nemesis::{Cue, Strike};
use crate::scenario::{Nemesis, Scenario};
use crate::workload::{Client, ClosedGate, Entry, Held, PAUSE_AFTER_ERROR, Workload};

/// Some clients look for a new primary only between two acquires, so these two wait no longer.
pub(super) const WAIT: Duration = Duration::from_secs(1);

pub(super) struct Cast<'a> {
    pub(super) gate: ClosedGate<'a>,
    pub(super) insider: MutexGuard<'a, Client>,
    pub(super) rival: MutexGuard<'a, Client>,
}

pub(super) struct Scene<'a> {
    pub(super) strike: &'a Strike<'a>,
    pub(super) scenario: &'a Scenario,
    workload: &'a Workload,
    pub(super) keys: [String; 1],
    pub(super) rival_worker: usize,
    pub(super) planned_end: Instant,
    /// The rival was granted the lock, or was told that it is busy once the fault was ripe.
    pub(super) rival_served: CancellationToken,
    pub(super) insider_done: CancellationToken,
}

impl<'a> Scene<'a> {
    pub(super) fn new(
        strike: &'a Strike<'a>,
        scenario: &'a Scenario,
        workload: &'a Workload,
        key: &str,
        rival_worker: usize,
        duration: Duration,
    ) -> Self {
        Self {
            strike,
            scenario,
            workload,
            keys: [key.to_owned()],
            rival_worker,
            planned_end: Instant::now() + duration,
            rival_served: CancellationToken::new(),
            insider_done: CancellationToken::new(),
        }
    }

    /// Works until `done`, or for as long as a fixed lease allows, and releases after `done`.
    pub(super) async fn keep(
        &self,
        client: &mut Client,
        held: Held,
        done: impl AsyncFn(),
    ) -> Result<()> {
        _ = timeout(self.workload.fit_to_lease(Duration::MAX, client, &held), done()).await;
        client.write(&held).await;
        done().await;
        client.leave(held).await
    }

    /// Tries until it is granted once, and then keeps the lock until the insider is done.
    pub(super) async fn contend(&self, rival: &mut Client) -> Result<()> {
        // An attempt that waits for lost replicas makes the key busy, yet comes to nothing.
        let busy_proves_a_primary = self.scenario.knobs.replica_acks == 0
            || self.strike.fault.nemesis != Nemesis::Partition;
        while !self.strike.has_reached(Cue::Healed) {
            let is_ripe = self.strike.has_reached(Cue::Ripe);
            match rival.enter(&self.keys, WAIT, pending()).await? {
                Entry::Granted(held) => {
                    self.rival_served.cancel();
                    return self
                        .keep(rival, held, async || self.insider_done.cancelled().await)
                        .await;
                }
                Entry::Busy if is_ripe && busy_proves_a_primary => self.rival_served.cancel(),
                Entry::Busy | Entry::Failed => {}
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
        Ok(())
    }
}
