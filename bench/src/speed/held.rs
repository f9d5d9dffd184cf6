//! What it costs to keep many locks.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstorm_locks::ClientBuilder;
use lockstorm_testbed::Server;
use procfs::process::Process;
use serde_json::json;

use super::foreign::busy_seconds;
use super::{Row, rounded};

const LOCKS: usize = 10_000;
/// A third of the default, so three times the work.
const LEASE: Duration = Duration::from_secs(10);

pub(super) async fn run() -> Result<Vec<Row>> {
    let (server, process) = (Server::start(), Process::myself()?);
    let client = ClientBuilder::server(server.url()).lease(LEASE).connect().await?;
    client.lock("first").acquire().await?.release().await?;
    let resident_kib = || anyhow::Ok(process.status()?.vmrss.unwrap_or(0) as f64);

    let (empty, mut guards) = (resident_kib()?, Vec::with_capacity(LOCKS));
    for number in 0..LOCKS {
        guards.push(client.lock(format!("order:{number}")).acquire().await?);
    }
    let (began, busy_before) = (Instant::now(), busy_seconds(&process)?);
    tokio::time::sleep(LEASE * 3).await;
    let percent =
        100.0 * (busy_seconds(&process)? - busy_before).max(0.01) / began.elapsed().as_secs_f64();
    let kib = (resident_kib()? - empty) / LOCKS as f64;
    let lost = guards
        .iter()
        .filter(|guard| guard.is_lost())
        .count()
        .max(LOCKS - server.ask::<usize>("DBSIZE"));
    ensure!(lost == 0, "{lost} of {LOCKS} locks were lost");
    Ok(vec![
        Row::new("held-cpu", vec![5.0 / percent], Some(1.0), "5% of a core")
            .with("lockstorm", json!({"percent": rounded(percent), "lost": lost})),
        Row::new("held-memory", vec![1.6 / kib], Some(1.0), "1.6 KiB each")
            .with("lockstorm", json!({"kib_each": rounded(kib)})),
    ])
}
