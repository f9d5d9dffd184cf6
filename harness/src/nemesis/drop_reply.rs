//! Commands that run, and are never answered.

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{ActiveFault, Effects, Package, RandomTargets, Script, Shape, traps};
use crate::net::TrapAction;
use crate::setup::Setup;

pub struct DropReply;

#[async_trait(?Send)]
impl Package for DropReply {
    fn name(&self) -> &'static str {
        "drop-reply"
    }

    fn help(&self) -> &'static str {
        "Let a command run, and never answer it"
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
        fault.announce(match fault.key() {
            Some(_) => format!("let an {} by {names} run, and never answered it", fault.acquire()),
            None => format!("let commands of {names} run, and never answered them"),
        });
        let count = traps::keep_set(fault, TrapAction::DropReply).await?;
        fault.prove(
            count > 0,
            format!("replies were dropped on {count} connections"),
            traps::NOT_SPRUNG,
        );
        Ok(())
    }
}
