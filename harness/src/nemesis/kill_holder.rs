//! A worker that dies while it holds a lock.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Fault, Group, Need, Outage, Package, RandomTargets, Script, Shape, kill,
};
use crate::setup::Setup;

pub struct KillHolder;

#[async_trait(?Send)]
impl Package for KillHolder {
    fn name(&self) -> &'static str {
        "kill-holder"
    }

    fn help(&self) -> &'static str {
        "Kill a worker that holds a lock"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Kill, Group::KillClient]
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Leases]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: false,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
            moves_a_server_clock: false,
            moves_a_client_clock: false,
            can_outlast_a_lease: false,
            freezes_a_client: false,
            is_aimed_at_a_server: false,
        }
    }

    fn script(&self, _: &Setup) -> Script {
        Script::Hold(Outage::None)
    }

    fn shapes(&self, _: &Setup, targets: RandomTargets) -> Vec<Shape> {
        vec![targets.one_worker()]
    }

    fn least_duration(&self, setup: &Setup, fault: &Fault) -> Duration {
        if fault.is_aimed() { setup.knobs.past_the_lease() } else { Duration::ZERO }
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        fault.await_target().await;
        let holds = fault.await_moment(|| fault.host().holds_a_lock()).await;
        kill::worker(fault, holds, fault.words().held_any).await
    }
}
