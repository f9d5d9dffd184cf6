//! Processes that freeze, as in a long garbage collection or a live migration.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::victims::Loss;
use super::{Strike, failover};

const SILENCE: Duration = Duration::from_millis(500);

pub(super) async fn client(strike: &Strike<'_>) -> Result<()> {
    let (session, name) = (strike.session(), strike.workers_by_name());
    let least = strike.rig.scenario.knobs.past_the_lease();
    strike.await_go().await;
    let holds = strike.await_moment(|| session.holds() > 0).await;
    strike.announce(format!("froze {name} for more than a lease as it held a lock"));
    strike.act_now(|| session.pause()).await?;
    sleep(least).await;
    strike.linger().await;
    strike.prove(
        session.is_stopped(),
        format!("{name} was stopped"),
        format!("{name} kept running"),
    );
    strike.prove(holds, "it held a lock", format!("{name} never held a lock"));
    strike.act_now(|| session.resume()).await
}

pub(super) async fn server(strike: &Strike<'_>) -> Result<()> {
    let (cluster, index) = (strike.rig.cluster, strike.server());
    let node = &cluster.nodes[index];
    strike.corner_server(format!("froze {}", node.name), Loss::Failover).await?;
    strike.act(cluster.set_paused(index, true)).await?;
    sleep(SILENCE / 10).await;
    let silent = timeout(SILENCE, node.ask::<()>("PING")).await.is_err();
    strike.prove(
        silent,
        format!("{} answered no PING", node.name),
        format!("{} still answered", node.name),
    );
    if silent && strike.fault.is_aimed() && strike.rig.scenario.can_fail_over() {
        failover::prove_replaced(strike, index).await;
    }
    strike.linger().await;
    strike.act(cluster.set_paused(index, false)).await
}
