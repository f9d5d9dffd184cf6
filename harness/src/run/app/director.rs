//! Plays a scenario's steps against an app, whose holds can be watched but not scripted.
//!
//! A freeze right at the grant comes before the app has read anything, and finds nothing. So each
//! aim of a fault takes another moment of the usual hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use super::Started;
use crate::app::Ledger;
use crate::db::SETTLE_LIMIT;
use crate::nemesis::{
    ActiveFault, Fault, Host, Need, Nemesis, Outage, Phase, Script, Shape, System,
};
use crate::run::director::{Next, inject_and_heal, landing};
use crate::scenario::Step;

use crate::setup::{Topology, worker_name};
use crate::terminal::Progress;

/// By then the monitor has shown a command that a copy sent before it was frozen.
pub(super) const MONITOR_LAG: Duration = Duration::from_millis(10);
const TRIES: usize = 3;
const POLL: Duration = Duration::from_millis(1);
/// Steps of the golden ratio spread any number of moments evenly.
const STEP: f64 = 0.618_034;
/// How long a copy has to take a lock, on top of a few usual holds.
const TARGET_LIMIT: Duration = Duration::from_secs(10);
/// A copy that has had no lock for this long is passed over as a target.
const IDLE: Duration = Duration::from_secs(3);
/// How long the other copies have to reach a new primary.
const FAILOVER_LIMIT: Duration = Duration::from_secs(15);
/// How long they have to take a lock under any other fault, and how long two primaries both grant.
const TIME_TO_MEET: Duration = Duration::from_secs(2);
const RESET_AFTER: Duration = Duration::from_millis(500);

pub(super) struct AppDirector<'a> {
    system: System<'a>,
    app: &'a Started<'a>,
    progress: &'a Progress,
    /// How often each fault has been aimed.
    aims: BTreeMap<Nemesis, u32>,
}

impl<'a> AppDirector<'a> {
    pub(super) fn new(system: System<'a>, app: &'a Started<'a>, progress: &'a Progress) -> Self {
        Self { system, app, progress, aims: BTreeMap::new() }
    }

    pub(super) async fn play(mut self, steps: &[Step]) -> Result<()> {
        // Aiming and recovering take time that no plan knows, so the last faults may not fit.
        let (end, mut played) =
            (Instant::now() + self.app.scenario.knobs.time_limit, BTreeSet::new());
        for step in steps {
            let is_a_repeat =
                step.fault().is_some_and(|it| !played.insert((it.nemesis, it.spared_replicas)));
            match step {
                _ if is_a_repeat && Instant::now() > end => break,
                _ if self.app.failure_of_the_load().is_some() => break,
                Step::LongHold { .. } => {}
                Step::Calm { duration } => {
                    self.progress.stage("calm", *duration);
                    sleep(*duration).await;
                }
                Step::Fault { fault, duration } => {
                    self.app.watch.ledger().calm_since = None;
                    if self.until_it_lands(fault, *duration).await? != Next::Continue {
                        break;
                    }
                    self.app.watch.ledger().calm_since = Some(self.system.recorder.now());
                }
            }
        }
        Ok(())
    }

    /// A fault that misses is tried again, unless nothing is left that could meet it.
    async fn until_it_lands(&mut self, plan: &Fault, duration: Duration) -> Result<Next> {
        for _ in 0..if self.system.setup.knobs.placebo { 1 } else { TRIES } {
            match self.try_once(plan, duration).await? {
                (Next::Continue, false) if self.app.has_load_ended() => return Ok(Next::Finish),
                (Next::Continue, false) => {}
                (next, _) => return Ok(next),
            }
        }
        Ok(Next::Continue)
    }

