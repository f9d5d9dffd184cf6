//! Keeps the map from slot to primary current, and follows redirections.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use parking_lot::RwLock;
use redis::{ConnectionAddr, ConnectionInfo};
use tokio::sync::Notify;

use super::call::{Call, Reply, Route};
use super::discovery::{self, ALL_SLOTS, Deployment, Topology};
use super::node::Node;
use crate::error::{Delivery, Error, ErrorKind, Result, RetryAction};
use crate::runtime::{self, Instant, Tasks};
use crate::settings::Settings;

const MAX_REDIRECTIONS: usize = 5;
const SOURCES_PER_SCAN: usize = 3;
const MIN_SCAN_GAP: Duration = Duration::from_millis(50);
/// Epochs restart when a deployment is rebuilt. So a lower epoch is accepted if ours has gone
/// unconfirmed for this long and a primary is down.
const EPOCH_TTL: Duration = Duration::from_secs(30);

pub(crate) struct Router {
    deployment: Deployment,
    seeds: Vec<Arc<Node>>,
    /// Credentials and TLS for the data nodes that discovery turns up.
    template: ConnectionInfo,
    settings: Arc<Settings>,
    tasks: Tasks,
    table: RwLock<Table>,
    stale: Notify,
    wants_replicas: AtomicBool,
}

struct Table {
    epoch: u64,
    confirmed: Instant,
    /// These are sorted by slot, for binary search.
    primaries: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    replicas: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    nodes: HashMap<String, Arc<Node>>,
}

impl Router {
    pub(crate) fn new(
        deployment: Deployment,
        seeds: Vec<ConnectionInfo>,
        template: ConnectionInfo,
        settings: Arc<Settings>,
        tasks: Tasks,
    ) -> Arc<Self> {
        let open = |info| Node::new(info, Arc::clone(&settings), tasks.clone());
        let seeds: Vec<Arc<Node>> = seeds.into_iter().map(open).collect();
        let mut table = Table {
            epoch: 0,
            confirmed: Instant::now(),
            primaries: Vec::new(),
            replicas: Vec::new(),
            nodes: HashMap::new(),
        };
        for seed in &seeds {
            match deployment {
                Deployment::Server => table.primaries.push((ALL_SLOTS, Arc::clone(seed))),
                Deployment::Cluster => {
                    _ = table.nodes.insert(seed.address().into(), Arc::clone(seed))
                }
                Deployment::Sentinel { .. } => {}
            }
        }
        let table = RwLock::new(table);
        let (stale, wants_replicas) = Default::default();
        Arc::new(Self {
            deployment,
            seeds,
            template,
            settings,
            tasks,
            table,
            stale,
            wants_replicas,
        })
    }

    pub(crate) fn deployment(&self) -> &Deployment {
        &self.deployment
    }

    /// Names the deployment the same way in every process that is configured alike.
    pub(crate) fn label(&self) -> &str {
        self.seeds.iter().map(|seed| seed.address()).min().unwrap_or_default()
    }

    pub(crate) fn database(&self) -> i64 {
        self.template.redis_settings().db()
    }

    pub(crate) fn primary(&self, slot: u16) -> Result<Arc<Node>> {
        let table = self.table.read();
        let index = table.primaries.partition_point(|(slots, _)| *slots.end() < slot);
        match table.primaries.get(index) {
            Some((slots, node)) if slots.contains(&slot) => Ok(Arc::clone(node)),
            _ => {
                self.stale.notify_one();
                Err(Error::new(ErrorKind::Unreachable, format!("no primary serves slot {slot}")))
            }
        }
    }

    pub(crate) fn any_primary(&self) -> Result<Arc<Node>> {
        let first_slot = self.table.read().primaries.first().map(|(slots, _)| *slots.start());
        self.primary(first_slot.unwrap_or(0))
    }

