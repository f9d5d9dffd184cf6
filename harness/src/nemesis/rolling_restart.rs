//! An upgrade of one shard. The replicas restart in turn and catch up, and then the primary is
//! failed over and restarted.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Fault, Need, Outage, Package, RandomTargets, Script, Shape, kill,
    promotion,
};
use crate::setup::Setup;

/// A restart or a failover takes about this long, with the recovery after it.
const TIME_PER_NODE: Duration = Duration::from_secs(2);

pub struct RollingRestart;

#[async_trait(?Send)]
impl Package for RollingRestart {
    fn name(&self) -> &'static str {
        "rolling-restart"
    }

    fn help(&self) -> &'static str {
        "Restart the replicas, fail over, and restart the old primary (sentinel and cluster only)"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Promotion]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: true,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
            moves_a_server_clock: false,
            moves_a_client_clock: false,
            can_outlast_a_lease: true,
            freezes_a_client: false,
            is_aimed_at_a_server: true,
        }
    }

    fn script(&self, _: &Setup) -> Script {
        Script::Hold(Outage::None)
    }

    fn shapes(&self, _: &Setup, _: RandomTargets) -> Vec<Shape> {
        vec![Shape::One]
    }

    fn least_duration(&self, setup: &Setup, _: &Fault) -> Duration {
        TIME_PER_NODE * (setup.layout().replicas as u32 + 2)
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let (db, primary) = (fault.system.db, fault.primary().await?);
        fault.await_target().await;
        let name = &db.nodes[primary].name;
        fault.announce(format!(
            "restarted the replicas of {name} in turn, then deposed and restarted it{}",
            fault.as_the_target_held()
        ));
        roll(fault, primary).await?;
        fault.await_heal().await;
        Ok(())
    }
}

/// Like an operator, it stops if the shard does not recover, since going on could lose data.
async fn roll(fault: &ActiveFault<'_>, primary: usize) -> Result<()> {
    let db = fault.system.db;
    let recovers =
        async || db.settle().await.map_err(|cause| fault.record_proof(Err(cause))).is_ok();
    for replica in db.layout.siblings(primary) {
        kill::restart(fault, replica, async {}).await?;
        if !recovers().await {
            return Ok(());
        }
    }
    if fault.landing().is_ok() {
        promotion::Order::new(db.layout, primary, false).carry_out(fault).await;
    }
    if fault.landing().is_ok() && recovers().await {
        kill::restart(fault, primary, async {}).await?;
        recovers().await;
    }
    Ok(())
}
