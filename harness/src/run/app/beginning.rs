//! Waits for an app to get going, and learns how it uses its locks.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::sleep;

use super::Started;
use crate::poll::Stopwatch;
use crate::scenario::Scenario;
use crate::setup::Habits;
use crate::text::{human, typed};

const POLL: Duration = Duration::from_millis(20);
/// The load starts after this long, whatever the copies do.
const START_LIMIT: Duration = Duration::from_secs(30);
/// A copy that has used Redis for this long, and does not listen, is taken to have no port.
const WITHOUT_A_PORT: Duration = Duration::from_secs(3);
const LEAST_FIRST_HOLD_LIMIT: Duration = Duration::from_secs(10);
const MOST_FIRST_HOLD_LIMIT: Duration = Duration::from_secs(120);
const LEAST_WATCHED: Duration = Duration::from_secs(1);
const MOST_WATCHED: Duration = Duration::from_secs(3);
const ENOUGH_HOLDS: u64 = 10;

impl Started<'_> {
    pub(super) async fn await_copies(&self) {
        let (mut stopwatch, mut used_redis) = (Stopwatch::start(), vec![None; self.copies.len()]);
        let mut waiting = Vec::from_iter(self.copies);
        while !waiting.is_empty() && stopwatch.lap() < START_LIMIT {
            sleep(POLL).await;
            for copy in std::mem::take(&mut waiting) {
                let (now, since) = (stopwatch.lap(), &mut used_redis[copy.index]);
                *since = since.or((self.watch.ledger().commands_of(copy.index) > 0).then_some(now));
                if since.is_none_or(|since| now < since + WITHOUT_A_PORT)
                    && !copy.is_listening().await
                {
                    waiting.push(copy);
                }
            }
        }
    }

    /// Returns false if the app takes no lock, so that no fault could test it.
    pub(super) async fn await_first_hold(&self) -> bool {
        let limit =
            self.scenario.knobs.time_limit.clamp(LEAST_FIRST_HOLD_LIMIT, MOST_FIRST_HOLD_LIMIT);
        let mut stopwatch = Stopwatch::start();
        while self.watch.ledger().holds == 0 {
            if stopwatch.lap() > limit || self.failure_of_the_load().is_some() {
                return false;
            }
            sleep(POLL).await;
        }
        true
    }

    /// Returns the scenario with the app's habits. Fails if the file understates the lease, since
    /// no fault would then outlast one, and the run would pass for that reason alone.
    pub(super) async fn watch_a_moment(&self) -> Result<Scenario> {
        let (mut stopwatch, mut shortest) = (Stopwatch::start(), None);
        let has_enough = || {
            let ledger = self.watch.ledger();
            ledger.holds >= ENOUGH_HOLDS && ledger.habits.waits
        };
        while stopwatch.lap() < if has_enough() { LEAST_WATCHED } else { MOST_WATCHED } {
            // Some libraries save a key for long, and then shorten that. So the least counts.
            shortest = self.lease_left().await.into_iter().chain(shortest).min();
            sleep(POLL / 4).await;
        }
        let knobs = &self.scenario.knobs;
        if let Some(left) = shortest.filter(|left| *left > knobs.lease * 11 / 10) {
            bail!(
                "`lease` is {}, but the app's keys had {} to live; set `lease` to the app's own, \
                 or narrow `keys` to its locks",
                typed(knobs.lease),
                human(left)
            );
        }
        let has_fixed_clock = self
            .copies
            .iter()
            .filter_map(|it| it.clock())
            .all(|it| matches!(it.is_movable(), Ok(false)));
        let (habits, mut scenario) = (self.watch.ledger().habits, self.scenario.clone());
        scenario
            .app
            .iter_mut()
            .for_each(|app| app.habits = Some(Habits { has_fixed_clock, ..habits }));
        Ok(scenario)
    }

    /// What is left of the latest hold's lease, if it has one.
    async fn lease_left(&self) -> Option<Duration> {
        let claim = self.watch.ledger().held().max_by_key(|it| it.hold.taking.taken)?.clone();
        let millis =
            self.db.nodes[claim.node].lease_of(claim.database, &claim.key).await.ok()??;
        Some(Duration::from_millis(millis.try_into().ok()?))
    }
}
