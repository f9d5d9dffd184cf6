//! Every link, node to node included, runs through a proxy that knows both its ends.
//!
//! Each node has an address of its own and dials from it, and announces the proxy's port as its
//! own. Workers are known by the process group that owns the connecting socket, which works for
//! any client library.

mod delays;
mod key_name;
mod peers;
mod proxy;
mod rules;
mod silence;
mod toxiproxy;
mod trap;
mod wire;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
pub use key_name::KeyName;
use parking_lot::Mutex;
use proxy::Port;
pub use rules::{Effect, Endpoint, Link, Rules, Service};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use toxiproxy::Routes;
pub use toxiproxy::Toxiproxy;
pub use trap::{Trap, TrapAction};
pub use wire::{Command, Interceptor, Lockstep, Monitor, Sighting, Turn, Verb, Wire};

use crate::process::Supervisor;
use crate::setup::Setup;

/// A container that has just been killed does not refuse connections; its address goes silent.
const DIAL_LIMIT: Duration = Duration::from_secs(3);

pub struct Network {
    pub wire: Arc<Wire>,
    /// If set, it relays the clients' connections, and no rule or trap applies to them.
    pub lockstep: OnceLock<Lockstep>,
    supervisor: Supervisor,
    ports: Mutex<Vec<Port>>,
    workers: Mutex<HashMap<i32, usize>>,
    /// Whose connection the proxy last passed on to each node from each port.
    callers: Mutex<HashMap<(usize, u16), Endpoint>>,
    rules: watch::Sender<Rules>,
    /// No heal lifts these.
    delays: OnceLock<Rules>,
    touched: Mutex<BTreeSet<Link>>,
    trap: Mutex<Option<Arc<Trap>>>,
    down: Mutex<BTreeSet<usize>>,
    /// One for each worker.
    reset_orders: Vec<Notify>,
    resets: AtomicUsize,
    /// One for each worker.
    forget_orders: Vec<Notify>,
    forgotten: AtomicUsize,
    healed: Notify,
    /// If set, Toxiproxy applies the rules on the workers' links.
    routes: OnceLock<Routes>,
}

impl Network {
    pub fn new(supervisor: Supervisor, workers: usize) -> Arc<Self> {
        Arc::new(Self {
            wire: Arc::default(),
            lockstep: OnceLock::new(),
            supervisor,
            ports: Mutex::default(),
            workers: Mutex::default(),
            callers: Mutex::default(),
            rules: watch::Sender::default(),
            delays: OnceLock::new(),
            touched: Mutex::default(),
            trap: Mutex::default(),
            down: Mutex::default(),
            reset_orders: (0..workers).map(|_| Notify::new()).collect(),
            resets: AtomicUsize::new(0),
            forget_orders: (0..workers).map(|_| Notify::new()).collect(),
            forgotten: AtomicUsize::new(0),
            healed: Notify::new(),
            routes: OnceLock::new(),
        })
    }

    /// Puts a proxy on `ip` in front of one of a node's ports, and returns the port to announce.
    pub async fn front(
        self: &Arc<Self>,
        ip: Ipv4Addr,
        node: usize,
        service: Service,
        upstream: SocketAddr,
    ) -> Result<u16> {
        let port = Port { node, service, upstream };
        self.ports.lock().push(port);
        let listener = TcpListener::bind((ip, 0)).await;
        let listener = listener.with_context(|| format!("cannot listen on {ip}"))?;
        let announced = listener.local_addr()?.port();
        self.supervisor.spawn(proxy::accept(Arc::clone(self), listener, port));
        Ok(announced)
    }

    /// Sends the workers' connections to the nodes known so far on through Toxiproxy.
    pub async fn route_through(&self, toxiproxy: &Toxiproxy) -> Result<()> {
        let ports = self.ports.lock().clone();
        let ports = ports.into_iter().filter(|port| port.service == Service::Data);
        _ = self.routes.set(Routes::open(toxiproxy, self.reset_orders.len(), ports).await?);
        Ok(())
    }

    pub fn add_worker(&self, worker: usize, process_group: i32) {
        let mut workers = self.workers.lock();
        workers.retain(|_, known| *known != worker);
        workers.insert(process_group, worker);
    }

    /// While a node is down, connections to it are refused at once, on any backend.
    pub fn set_down(&self, node: usize, is_down: bool) {
        let mut down = self.down.lock();
        _ = if is_down { down.insert(node) } else { down.remove(&node) };
    }

    /// From now on, links are as slow as `setup` says.
    pub fn add_delays(&self, setup: &Setup) {
        _ = self.delays.set(delays::of(setup));
    }

    /// Replaces the rules in force.
    pub async fn impose(&self, rules: Rules) -> Result<()> {
        if let Some(routes) = self.routes.get() {
            routes.impose(&rules).await?;
        }
        self.rules.send_replace(rules);
        Ok(())
    }

