//! The target holds the lock through the fault, while the contender tries to take it.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::driver::Capability;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::aimed::{Aimed, Borrowed, WAIT};
use super::heal_at;
use super::turns::TIME_TO_MEET;
use crate::nemesis::{Outage, Phase};
use crate::poll::within;
use crate::setup::Topology;
use crate::workload::{Acquired, Client, Held};

/// The target first takes a few quick turns, so that a token counter that misses them falls
/// further behind than a few failed attempts can make up for.
const HEAD_START_TURNS: usize = 8;
const HEAD_START_TIME: Duration = Duration::from_millis(150);
/// How long the target has to be granted, before the fault goes ahead without it.
const TARGET_LIMIT: Duration = Duration::from_secs(10);
/// How long the contender has to reach a server, once the fault has had its effect.
const CONTENDER_LIMIT: Duration = Duration::from_secs(15);
/// It has only this long if the lock is expected to serve nobody.
const REFUSAL_LIMIT: Duration = Duration::from_secs(2);
const RESET_AFTER: Duration = Duration::from_millis(500);

impl Aimed<'_> {
    pub(super) async fn during_hold(
        &self,
        Borrowed { gate, mut target, mut contender }: Borrowed<'_>,
        outage: Outage,
    ) -> Result<()> {
        let Self { fault, setup, .. } = self;
        let is_split = outage == Outage::Split;
        let takes_turns = is_split && setup.knobs.hold_limit().is_some();
        // Another client on the old primary's side would take a turn at the wrong time.
        let bars_others = takes_turns && setup.can_fail_over();
        let barred = bars_others.then(|| self.locks.bar_worker(fault.workers()[0], &self.keys[0]));
        let holder = async {
            let _barred = barred;
            let held = match self.take_first_turns(&mut target).await? {
                Acquired::Granted(held) => Some(held),
                Acquired::Busy | Acquired::Failed => {
                    self.note_refusal(is_split);
                    None
                }
            };
            fault.advance(Phase::Inject);
            self.hold_until_healed(&mut target, held, is_split).await
        };

        // Some RedLocks block on a silent server for as long as they lack a majority, keeping the
        // votes that they have. That counts as a refusal, and must not begin before the fault is
        // in effect.
        let may_block = setup.topology == Topology::Independent
            && !self.declares(Capability::SkipsSilentServers);
        let others = async {
            fault.reached(if may_block { Phase::InEffect } else { Phase::Inject }).await;
            drop(gate);
            self.contend(&mut contender).await
        };
        let timing = async {
            // A lock with no timeouts can block the target until the fault heals.
            if within(TARGET_LIMIT, fault.reached(Phase::Inject)).await.is_none() {
                self.note_refusal(is_split);
                fault.advance(Phase::Inject);
            }
            fault.reached(Phase::InEffect).await;
            let promotion_wait = self.promotion_wait();
            let may_be_refused = self.was_refused.get() && promotion_wait.is_none()
                || outage != Outage::None && !setup.survives_a_lost_server();
            let expects_new_primary = !may_be_refused
                && setup.can_fail_over()
                && matches!(outage, Outage::Primary | Outage::Split);
            let limit = match may_be_refused {
                true => REFUSAL_LIMIT,
                // A fault that cuts nobody off can promote a replica too.
                false => CONTENDER_LIMIT + setup.promotion_wait().unwrap_or_default(),
            };
            match within(limit, self.await_contender(expects_new_primary)).await {
                Some(result) => result?,
                None if may_be_refused || may_block => {}
                None if promotion_wait.is_some() => {
                    fault.miss(format!("no new primary granted the lock within {limit:?}"))
                }
                None => fault.miss(format!("no other client reached a server within {limit:?}")),
            }
            if takes_turns {
                sleep(TIME_TO_MEET).await;
            }
            heal_at(fault, self.planned_end).await;
            Ok(())
        };
        tokio::try_join!(timing, holder, others).map(drop)
    }

    /// The target was granted just before the fault. If the fault has held traffic since, a refusal
    /// is the lock's answer to that. If not, something else stopped it, such as a starved machine.
    fn note_refusal(&self, is_split: bool) {
        let Self { fault, setup, keys: [key], .. } = self;
        if fault.has_reached(Phase::Inject) {
            return;
        }
        if !fault.holds_traffic() {
            fault.miss(format!("the client that it aimed at was not granted key {key}"));
        } else if !is_split || setup.survives_a_lost_server() {
            fault.record_proof(Ok(format!("the lock would not grant key {key} meanwhile")));
            self.was_refused.set(true);
        }
    }

    fn declares(&self, capability: Capability) -> bool {
        self.fault.system.workers[self.contender_worker].introduction.declares(capability)
    }

    /// Some libraries wait on a silent old primary for longer than a lease, or for ever. A reset
    /// makes them look for the new one.
    async fn await_contender(&self, expects_new_primary: bool) -> Result<()> {
        let fault = self.fault;
        let needs_resets = expects_new_primary && !self.declares(Capability::FollowsFailover);
        let mut interval = RESET_AFTER;
        while timeout(interval, self.contender_served.cancelled()).await.is_err() {
            if needs_resets && !self.was_told_busy.get() {
                fault.reset_connections_of(self.contender_worker).await?;
            }
            interval += RESET_AFTER;
        }
        Ok(())
    }

    async fn take_first_turns(&self, target: &mut Client) -> Result<Acquired> {
        let (deadline, mut turns) = (Instant::now() + HEAD_START_TIME, 0..HEAD_START_TURNS);
        loop {
            match self.acquire(target, WAIT).await? {
                Acquired::Granted(held) if Instant::now() < deadline && turns.next().is_some() => {
                    self.keep(target, held, async || {}).await?;
                }
                entry => return Ok(entry),
            }
        }
    }

    /// A fixed lease can end before the contender is served, though the target's side would grant
    /// again. So the target takes the lock anew each time.
    async fn reacquire_on_expiry(
        &self,
        target: &mut Client,
        mut held: Option<Held>,
    ) -> Result<Option<Held>> {
        let fault = self.fault;
        while let Some(current) = held.take() {
            let lapse = Instant::now() + target.remaining_lease(&current).unwrap_or_default();
            let over = self.contender_served.run_until_cancelled(fault.reached(Phase::Heal));
            if timeout_at(lapse, over).await.is_ok() {
                return Ok(Some(current));
            }
            self.keep(target, current, async || {}).await?;
            if let Acquired::Granted(next) = self.acquire(target, WAIT).await? {
                held = Some(next);
            }
        }
        Ok(None)
    }

    /// A holder that a fault has kept from renewing gets to try once more, since a lock can claim
    /// to have renewed a key that is by then another's.
    fn time_to_renew(&self, target: &Client) -> Duration {
        let effects = self.fault.plan.nemesis.effects(self.setup);
        let has_lapsed = effects.can_outlast_a_lease && !effects.is_aimed_at_a_server;
        if has_lapsed && target.renews { self.setup.knobs.lease * 2 / 5 } else { Duration::ZERO }
    }

    /// After its late release it tries once more, which succeeds if that freed the contender's lock.
    async fn hold_until_healed(
        &self,
        target: &mut Client,
        mut held: Option<Held>,
        is_split: bool,
    ) -> Result<()> {
        let _done = self.target_done.drop_guard_ref();
        let takes_turns = is_split && self.setup.knobs.hold_limit().is_some();
        if let Some(first) = held.take_if(|_| takes_turns) {
            return self.take_turns(target, first).await;
        }
        if is_split && !target.renews {
            held = self.reacquire_on_expiry(target, held).await?;
        }
        let Some(held) = held else {
            self.fault.reached(Phase::Healed).await;
            return Ok(());
        };
        let (end, time_to_renew) = (OnceCell::new(), self.time_to_renew(target));
        let is_over = async || {
            self.fault.reached(Phase::Healed).await;
            sleep_until(*end.get_or_init(|| Instant::now() + time_to_renew)).await;
        };
        self.keep(target, held, is_over).await?;
        self.fault.reached(Phase::Healed).await;
        match self.acquire(target, Duration::ZERO).await? {
            Acquired::Granted(held) => self.keep(target, held, async || {}).await,
            Acquired::Busy | Acquired::Failed => Ok(()),
        }
    }
}
