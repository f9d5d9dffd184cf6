//! A fault on a data object needs no scene. When it is aimed, all clients move to the server that
//! it strikes, so that some write on each side of it.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use super::Director;
use crate::nemesis::{Cue, Strike};
use crate::scenario::{Fault, Shape};
use crate::workload::Traffic;

/// For writes that the fault will find unreplicated.
const BEFORE: Duration = Duration::from_millis(250);
/// For the others to find a new primary, and write there.
const AFTER: Duration = Duration::from_millis(1500);

impl Director<'_> {
    pub(super) async fn on_objects(
        &self,
        traffic: &Traffic,
        fault: &Fault,
        duration: Duration,
    ) -> Result<bool> {
        let Shape::Aimed { key, .. } = &fault.shape else {
            traffic.begin_fault(None);
            return self.random(fault, duration).await.inspect(|_| traffic.end_fault());
        };
        let Some(primaries) = self.take_aim(fault, key).await? else { return Ok(true) };
        traffic.begin_fault(Some(key));
        let (strike, end) =
            (Strike::new(self.rig, fault, primaries, duration), Instant::now() + duration);
        let timing = async {
            strike.reached(Cue::Ready).await;
            sleep(BEFORE).await;
            strike.give(Cue::Go);
            strike.reached(Cue::Ripe).await;
            sleep_until(end.max(Instant::now() + AFTER)).await;
            strike.give(Cue::Over);
            Ok(())
        };
        let (is_whole, ()) = tokio::try_join!(self.see_through(&strike, duration), timing)?;
        traffic.end_fault();
        Ok(is_whole)
    }
}
