//! The insider holds the lock through the fault, while the rival tries to take it.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::cast::{Cast, Scene, WAIT};
use crate::nemesis::Cue;
use crate::scenario::{Nemesis, Topology};
use crate::workload::{Client, Entry, Held};

/// The insider first takes a few quick turns, so that a token counter that misses them falls
/// further behind than a few failed attempts can make up for.
const HEAD_START_TURNS: usize = 8;
const HEAD_START_TIME: Duration = Duration::from_millis(150);
/// How long the rival has to reach a server, once the fault has had its effect.
const RIVAL_LIMIT: Duration = Duration::from_secs(15);
/// The same, where the lock is expected to serve nobody.
const REFUSED_RIVAL_LIMIT: Duration = Duration::from_secs(2);
const NUDGE_AFTER: Duration = Duration::from_millis(500);

impl Scene<'_> {
    pub(super) async fn duel(&self, Cast { gate, mut insider, mut rival }: Cast<'_>) -> Result<()> {
        let Self { strike, scenario, keys: [key], .. } = self;
        // Unless the fault stops the lock by design, nothing should stop either client. If
        // something did, such as a starved machine, the lock was not put to the test.
        let is_split = self.is_split();
        let may_refuse = |loses_a_server| loses_a_server && !scenario.survives_a_lost_server();
        let held = match self.take_the_lead(&mut insider).await? {
            Entry::Granted(held) => Some(held),
            Entry::Failed if may_refuse(is_split) => None,
            Entry::Busy | Entry::Failed => {
                strike.miss(format!("the client that it aimed at was not granted key {key}"));
                None
            }
        };
        strike.give(Cue::Go);

        // Some RedLocks block on a silent server for as long as they lack a majority, keeping the
        // votes that they have. That is a refusal, and one that must not begin too early.
        let may_block = scenario.driver.is_some() && scenario.topology == Topology::Independent;
        let others = async {
            if may_block {
                strike.reached(Cue::Ripe).await;
            }
            drop(gate);
            self.contend(&mut rival).await
        };
        let rival_may_be_refused =
            may_refuse(is_split || strike.fault.nemesis == Nemesis::PauseServer);
        let timing = async {
            strike.reached(Cue::Ripe).await;
            let limit = if rival_may_be_refused { REFUSED_RIVAL_LIMIT } else { RIVAL_LIMIT };
            match timeout(limit, self.await_rival(!rival_may_be_refused)).await {
                Ok(result) => result?,
                Err(_) if rival_may_be_refused || may_block => {}
                Err(_) => strike.miss(format!("no other client reached a server within {limit:?}")),
            }
            sleep_until(self.planned_end).await;
            strike.give(Cue::Over);
            Ok(())
        };
        tokio::try_join!(timing, self.hold_out(&mut insider, held), others).map(drop)
    }

    fn is_split(&self) -> bool {
        self.strike.fault.nemesis == Nemesis::Partition
            && self.scenario.topology != Topology::Standalone
    }

    /// Others' libraries can wait on a silent old primary for longer than a lease, or for ever.
    async fn await_rival(&self, is_expected: bool) -> Result<()> {
        let Self { strike, scenario, .. } = self;
        let is_silent = matches!(strike.fault.nemesis, Nemesis::Partition | Nemesis::PauseServer);
        let nudges =
            is_expected && is_silent && scenario.can_fail_over() && scenario.driver.is_some();
        let mut patience = NUDGE_AFTER;
        while timeout(patience, self.rival_served.cancelled()).await.is_err() {
            if nudges {
                strike.reset_connections_of(self.rival_worker).await?;
            }
            patience += NUDGE_AFTER;
        }
        Ok(())
    }

    async fn take_the_lead(&self, insider: &mut Client) -> Result<Entry> {
        let (deadline, mut turns) = (Instant::now() + HEAD_START_TIME, 0..HEAD_START_TURNS);
        loop {
            match insider.enter(&self.keys, WAIT, pending()).await? {
                Entry::Granted(held) if Instant::now() < deadline && turns.next().is_some() => {
                    self.keep(insider, held, async || {}).await?;
                }
                entry => return Ok(entry),
            }
        }
    }

    /// A fixed lease can end before the rival is served, though the insider's side would grant
    /// again. So the insider takes the lock anew each time.
    async fn renew_by_hand(
        &self,
        insider: &mut Client,
        mut held: Option<Held>,
    ) -> Result<Option<Held>> {
        let Self { strike, scenario, .. } = self;
        if !self.is_split() || !scenario.knobs.fixed_lease {
            return Ok(held);
        }
        while let Some(current) = held.take() {
            let lapse = Instant::now() + insider.remaining_lease(&current).unwrap_or_default();
            let over = self.rival_served.run_until_cancelled(strike.reached(Cue::Over));
            if timeout_at(lapse, over).await.is_ok() {
                return Ok(Some(current));
            }
            self.keep(insider, current, async || {}).await?;
            if let Entry::Granted(next) = insider.enter(&self.keys, WAIT, pending()).await? {
                held = Some(next);
            }
        }
        Ok(None)
    }

    /// After its late release it tries once more, which succeeds if that freed the rival's lock.
    async fn hold_out(&self, insider: &mut Client, held: Option<Held>) -> Result<()> {
        let _done = self.insider_done.drop_guard_ref();
        let Some(held) = self.renew_by_hand(insider, held).await? else {
            self.strike.reached(Cue::Healed).await;
            return Ok(());
        };
        self.keep(insider, held, async || self.strike.reached(Cue::Healed).await).await?;
        match insider.enter(&self.keys, Duration::ZERO, pending()).await? {
            Entry::Granted(held) => self.keep(insider, held, async || {}).await,
            Entry::Busy | Entry::Failed => Ok(()),
        }
    }
}
