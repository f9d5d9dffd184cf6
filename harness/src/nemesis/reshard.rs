//! A lock's slot migrates to another primary, and back.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use lockstorm_servers::cluster::shard_of_slot;

use super::shared::{ActiveFault, Effects, Need, Outage, Package, RandomTargets, Script, Shape};
use crate::db::{Migration, SETTLE_LIMIT};
use crate::setup::Setup;
use crate::text::count;

/// How long the random form leaves a slot away from home.
const STAY: Duration = Duration::from_millis(500);

pub struct Reshard;

#[async_trait(?Send)]
impl Package for Reshard {
    fn name(&self) -> &'static str {
        "reshard"
    }

    fn help(&self) -> &'static str {
        "Migrate a lock's slot to another primary, and back (cluster only)"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Slots]
    }

    fn effects(&self, _: &Setup) -> Effects {
        Effects {
            promotes_a_replica: false,
            loses_leases: None,
            loses_data: None,
            crashes_a_primary: false,
            moves_a_server_clock: false,
            moves_a_client_clock: false,
            // Redis refuses a command on several keys for as long as they are apart.
            can_outlast_a_lease: true,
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

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        fault.await_target().await;
        // A slot that is left astray keeps Redis from healing, which ends the run.
        fault.record_proof(match fault.key() {
            Some(key) => move_held_key(fault, key).await,
            None => move_each_key(fault).await,
        });
        fault.await_heal().await;
        Ok(())
    }
}

async fn move_held_key(fault: &ActiveFault<'_>, key: &str) -> Result<String> {
    let (system, held) = (fault.system, fault.as_the_target_held());
    fault.announce(format!("migrated a slot to another primary and back{held}"));
    let is_awaited = || system.workers.iter().any(|it| it.session().waiters(Some(key)) > 0);
    // Only a lock's own clients can be made to hold and to wait.
    let is_unscripted = system.workload.is_data() || system.setup.app.is_some();
    ensure!(is_unscripted || fault.await_moment(is_awaited).await, "nobody waited for key {key}");
    let (Migration { slot, from, to }, keys) =
        there_and_back(fault, key, fault.await_heal()).await?;
    ensure!(keys > 0 || is_unscripted, "slot {slot} had no key in it");
    let name = |node: usize| &system.db.nodes[node].name;
    let keys = count(keys as u64, "key");
    Ok(format!("slot {slot} went from {} to {} with {keys}, and back", name(from), name(to)))
}

async fn move_each_key(fault: &ActiveFault<'_>) -> Result<String> {
    fault.announce("migrated the keys' slots to another primary and back, in turn".to_owned());
    let (names, mut slots, mut keys) = (fault.system.setup.key_names(), 0, 0);
    for key in names.iter().cycle().skip(fault.plan.order[0]) {
        let stay = async { _ = fault.stays_for(STAY).await };
        keys += there_and_back(fault, key, stay).await?.1;
        slots += 1;
        if !fault.stays_for(STAY).await {
            break;
        }
    }
    let (slots, keys) = (count(slots, "slot"), count(keys as u64, "key"));
    Ok(format!("{slots} went to another primary with {keys}, and back"))
}

/// Returns the first of the two moves, and how many keys it took along.
async fn there_and_back(
    fault: &ActiveFault<'_>,
    key: &str,
    stay: impl Future<Output = ()>,
) -> Result<(Migration, usize)> {
    let db = fault.system.db;
    ensure!(db.knows_the_keys(), "the driver's key was not found, so nobody knows its slot");
    let slot = db.slot_of(key).await?;
    let home = shard_of_slot(slot, db.layout.shards());
    let mut shards = fault.plan.order.iter().map(|&node| db.layout.shard_of(node));
    let away = shards.find(|shard| *shard != home).context("there is no other shard")?;
    let there = Migration {
        slot,
        from: db.await_primary(home, SETTLE_LIMIT).await?,
        to: db.await_primary(away, SETTLE_LIMIT).await?,
    };
    let mut keys = 0;
    fault.act(async { db.migrate(there).await.map(|moved| keys = moved) }).await?;
    db.check_owner(there.slot, there.to).await?;
    stay.await;
    fault.act(async { db.migrate(there.reversed()).await.map(drop) }).await?;
    Ok((there, keys))
}
