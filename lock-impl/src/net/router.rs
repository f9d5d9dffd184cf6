//! Sends each call to its slot's primary, and follows redirections.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use super::call::{Call, Reply, Route};
use super::discovery::{self, Deployment};
use super::endpoint::Endpoint;
use super::lock_delay::{LockDelay, Timing};
use super::node::Node;
use super::promotion;
use super::scan::Scanner;
use super::table::Table;
use crate::error::{Delivery, Error, ErrorKind, Result, RetryAction};
use crate::runtime::{self, Instant, Tasks};
use crate::settings::Settings;

const MAX_REDIRECTIONS: usize = 5;

pub(crate) struct Router {
    deployment: Deployment,
    pub(super) seeds: Vec<Arc<Node>>,
    database: i64,
    pub(super) settings: Arc<Settings>,
    tasks: Tasks,
    pub(super) topology: RwLock<Topology>,
    /// Asks for a scan.
    pub(super) stale: Notify,
    /// Changes whenever answers have been counted.
    pub(super) counted: watch::Sender<()>,
    pub(super) wants_replicas: AtomicBool,
}

/// What the scans have found.
pub(super) struct Topology {
    pub(super) table: Table,
    pub(super) lock_delay: Option<LockDelay>,
    /// While no majority answers, this says why, and when that was last found.
    pub(super) outage: Option<(Instant, Error)>,
}

impl Router {
    /// Starts to scan in the background. `template` is for the data nodes that the scans turn up.
    pub(crate) fn start(
        deployment: Deployment,
        seeds: &[Endpoint],
        template: Endpoint,
    ) -> Arc<Self> {
        let (settings, tasks) = (Arc::clone(&template.settings), template.tasks.clone());
        let database = template.info.redis_settings().db();
        let nodes = Vec::from_iter(seeds.iter().cloned().map(Node::new));
        let table = match deployment {
            Deployment::Server => Table::of_one(template, Arc::clone(&nodes[0])),
            Deployment::Cluster => Table::new(template, &nodes),
            Deployment::Sentinel { .. } => Table::new(template, &[]),
        };
        let lock_delay =
            settings.lock_delay.then(|| LockDelay::new(Timing::for_lease(settings.lease)));
        let router = Arc::new(Self {
            deployment,
            seeds: nodes,
            database,
            settings,
            tasks,
            topology: RwLock::new(Topology { table, lock_delay, outage: None }),
            stale: Notify::new(),
            counted: watch::Sender::default(),
            wants_replicas: AtomicBool::new(false),
        });
        if router.deployment != Deployment::Server {
            router.tasks.spawn_service(Scanner::new(Arc::clone(&router), seeds[0].clone()).run());
        }
        router
    }

