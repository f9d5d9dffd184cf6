//! Locks that are held on a majority of independent servers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::builder::ClientBuilder;
use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::handshake::handshake;
use crate::lock::Lock;
use crate::lock_spec::{LockKind, LockSpec};
use crate::net::Deployment;
use crate::runtime::{self, Instant};
use crate::votes::majority;

/// How long the slower servers get to finish their handshakes, once a majority has.
const STRAGGLER_GRACE: Duration = Duration::from_millis(500);

/// A fixed set of independent servers, of which a lock needs a majority.
#[derive(Clone, Debug)]
pub struct RedLock {
    clients: Arc<[Client]>,
}

impl RedLock {
    /// Connects to `servers`, given as URLs or as builders. A minority of them may be down. The
    /// first one's settings give the default lease and the pace of waiting.
    ///
    /// # Errors
    /// Refuses a server that is listed twice, under any address, and any replica, Sentinel group
    /// or Cluster member. Fails if no majority answers.
    pub async fn connect(
        servers: impl IntoIterator<Item = impl Into<ClientBuilder>>,
    ) -> Result<Self> {
        let clients = servers.into_iter().map(|server| server.into().build());
        let clients = clients.collect::<Result<Arc<[Client]>>>()?;
        check_addresses(&clients)?;
        check_servers(&clients).await?;
        if clients.len() % 2 == 0 {
            tracing::warn!(
                servers = clients.len(),
                "an even number of RedLock servers tolerates no more failures than one fewer would"
            );
        }
        Ok(Self { clients })
    }

    /// The lock called `name` on these servers.
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        Lock::of(LockSpec::new(name.as_ref(), LockKind::RedLock, Arc::clone(&self.clients)))
    }

    /// As [`Client::shutdown`], for every server.
    pub async fn shutdown(&self) {
        join_all(self.clients.iter().map(Client::shutdown)).await;
    }
}

fn not_independent(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("RedLock needs independent standalone servers, but {cause}"))
}

fn check_addresses(clients: &[Client]) -> Result<()> {
    if clients.is_empty() {
        return Err(not_independent("none was given"));
    }
    let mut seen = HashSet::new();
    for router in clients.iter().map(Client::router) {
        if *router.deployment() != Deployment::Server {
            return Err(not_independent(format_args!(
                "{} is a Sentinel group or a Cluster",
                router.label()
            )));
        }
        if !seen.insert(router.label()) {
            return Err(not_independent(format_args!("{} is listed twice", router.label())));
        }
    }
    Ok(())
}

/// A server that is down escapes this check, which is safe. Each address uses its own owner id, so
/// one server cannot grant twice, and a replica refuses the scripts.
async fn check_servers(clients: &[Client]) -> Result<()> {
    let routers = clients.iter().map(Client::router);
    let mut reports: FuturesUnordered<_> =
        routers.map(|router| handshake(router).map(|run_id| (router.label(), run_id))).collect();
    let mut by_run_id = HashMap::new();
    let mut failure = Error::new(ErrorKind::Unreachable, "no answer");
    let mut deadline = None;
    while let Some(Some((address, report))) = runtime::until(deadline, reports.next()).await {
        match report {
            Ok(run_id) => {
                let run_id = run_id.unwrap_or_else(|| address.to_owned());
                if let Some(other) = by_run_id.insert(run_id, address) {
                    return Err(not_independent(format_args!(
                        "{other} and {address} are one server"
                    )));
                }
            }
            Err(error) if error.is_transient() => failure = error,
            Err(error) => return Err(error.context("RedLock needs independent standalone servers")),
        }
        if by_run_id.len() >= majority(clients.len()) {
            deadline.get_or_insert(Instant::now() + STRAGGLER_GRACE);
        }
    }
    match deadline {
        Some(_) => Ok(()),
        None => Err(failure.context(format_args!(
            "only {} of {} servers answered",
            by_run_id.len(),
            clients.len()
        ))),
    }
}
