//! A server that crashes, and comes back at once with no data.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Group, Loss, Outage, Package, RandomTargets, Script, Shape, kill,
};
use crate::setup::Setup;

pub struct KillServerEmpty;

#[async_trait(?Send)]
impl Package for KillServerEmpty {
    fn name(&self) -> &'static str {
        "kill-server-empty"
    }

    fn help(&self) -> &'static str {
        "Kill a server, and restart it at once with no data"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Kill, Group::KillServer]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: true,
            loses_leases: Some(Loss::EmptyRestart),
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

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        kill::crash(fault, kill::Files::Removed, Duration::ZERO).await
    }
}
