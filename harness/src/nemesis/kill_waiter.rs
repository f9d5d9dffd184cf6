//! A worker that dies while it waits for a lock.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::time::sleep;

use super::shared::{
    ActiveFault, Effects, Group, Need, Package, RandomTargets, Script, Shape, kill,
};
use crate::setup::Setup;

/// By then a waiter has queued and subscribed.
const TIME_TO_QUEUE: Duration = Duration::from_millis(250);

pub struct KillWaiter;

#[async_trait(?Send)]
impl Package for KillWaiter {
    fn name(&self) -> &'static str {
        "kill-waiter"
    }

    fn help(&self) -> &'static str {
        "Kill a worker that waits for a lock"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Kill, Group::KillClient]
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Acquires, Need::Leases, Need::Waiters]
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
        Script::Wait
    }

    fn shapes(&self, _: &Setup, targets: RandomTargets) -> Vec<Shape> {
        vec![targets.one_worker()]
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        fault.await_target().await;
        sleep(TIME_TO_QUEUE.min(fault.system.setup.knobs.lease / 4)).await;
        let waits = fault.await_moment(|| fault.host().waits_for(fault.key())).await;
        kill::worker(fault, waits, "waited for a lock").await
    }
}