    pub(crate) async fn call(&self, call: &Call) -> Result<Reply> {
        let node = self.primary(call.slot)?;
        match run_one(&node, call, Route::Direct).await {
            // Rare paths are boxed here and below, to keep every call's future small.
            failed @ Err(_) => Box::pin(self.follow_up(call, node, failed)).await,
            reply => reply,
        }
    }

    /// Asks a replica, or the primary if none is known or none answers.
    #[cfg(feature = "collections")]
    pub(crate) async fn call_replica(&self, call: &Call) -> Result<Reply> {
        if !self.wants_replicas.swap(true, Ordering::Relaxed) {
            self.stale.notify_one();
        }
        let serves = |(slots, _): &&(RangeInclusive<u16>, _)| slots.contains(&call.slot);
        let mut replicas = Vec::from_iter(
            self.table.read().replicas.iter().filter(serves).map(|(_, it)| Arc::clone(it)),
        );
        runtime::shuffle(&mut replicas);
        replicas.iter().filter(|replica| replica.is_down()).for_each(|replica| replica.probe());
        let route =
            if self.deployment == Deployment::Cluster { Route::ReadOnly } else { Route::Direct };
        if let Some(replica) = replicas.iter().find(|replica| !replica.is_down())
            && let Ok(reply) = run_one(replica, call, route).await
        {
            return Ok(reply);
        }
        self.call(call).await
    }

    /// Sends calls that belong on `node` in one round trip, and returns one result for each.
    pub(crate) async fn call_batch(&self, node: &Arc<Node>, calls: &[Call]) -> Vec<Result<Reply>> {
        let results = calls.iter().zip(node.run(calls, Route::Direct).await);
        join_all(results.map(|(call, first)| self.follow_up(call, Arc::clone(node), first))).await
    }

