//! A server that crashes, and comes back at once with what it has on disk.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Group, Loss, Need, Outage, Package, RandomTargets, Script, Shape, kill,
};
use crate::setup::Setup;

pub struct KillServerAof;

#[async_trait(?Send)]
impl Package for KillServerAof {
    fn name(&self) -> &'static str {
        "kill-server-aof"
    }

    fn help(&self) -> &'static str {
        "Kill a server, and restart it at once from its append-only file"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Kill, Group::KillServer]
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::AppendOnlyFile]
    }

    fn effects(&self, setup: &Setup) -> Effects {
        let loss = (!setup.production.is_durable()).then_some(Loss::UnsyncedRestart);
        Effects {
            promotes_a_replica: true,
            loses_leases: loss,
            loses_data: loss,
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
        kill::crash(fault, kill::Files::Kept, Duration::ZERO).await
    }
}
