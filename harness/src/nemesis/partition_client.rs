//! Partitions that cut only workers off.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{ActiveFault, Effects, Fault, Outage, Package, RandomTargets, Script, Shape};
use crate::net::{Effect, Endpoint, Rules};
use crate::setup::Setup;

pub struct PartitionClient;

#[async_trait(?Send)]
impl Package for PartitionClient {
    fn name(&self) -> &'static str {
        "partition-client"
    }

    fn help(&self) -> &'static str {
        "Cut only workers off"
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
        Script::Hold(Outage::None)
    }

    fn shapes(&self, _: &Setup, targets: RandomTargets) -> Vec<Shape> {
        vec![
            targets.some_workers(),
            Shape::OneWayClients { workers: targets.workers, outbound: targets.outbound },
        ]
    }

    fn least_duration(&self, setup: &Setup, fault: &Fault) -> Duration {
        if fault.is_aimed() { setup.knobs.past_the_lease() } else { Duration::ZERO }
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let (mut rules, names) = (Rules::default(), fault.workers_by_name());
        for worker in fault.workers().iter().copied().map(Endpoint::Worker) {
            for node in fault.plan.order.iter().copied().map(Endpoint::Node) {
                match fault.plan.shape {
                    Shape::OneWayClients { outbound: true, .. } => {
                        rules.one_way(worker, node, Effect::Cut)
                    }
                    Shape::OneWayClients { .. } => rules.one_way(node, worker, Effect::Cut),
                    _ => rules.both_ways(worker, node, Effect::Cut),
                }
            }
        }
        let description = match &fault.plan.shape {
            Shape::OneWayClients { outbound: true, .. } => format!("held all traffic from {names}"),
            Shape::OneWayClients { .. } => format!("held all traffic to {names}"),
            Shape::Aimed { .. } => {
                format!("cut {names} off from every node as it {}", fault.held())
            }
            _ => format!("cut {names} off from every node"),
        };
        fault.await_target().await;
        fault.announce_cuts(description, &rules);
        fault.impose(rules).await?;
        fault.await_heal().await;
        fault.prove_traffic("held");
        Ok(())
    }
}