    /// Also returns whether it landed.
    async fn try_once(&mut self, plan: &Fault, duration: Duration) -> Result<(Next, bool)> {
        self.progress.stage("aiming", Duration::ZERO);
        let (plan, primaries) = match self.take_aim(plan).await {
            Ok(aim) => aim,
            Err(reason) => {
                self.system.recorder.note(&landing(plan, Err(reason)));
                return Ok((Next::Continue, false));
            }
        };
        let (moment, fault) =
            (self.next_moment(&plan), ActiveFault::new(self.system, &plan, primaries, duration));
        let script = plan.is_aimed().then(|| plan.nemesis.script(self.system.setup));
        let timing = async {
            if let Some(Script::Hold(_)) = script {
                fault.reached(Phase::Ready).await;
                self.inject_in_a_hold(&fault, moment).await;
            }
            fault.advance(Phase::Inject);
            let (end, injected) = (Instant::now() + duration, self.system.recorder.now());
            fault.reached(Phase::InEffect).await;
            match script {
                Some(Script::Hold(_))
                    if plan.nemesis.effects(self.system.setup).freezes_a_client =>
                {
                    self.await_the_next_holder(&fault, injected, end).await
                }
                Some(Script::Hold(outage)) => self.await_a_rival(&fault, outage).await?,
                _ => {}
            }
            sleep_until(end).await;
            fault.advance(Phase::Heal);
            Ok(())
        };
        let (next, ()) = tokio::try_join!(inject_and_heal(&fault, self.progress), timing)?;
        Ok((next, fault.landing().is_ok()))
    }

    /// Returns the fault with a copy that takes locks as its target, and the primaries of those.
    async fn take_aim(&self, plan: &Fault) -> Result<(Fault, Vec<usize>), String> {
        let (Shape::Aimed { worker, .. }, db) = (&plan.shape, self.system.db) else {
            return Ok((plan.clone(), Vec::new()));
        };
        let deadline = Instant::now() + self.target_limit();
        let (worker, key, node) = loop {
            if let Some(target) = self.target(*worker, &self.app.watch.ledger()) {
                break target;
            }
            if Instant::now() > deadline {
                return Err("no copy took a lock".to_owned());
            }
            sleep(POLL).await;
        };
        let primaries = match db.layout.topology {
            Topology::Independent => (0..db.layout.shards()).collect(),
            _ => vec![
                db.await_primary(db.layout.shard_of(node), SETTLE_LIMIT)
                    .await
                    .map_err(|it| format!("{it:#}"))?,
            ],
        };
        // The copy's next lock may have any name. Only a slot's migration needs one in particular.
        let key = if plan.nemesis.needs().contains(&Need::Slots) {
            key
        } else {
            self.app.commands.keys.clone()
        };
        Ok((Fault { shape: Shape::Aimed { key, worker }, ..plan.clone() }, primaries))
    }

    /// A copy, with a key that it holds and that key's node. In some apps one copy does all the work.
    fn target(&self, planned: usize, ledger: &Ledger) -> Option<(usize, String, usize)> {
        let is_active =
            ledger.grants_of(planned).any(|(_, time)| time + IDLE.as_nanos() as u64 > ledger.now);
        let claims = ledger.held().filter(|claim| claim.copy == planned || !is_active);
        let claim = claims.max_by_key(|claim| (claim.copy == planned, claim.hold.taking.taken))?;
        Some((claim.copy, String::from_utf8_lossy(&claim.key).into_owned(), claim.node))
    }

    fn usual_hold(&self) -> Duration {
        self.app.watch.ledger().usual_hold().unwrap_or_default()
    }

    /// A key that an earlier fault stranded can keep every copy out for a lease.
    fn target_limit(&self) -> Duration {
        TARGET_LIMIT + self.system.setup.knobs.lease + self.usual_hold() * 3
    }

    /// How far into a hold the fault is to come. The first aim is near the middle.
    fn next_moment(&mut self, plan: &Fault) -> Duration {
        let aims = self.aims.entry(plan.nemesis).or_default();
        let first = 0.35 + 0.02 * (self.app.scenario.seed % 16) as f64;
        let share = (first + STEP * f64::from(*aims)).fract();
        *aims += u32::from(plan.is_aimed());
        // A lock that is left to expire does not show how long its work takes, so most aims are early.
        let unknown = self.system.setup.knobs.lease.mul_f64(share.powi(3) / 2.0);
        self.app.watch.ledger().usual_hold().map_or(unknown, |usual| usual.mul_f64(share))
    }

