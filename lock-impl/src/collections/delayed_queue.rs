//! Redisson's `RDelayedQueue`, on the server's clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::bucket::CENTURY;
use super::commands::handle;
use super::mover::{self, call, channel, due_times};
use super::{Codec, Encode};
use crate::client::Client;
use crate::error::Result;
use crate::net::Call;
use crate::object::Object;
use crate::settings::within;
use crate::{runtime, scripts};

const ID_BYTES: usize = 8;

impl Client {
    /// Redisson's `RDelayedQueue` in front of the [queue](Self::queue) called `name`. This client
    /// moves items that are due for as long as the result, or a clone of it, lives.
    pub fn delayed_queue<T: Codec>(&self, name: impl AsRef<str>) -> DelayedQueue<T> {
        let (object, notify, dropped) =
            (Object::new(self, name.as_ref()), Arc::<Notify>::default(), CancellationToken::new());
        let moving = mover::keep_moving(object.clone(), Arc::clone(&notify));
        self.tasks().spawn_service(dropped.clone().run_until_cancelled_owned(moving));
        DelayedQueue::of(object, Arc::new(Mover { notify, _stop: dropped.drop_guard() }))
    }
}

struct Mover {
    notify: Arc<Notify>,
    _stop: DropGuard,
}

handle! {
    /// Values that enter a queue after a delay, each once and never early. They move only while
    /// some client has the delayed queue open, and any number of clients may.
    DelayedQueue<T> { mover: Arc<Mover> }
}

impl<T: Codec> DelayedQueue<T> {
    /// Schedules `value` to enter the queue after `delay`, which is at most 100 years.
    pub async fn push(&self, value: impl Encode<T>, delay: Duration) -> Result<()> {
        within("the delay", delay, &(Duration::ZERO..=CENTURY))?;
        let (payload, layout) = (self.object.encode(value)?, self.object.layout()?);
        let (id, length) =
            (runtime::random_bytes::<ID_BYTES>(), (payload.len() as u64).to_le_bytes());
        let entry = [&[ID_BYTES as u8], &id[..], &length, &payload].concat();
        let call =
            call(&scripts::DELAY, &layout).bytes(entry).number(delay.as_micros().div_ceil(1000));
        if self.object.write(call.bytes(channel(&layout))).await?.number == 1 {
            self.mover.notify.notify_one();
        }
        Ok(())
    }

    /// How many values have yet to enter the queue.
    pub async fn pending(&self) -> Result<u64> {
        let layout = self.object.layout()?;
        let call = Call::new(&scripts::READ, layout.slot, vec![due_times(&layout)]).bytes("ZCARD");
        Ok(self.object.read(call).await?.number.unsigned_abs())
    }
}
