//! Tries, with one real container, what every run needs of an engine.
//!
//! An engine that answers may still be unusable. A host firewall such as ufw drops what containers
//! send to the host, where the proxy listens. A sandboxed engine cannot see the run folder.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lockstorm_servers::launch;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::{Containers, Engine, Image};
use crate::backend::{NodeSpec, Placement};
use crate::poll::eventually;
use crate::process::Supervisor;

const START_TIMEOUT: Duration = Duration::from_secs(20);
/// A replica dials its primary as soon as it has started, and again every second.
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

/// `out` is where the runs will have their folders. It need not exist yet.
pub async fn probe(engine: &Engine, image: &Image, out: &Path) -> Result<()> {
    let out = std::path::absolute(out)?;
    let mut parents = out.ancestors().map(Path::to_owned).chain([std::env::temp_dir()]);
    let home = parents.find_map(|it| tempfile::TempDir::with_prefix_in(".lockstorm-", it).ok());
    let home = home.context("cannot create a temporary folder")?;
    let supervisor = Supervisor::default();
    let result = async {
        let containers =
            Containers::prepare(engine.clone(), image.clone(), supervisor.clone()).await?;
        let Placement { ip, ports: [port, _], front } = containers.place(0);
        let (server, host) = (SocketAddr::from((ip, port)), TcpListener::bind((front, 0)).await?);
        let spec = replica_of(host.local_addr()?, server, home.path())?;
        let unseen = || format!("containers cannot use files in {}", out.display());
        containers.start(&spec).await.with_context(unseen)?;
        tokio::select! {
            error = supervisor.failure() => return Err(error).with_context(unseen),
            answered = answers(server) => answered?,
        }
        calls_back(&host, front).await
    }
    .await;
    supervisor.stop().await;
    result.and(engine.remove(|owner| *owner == engine.owner).await)
}

/// Describes a server that reads its configuration from `home`, and then dials `host`.
fn replica_of(host: SocketAddr, server: SocketAddr, home: &Path) -> Result<NodeSpec> {
    let config =
        launch::listening_on(server) + &format!("replicaof {} {}\n", host.ip(), host.port());
    fs::write(home.join(launch::CONFIG), config)?;
    let (name, log) = ("probe".to_owned(), home.join("probe.log"));
    Ok(NodeSpec {
        name,
        ip: server.ip(),
        home: home.to_owned(),
        log,
        is_sentinel: false,
        clock: None,
    })
}

async fn answers(server: SocketAddr) -> Result<()> {
    let dial = || async { Ok(timeout(Duration::from_secs(1), TcpStream::connect(server)).await??) };
    eventually(START_TIMEOUT, dial).await.map(drop).context("this machine cannot reach containers")
}

async fn calls_back(host: &TcpListener, gateway: Ipv4Addr) -> Result<()> {
    if timeout(DIAL_TIMEOUT, host.accept()).await.is_err() {
        bail!(
            "containers cannot reach this machine at {gateway}, as when a firewall such as ufw is on"
        );
    }
    Ok(())
}
