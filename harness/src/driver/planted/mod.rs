//! Small locks, each of the broken ones with one mistake that people really make. They show that
//! the checkers catch such mistakes, and are not for use. Search for `Bug::` to find each one.

mod catalogue;
mod counted;
mod families;
mod hold;
mod owner;
mod queued;
mod quorum;
mod server;
mod simple;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use catalogue::{Bug, Family, SmallLock};
pub use catalogue::{LOCKS, named};
use futures_util::future::try_join_all;
use server::Server;
use tokio_util::sync::CancellationToken;

use super::library::with_timeouts;
use super::{Acquire, Capability, Driver, Error, Init, Introduction};

pub(super) struct Planted {
    connection: Arc<Connection>,
    introduction: Introduction,
}

struct Connection {
    spec: &'static SmallLock,
    lease: Duration,
    renews: bool,
    /// There is one, except for a quorum.
    servers: Vec<Server>,
    subscribers: counted::Subscribers,
}

impl Driver for Planted {
    type Hold = hold::Level;

    async fn connect(init: &Init) -> Result<Self, Error> {
        use Capability::*;
        let spec = named(&init.lock).ok_or(Error::Unsupported)?;
        let lease = Duration::from_millis(init.lease_ms);
        let (deployments, timeout) = match (spec.takes_a_majority(), init.topology.as_str()) {
            // The timeout is generous, so that the time that acquiring took can matter.
            (true, "independent") => (init.nodes.chunks(1), lease * 3 / 2),
            (false, "standalone" | "sentinel" | "cluster") => {
                (init.nodes.chunks(init.nodes.len()), Duration::from_secs(1))
            }
            _ => return Err(Error::Unsupported),
        };
        if !init.options.is_empty() {
            return Err(Error::failed("this lock takes no options"));
        }
        let master_name = init.master_name.as_deref().filter(|_| init.topology == "sentinel");
        let servers = deployments.map(|nodes| Server::connect(nodes, master_name, timeout));
        let servers = try_join_all(servers).await.map_err(Error::failed)?;

        let mut capabilities = vec![Deadline, Renew, Cancel];
        capabilities.extend((spec.family == Family::Counted).then_some(Reentrant));
        capabilities.extend((spec.family == Family::Queued).then_some(Fair));
        capabilities.extend(spec.has_tokens().then_some(Tokens));
        let (renews, subscribers) = (init.renew, Default::default());
        Ok(Self {
            connection: Arc::new(Connection { spec, lease, renews, servers, subscribers }),
            introduction: Introduction::new(&with_timeouts(init, &capabilities), &["token:*"]),
        })
    }

    fn introduction(&self) -> Introduction {
        self.introduction.clone()
    }

    async fn acquire(&self, request: Acquire) -> Result<hold::Level, Error> {
        let (owner, cancelled) =
            (owner::Owner::new(&self.connection, request.key()?), CancellationToken::new());
        // It runs in a task of its own, so that a cancel lets the command under way finish.
        let _cancel = cancelled.clone().drop_guard();
        tokio::spawn(waiting::contend(owner, request.wait, request.on_queued(), cancelled)).await?
    }
}
