//! The insider is the only waiter for a lock that the rival holds. The rival releases while the
//! fault is in force, and the fault then heals at once.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::cast::{Cast, Scene, WAIT};
use crate::nemesis::Cue;
use crate::workload::Entry;

/// A client stays subscribed for a while after its last waiter has left.
const QUIET: Duration = Duration::from_secs(1);

impl Scene<'_> {
    pub(super) async fn lone_waiter(
        &self,
        Cast { gate, mut insider, mut rival }: Cast<'_>,
    ) -> Result<()> {
        let Self { strike, keys, .. } = self;
        sleep(QUIET).await;
        let entry = rival.enter(keys, WAIT, pending()).await?;
        strike.give(Cue::Go);
        let holder = async {
            let ripe = async || strike.reached(Cue::Ripe).await;
            match entry {
                Entry::Granted(held) => self.keep(&mut rival, held, ripe).await?,
                Entry::Busy | Entry::Failed => {
                    strike.miss(format!(
                        "nobody was granted key {}, so nobody waited for it",
                        keys[0]
                    ));
                    ripe().await;
                }
            }
            strike.give(Cue::Over);
            Ok(())
        };
        let waiter = async {
            let _gate = gate;
            match insider.enter(keys, self.scenario.knobs.lease, pending()).await? {
                Entry::Granted(held) => self.keep(&mut insider, held, async || {}).await,
                Entry::Busy | Entry::Failed => Ok(()),
            }
        };
        tokio::try_join!(holder, waiter).map(drop)
    }
}
