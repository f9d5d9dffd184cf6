//! The fault hits the target's acquire of a free lock. The contender comes a moment later.

use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use lockstorm_protocol::driver::LIVENESS_BOUND;
use tokio::time::sleep;

use super::aimed::{Aimed, Borrowed, WAIT};
use super::heal_at;
use crate::nemesis::Phase;
use crate::poll::Stopwatch;
use crate::workload::{Acquired, Client, PAUSE_AFTER_ERROR};

const CONTENDER_DELAY: Duration = Duration::from_millis(250);

impl Aimed<'_> {
    pub(super) async fn during_acquire(
        &self,
        Borrowed { gate, mut target, mut contender }: Borrowed<'_>,
    ) -> Result<()> {
        let fault = self.fault;
        fault.advance(Phase::Inject);
        let acquire = async {
            let _done = self.target_done.drop_guard_ref();
            let healed = async || fault.reached(Phase::Healed).await;
            // It waits long enough for its library to time out and send again.
            match self.acquire(&mut target, self.setup.knobs.lease).await? {
                Acquired::Granted(held) => self.keep(&mut target, held, healed).await?,
                Acquired::Busy | Acquired::Failed => return healed().map(|()| Ok(false)).await,
            }
            healed().await;
            Ok(true)
        };
        let others = async {
            fault.reached(Phase::InEffect).await;
            sleep(CONTENDER_DELAY).await;
            drop(gate);
            self.contend(&mut contender).await
        };
        let timing = async {
            fault.reached(Phase::InEffect).await;
            heal_at(fault, self.planned_end).await;
            Ok(())
        };
        let (has_released, ..) = tokio::try_join!(acquire, others, timing)?;
        if has_released {
            self.take_over(&mut contender).await?;
        }
        Ok(())
    }

    /// The target stays away meanwhile. If its release left the lock taken, it would be granted
    /// that as a reentry, and the key would never look stuck.
    async fn take_over(&self, contender: &mut Client) -> Result<()> {
        let mut stopwatch = Stopwatch::start();
        while stopwatch.lap() < self.setup.knobs.lease.min(LIVENESS_BOUND * 2) {
            match self.acquire(contender, WAIT).await? {
                Acquired::Granted(held) => return self.keep(contender, held, async || {}).await,
                Acquired::Busy | Acquired::Failed => sleep(PAUSE_AFTER_ERROR).await,
            }
        }
        Ok(())
    }
}
