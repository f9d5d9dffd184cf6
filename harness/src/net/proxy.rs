//! Relays connections, under whatever rules and trap are in force.

use std::io;
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstorm_servers::relay::{CHUNK, Gate, Way, relay};
use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;

use super::{Endpoint, Link, Network, Service, Trap, TrapAction};

/// One of a node's ports.
#[derive(Clone, Copy)]
pub(super) struct Port {
    pub(super) node: usize,
    pub(super) service: Service,
    pub(super) upstream: SocketAddr,
}

struct Connection<'a> {
    network: &'a Network,
    /// It runs from the caller to the node.
    link: Link,
    service: Service,
    /// The trap that waits for the next reply.
    armed_trap: Mutex<Option<Arc<Trap>>>,
}

pub(super) async fn accept(network: Arc<Network>, listener: TcpListener, port: Port) -> Result<()> {
    let proxy = listener.local_addr()?;
    loop {
        let (client, peer) = match listener.accept().await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            accepted => accepted.context("the proxy cannot accept a connection")?,
        };
        let shared = Arc::clone(&network);
        network.supervisor.spawn(async move {
            let Some(caller) = shared.identify(peer, proxy).await else { return Ok(()) };
            let connection = Connection {
                network: &shared,
                link: (caller, Endpoint::Node(port.node)),
                service: port.service,
                armed_trap: Mutex::default(),
            };
            match connection.serve(client, port).await {
                Err(error)
                    if matches!(
                        Errno::from_io_error(&error),
                        Some(Errno::MFILE | Errno::NFILE)
                    ) =>
                {
                    Err(error).context("the proxy cannot reach a server")
                }
                // A broken connection concerns only its two ends, so the run goes on.
                _ => Ok(()),
            }
        });
    }
}

impl Connection<'_> {
    async fn serve(&self, mut client: TcpStream, port: Port) -> io::Result<()> {
        let mut early = Vec::new();
        tokio::select! {
            biased;
            () = self.network.admit(self.link, self.service) => {}
            // Across a real cut this connection would never have opened, so it ends with the client.
            closed = read_until_closed(&mut client, &mut early) => return closed,
            () = self.network.reset_ordered(self.link.0) => return client.set_zero_linger(),
        }
        let mut server = self.network.dial(self.link.0, port).await?;
        tokio::select! {
            biased;
            ending = relay(&mut client, &mut server, early, self) => {
                if ending?.is_continue() {
                    return Ok(());
                }
            }
            () = self.network.reset_ordered(self.link.0) => {}
        }
        client.set_zero_linger()
    }

    async fn inspect_request(&self, request: &[u8]) {
        let trap = self.network.trap.lock().clone();
        let Some(trap) = trap.filter(|trap| trap.wants(self.link, request)) else { return };
        if trap.action != TrapAction::HoldSubscribe {
            *self.armed_trap.lock() = Some(trap);
        } else if trap.spring(self.link) {
            trap.lifted.cancelled().await;
        }
    }

    /// Breaks if a reset is to come in place of the reply.
    async fn inspect_reply(&self, reply: &[u8]) -> ControlFlow<()> {
        let armed = self.armed_trap.lock().take();
        // An error, such as NOSCRIPT, means that the command did not run.
        let ran = !reply.starts_with(b"-");
        let Some(trap) = armed.filter(|trap| ran && trap.spring(self.link)) else {
            return ControlFlow::Continue(());
        };
        if trap.action != TrapAction::ResetOnReply {
            trap.lifted.cancelled().await;
        }
        match trap.action {
            TrapAction::HoldReply => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    }
}

impl Gate for Connection<'_> {
    async fn pass(&self, way: Way, arrived: Instant, chunk: &[u8]) -> ControlFlow<()> {
        let link = if way == Way::Requests { self.link } else { (self.link.1, self.link.0) };
        self.network.pass(link, self.service, arrived).await;
        match way {
            _ if chunk.is_empty() => {}
            Way::Requests => self.inspect_request(chunk).await,
            Way::Replies => self.inspect_reply(chunk).await?,
        }
        ControlFlow::Continue(())
    }
}

async fn read_until_closed(client: &mut TcpStream, bytes: &mut Vec<u8>) -> io::Result<()> {
    while bytes.len() < CHUNK {
        if client.read_buf(bytes).await? == 0 {
            return Ok(());
        }
    }
    std::future::pending().await
}
