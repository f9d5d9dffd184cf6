//! Relays connections, under whatever rules and trap are in force.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Link, Network, Party, Service, Trap, Trick};

const CHUNK: usize = 16 * 1024;
/// Beyond this, the proxy reads no more, and the kernel's buffers push back on the sender.
const CHUNKS_IN_FLIGHT: usize = 1024;

/// One of a node's ports.
#[derive(Clone, Copy)]
pub(super) struct Door {
    pub(super) node: usize,
    pub(super) service: Service,
    pub(super) upstream: SocketAddr,
}

struct Connection<'a> {
    network: &'a Network,
    /// From the caller to the node.
    link: Link,
    service: Service,
    /// The trap that waits for the next reply.
    snare: Mutex<Option<Arc<Trap>>>,
    severed: CancellationToken,
}

pub(super) async fn accept(network: Arc<Network>, listener: TcpListener, door: Door) -> Result<()> {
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
                link: (caller, Party::Node(door.node)),
                service: door.service,
                snare: Mutex::default(),
                severed: CancellationToken::new(),
            };
            match connection.relay(client, door).await {
                Err(error)
                    if matches!(
                        Errno::from_io_error(&error),
                        Some(Errno::MFILE | Errno::NFILE)
                    ) =>
                {
                    Err(error).context("the proxy cannot reach a server")
                }
                // A broken connection is news for its two ends, not for the run.
                _ => Ok(()),
            }
        });
    }
}

impl Connection<'_> {
    async fn relay(&self, mut client: TcpStream, door: Door) -> io::Result<()> {
        let mut early = Vec::new();
        tokio::select! {
            biased;
            () = self.network.admit(self.link, self.service) => {}
            // Across a real cut this connection would never have opened, so it ends with the client.
            closed = read_until_closed(&mut client, &mut early) => return closed,
            () = self.network.reset_ordered(self.link.0) => return client.set_zero_linger(),
        }
        let mut server = self.network.dial(self.link.0, door).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let pumps = async {
            tokio::join!(
                self.pump(self.link, early, from_client, to_server),
                self.pump((self.link.1, self.link.0), Vec::new(), from_server, to_client)
            )
        };
        tokio::select! {
            biased;
            _ = pumps => return Ok(()),
            () = self.severed.cancelled() => {}
            () = self.network.reset_ordered(self.link.0) => {}
        }
        client.set_zero_linger()
    }

    /// Reads ahead of writing, so that a delay does not add up from chunk to chunk.
    async fn pump(
        &self,
        link: Link,
        early: Vec<u8>,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) {
        let (queue, mut queued) = mpsc::channel(CHUNKS_IN_FLIGHT);
        if !early.is_empty() {
            _ = queue.try_send((Instant::now(), early));
        }
        let read = async move {
            let mut buffer = vec![0; CHUNK];
            loop {
                let length = from.read(&mut buffer).await.unwrap_or(0);
                let sent = queue.send((Instant::now(), buffer[..length].to_vec())).await;
                if length == 0 || sent.is_err() {
                    return std::future::pending().await;
                }
            }
        };
        let write = async {
            while let Some((arrived, chunk)) = queued.recv().await {
                self.network.pass(link, self.service, arrived).await;
                if chunk.is_empty() {
                    break;
                }
                match link == self.link {
                    true => self.inspect_request(&chunk).await,
                    false => self.inspect_reply(&chunk).await,
                }
                if to.write_all(&chunk).await.is_err() {
                    break;
                }
            }
            _ = to.shutdown().await;
        };
        tokio::select! {
            biased;
            () = read => {}
            () = write => {}
        }
    }

    async fn inspect_request(&self, request: &[u8]) {
        let trap = self.network.trap.lock().clone();
        let Some(trap) = trap.filter(|trap| trap.wants(self.link, request)) else { return };
        if trap.trick != Trick::HoldSubscribe {
            *self.snare.lock() = Some(trap);
        } else if trap.spring(self.link) {
            trap.lifted.cancelled().await;
        }
    }

    /// Never returns if the reply is not to be delivered.
    async fn inspect_reply(&self, reply: &[u8]) {
        let snare = self.snare.lock().take();
        // An error, such as NOSCRIPT, means that the command did not run.
        let ran = !reply.starts_with(b"-");
        let Some(trap) = snare.filter(|trap| ran && trap.spring(self.link)) else { return };
        if trap.trick != Trick::ResetOnReply {
            trap.lifted.cancelled().await;
        }
        if trap.trick != Trick::HoldReply {
            self.severed.cancel();
            std::future::pending().await
        }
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
