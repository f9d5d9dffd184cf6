//! A proxy that misbehaves on request. It runs on the test's Tokio runtime.

use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use lockstorm_servers::relay::{Gate, Way, relay};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;

use crate::Server;

#[derive(Default)]
struct Faults {
    hold: Option<(Way, String)>,
    /// Holds only on connections opened before this many had been.
    hold_below: Option<usize>,
    refusing: bool,
    resets: usize,
}

#[derive(Default)]
struct Shared {
    faults: watch::Sender<Faults>,
    lose_reply: AtomicBool,
    held: AtomicUsize,
    connections: AtomicUsize,
}

/// Stands in front of one server.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// Starts a proxy that passes everything.
    pub async fn to(server: &Server) -> Self {
        let upstream = server.address();
        let listener = TcpListener::bind((upstream.ip(), 0)).await.unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), Arc::<Shared>::default());
        let for_task = Arc::clone(&shared);
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(Arc::clone(&for_task).serve(client, upstream));
            }
        });
        Self { address, shared, task }
    }

    /// Its URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Its address as configuration files write it.
    pub fn host_and_port(&self) -> String {
        format!("{} {}", self.address.ip(), self.address.port())
    }

    /// Holds everything that goes `way`, until healed.
    pub fn hold(&self, way: Way) {
        self.hold_from(way, "");
    }

    /// Holds a connection from the moment that `text` goes `way` on it.
    pub fn hold_from(&self, way: Way, text: &str) {
        self.shared.faults.send_modify(|faults| faults.hold = Some((way, text.to_owned())));
    }

    /// Holds what goes `way` on today's connections, and lets new ones through.
    pub fn hold_old_connections(&self, way: Way) {
        let count = self.shared.connections.load(SeqCst);
        self.shared.faults.send_modify(|faults| {
            (faults.hold, faults.hold_below) = (Some((way, String::new())), Some(count))
        });
    }

    /// How many connections are being held.
    pub fn held(&self) -> usize {
        self.shared.held.load(SeqCst)
    }

    /// Closes a connection in place of passing the next reply.
    pub fn lose_next_reply(&self) {
        self.shared.lose_reply.store(true, SeqCst);
    }

    /// Whether a reply is still to be lost.
    pub fn is_armed(&self) -> bool {
        self.shared.lose_reply.load(SeqCst)
    }

    /// Closes every connection, dropping what was held.
    pub fn reset(&self) {
        self.shared.faults.send_modify(|faults| faults.resets += 1);
    }

    /// Closes every connection, and each new one, until healed.
    pub fn refuse(&self) {
        self.shared.faults.send_modify(|faults| faults.refusing = true);
    }

    /// Delivers what was held, and passes everything again.
    pub fn heal(&self) {
        self.shared
            .faults
            .send_modify(|faults| *faults = Faults { resets: faults.resets, ..Faults::default() });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Connection {
    shared: Arc<Shared>,
    /// How many connections were opened before it.
    number: usize,
}

impl Shared {
    async fn serve(self: Arc<Self>, mut client: TcpStream, upstream: SocketAddr) {
        let mut faults = self.faults.subscribe();
        let resets = faults.borrow().resets;
        let connection = Connection { number: self.connections.fetch_add(1, SeqCst), shared: self };
        let Ok(mut server) = TcpStream::connect(upstream).await else { return };
        tokio::select! {
            biased;
            _ = faults.wait_for(|faults| faults.refusing || faults.resets != resets) => {}
            _ = relay(&mut client, &mut server, Vec::new(), &connection) => {}
        }
    }
}

impl Gate for Connection {
    async fn pass(&self, way: Way, _: Instant, chunk: &[u8]) -> ControlFlow<()> {
        let Shared { faults, lose_reply, held, .. } = &*self.shared;
        if chunk.is_empty() || way == Way::Replies && lose_reply.swap(false, SeqCst) {
            return ControlFlow::Break(());
        }
        let chunk = String::from_utf8_lossy(chunk);
        let is_held = |faults: &Faults| {
            faults.hold.as_ref().is_some_and(|(held, text)| *held == way && chunk.contains(text))
                && faults.hold_below.is_none_or(|count| self.number < count)
        };
        if is_held(&faults.borrow()) {
            let _counted = Counted::new(held);
            _ = faults.subscribe().wait_for(|faults| !is_held(faults)).await;
        }
        ControlFlow::Continue(())
    }
}

struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
