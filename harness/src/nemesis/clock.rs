//! Wall clocks that jump, and jump back at the heal.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::Strike;
use super::victims::Loss;
use crate::cluster::Node;
use crate::network::{Party, Rules};

const NO_CLOCK: &str = "a step moves a clock, but the scenario does not list that fault";

fn deed(strike: &Strike<'_>, owner: &str) -> (i64, String) {
    let millis = strike.fault.millis.unwrap_or(0);
    let way = if millis < 0 { "back" } else { "forward" };
    (millis, format!("set the clock of {owner} {way} by {:?}", strike.fault.amount()))
}

pub(super) async fn server(strike: &Strike<'_>) -> Result<()> {
    let (cluster, index) = (strike.rig.cluster, strike.server());
    let (node, clock) = (&cluster.nodes[index], cluster.clock(index).context(NO_CLOCK)?);
    let (millis, deed) = deed(strike, &node.name);
    strike.corner_server(deed, Loss::Memory).await?;
    strike.act(async { clock.shift(millis) }).await?;
    strike.find(prove_shifted(node, millis).await);
    strike.linger().await;
    clock.restore()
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

pub(super) async fn client(strike: &Strike<'_>) -> Result<()> {
    let (worker, name) = (strike.workers()[0], strike.workers_by_name());
    let clock = strike.rig.workers[worker].clock().context(NO_CLOCK)?;
    let ((millis, mut deed), mut rules) = (deed(strike, &name), Rules::default());
    // Only a holder that cannot renew has to judge for itself when its lease ends.
    if let Some(key) = strike.key() {
        rules.cut(Party::Worker(worker), strike.fault.order.iter().copied());
        deed += &format!(" and cut it off as it held key {key}");
    }
    strike.await_go().await;
    strike.announce_cuts(deed, &rules);
    strike.impose(rules).await?;
    strike.act(async { clock.shift(millis) }).await?;
    strike.linger().await;
    strike.prove(
        clock.is_shifted()?,
        format!("{name} read its time through the shifted clock"),
        format!("the clock of {name} did not move; is it linked statically?"),
    );
    clock.restore()
}
