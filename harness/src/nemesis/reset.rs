//! Connections that end with a TCP reset.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{ActiveFault, Effects, Package, RandomTargets, Script, Shape, traps};
use crate::net::TrapAction;
use crate::setup::Setup;

const PERIOD: Duration = Duration::from_millis(250);

pub struct Reset;

#[async_trait(?Send)]
impl Package for Reset {
    fn name(&self) -> &'static str {
        "reset"
    }

    fn help(&self) -> &'static str {
        "Reset clients' connections"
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
        Script::Acquire
    }

    fn shapes(&self, _: &Setup, targets: RandomTargets) -> Vec<Shape> {
        vec![targets.some_workers()]
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let names = fault.workers_by_name();
        if fault.plan.is_aimed() {
            fault.announce(format!(
                "reset {names} after its {} ran, before the reply",
                fault.acquire()
            ));
            let trap = traps::spring(fault, TrapAction::ResetOnReply).await?;
            fault.await_heal().await;
            fault.prove(trap.lift() > 0, "a reset came in place of the reply", traps::NOT_SPRUNG);
            return Ok(());
        }
        let before = fault.system.network.resets();
        fault.announce(format!("reset the connections of {names} every {PERIOD:?}"));
        fault.reset_targets().await?;
        while fault.stays_for(PERIOD).await {
            fault.reset_targets().await?;
        }
        let resets = fault.system.network.resets() - before;
        fault.prove(
            resets > 0,
            format!("{resets} connections were reset"),
            "no connection was reset",
        );
        Ok(())
    }
}