    pub(crate) fn deployment(&self) -> &Deployment {
        &self.deployment
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(super) fn on_cluster(&self) -> bool {
        self.deployment == Deployment::Cluster
    }

    pub(super) fn is_seed(&self, address: &str) -> bool {
        self.seeds.iter().any(|seed| seed.address() == address)
    }

    /// The seed whose host stands for every Cluster node that hides its own. Votes would never agree
    /// if each answer took the host that was asked.
    pub(super) fn way_in(&self) -> &str {
        self.seeds.iter().find(|seed| !seed.is_down()).unwrap_or(&self.seeds[0]).address()
    }

    /// Names the deployment the same way in every process that is configured alike.
    pub(crate) fn label(&self) -> &str {
        self.seeds.iter().map(|seed| seed.address()).min().unwrap_or_default()
    }

    pub(crate) fn database(&self) -> i64 {
        self.database
    }

    pub(crate) fn primary(&self, slot: u16) -> Result<Arc<Node>> {
        self.tasks.check_runtime()?;
        let Topology { table, outage, .. } = &*self.topology.read();
        if let Some(shard) = table.shard(slot) {
            return Ok(Arc::clone(&shard.primary));
        }
        self.stale.notify_one();
        Err(match outage {
            Some((_, error)) => error.clone(),
            None => Error::new(ErrorKind::Unreachable, format!("no primary serves slot {slot}")),
        })
    }

    /// Returns a primary, once the scans have found one or have failed to.
    pub(crate) async fn any_primary(&self) -> Result<Arc<Node>> {
        let (mut counted, began) = (self.counted.subscribe(), Instant::now());
        let deadline = began + self.settings.connect_timeout + self.settings.response_timeout * 2;
        loop {
            self.tasks.check_runtime()?;
            {
                let Topology { table, outage, .. } = &*self.topology.read();
                match (table.shards.first(), outage) {
                    (Some(shard), _) => return Ok(Arc::clone(&shard.primary)),
                    (None, Some((found, error))) if *found >= began => return Err(error.clone()),
                    _ => self.stale.notify_one(),
                }
            }
            if runtime::timeout_at(deadline, counted.changed()).await.is_err() {
                return self.primary(0);
            }
        }
    }

    /// As [`primary`](Self::primary), but a client that has yet to find any waits for a scan.
    pub(crate) async fn find_primary(&self, slot: u16) -> Result<Arc<Node>> {
        match self.primary(slot) {
            // Rare paths are boxed here and below, to keep every call's future small.
            Err(_) => Box::pin(self.any_primary()).await.and_then(|_| self.primary(slot)),
            found => found,
        }
    }

    pub(crate) async fn call(&self, call: &Call) -> Result<Reply> {
        let node = self.find_primary(call.slot).await?;
        match self.run_confirmed(&node, call, Route::Direct).await {
            failed @ Err(_) => Box::pin(self.follow_up(call, node, failed)).await,
            reply => reply,
        }
    }

    /// Asks a replica, or the primary if none is known or none answers.
    #[cfg(feature = "collections")]
    pub(crate) async fn call_replica(&self, call: &Call) -> Result<Reply> {
        if !self.wants_replicas.swap(true, std::sync::atomic::Ordering::Relaxed) {
            self.stale.notify_one();
        }
        let mut replicas = self.topology.read().table.replicas_of(call.slot);
        runtime::shuffle(&mut replicas);
        replicas.iter().filter(|replica| replica.is_down()).for_each(|replica| replica.probe());
        let route = if self.on_cluster() { Route::ReadOnly } else { Route::Replica };
        if let Some(replica) = replicas.iter().find(|replica| !replica.is_down())
            && let Ok(reply) = replica.run_one(call, route).await
        {
            return Ok(reply);
        }
        self.call(call).await
    }

    /// Sends renewals that belong on `node` in one round trip, and returns one result for each.
    pub(crate) async fn call_batch(&self, node: &Arc<Node>, calls: &[Call]) -> Vec<Result<Reply>> {
        let verdicts = join_all(calls.iter().map(|call| self.confirm(node, call, Route::Direct)));
        let verdicts = verdicts.await;
        if verdicts.iter().any(Result::is_err) {
            // One slot that has moved must not fail the others.
            let alone = calls.iter().zip(verdicts).map(async |(call, verdict)| match verdict {
                Ok(()) => self.call(call).await,
                Err(error) => self.follow_up(call, Arc::clone(node), Err(error)).await,
            });
            return join_all(alone).await;
        }
        let results = calls.iter().zip(node.run(calls, Route::Direct).await);
        join_all(results.map(|(call, first)| self.follow_up(call, Arc::clone(node), first))).await
    }

    async fn follow_up(
        &self,
        call: &Call,
        mut node: Arc<Node>,
        mut result: Result<Reply>,
    ) -> Result<Reply> {
        let on_cluster = self.on_cluster();
        let (mut delivery, mut route, mut reconnected) = (Delivery::NotRun, Route::Direct, false);
        for _ in 0..MAX_REDIRECTIONS {
            let Err(error) = &result else { break };
            delivery = delivery.max(error.delivery);
            if error.is_transient() && !matches!(error.retry_action, RetryAction::After(_)) {
                self.stale.notify_one();
            }
            let redirected = |target| {
                self.topology.write().table.node(&discovery::resolve(target, node.address()))
            };
            let next = match &error.retry_action {
                _ if delivery > Delivery::NotRun && !call.may_resend => None,
                // An ASK may only mean that the optional key is missing, so the owner is asked again.
                RetryAction::Ask(_) | RetryAction::FewerKeys
                    if route == Route::Direct && call.has_optional_key =>
                {
                    Some((Arc::clone(&node), Route::WithoutOptionalKey))
                }
                RetryAction::Ask(target) if on_cluster => {
                    redirected(target).zip(Some(Route::Asking))
                }
                RetryAction::Moved(target) if on_cluster => {
                    redirected(target).zip(Some(Route::Direct))
                }
                RetryAction::Reconnect if !std::mem::replace(&mut reconnected, true) => {
                    self.primary(call.slot).ok().zip(Some(Route::Direct))
                }
                _ => None,
            };
            let Some(next) = next else { break };
            (node, route) = next;
            result = self.run_confirmed(&node, call, route).await;
        }
        match result {
            Ok(reply) => Ok(Reply { resent: delivery == Delivery::Unanswered, ..reply }),
            Err(error) => Err(error.with_delivery_at_least(delivery)),
        }
    }

    /// Reads or writes the promotion mark of `primary`, as [`promotion::mark`] does.
    pub(super) async fn mark(&self, primary: &Node, mark: (&str, Duration)) -> Result<Duration> {
        let slots = Vec::from_iter(
            self.topology.read().table.shards_of(primary.address()).map(|it| it.slots.clone()),
        );
        promotion::mark(primary, &slots, &self.settings.prefix, mark).await
    }

    /// Fails if `primary` lacks or forbids something that the lock-delay needs.
    pub(crate) async fn check_lock_delay(&self, primary: &Node) -> Result<()> {
        promotion::ask_replication(primary, self.on_cluster()).await?;
        self.mark(primary, ("", Duration::ZERO)).await.map(drop)
    }
}
