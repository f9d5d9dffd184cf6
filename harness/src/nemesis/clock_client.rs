//! A jump of a worker's wall clock.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rand::rngs::StdRng;

use super::shared::{
    ActiveFault, Effects, Fault, Group, Need, Outage, Package, RandomTargets, Script, Shape, clocks,
};
use crate::net::{Endpoint, Rules};
use crate::process::Clock;
use crate::setup::Setup;

pub struct ClockClient;

#[async_trait(?Send)]
impl Package for ClockClient {
    fn name(&self) -> &'static str {
        "clock-client"
    }

    fn help(&self) -> &'static str {
        "Make a worker's wall clock jump"
    }

    fn groups(&self) -> &'static [Group] {
        &[Group::Clock]
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::MovableClock]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: false,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
            moves_a_server_clock: false,
            moves_a_client_clock: true,
            can_outlast_a_lease: true,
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

    fn millis(&self, is_aimed: bool, past_the_lease: i64, rng: &mut StdRng) -> Option<i64> {
        // A jump back makes a client that trusts its wall clock believe that it has longer.
        Some(if is_aimed { -past_the_lease } else { clocks::random_jump(past_the_lease, rng) })
    }

    fn least_duration(&self, setup: &Setup, fault: &Fault) -> Duration {
        if fault.is_aimed() { setup.knobs.past_the_lease() } else { Duration::ZERO }
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let (worker, name) = (fault.workers()[0], fault.workers_by_name());
        let clock = fault.host().clock().context(clocks::NO_CLOCK)?;
        let ((millis, mut description), mut rules) = (clocks::jump(fault, &name), Rules::default());
        // Only a holder that cannot renew has to judge for itself when its lease ends.
        if fault.plan.is_aimed() {
            rules.cut(Endpoint::Worker(worker), fault.plan.order.iter().copied());
            description += &format!(" and cut it off as it {}", fault.held());
        }
        fault.await_target().await;
        fault.announce_cuts(description, &rules);
        fault.impose(rules).await?;
        fault.act(async { clock.shift(millis) }).await?;
        fault.await_heal().await;
        fault.record_proof(prove_shifted(clock, &name));
        clock.restore()
    }
}

/// A lock that keeps to the monotonic clock is immune, which is a result and no miss. But that can
/// be told only of a worker whose readings pass through the library that shifts them.
fn prove_shifted(clock: &Clock, name: &str) -> Result<String> {
    ensure!(clock.is_shifted()?, "the clock of {name} did not move");
    ensure!(clock.is_movable()?, "the clock of {name} did not move: {}", clocks::OUT_OF_REACH);
    Ok(match clock.was_read_shifted()? {
        true => format!("{name} read the shifted time"),
        false => format!("the wall clock of {name} was shifted, and it did not read that clock"),
    })
}
