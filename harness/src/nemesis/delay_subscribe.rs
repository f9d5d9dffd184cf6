//! Subscriptions that reach the server late.

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{ActiveFault, Effects, Need, Package, RandomTargets, Script, Shape, traps};
use crate::net::TrapAction;
use crate::setup::Setup;

pub struct DelaySubscribe;

#[async_trait(?Send)]
impl Package for DelaySubscribe {
    fn name(&self) -> &'static str {
        "delay-subscribe"
    }

    fn help(&self) -> &'static str {
        "Hold a subscription back"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Acquires, Need::Subscriptions]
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
        vec![targets.some_workers()]
    }

    /// The random form also resets connections.
    fn can_strand_a_key(&self, is_aimed: bool) -> bool {
        !is_aimed
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let names = fault.workers_by_name();
        fault.announce(match fault.key() {
            Some(key) => {
                format!("held back the subscription of {names} until key {key} was released")
            }
            None => format!("made {names} subscribe anew, and held the subscriptions back"),
        });
        let count = traps::keep_set(fault, TrapAction::HoldSubscribe).await?;
        fault.prove(
            count > 0,
            format!("subscriptions were held on {count} connections"),
            traps::NOT_SPRUNG,
        );
        Ok(())
    }
}
