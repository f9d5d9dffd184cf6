//! Kills a worker or a server with no warning, and brings it back.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::ActiveFault;
use super::targets::Threat;
use crate::db::SETTLE_LIMIT;
use crate::poll::eventually;

/// `was_caught` says whether the worker was seen at this `activity`.
pub async fn worker(fault: &ActiveFault<'_>, was_caught: bool, activity: &str) -> Result<()> {
    let (host, name) = (fault.host(), fault.workers_by_name());
    fault.announce(format!("killed {name} as it {activity}"));
    fault
        .act(async {
            host.kill().await;
            Ok(())
        })
        .await?;
    fault.prove(host.is_gone(), format!("{name} died"), format!("{name} lived on"));
    fault.prove(was_caught, format!("it {activity}"), format!("{name} never {activity}"));
    fault.await_heal().await;
    fault.act(host.restart()).await
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Files {
    Kept,
    Removed,
}

/// Crashes the fault's server, and starts it again after `downtime`.
pub async fn crash(fault: &ActiveFault<'_>, files: Files, downtime: Duration) -> Result<()> {
    let (db, server) = (fault.system.db, fault.server());
    let (how, threat) = match files {
        Files::Kept => ("from its files".to_owned(), Threat::Forgetting),
        Files::Removed if downtime.is_zero() => ("empty".to_owned(), Threat::Forgetting),
        Files::Removed => (format!("empty after {downtime:?}"), Threat::Both),
    };
    // A container needs about as long to restart as these nodes need to fail over.
    let must_stay_primary = fault.plan.is_aimed() && downtime.is_zero();
    let failure_timeout = fault.system.setup.failure_timeout();
    if must_stay_primary {
        db.set_failure_timeout(SETTLE_LIMIT.max(failure_timeout)).await?;
    }
    let run_id = run_id(fault, server).await?;
    let description = format!("killed {} and restarted it {how}", db.nodes[server].name);
    fault.await_fragile_grant(description, threat).await?;
    let wipe = || if files == Files::Removed { db.wipe(server) } else { Ok(()) };
    fault.apply(restart_from(fault, server, &run_id, wipe, sleep(downtime))).await?;
    fault.await_heal().await;
    if must_stay_primary {
        fault.system.network.heal().await?;
        _ = db.settle().await;
        db.set_failure_timeout(failure_timeout).await?;
    }
    Ok(())
}

/// Kills `node`, keeps it down until `downtime` is over, starts it, and proves that it restarted.
pub async fn restart(
    fault: &ActiveFault<'_>,
    node: usize,
    downtime: impl Future<Output = ()>,
) -> Result<()> {
    let run_id = run_id(fault, node).await?;
    restart_from(fault, node, &run_id, || Ok(()), downtime).await
}

/// The same, for a Sentinel that comes back from a template that names `primary`.
pub async fn restart_sentinel(
    fault: &ActiveFault<'_>,
    sentinel: usize,
    primary: usize,
    downtime: impl Future<Output = ()>,
) -> Result<()> {
    let restore = || fault.system.db.restore_template(fault.system.setup, sentinel, primary);
    restart_from(fault, sentinel, &run_id(fault, sentinel).await?, restore, downtime).await
}

async fn restart_from(
    fault: &ActiveFault<'_>,
    node: usize,
    former_run_id: &str,
    change_files: impl FnOnce() -> Result<()>,
    downtime: impl Future<Output = ()>,
) -> Result<()> {
    let db = fault.system.db;
    fault.act(db.kill(node)).await?;
    fault.act(async { change_files() }).await?;
    downtime.await;
    fault.act(db.restart(node)).await?;
    let (name, is_new) = (&db.nodes[node].name, run_id(fault, node).await? != former_run_id);
    fault.prove(is_new, format!("{name} has a new run id"), format!("{name} never restarted"));
    Ok(())
}

async fn run_id(fault: &ActiveFault<'_>, node: usize) -> Result<String> {
    eventually(SETTLE_LIMIT, || fault.system.db.nodes[node].info("server", "run_id")).await
}
