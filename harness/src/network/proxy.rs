//! Relays connections, stopping wherever their link is cut.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

use super::{Link, Network, Party};

const CHUNK: usize = 16 * 1024;

pub(super) async fn accept(
    network: Arc<Network>,
    listener: TcpListener,
    node: Party,
    upstream: SocketAddr,
) -> Result<()> {
    let proxy = listener.local_addr()?;
    loop {
        let (client, peer) = match listener.accept().await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            accepted => accepted.context("the proxy cannot accept a connection")?,
        };
        let relay_network = Arc::clone(&network);
        network.supervisor.spawn(async move {
            let source = relay_network.identify(peer, proxy).await;
            // A broken connection is news for its two ends, not for the run.
            _ = relay(&relay_network, client, (source, node), upstream).await;
            Ok(())
        });
    }
}

async fn relay(
    network: &Network,
    mut client: TcpStream,
    link: Link,
    upstream: SocketAddr,
) -> io::Result<()> {
    let mut early = Vec::new();
    tokio::select! {
        biased;
        () = network.pass(link) => {}
        // Across a real cut this connection would never have opened, so it ends with the client.
        closed = read_until_closed(&mut client, &mut early) => return closed,
    }
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    if !early.is_empty() {
        network.pass(link).await;
        server.write_all(&early).await?;
    }
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::join!(
        pump(network, link, from_client, to_server),
        pump(network, (link.1, link.0), from_server, to_client)
    );
    Ok(())
}

async fn read_until_closed(client: &mut TcpStream, bytes: &mut Vec<u8>) -> io::Result<()> {
    while bytes.len() < CHUNK {
        if client.read_buf(bytes).await? == 0 {
            return Ok(());
        }
    }
    std::future::pending().await
}

/// While it holds one chunk it reads no more, so the kernel's buffers push back on the sender.
async fn pump(network: &Network, link: Link, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) {
    let mut chunk = vec![0; CHUNK];
    loop {
        let length = from.read(&mut chunk).await.unwrap_or(0);
        network.pass(link).await;
        if length == 0 || to.write_all(&chunk[..length]).await.is_err() {
            _ = to.shutdown().await;
            return;
        }
    }
}
