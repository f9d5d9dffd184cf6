//! A server that freezes, as in a live migration.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::time::{sleep, timeout};

use super::shared::targets::Threat;
use super::shared::{
    ActiveFault, Effects, Fault, Group, Outage, Package, RandomTargets, Script, Shape, promotion,
};
use crate::setup::Setup;

const SILENCE: Duration = Duration::from_millis(500);

pub struct PauseServer;

#[async_trait(?Send)]
impl Package for PauseServer {
    fn name(&self) -> &'static str {
        "pause-server"
    }

    fn help(&self) -> &'static str {
        "Freeze a server"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Pause]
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
        Script::Hold(Outage::Primary)
    }

    fn shapes(&self, _: &Setup, _: RandomTargets) -> Vec<Shape> {
        vec![Shape::One]
    }

    fn least_duration(&self, setup: &Setup, _: &Fault) -> Duration {
        setup.failover_time().unwrap_or_default()
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let (db, index) = (fault.system.db, fault.server());
        let node = &db.nodes[index];
        fault.await_fragile_grant(format!("froze {}", node.name), Threat::Failover).await?;
        fault.act(db.set_paused(index, true)).await?;
        sleep(SILENCE / 10).await;
        let silent = timeout(SILENCE, node.ask::<()>("PING")).await.is_err();
        fault.prove(
            silent,
            format!("{} answered no PING", node.name),
            format!("{} still answered", node.name),
        );
        if silent && fault.plan.is_aimed() && fault.system.setup.can_fail_over() {
            promotion::prove_replaced(fault, index).await;
        }
        fault.await_heal().await;
        fault.act(db.set_paused(index, false)).await
    }
}
