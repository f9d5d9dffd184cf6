//! A worker that freezes, as in a long garbage collection.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::time::sleep;

use super::shared::{
    ActiveFault, Effects, Fault, Group, Outage, Package, RandomTargets, Script, Shape,
};
use crate::setup::Setup;

pub struct PauseClient;

#[async_trait(?Send)]
impl Package for PauseClient {
    fn name(&self) -> &'static str {
        "pause-client"
    }

    fn help(&self) -> &'static str {
        "Freeze a worker that holds a lock"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Pause]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: false,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
            moves_a_server_clock: false,
            moves_a_client_clock: false,
            can_outlast_a_lease: true,
            freezes_a_client: true,
            is_aimed_at_a_server: false,
        }
    }

    fn script(&self, _: &Setup) -> Script {
        Script::Hold(Outage::None)
    }

    fn shapes(&self, _: &Setup, targets: RandomTargets) -> Vec<Shape> {
        vec![targets.one_worker()]
    }

    fn least_duration(&self, setup: &Setup, _: &Fault) -> Duration {
        setup.knobs.past_the_lease()
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let (host, name) = (fault.host(), fault.workers_by_name());
        let least = fault.system.setup.knobs.past_the_lease();
        let held = fault.words().held_any;
        fault.await_target().await;
        let holds = fault.await_moment(|| host.holds_a_lock()).await;
        fault.announce(format!("froze {name} for more than a lease as it {held}"));
        fault.act_now(|| host.pause()).await?;
        sleep(least).await;
        fault.await_heal().await;
        fault.prove(
            host.is_stopped(),
            format!("{name} was stopped"),
            format!("{name} kept running"),
        );
        fault.prove(holds, format!("it {held}"), format!("{name} never {held}"));
        fault.act_now(|| host.resume()).await
    }
}
