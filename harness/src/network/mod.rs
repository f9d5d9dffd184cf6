//! Every link, node to node included, runs through a proxy that knows both its ends.
//!
//! Each node has a loopback address of its own and dials from it, and announces the proxy's port
//! as its own. Workers are known by the process group that owns the connecting socket, which
//! works for any client library.

mod peers;
mod proxy;

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::supervisor::Supervisor;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Party {
    Node(usize),
    Worker(usize),
    /// A peer that cannot be told. Any cut stops it, so that nothing slips through one.
    Stranger,
}

/// One direction between two parties.
pub type Link = (Party, Party);

pub struct Network {
    supervisor: Supervisor,
    nodes: Mutex<HashMap<IpAddr, usize>>,
    workers: Mutex<HashMap<i32, usize>>,
    cuts: watch::Sender<BTreeSet<Link>>,
    held: Mutex<BTreeSet<Link>>,
}

impl Network {
    pub fn new(supervisor: Supervisor) -> Arc<Self> {
        Arc::new(Self {
            supervisor,
            nodes: Mutex::default(),
            workers: Mutex::default(),
            cuts: watch::Sender::default(),
            held: Mutex::default(),
        })
    }

    /// Puts a proxy in front of one of a node's ports, and returns the port to announce.
    pub async fn front(self: &Arc<Self>, node: usize, upstream: SocketAddr) -> Result<u16> {
        self.nodes.lock().insert(upstream.ip(), node);
        let listener = TcpListener::bind((upstream.ip(), 0)).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", upstream.ip()))?;
        let port = listener.local_addr()?.port();
        self.supervisor.spawn(proxy::accept(
            Arc::clone(self),
            listener,
            Party::Node(node),
            upstream,
        ));
        Ok(port)
    }

    pub fn add_worker(&self, worker: usize, process_group: i32) {
        self.workers.lock().insert(process_group, worker);
    }

    /// Holds bytes, closes and new connections on these links, to deliver them late as TCP does.
    pub fn cut(&self, links: BTreeSet<Link>) {
        self.cuts.send_replace(links);
    }

    pub fn heal(&self) {
        self.cuts.send_replace(BTreeSet::new());
        self.held.lock().clear();
    }

    /// The links on which real traffic has been stopped since the last heal.
    pub fn held(&self) -> BTreeSet<Link> {
        self.held.lock().clone()
    }

    /// Returns once `link` is open.
    async fn pass(&self, link: Link) {
        let is_open = |cuts: &BTreeSet<Link>| match link {
            (Party::Stranger, _) | (_, Party::Stranger) => cuts.is_empty(),
            _ => !cuts.contains(&link),
        };
        {
            // Borrowed throughout, so that a heal cannot come between the look and the mark.
            let cuts = self.cuts.borrow();
            if is_open(&cuts) {
                return;
            }
            if cuts.contains(&link) {
                self.held.lock().insert(link);
            }
        }
        _ = self.cuts.subscribe().wait_for(is_open).await;
    }

    async fn identify(&self, peer: SocketAddr, proxy: SocketAddr) -> Party {
        if let Some(&node) = self.nodes.lock().get(&peer.ip()) {
            return Party::Node(node);
        }
        let workers = self.workers.lock().clone();
        let lookup = tokio::task::spawn_blocking(move || peers::owner(peer, proxy, &workers));
        lookup.await.ok().flatten().map_or(Party::Stranger, Party::Worker)
    }
}
