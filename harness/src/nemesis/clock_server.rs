//! A jump of a server's wall clock.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rand::rngs::StdRng;

use super::shared::targets::Threat;
use super::shared::{
    ActiveFault, Effects, Group, Outage, Package, RandomTargets, Script, Shape, clocks,
};
use crate::db::Node;
use crate::setup::Setup;

pub struct ClockServer;

#[async_trait(?Send)]
impl Package for ClockServer {
    fn name(&self) -> &'static str {
        "clock-server"
    }

    fn help(&self) -> &'static str {
        "Make a server's wall clock jump"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Clock]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: false,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
            moves_a_server_clock: true,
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

    fn millis(&self, is_aimed: bool, past_the_lease: i64, rng: &mut StdRng) -> Option<i64> {
        Some(if is_aimed { past_the_lease } else { clocks::random_jump(past_the_lease, rng) })
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let (db, index) = (fault.system.db, fault.server());
        let (node, clock) = (&db.nodes[index], db.clock(index).context(clocks::NO_CLOCK)?);
        let (millis, description) = clocks::jump(fault, &node.name);
        fault.await_fragile_grant(description, Threat::Forgetting).await?;
        fault.apply(fault.act(async { clock.shift(millis) })).await?;
        fault.record_proof(prove_shifted(node, millis).await);
        fault.await_heal().await;
        fault.apply(async { clock.restore() }).await
    }
}

async fn prove_shifted(node: &Node, millis: i64) -> Result<String> {
    let shifted_now =
        || Ok::<_, anyhow::Error>(SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64 + millis);
    let earliest = shifted_now()?;
    let (seconds, micros): (u64, u64) = node.ask("TIME").await?;
    let told = (Duration::from_secs(seconds) + Duration::from_micros(micros)).as_millis() as i64;
    // Some servers tell a time that they have cached for a moment.
    let slack = millis.abs() / 2;
    ensure!(
        (earliest - slack..=shifted_now()? + slack).contains(&told),
        "the TIME of {} did not move; is it linked statically?",
        node.name
    );
    Ok(format!("the TIME of {} moved by {millis} ms", node.name))
}
