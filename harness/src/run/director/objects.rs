//! A fault on a data object needs no script. When it is aimed, all clients move to the server that
//! it hits, so that some write on each side of it.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Director, Next, inject_and_heal};
use crate::nemesis::{ActiveFault, Fault, Phase, Shape};
use crate::workload::ObjectClients;

/// Clients write for this long first, so that the fault finds writes that no replica has.
const BEFORE: Duration = Duration::from_millis(250);
/// The other clients get this long to find a new primary, and write there.
const AFTER: Duration = Duration::from_millis(1500);

impl Director<'_> {
    pub(super) async fn on_objects(
        &self,
        objects: &ObjectClients,
        plan: &Fault,
        duration: Duration,
    ) -> Result<Next> {
        let Shape::Aimed { key, .. } = &plan.shape else {
            objects.begin_fault(None);
            return self.random(plan, duration).await.inspect(|_| objects.end_fault());
        };
        let primaries = match self.take_aim(plan, key).await? {
            Ok(primaries) => primaries,
            Err(next) => return Ok(next),
        };
        objects.begin_fault(Some(key));
        let (fault, end) =
            (ActiveFault::new(self.system, plan, primaries, duration), Instant::now() + duration);
        let timing = async {
            fault.reached(Phase::Ready).await;
            sleep(BEFORE).await;
            fault.advance(Phase::Inject);
            fault.reached(Phase::InEffect).await;
            sleep_until(end.max(Instant::now() + AFTER)).await;
            fault.advance(Phase::Heal);
            Ok(())
        };
        let (next, ()) = tokio::try_join!(inject_and_heal(&fault, self.progress), timing)?;
        objects.end_fault();
        Ok(next)
    }
}
