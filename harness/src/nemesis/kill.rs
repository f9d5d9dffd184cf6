//! Processes that die with no warning, and come back.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::Strike;
use super::victims::Loss;
use crate::cluster::{SETTLE_LIMIT, eventually};
use crate::scenario::Nemesis;

/// Enough for a waiter to have queued and subscribed.
const SETTLING_IN: Duration = Duration::from_millis(250);

pub(super) async fn holder(strike: &Strike<'_>) -> Result<()> {
    strike.await_go().await;
    let holds = strike.await_moment(|| strike.session().holds() > 0).await;
    worker(strike, holds, "held a lock").await
}

pub(super) async fn waiter(strike: &Strike<'_>) -> Result<()> {
    strike.await_go().await;
    sleep(SETTLING_IN.min(strike.rig.scenario.knobs.lease / 4)).await;
    let waits = strike.await_moment(|| strike.session().waiters(strike.key()) > 0).await;
    worker(strike, waits, "waited for a lock").await
}

async fn worker(strike: &Strike<'_>, caught: bool, activity: &str) -> Result<()> {
    let (session, name) = (strike.session(), strike.workers_by_name());
    strike.announce(format!("killed {name} as it {activity}"));
    strike
        .act(async {
            session.kill().await;
            Ok(())
        })
        .await?;
    strike.prove(session.is_gone(), format!("{name} died"), format!("{name} lived on"));
    strike.prove(caught, format!("it {activity}"), format!("{name} never {activity}"));
    strike.linger().await;
    strike.act(strike.rig.workers[strike.workers()[0]].restart()).await
}

pub(super) async fn server(strike: &Strike<'_>) -> Result<()> {
    let (cluster, index) = (strike.rig.cluster, strike.server());
    let (node, long_downtime) = (&cluster.nodes[index], strike.rig.scenario.long_downtime());
    let (downtime, keeps_data, restart, loss) = match strike.fault.nemesis {
        Nemesis::KillServerAof => (Duration::ZERO, true, "from its files".into(), Loss::Memory),
        Nemesis::KillServerEmpty => (Duration::ZERO, false, "empty".into(), Loss::Memory),
        _ => (long_downtime, false, format!("empty after {long_downtime:?}"), Loss::Both),
    };
    // A container needs about as long to restart as these nodes need to fail over.
    let must_be_quick = strike.fault.is_aimed() && downtime.is_zero();
    let failure_timeout = strike.rig.scenario.failure_timeout();
    if must_be_quick {
        cluster.set_failure_timeout(SETTLE_LIMIT.max(failure_timeout)).await?;
    }
    let life = || eventually(SETTLE_LIMIT, || node.fact::<String>("server", "run_id"));
    let former_life = life().await?;
    strike.corner_server(format!("killed {} and restarted it {restart}", node.name), loss).await?;
    strike
        .act(async {
            cluster.kill(index).await?;
            if !keeps_data {
                cluster.wipe(index)?;
            }
            sleep(downtime).await;
            cluster.restart(index).await
        })
        .await?;
    let (name, is_new) = (&node.name, life().await? != former_life);
    strike.prove(is_new, format!("{name} has a new run id"), format!("{name} never restarted"));
    strike.linger().await;
    if must_be_quick {
        strike.rig.network.heal().await?;
        _ = cluster.settle().await;
        cluster.set_failure_timeout(failure_timeout).await?;
    }
    Ok(())
}
