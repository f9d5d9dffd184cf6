//! Redisson's countdown latch.

use std::time::Duration;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::layout::{Layout, slot_of};
use crate::net::{Call, Deployment};
use crate::object::Object;
use crate::waiting::Wait;
use crate::wakeup::Wakeup;
use crate::{runtime, scripts};

impl Client {
    /// Redisson's `RCountDownLatch` called `name`.
    pub fn count_down_latch(&self, name: impl AsRef<str>) -> CountDownLatch {
        CountDownLatch(Object::new(self, name.as_ref()))
    }
}

/// A counter that wakes its waiters when it reaches zero. A latch that was never set is at zero.
///
/// Every method fails if Redis does, and a write may end in an
/// [unknown outcome](crate::ErrorKind::UnknownOutcome).
#[derive(Clone, Debug)]
pub struct CountDownLatch(Object);

impl CountDownLatch {
    /// Sets the count if it is zero, and says whether it did. A count of 0 is refused.
    pub async fn try_set_count(&self, count: u32) -> Result<bool> {
        if count == 0 {
            return Err(Error::invalid("a latch's count is 0; choose 1 or more"));
        }
        Ok(self.0.write(self.call("init")?.number(count)).await?.yes)
    }

    /// Lowers the count by one, unless it is zero.
    pub async fn count_down(&self) -> Result<()> {
        self.0.write(self.call("down")?).await.map(drop)
    }

    /// Sets the count to zero, and says whether it was above zero.
    pub async fn delete(&self) -> Result<bool> {
        Ok(self.0.write(self.call("delete")?).await?.yes)
    }

    /// Reads the current count.
    pub async fn count(&self) -> Result<u64> {
        let layout = self.0.layout()?;
        let call = Call::new(&scripts::LATCH_COUNT, layout.slot, vec![layout.lock]);
        Ok(self.0.read(call).await?.number.try_into().unwrap_or(0))
    }

    /// Waits for the count to reach zero, retrying through an outage as an acquire does. It can
    /// miss the zero if the latch is set again before it looks.
    pub async fn wait(&self) -> Result<()> {
        self.wait_within(Wait::FOREVER).await.map(drop)
    }

    /// Like [`wait`](Self::wait), for at most `wait`, which may be zero. It then looks once more,
    /// and a look gets up to half a second. Returns false only if the count was above zero at the end.
    pub async fn wait_timeout(&self, wait: Duration) -> Result<bool> {
        self.wait_within(Wait::of(wait)).await
    }

    async fn wait_within(&self, wait: Wait) -> Result<bool> {
        let (client, layout) = (&self.0.client, self.0.layout()?);
        // A name with braces of its own puts a sharded channel in another slot, where no script of
        // the latch can publish.
        let can_subscribe = *client.router().deployment() != Deployment::Cluster
            || !client.settings().sharded_channels
            || slot_of(&channel(&layout)) == layout.slot;
        let waiting = async {
            let (mut wakeup, mut failures) = (Wakeup::default(), 0);
            loop {
                let is_last = wait.is_over();
                let pause = match wait.run_with_cut_off(client.settings(), self.count()).await {
                    Ok(count) if count == 0 || is_last => return Ok(count == 0),
                    Ok(_) => {
                        failures = 0;
                        client.settings().poll_interval
                    }
                    Err(error) => wait.retry(client.settings(), error, &mut failures)?,
                };
                if can_subscribe {
                    wakeup.subscribe(0, client.router().primary(layout.slot), || channel(&layout));
                }
                runtime::until(wait.give_up, wakeup.sleep(failures == 0, pause)).await;
            }
        };
        client.closing().run_until_cancelled(waiting).await.unwrap_or_else(|| Err(Error::closed()))
    }

    fn call(&self, action: &str) -> Result<Call> {
        let (client, layout) = (&self.0.client, self.0.layout()?);
        let call = Call::new(&scripts::CHANGE_LATCH, layout.slot, vec![layout.lock.clone()]);
        Ok(call.bytes(action).bytes(channel(&layout)).bytes(client.publish_command()))
    }
}

/// Redisson adds these braces even to a name that has some.
fn channel(layout: &Layout) -> String {
    format!("redisson_countdownlatch__channel__{{{}}}", layout.lock)
}
