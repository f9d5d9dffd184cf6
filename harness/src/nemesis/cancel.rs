//! Callers that give up on an acquire.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{ActiveFault, Effects, Need, Package, RandomTargets, Script, Shape, traps};
use crate::net::TrapAction;
use crate::setup::Setup;

const PERIOD: Duration = Duration::from_millis(50);

pub struct Cancel;

#[async_trait(?Send)]
impl Package for Cancel {
    fn name(&self) -> &'static str {
        "cancel"
    }

    fn help(&self) -> &'static str {
        "Cancel acquires under way"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Acquires, Need::Cancel]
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
        let sessions = Vec::from_iter(
            fault.workers().iter().map(|&index| fault.system.workers[index].session()),
        );
        let cancel = || {
            fault.act_now(|| {
                sessions.iter().for_each(|session| session.cancel_acquires(fault.key()))
            })
        };
        let cancellations =
            || sessions.iter().map(|session| session.cancellations()).sum::<usize>();
        let (before, names) = (cancellations(), fault.workers_by_name());
        if let Some(key) = fault.key() {
            fault.announce(format!(
                "cancelled an acquire of key {key} by {names} after it ran, before the reply"
            ));
            let trap = traps::spring(fault, TrapAction::HoldReply).await?;
            cancel().await?;
            fault.await_moment(|| cancellations() > before).await;
            fault.prove(trap.lift() > 0, "the reply was held", traps::NOT_SPRUNG);
            fault.await_heal().await;
        } else {
            fault.announce(format!("cancelled the acquires of {names} every {PERIOD:?}"));
            while fault.stays_for(PERIOD).await {
                cancel().await?;
            }
        }
        let count = cancellations() - before;
        fault.prove(
            count > 0,
            format!("{count} acquires were cut short"),
            "no acquire was cut short",
        );
        Ok(())
    }
}