    async fn follow_up(
        &self,
        call: &Call,
        mut node: Arc<Node>,
        mut result: Result<Reply>,
    ) -> Result<Reply> {
        let on_cluster = self.deployment == Deployment::Cluster;
        let (mut delivery, mut route, mut reconnected) = (Delivery::NotRun, Route::Direct, false);
        for _ in 0..MAX_REDIRECTIONS {
            let Err(error) = &result else { break };
            delivery = delivery.max(error.delivery);
            if error.is_transient() {
                self.stale.notify_one();
            }
            let redirected = |target| {
                self.node(&mut self.table.write(), &discovery::resolve(target, node.address()))
            };
            let next = match &error.retry_action {
                _ if delivery > Delivery::NotRun && !call.may_resend => None,
                // An ASK may only mean that the optional key is missing, so the owner is asked again.
                RetryAction::Ask(_) | RetryAction::FewerKeys
                    if route == Route::Direct && call.optional_key.is_some() =>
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
            result = run_one(&node, call, route).await;
        }
        match result {
            Ok(reply) => Ok(Reply { resent: delivery == Delivery::Unanswered, ..reply }),
            Err(error) => Err(error.with_delivery_at_least(delivery)),
        }
    }

    /// Learns the topology from the seeds, then keeps it current in the background.
    pub(crate) async fn discover(self: &Arc<Self>) -> Result<()> {
        if self.deployment == Deployment::Server {
            return Ok(());
        }
        let mut answers: FuturesUnordered<_> =
            self.seeds.iter().map(|seed| self.refresh_from(seed)).collect();
        let mut outcome = Err(Error::invalid("no server address was given"));
        // The first seed to answer may be out of date, so the others get a moment too.
        let mut deadline = None;
        while let Some(Some(answer)) = runtime::until(deadline, answers.next()).await {
            outcome = outcome.or(answer);
            if outcome.is_ok() {
                deadline.get_or_insert(Instant::now() + Duration::from_millis(250));
            }
        }
        outcome?;
        self.tasks.spawn_service(Arc::clone(self).keep_current());
        Ok(())
    }

    /// A partitioned primary sends no redirection, and a replaced one may go on serving, so the
    /// router scans at intervals as well as after errors. Sources are asked concurrently, so that a
    /// silent one delays no other.
    async fn keep_current(self: Arc<Self>) {
        let mut asking = HashSet::new();
        let mut answers = FuturesUnordered::new();
        let mut last_scan = Instant::now();
        let mut next_scan = last_scan + self.settings.scan_interval;
        loop {
            tokio::select! {
                Some(address) = answers.next() => drop(asking.take(&address)),
                () = self.stale.notified() => next_scan = next_scan.min(last_scan + MIN_SCAN_GAP),
                () = runtime::sleep_until(next_scan) => {
                    let idle = |source: &Arc<Node>| asking.insert(source.address().to_owned());
                    for source in self.sources().into_iter().filter(idle).take(SOURCES_PER_SCAN) {
                        let router = &self;
                        answers.push(async move {
                            if let Err(error) = router.refresh_from(&source).await {
                                tracing::debug!(%error, "topology scan failed");
                            }
                            source.address().to_owned()
                        });
                    }
                    last_scan = Instant::now();
                    next_scan = last_scan + self.settings.scan_interval;
                }
            }
        }
    }

    fn sources(&self) -> Vec<Arc<Node>> {
        let mut sources = match self.deployment {
            Deployment::Cluster => self.table.read().nodes.values().cloned().collect(),
            _ => self.seeds.clone(),
        };
        runtime::shuffle(&mut sources);
        sources
    }

    async fn refresh_from(&self, source: &Node) -> Result<()> {
        let topology =
            self.deployment.ask(source, self.wants_replicas.load(Ordering::Relaxed)).await?;
        self.adopt(topology);
        Ok(())
    }

    fn adopt(&self, topology: Topology) {
        let mut table = self.table.write();
        let epoch_expired = table.confirmed.elapsed() > EPOCH_TTL
            && table.primaries.iter().any(|(_, node)| node.is_down());
        if topology.epoch < table.epoch && !epoch_expired {
            return;
        }
        let mut members: HashSet<&str> = topology
            .primaries
            .iter()
            .chain(&topology.replicas)
            .map(|(_, address)| address.as_str())
            .collect();
        for address in &members {
            self.node(&mut table, address);
        }
        members.extend(self.seeds.iter().map(|seed| seed.address()));
        table.nodes.retain(|address, _| members.contains(address.as_str()));
        let known = |(slots, address): &(RangeInclusive<u16>, String)| {
            Some((slots.clone(), Arc::clone(table.nodes.get(address)?)))
        };
        let current = topology.primaries.iter().filter_map(known).collect();
        let replicas = topology.replicas.iter().filter_map(known).collect();
        table.replicas = replicas;
        let serving: HashSet<&str> =
            topology.primaries.iter().map(|(_, address)| address.as_str()).collect();
        for (_, former) in std::mem::replace(&mut table.primaries, current) {
            if !serving.contains(former.address()) {
                former.mark_demoted();
            }
        }
        table.primaries.sort_by_key(|(slots, _)| *slots.start());
        table.epoch = topology.epoch;
        table.confirmed = Instant::now();
    }

    fn node(&self, table: &mut Table, address: &str) -> Option<Arc<Node>> {
        if let Some(node) = table.nodes.get(address) {
            return Some(Arc::clone(node));
        }
        let (new_host, new_port) = address.rsplit_once(':')?;
        let mut target = self.template.addr().clone();
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) =
            &mut target
        else {
            return None;
        };
        (*host, *port) = (new_host.to_owned(), new_port.parse().ok()?);
        let info = self.template.clone().set_addr(target);
        let node = Node::new(info, Arc::clone(&self.settings), self.tasks.clone());
        table.nodes.insert(address.to_owned(), Arc::clone(&node));
        Some(node)
    }
}

async fn run_one(node: &Node, call: &Call, route: Route) -> Result<Reply> {
    let mut results = node.run(std::slice::from_ref(call), route).await;
    results.pop().unwrap_or_else(|| Err(Error::new(ErrorKind::UnknownOutcome, "an empty reply")))
}
