//! A failover that an operator orders, with every node alive.

use anyhow::Result;
use async_trait::async_trait;

use super::shared::targets::Threat;
use super::shared::{
    ActiveFault, Effects, Need, Outage, Package, RandomTargets, Script, Shape, promotion,
};
use crate::setup::Setup;

pub struct Failover;

#[async_trait(?Send)]
impl Package for Failover {
    fn name(&self) -> &'static str {
        "failover"
    }

    fn help(&self) -> &'static str {
        "Order a failover (sentinel and cluster only)"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Promotion]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: true,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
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
        let (db, primary) = (fault.system.db, fault.primary().await?);
        let order = promotion::Order::new(db.layout, primary, fault.plan.is_aimed());
        let description = format!("deposed {} by `{}`", db.nodes[primary].name, order.command);
        fault.await_fragile_grant(description, Threat::Failover).await?;
        order.carry_out(fault).await;
        fault.await_heal().await;
        Ok(())
    }
}
