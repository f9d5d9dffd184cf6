//! Renews one client's leases from one timer, in batches that each go to one server.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::claim::{Claim, Tenure};
use crate::hold::Hold;
use crate::net::{Call, Node};
use crate::runtime::{self, Instant, Tasks};
use crate::telemetry;

/// Renewals that fall due this close together share a batch.
const COALESCE: Duration = Duration::from_millis(10);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Watchdog {
    schedule: Mutex<Schedule>,
    earlier: Notify,
}

#[derive(Default)]
struct Schedule {
    order: BTreeSet<(Instant, u64)>,
    duties: HashMap<u64, (Instant, Duty)>,
    timer: Option<Instant>,
}

struct Duty {
    /// Weak, so that renewal cannot outlive the guards.
    hold: Weak<Hold>,
    claim: Arc<Claim>,
    /// An extra visit, to warn of a long hold.
    warning: Option<Instant>,
}

impl Duty {
    /// The hold, for as long as it needs renewing.
    fn live_hold(&self) -> Option<Arc<Hold>> {
        self.hold.upgrade().filter(|hold| hold.review().is_none())
    }

    fn period(&self) -> Duration {
        self.claim.terms.lease / 3
    }

    fn retry_time(&self) -> Instant {
        Instant::now() + COALESCE + (self.period() / 8).min(LONGEST_RETRY_PAUSE)
    }
}

impl Watchdog {
    pub(crate) fn watch(&self, hold: &Arc<Hold>, claim: &Arc<Claim>) {
        let warning = hold.warning_time().and_then(|time| time.checked_add(COALESCE));
        let duty = Duty { hold: Arc::downgrade(hold), claim: Arc::clone(claim), warning };
        if claim.terms.renewed {
            // A slow grant has used up some of its lease already.
            let remaining = hold.deadline().saturating_duration_since(Instant::now());
            self.schedule(Instant::now() + duty.period().min(remaining / 2), duty);
        } else if let Some(warning) = warning.filter(|&warning| warning < hold.deadline()) {
            self.schedule(warning, duty);
        }
    }

    pub(crate) fn forget(&self, claim: &Claim) {
        let mut schedule = self.schedule.lock();
        if let Some((due, _)) = schedule.duties.remove(&claim.id) {
            schedule.order.remove(&(due, claim.id));
        }
    }

    fn schedule(&self, due: Instant, mut duty: Duty) {
        let due = duty.warning.take_if(|warning| *warning <= due).unwrap_or(due);
        let mut schedule = self.schedule.lock();
        schedule.order.insert((due, duty.claim.id));
        schedule.duties.insert(duty.claim.id, (due, duty));
        if schedule.timer.is_none_or(|timer| due < timer) {
            schedule.timer = Some(due);
            self.earlier.notify_one();
        }
    }

    pub(crate) async fn run(self: Arc<Self>, tasks: Tasks, batch_size: usize) {
        loop {
            let timer = self.schedule.lock().timer;
            if runtime::until(timer, self.earlier.notified()).await.is_some() {
                continue;
            }
            let mut by_server: HashMap<String, (Arc<Node>, Vec<Duty>)> = HashMap::new();
            for duty in self.take_due() {
                let Some(hold) = duty.live_hold() else { continue };
                hold.warn_if_long();
                if !duty.claim.terms.renewed {
                    continue;
                }
                if let Tenure::Denied(since) = duty.claim.tenure() {
                    tasks.spawn_service(Arc::clone(&self).refill(duty, hold.deadline(), since));
                    continue;
                }
                match duty.claim.primary() {
                    Ok(node) => by_server
                        .entry(node.address().into())
                        .or_insert((node, Vec::new()))
                        .1
                        .push(duty),
                    Err(_) => self.schedule(duty.retry_time(), duty),
                }
            }
            for (node, mut duties) in by_server.into_values() {
                while !duties.is_empty() {
                    let batch = duties.split_off(duties.len().saturating_sub(batch_size));
                    tasks.spawn_service(Arc::clone(&self).renew(Arc::clone(&node), batch));
                }
            }
        }
    }

    fn take_due(&self) -> Vec<Duty> {
        let mut schedule = self.schedule.lock();
        let later = schedule.order.split_off(&(Instant::now() + COALESCE, 0));
        schedule.timer = later.first().map(|&(due, _)| due);
        let due = std::mem::replace(&mut schedule.order, later);
        due.iter().filter_map(|(_, id)| schedule.duties.remove(id)).map(|(_, duty)| duty).collect()
    }

    async fn renew(self: Arc<Self>, node: Arc<Node>, batch: Vec<Duty>) {
        let calls: Vec<Call> = batch.iter().map(|duty| duty.claim.renewal()).collect();
        let sent = Instant::now();
        let results = batch[0].claim.client.router().call_batch(&node, &calls).await;
        for (duty, result) in batch.into_iter().zip(results) {
            let Some(hold) = duty.hold.upgrade() else { continue };
            let due = match result {
                Ok(reply) => {
                    duty.claim.confirm(sent, reply.yes);
                    sent + duty.period()
                }
                Err(error) => {
                    telemetry::renewal_failed(hold.name(), &error);
                    duty.retry_time()
                }
            };
            if duty.live_hold().is_some() {
                self.schedule(due, duty);
            }
        }
    }

    /// Takes a RedLock's key again on a server that lost or refused it, or a rolling restart
    /// would wear the majority away. It waits until the others have confirmed the hold since the
    /// denial, so that it cannot paper over a moment in which the lock belonged to someone else.
    async fn refill(self: Arc<Self>, duty: Duty, deadline: Instant, denied: Instant) {
        let mut due = duty.retry_time();
        if deadline > duty.claim.terms.valid_until(denied) {
            due = Instant::now() + duty.period();
            _ = duty.claim.acquire(false).await;
        }
        if duty.live_hold().is_some() {
            self.schedule(due, duty);
        }
    }
}
