//! Servers that forget their scripts.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Fault, Need, Outage, Package, RandomTargets, Script, Shape,
};
use crate::db::Node;
use crate::setup::Setup;

const PERIOD: Duration = Duration::from_millis(250);

pub struct ScriptFlush;

#[async_trait(?Send)]
impl Package for ScriptFlush {
    fn name(&self) -> &'static str {
        "script-flush"
    }

    fn help(&self) -> &'static str {
        "Empty the servers' script caches"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Scripts]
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
            is_aimed_at_a_server: true,
        }
    }

    fn script(&self, _: &Setup) -> Script {
        Script::Hold(Outage::None)
    }

    fn shapes(&self, _: &Setup, _: RandomTargets) -> Vec<Shape> {
        vec![Shape::Servers]
    }

    fn least_duration(&self, setup: &Setup, fault: &Fault) -> Duration {
        if fault.is_aimed() { setup.knobs.lease * 3 / 4 } else { Duration::ZERO }
    }

    fn can_strand_a_key(&self, _: bool) -> bool {
        false
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        let db = fault.system.db;
        fault.await_target().await;
        fault.announce(format!(
            "flushed the servers' scripts every {PERIOD:?}{}",
            fault.as_the_target_held()
        ));
        let (mut flushed, mut goes_on) = (0, true);
        while goes_on {
            for node in &db.nodes[..db.layout.data_nodes()] {
                flushed += flush_one(fault, node).await.unwrap_or(0);
            }
            goes_on = fault.stays_for(PERIOD).await;
        }
        fault.prove(
            flushed > 0,
            format!("{flushed} cached scripts were flushed"),
            "no client's script was flushed",
        );
        Ok(())
    }
}

/// Clients load their scripts again at once, so a script of our own shows that the flush worked.
async fn flush_one(fault: &ActiveFault<'_>, node: &Node) -> Result<u64> {
    let cached = node.info("memory", "number_of_cached_scripts").await?;
    let witness: String = node.ask("SCRIPT LOAD return").await?;
    fault.act(node.ask("SCRIPT FLUSH")).await?;
    let [survives]: [bool; 1] = node.ask(&format!("SCRIPT EXISTS {witness}")).await?;
    Ok(if survives { 0 } else { cached })
}