    /// The target is frozen for an instant, until the monitor has shown that its hold goes on.
    async fn inject_in_a_hold(&self, fault: &ActiveFault<'_>, moment: Duration) {
        let (copy, limit, began) =
            (&self.system.copies[fault.workers()[0]], self.target_limit(), Instant::now());
        let window = moment..moment + (self.usual_hold() / 10).max(POLL * 3);
        // A leader renews one hold for ever, and any moment of it will do.
        let endless = self.system.setup.knobs.lease.max(self.usual_hold() * 2);
        let is_holding = |ages: &dyn Fn(Duration) -> bool| {
            let ledger = self.app.watch.ledger();
            let mut claims =
                ledger.holds_of(copy.index).filter(|it| fault.primaries.contains(&it.node));
            claims.any(|it| {
                ages(Duration::from_nanos(ledger.now.saturating_sub(it.hold.taking.taken)))
            })
        };
        loop {
            // If no hold lasts until that moment, any moment is better than none.
            let takes_any = began.elapsed() > limit / 2;
            if is_holding(&|age| takes_any || window.contains(&age) || age > endless) {
                copy.pause();
                sleep(MONITOR_LAG).await;
                if is_holding(&|age| takes_any || age >= moment) {
                    break;
                }
                copy.resume();
            }
            if began.elapsed() > limit {
                return fault.miss(format!("copy {} took no lock", worker_name(copy.index)));
            }
            sleep(POLL).await;
        }
        fault.advance(Phase::Inject);
        let setup = self.system.setup;
        if setup.knobs.placebo || !fault.plan.nemesis.effects(setup).freezes_a_client {
            sleep(MONITOR_LAG).await;
            copy.resume();
        }
    }

    /// A freeze tests nothing unless the frozen copy's own lock goes to somebody else.
    async fn await_the_next_holder(
        &self,
        fault: &ActiveFault<'_>,
        since: u64,
        planned_end: Instant,
    ) {
        let (copy, lease) = (fault.workers()[0], self.system.setup.knobs.lease);
        let deadline = planned_end.max(Instant::now() + lease.max(TIME_TO_MEET));
        while !self.app.watch.ledger().is_overtaken_since(copy, since) {
            if Instant::now() > deadline {
                return fault.miss("no other copy took the frozen copy's lock; have the load ask for the same work \
                     again after more than a lease, or raise `nemesis-interval`");
            }
            sleep(POLL * 5).await;
        }
        sleep((self.usual_hold() * 2).min(lease)).await;
    }

    /// Gives the other copies the time to take a lock, and to work under it.
    async fn await_a_rival(&self, fault: &ActiveFault<'_>, outage: Outage) -> Result<()> {
        let System { setup, db, recorder, .. } = self.system;
        let expects_new_primary = matches!(outage, Outage::Primary | Outage::Split)
            && setup.can_fail_over()
            && setup.survives_a_lost_server()
            && !setup.knobs.placebo;
        let (since, began, old) = (recorder.now(), Instant::now(), fault.server());
        let counts = |node| !expects_new_primary || db.layout.siblings(old).any(|it| it == node);
        let is_served = |copy: &usize| {
            self.app
                .watch
                .ledger()
                .grants_of(*copy)
                .any(|(node, time)| time >= since && counts(node))
        };
        let rivals =
            Vec::from_iter((0..setup.knobs.workers).filter(|it| *it != fault.workers()[0]));
        let limit =
            if expects_new_primary { FAILOVER_LIMIT + setup.knobs.lease } else { TIME_TO_MEET };
        let (mut interval, mut next_reset) = (RESET_AFTER, RESET_AFTER);
        while !rivals.iter().any(is_served) && began.elapsed() < limit {
            // Some libraries wait on a silent old primary for ever. A reset makes them look anew.
            if expects_new_primary && began.elapsed() > next_reset {
                for &rival in &rivals {
                    fault.reset_connections_of(rival).await?;
                }
                interval += RESET_AFTER;
                next_reset += interval;
            }
            sleep(POLL * 5).await;
        }
        if expects_new_primary && !rivals.iter().any(is_served) {
            fault.miss(format!("no other copy took a lock on the new primary within {limit:?}"));
        }
        let work = (self.usual_hold() * 2).min(setup.knobs.lease);
        sleep(if outage == Outage::Split { work.max(TIME_TO_MEET) } else { work }).await;
        Ok(())
    }
}
