//! Gives a leak or a stall the time that it needs to become certain.
//!
//! A fault may strand a key for a lease, so the checkers blame a lock only after that. A healthy
//! lock is waited for no longer than it takes to recover.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::EventType;
use lockstorm_protocol::driver::{Call, LIVENESS_BOUND};
use lockstorm_protocol::history::{Leftover, Note};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Director;
use crate::db::Residue;
use crate::poll::within;
use crate::workload::LockClients;

const POLL: Duration = Duration::from_millis(50);
const MARGIN: Duration = Duration::from_millis(500);
/// A longer lease is not waited out.
pub(super) const LONGEST_LEASE: Duration = Duration::from_secs(120);

impl Director<'_> {
    fn stranded_for(&self) -> Duration {
        let waits = self.system.workers.iter().map(|it| it.introduction.waiter_timeout());
        match self.system.setup.knobs.lease {
            lease if lease > LONGEST_LEASE => Duration::ZERO,
            lease => lease + waits.max().unwrap_or_default(),
        }
    }

    /// Waits while clients want a key that nobody holds. Returns whether one stayed so for longer
    /// than any fault can excuse.
    pub(super) async fn stays_stuck(&self, calm_since: Instant) -> bool {
        let promotion_wait = self.system.setup.promotion_wait().unwrap_or_default();
        let excused = self.stranded_for().max(promotion_wait.min(LONGEST_LEASE));
        let limit = excused + LIVENESS_BOUND + MARGIN * 2;
        let began = Instant::now();
        while let Some(since) =
            self.locks().and_then(LockClients::stuck_since).filter(|since| *since < began)
        {
            if since.max(calm_since).elapsed() > limit {
                return true;
            }
            self.progress.stage("waiting for a stuck key", Duration::ZERO);
            sleep(POLL).await;
        }
        false
    }

    /// Returns how many are available, once that is all of them or `deadline` has passed.
    pub(super) async fn await_permits(&self, key: &str, deadline: Instant) -> Result<Option<i64>> {
        loop {
            let is_last = Instant::now() >= deadline;
            let call = Call::new("available", key, Value::Null);
            let available = self.system.workers[0]
                .session()
                .call_object(None, call, None)
                .await?
                .value
                .as_i64();
            if is_last || available >= self.system.workload.permits().map(i64::from) {
                return Ok(available);
            }
            sleep(POLL).await;
        }
    }

    /// However short the lease, a client may take a moment to tidy up.
    fn cleanup_deadline(&self) -> Instant {
        Instant::now() + self.stranded_for().max(LIVENESS_BOUND) + MARGIN
    }

    /// Every client must be idle.
    pub(super) async fn note_permits(&self) -> Result<()> {
        let deadline = self.cleanup_deadline();
        for key in self.system.setup.key_names() {
            let available = self.await_permits(&key, deadline).await?;
            self.system.recorder.note(&Note::Permits { key, available });
        }
        Ok(())
    }

    /// Every client must be idle.
    pub(super) async fn note_residue(&self, locks: &LockClients) {
        let (keys, system) = (self.system.setup.key_names(), self.system);
        let permanent = system.workers.iter().flat_map(|it| it.introduction.permanent_keys.clone());
        let permanent = &crate::text::distinct(permanent);
        let deadline = self.cleanup_deadline();
        loop {
            let is_last = Instant::now() >= deadline;
            match system.db.residue(&keys, permanent).await {
                Ok(left) if is_last || left.is_empty() => {
                    let left = self.with_blocking_tested(left, locks).await;
                    return system.recorder.note(&Note::Residue(Ok(left)));
                }
                Err(error) if is_last => {
                    return system.recorder.note(&Note::Residue(Err(format!("{error:#}"))));
                }
                _ => sleep(POLL).await,
            }
        }
    }

    /// An auxiliary key that will expire is harmless, unless it keeps clients from the lock.
    async fn with_blocking_tested(&self, left: Vec<Residue>, locks: &LockClients) -> Vec<Leftover> {
        let (session, mut blocked) = (self.system.workers[0].session(), HashMap::new());
        let mut tested = Vec::new();
        for Residue { mut leftover, is_auxiliary } in left {
            let key = &leftover.key;
            if is_auxiliary && !blocked.contains_key(key) {
                let attempt = session.probe(key, locks.exclusive_share(), LIVENESS_BOUND);
                let answer = within(LIVENESS_BOUND * 5, attempt).await;
                blocked.insert(key.clone(), answer.is_none_or(|it| it.kind != EventType::Ok));
            }
            leftover.blocks = blocked.get(key).copied().filter(|_| is_auxiliary);
            tested.push(leftover);
        }
        tested
    }
}
