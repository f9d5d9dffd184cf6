//! Copies bytes between a client and a server, and lets a [`Gate`] hold them back.

use std::io;
use std::ops::ControlFlow;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::Instant;

/// The most bytes that are read at once.
pub const CHUNK: usize = 16 * 1024;
/// Beyond this, the relay reads no more, and the kernel's buffers push back on the sender.
const CHUNKS_IN_FLIGHT: usize = 1024;

/// A direction through a proxy.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Way {
    /// Towards the server.
    Requests,
    /// Towards the client.
    Replies,
}

/// Decides when bytes may go on.
pub trait Gate {
    /// Returns once `chunk` may be delivered, or breaks to end the connection without it. An empty
    /// chunk stands for the sender's close.
    fn pass(
        &self,
        way: Way,
        arrived: Instant,
        chunk: &[u8],
    ) -> impl Future<Output = ControlFlow<()>> + Send;

    /// Returns how many bytes from the start of `rest` may be delivered now, or breaks as above.
    /// It is asked about a chunk that has passed until nothing is left of it.
    fn portion(
        &self,
        _way: Way,
        _arrived: Instant,
        rest: &[u8],
    ) -> impl Future<Output = ControlFlow<(), usize>> + Send {
        std::future::ready(ControlFlow::Continue(rest.len()))
    }
}

/// Relays until both sides have closed, or until the gate breaks. `early` is what the client has
/// sent already.
pub async fn relay(
    client: &mut TcpStream,
    server: &mut TcpStream,
    early: Vec<u8>,
    gate: &impl Gate,
) -> io::Result<ControlFlow<()>> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let copied = tokio::try_join!(
        copy(Way::Requests, early, from_client, to_server, gate),
        copy(Way::Replies, Vec::new(), from_server, to_client, gate)
    );
    Ok(copied.map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(())))
}

struct Severed;

/// Reads ahead of writing, so that a delay does not add up from chunk to chunk.
async fn copy(
    way: Way,
    early: Vec<u8>,
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    gate: &impl Gate,
) -> Result<(), Severed> {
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
        'chunks: while let Some((arrived, chunk)) = queued.recv().await {
            if gate.pass(way, arrived, &chunk).await.is_break() {
                return Err(Severed);
            }
            if chunk.is_empty() {
                break;
            }
            let mut rest = &chunk[..];
            while !rest.is_empty() {
                let length = gate.portion(way, arrived, rest).await.continue_value();
                let (portion, later) = rest.split_at(length.ok_or(Severed)?);
                if to.write_all(portion).await.is_err() {
                    break 'chunks;
                }
                rest = later;
            }
        }
        _ = to.shutdown().await;
        Ok(())
    };
    tokio::select! {
        biased;
        never = read => never,
        written = write => written,
    }
}
