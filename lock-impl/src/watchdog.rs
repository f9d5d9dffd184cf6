//! Renews one client's leases from one timer, in batches that each go to one server.
//!
//! A fixed lease that is longer than one confirmation is trusted for is renewed too, but only for
//! the time that it has left.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::hold::Hold;
use crate::net::{Call, Node};
use crate::node_lease::{NodeLease, Validity};
use crate::runtime::{self, Instant, Tasks};
use crate::telemetry;

/// Renewals that fall due this close together share a batch.
const COALESCE: Duration = Duration::from_millis(10);
const MAX_RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Watchdog {
    schedule: Mutex<Schedule>,
    earlier: Notify,
}

#[derive(Default)]
struct Schedule {
    order: BTreeSet<(Instant, u64)>,
    renewals: HashMap<u64, (Instant, Renewal)>,
    timer: Option<Instant>,
}

struct Renewal {
    /// The reference is weak, so that renewal stops when the guards are gone.
    hold: Weak<Hold>,
    node_lease: Arc<NodeLease>,
    /// When to wake up, besides the renewals, to warn of a long hold.
    warning: Option<Instant>,
}

impl Renewal {
    /// Returns the hold, unless it has been lost or released.
    fn live_hold(&self) -> Option<Arc<Hold>> {
        self.hold.upgrade().filter(|hold| hold.refresh().is_none())
    }

    fn period(&self) -> Duration {
        self.node_lease.renewal_period()
    }

    fn retry_time(&self) -> Instant {
        Instant::now() + COALESCE + (self.period() / 8).min(MAX_RETRY_PAUSE)
    }
}

impl Watchdog {
    pub(crate) fn watch(&self, hold: &Arc<Hold>, node_lease: &Arc<NodeLease>) {
        let warning = hold.warning_time().and_then(|time| time.checked_add(COALESCE));
        let renewal =
            Renewal { hold: Arc::downgrade(hold), node_lease: Arc::clone(node_lease), warning };
        if node_lease.needs_renewal() {
            // A slow grant has used up some of its lease already.
            let remaining = hold.deadline().saturating_duration_since(Instant::now());
            self.schedule(Instant::now() + renewal.period().min(remaining / 2), renewal);
        } else if let Some(warning) = warning.filter(|&warning| warning < hold.deadline()) {
            self.schedule(warning, renewal);
        }
    }

    pub(crate) fn forget(&self, node_lease: &NodeLease) {
        let mut schedule = self.schedule.lock();
        if let Some((due, _)) = schedule.renewals.remove(&node_lease.id) {
            schedule.order.remove(&(due, node_lease.id));
        }
    }

    fn schedule(&self, due: Instant, mut renewal: Renewal) {
        let due = renewal.warning.take_if(|warning| *warning <= due).unwrap_or(due);
        let mut schedule = self.schedule.lock();
        let id = renewal.node_lease.id;
        // A lease that is extended by hand may be scheduled already.
        if let Some((replaced, _)) = schedule.renewals.insert(id, (due, renewal)) {
            schedule.order.remove(&(replaced, id));
        }
        schedule.order.insert((due, id));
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
            let mut by_server: HashMap<String, (Arc<Node>, Vec<Renewal>)> = HashMap::default();
            for renewal in self.take_due() {
                let Some(hold) = renewal.live_hold() else { continue };
                hold.warn_if_long();
                if !renewal.node_lease.needs_renewal() {
                    if let Some(warning) = renewal.warning.filter(|&time| time < hold.deadline()) {
                        self.schedule(warning, renewal);
                    }
                    continue;
                }
                if let Validity::Denied(since) = renewal.node_lease.validity() {
                    tasks.spawn_service(Arc::clone(&self).reacquire(
                        renewal,
                        hold.deadline(),
                        since,
                    ));
                    continue;
                }
                match renewal.node_lease.primary() {
                    Ok(node) => by_server
                        .entry(node.address().into())
                        .or_insert((node, Vec::new()))
                        .1
                        .push(renewal),
                    Err(_) => self.schedule(renewal.retry_time(), renewal),
                }
            }
            for (node, mut renewals) in by_server.into_values() {
                while !renewals.is_empty() {
                    let batch = renewals.split_off(renewals.len().saturating_sub(batch_size));
                    tasks.spawn_service(Arc::clone(&self).renew(Arc::clone(&node), batch));
                }
            }
        }
    }

    fn take_due(&self) -> Vec<Renewal> {
        let mut schedule = self.schedule.lock();
        let later = schedule.order.split_off(&(Instant::now() + COALESCE, 0));
        schedule.timer = later.first().map(|&(due, _)| due);
        let due = std::mem::replace(&mut schedule.order, later);
        due.iter()
            .filter_map(|(_, id)| schedule.renewals.remove(id))
            .map(|(_, renewal)| renewal)
            .collect()
    }

    async fn renew(self: Arc<Self>, node: Arc<Node>, batch: Vec<Renewal>) {
        let sent = Instant::now();
        let (calls, expiries): (Vec<Call>, Vec<_>) = batch
            .iter()
            .map(|Renewal { node_lease, .. }| {
                let expiry = node_lease.next_expiry(sent);
                (node_lease.renewal_call(sent, expiry), expiry)
            })
            .unzip();
        let results = batch[0].node_lease.client.router().call_batch(&node, &calls).await;
        for ((renewal, expiry), result) in batch.into_iter().zip(expiries).zip(results) {
            let Some(hold) = renewal.hold.upgrade() else { continue };
            let due = match result {
                Ok(reply) => {
                    renewal.node_lease.confirm(sent, expiry, reply.yes);
                    sent + renewal.period()
                }
                Err(error) => {
                    telemetry::renewal_failed(hold.name(), &error);
                    renewal.retry_time()
                }
            };
            if renewal.live_hold().is_some() {
                self.schedule(due, renewal);
            }
        }
    }

    /// Takes a RedLock's key again on a server that lost or refused it, or a rolling restart would
    /// cost the majority. It first waits for a majority to confirm the hold after the denial, so
    /// that it cannot hide a period in which someone else held the lock.
    async fn reacquire(self: Arc<Self>, renewal: Renewal, deadline: Instant, denied: Instant) {
        let mut due = renewal.retry_time();
        let node_lease = &renewal.node_lease;
        if deadline > node_lease.deadline_after(denied, node_lease.next_expiry(denied)) {
            due = Instant::now() + renewal.period();
            _ = node_lease.acquire(false).await;
        }
        if renewal.live_hold().is_some() {
            self.schedule(due, renewal);
        }
    }
}