    /// The number of links on which a rule has met real traffic since the last heal.
    pub fn touched(&self) -> usize {
        self.touched.lock().len()
    }

    pub async fn heal(&self) -> Result<()> {
        self.impose(Rules::default()).await?;
        self.touched.lock().clear();
        self.healed.notify_waiters();
        Ok(())
    }

    pub fn set_trap(&self, trap: &Arc<Trap>) {
        *self.trap.lock() = Some(Arc::clone(trap));
    }

    /// Resets every connection that `worker` has open, or is opening across a cut.
    pub fn reset(&self, worker: usize) {
        self.reset_orders[worker].notify_waiters();
    }

    /// How many connections have been reset on such an order.
    pub fn resets(&self) -> usize {
        self.resets.load(Ordering::Relaxed)
    }

    async fn reset_ordered(&self, caller: Endpoint) {
        let Endpoint::Worker(worker) = caller else { return std::future::pending().await };
        self.reset_orders[worker].notified().await;
        self.resets.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns once a new connection may open on `link`.
    async fn admit(&self, link: Link, service: Service) {
        if self.rules.borrow().on(link, service) == Some(Effect::Cut) {
            self.pass(link, service, Instant::now()).await;
        }
    }

    /// Returns once bytes that `arrived` on `link` may go on.
    async fn pass(&self, link: Link, service: Service, mut arrived: Instant) {
        if let Some(Effect::Delay { mean, jitter }) =
            self.delays.get().and_then(|delays| delays.on(link, service))
        {
            arrived += mean - jitter + jitter.mul_f64(rand::random_range(0.0..2.0));
            sleep_until(arrived).await;
        }
        if self.effect(&self.rules.borrow(), link, service).is_none() {
            return;
        }
        let (mut rules, jitter_factor) = (self.rules.subscribe(), rand::random_range(0.0..2.0));
        loop {
            let effect = self.effect(&rules.borrow_and_update(), link, service);
            match effect {
                None => return,
                Some(Effect::Cut | Effect::Stall) => _ = rules.changed().await,
                Some(Effect::Delay { mean, jitter }) => {
                    let due = arrived + mean - jitter + jitter.mul_f64(jitter_factor);
                    if timeout_at(due, rules.changed()).await.is_err() {
                        return;
                    }
                }
            }
        }
    }

    /// Returns what this proxy has to do, and records that a rule met traffic. `rules` stays
    /// borrowed meanwhile, so that a heal cannot come in between.
    fn effect(&self, rules: &Rules, link: Link, service: Service) -> Option<Effect> {
        let effect = rules.on(link, service);
        let (touched, effect) = match link {
            (Endpoint::Unknown, _) | (_, Endpoint::Unknown) => (false, effect),
            // Replies that Toxiproxy holds never get here, so their requests are the evidence.
            (Endpoint::Worker(_), node) if self.routes.get().is_some() => {
                (effect.or(rules.on((node, link.0), service)).is_some(), None)
            }
            (_, Endpoint::Worker(_)) if self.routes.get().is_some() => (false, None),
            _ => (effect.is_some(), effect),
        };
        if touched {
            self.touched.lock().insert(link);
        }
        effect
    }

    async fn dial(&self, caller: Endpoint, port: Port) -> io::Result<TcpStream> {
        if self.down.lock().contains(&port.node) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let routes = self.routes.get().and_then(|routes| routes.listener(caller, port.node));
        let server =
            timeout(DIAL_LIMIT, TcpStream::connect(routes.unwrap_or(port.upstream))).await??;
        self.callers.lock().insert((port.node, server.local_addr()?.port()), caller);
        Ok(server)
    }

    /// The worker behind the client that `node` knows by this `port`.
    pub fn worker_behind(&self, node: usize, port: u16) -> Option<usize> {
        match self.callers.lock().get(&(node, port))? {
            Endpoint::Worker(worker) => Some(*worker),
            _ => None,
        }
    }

    /// Returns `None` for a caller on another machine, which is refused since the servers have no
    /// password.
    async fn identify(&self, peer: SocketAddr, proxy: SocketAddr) -> Option<Endpoint> {
        let is_at = |ip: IpAddr| move |port: &&Port| port.upstream.ip() == ip;
        if let Some(port) = self.ports.lock().iter().find(is_at(peer.ip())) {
            return Some(Endpoint::Node(port.node));
        }
        if !peer.ip().is_loopback() && peer.ip() != proxy.ip() {
            return None;
        }
        let workers = self.workers.lock().clone();
        let lookup = tokio::task::spawn_blocking(move || peers::owner(peer, proxy, &workers));
        Some(lookup.await.ok().flatten().map_or(Endpoint::Unknown, Endpoint::Worker))
    }
}
