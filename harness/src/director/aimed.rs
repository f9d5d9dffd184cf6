//! A partition timed against one lock.
//!
//! A cut at a random moment finds nothing: the promoted replica inherits somebody's lock and keeps
//! it for a lease. So the key is first made free everywhere. Then an insider takes it behind the
//! cut and keeps it, while a rival tries from the other side.

use std::future::pending;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::Director;
use crate::nemesis::Partition;
use crate::store::Note;
use crate::workload::{Client, Entry, Held, PAUSE_AFTER_ERROR};

/// Some clients look for a new primary only between two acquires, so these two wait no longer.
const WAIT: Duration = Duration::from_secs(1);
/// How long after a promotion the rival has to find the new primary.
const RIVAL_LIMIT: Duration = Duration::from_secs(10);
/// The same, where every replica must acknowledge, so that it is expected to be turned away.
const REFUSED_RIVAL_LIMIT: Duration = Duration::from_secs(2);

struct Aim {
    keys: [String; 1],
    healed: CancellationToken,
    /// The rival was granted the lock or told that it is busy, so it has reached a primary.
    rival_served: CancellationToken,
}

impl Director<'_> {
    pub(super) async fn aimed_partition(
        &self,
        key: &str,
        worker: usize,
        design: impl Fn(&[usize]) -> Partition,
        duration: Duration,
    ) -> Result<()> {
        self.progress.stage("aiming", Duration::ZERO);
        let knobs = &self.scenario.knobs;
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

        let aim = Aim {
            keys: [key.to_owned()],
            healed: CancellationToken::new(),
            rival_served: CancellationToken::new(),
        };
        let (partition, planned_end) = (design(&primaries), Instant::now() + duration);
        self.begin(&partition, duration);
        let entry = insider.enter(&aim.keys, WAIT, pending()).await?;
        drop(gate);
        let (held, found_busy) = match entry {
            Entry::Granted(held) => (Some(held), false),
            Entry::Busy => (None, true),
            Entry::Failed => (None, false),
        };
        let insider_granted = held.is_some();
        let conduct = async {
            let failover = self.see_failover_through(&partition, &aim, insider_granted).await;
            sleep_until(planned_end).await;
            let proof = failover.and_then(|failover| {
                ensure!(!found_busy, "key {key} was not free when the cut began");
                let traffic = partition.prove_held(self.network)?;
                Ok(Vec::from_iter(failover.into_iter().chain([traffic])).join("; "))
            });
            self.heal(&partition, proof);
            aim.healed.cancel();
            Ok(())
        };
        tokio::try_join!(
            conduct,
            self.keep(&mut insider, held, &aim),
            self.contend(&mut rival, &aim)
        )
        .map(drop)
    }

    /// Unless every replica must acknowledge, nothing should stop either client. If something did,
    /// such as a starved machine, the lock was not put to the test and must not pass it.
    async fn see_failover_through(
        &self,
        partition: &Partition,
        aim: &Aim,
        insider_granted: bool,
    ) -> Result<Option<String>> {
        let Some(failover) = partition.await_failover(self.cluster).await? else { return Ok(None) };
        partition.tighten(self.network);
        let may_refuse = !self.scenario.may_lose_grants();
        let limit = if may_refuse { REFUSED_RIVAL_LIMIT } else { RIVAL_LIMIT };
        let rival_served = timeout(limit, aim.rival_served.cancelled()).await.is_ok();
        ensure!(
            may_refuse || insider_granted,
            "{failover}, but the old primary had granted nothing"
        );
        ensure!(
            may_refuse || rival_served,
            "{failover}, but no client reached it within {limit:?}"
        );
        Ok(Some(failover))
    }

    async fn keep(&self, client: &mut Client, held: Option<Held>, aim: &Aim) -> Result<()> {
        let Some(held) = held else { return Ok(()) };
        self.work(client, &held, Duration::MAX, aim).await;
        aim.healed.cancelled().await;
        client.leave(held).await
    }

    /// Tries until it is granted once, whatever `--rate` and the other clients' choices of keys.
    async fn contend(&self, client: &mut Client, aim: &Aim) -> Result<()> {
        while !aim.healed.is_cancelled() {
            match client.enter(&aim.keys, WAIT, pending()).await? {
                Entry::Granted(held) => {
                    aim.rival_served.cancel();
                    self.work(client, &held, self.scenario.knobs.hold, aim).await;
                    return client.leave(held).await;
                }
                // An attempt that is waiting for replicas makes the key busy, yet may come to nothing.
                Entry::Busy if self.scenario.knobs.replica_acks == 0 => aim.rival_served.cancel(),
                Entry::Busy | Entry::Failed => {}
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
        Ok(())
    }

    async fn work(&self, client: &Client, held: &Held, at_most: Duration, aim: &Aim) {
        _ = timeout(self.workload.fit_to_lease(at_most, client, held), aim.healed.cancelled())
            .await;
        client.write(held);
    }
}
