//! The fault strikes the insider's acquire of a free lock. The rival comes a moment later.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, sleep_until};

use super::cast::{Cast, Scene};
use crate::nemesis::Cue;
use crate::workload::Entry;

const RIVAL_DELAY: Duration = Duration::from_millis(250);

impl Scene<'_> {
    pub(super) async fn ambush(
        &self,
        Cast { gate, mut insider, mut rival }: Cast<'_>,
    ) -> Result<()> {
        let strike = self.strike;
        strike.give(Cue::Go);
        let victim = async {
            let _done = self.insider_done.drop_guard_ref();
            let healed = async || strike.reached(Cue::Healed).await;
            // It waits long enough for its library to time out and send again.
            match insider.enter(&self.keys, self.scenario.knobs.lease, pending()).await? {
                Entry::Granted(held) => self.keep(&mut insider, held, healed).await?,
                Entry::Busy | Entry::Failed => healed().await,
            }
            Ok(())
        };
        let others = async {
            strike.reached(Cue::Ripe).await;
            sleep(RIVAL_DELAY).await;
            drop(gate);
            self.contend(&mut rival).await
        };
        let timing = async {
            strike.reached(Cue::Ripe).await;
            sleep_until(self.planned_end).await;
            strike.give(Cue::Over);
            Ok(())
        };
        tokio::try_join!(victim, others, timing).map(drop)
    }
}
