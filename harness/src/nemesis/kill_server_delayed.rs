//! A server that crashes, and comes back with no data once every lease has ended.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Fault, Group, Loss, Outage, Package, RandomTargets, Script, Shape, kill,
};
use crate::setup::Setup;

pub struct KillServerDelayed;

#[async_trait(?Send)]
impl Package for KillServerDelayed {
    fn name(&self) -> &'static str {
        "kill-server-delayed"
    }

    fn help(&self) -> &'static str {
        "Kill a server, and restart it with no data after more than a lease"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Kill, Group::KillServer]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: true,
            loses_leases: None,
            loses_data: Some(Loss::EmptyRestart),
            crashes_a_primary: true,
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
        downtime(setup)
    }

    fn validate_duration(&self, setup: &Setup, duration: Duration) -> Result<()> {
        let least = downtime(setup);
        ensure!(duration >= least, "a delayed restart must last {least:?} or more");
        Ok(())
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        kill::crash(fault, kill::Files::Removed, downtime(fault.system.setup)).await
    }
}

fn downtime(setup: &Setup) -> Duration {
    setup.knobs.past_the_lease().max(setup.failover_time().unwrap_or_default())
}
