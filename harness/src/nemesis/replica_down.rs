//! One replica is away for the whole fault, and then catches up.

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Need, Outage, Package, RandomTargets, Script, Shape, kill,
};
use crate::setup::Setup;

pub struct ReplicaDown;

#[async_trait(?Send)]
impl Package for ReplicaDown {
    fn name(&self) -> &'static str {
        "replica-down"
    }

    fn help(&self) -> &'static str {
        "Keep one replica down (sentinel and cluster only)"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Replicas]
    }

    fn effects(&self, setup: &Setup) -> Effects {
        Effects {
            promotes_a_replica: false,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
            moves_a_server_clock: false,
            moves_a_client_clock: false,
            can_outlast_a_lease: setup.replicas_needed() >= setup.layout().replicas,
            freezes_a_client: false,
            is_aimed_at_a_server: true,
        }
    }

    fn script(&self, _: &Setup) -> Script {
        Script::Hold(Outage::Replica)
    }

    fn shapes(&self, _: &Setup, _: RandomTargets) -> Vec<Shape> {
        vec![Shape::One]
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let (db, primary) = (fault.system.db, fault.primary().await?);
        let is_replica = |node: &usize| db.layout.siblings(primary).any(|replica| replica == *node);
        let replica =
            fault.plan.order.iter().copied().find(is_replica).context("it has no replica")?;
        let (name, primary) = (&db.nodes[replica].name, &db.nodes[primary].name);
        fault.await_target().await;
        fault.announce(format!(
            "kept {name}, a replica of {primary}, down{}",
            fault.as_the_target_held()
        ));
        kill::restart(fault, replica, fault.await_heal()).await
    }
}
