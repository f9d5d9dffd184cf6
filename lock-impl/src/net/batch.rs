//! Merges the acquires and releases that are ready together into one script call each, since most
//! of what a lock costs Redis is the call itself.
//!
//! There is no timer, and no call waits for another's reply. A call on an idle connection is sent
//! at once. Any other waits only until the tasks that are ready to run have had their turn. A task
//! of its own sends them, so that a caller that is cancelled or not polled holds up nobody.

use std::sync::Arc;

use redis::Value;
use tokio::sync::oneshot;

use super::call::{Call, Purpose, Reply, Route};
use super::session::Session;
use crate::error::{Delivery, Result};
use crate::runtime;

/// A larger batch would save Redis little, and would keep it from its other clients for longer.
/// Small ones also let Redis run one while this process prepares the next.
const MAX_CALLS: usize = 16;
/// Long names end a batch sooner.
const MAX_BYTES: usize = 32 * 1024;

/// The calls that go out in one connection's next write.
#[derive(Default)]
pub(super) struct Pending {
    batches: Vec<Batch>,
    calls: usize,
    bytes: usize,
}

/// One script call, and the callers that it stands for.
struct Batch {
    call: Call,
    /// A caller that is dropped without an answer sends its call alone.
    callers: Vec<oneshot::Sender<Result<Reply>>>,
}

impl Pending {
    fn add(&mut self, call: &Call) -> oneshot::Receiver<Result<Reply>> {
        let (caller, answer) = oneshot::channel();
        (self.calls, self.bytes) = (self.calls + 1, self.bytes + call.size());
        for batch in &mut self.batches {
            if batch.call.merge(batch.callers.len(), call) {
                batch.callers.push(caller);
                return answer;
            }
        }
        self.batches.push(Batch { call: call.clone(), callers: vec![caller] });
        answer
    }

    fn is_full(&self) -> bool {
        self.calls >= MAX_CALLS || self.bytes >= MAX_BYTES
    }
}

impl Session {
    /// Returns `None` if the call changed nothing, and must be sent alone to get an answer of its
    /// own.
    pub(super) async fn evaluate_in_batch(self: &Arc<Self>, call: &Call) -> Option<Result<Reply>> {
        // Otherwise the first caller to wake from a batch would find the session idle, and go alone.
        let _in_flight = self.in_flight();
        let (answer, is_first, full) = {
            let mut pending = self.pending.lock();
            let answer = pending.add(call);
            (answer, pending.calls == 1, pending.is_full().then(|| std::mem::take(&mut *pending)))
        };
        if let Some(full) = full {
            self.endpoint.tasks.spawn_tracked(Arc::clone(self).send(full));
        } else if is_first {
            let session = Arc::clone(self);
            self.endpoint.tasks.spawn_tracked(async move {
                runtime::yield_now().await;
                let pending = std::mem::take(&mut *session.pending.lock());
                session.send(pending).await;
            });
        }
        answer.await.ok()
    }

    async fn send(self: Arc<Self>, Pending { mut batches, .. }: Pending) {
        if batches.is_empty() {
            return;
        }
        // A waiter's acquire may count on the release that was asked for just before it.
        batches.sort_by_key(|batch| batch.call.purpose == Purpose::Grant);
        let calls = Vec::from_iter(batches.iter().map(|batch| &batch.call));
        let replies = self.send_scripts(&calls, Route::Direct).await;
        for (Batch { callers, .. }, reply) in batches.into_iter().zip(replies) {
            self.answer(callers, reply);
        }
    }

    fn answer(&self, callers: Vec<oneshot::Sender<Result<Reply>>>, reply: Result<Value>) {
        match reply {
            Ok(Value::Array(values)) if callers.len() > 1 && values.len() == callers.len() => {
                let answered = callers.into_iter().zip(values).filter(|(_, it)| *it != Value::Nil);
                answered.for_each(|(caller, value)| _ = caller.send(self.parse(value)));
            }
            // Redis refuses a whole script for one key that is forbidden or has moved.
            Err(error) if callers.len() > 1 && error.delivery == Delivery::NotRun => {}
            reply => {
                let reply = reply.and_then(|value| self.parse(value));
                callers.into_iter().for_each(|caller| _ = caller.send(reply.clone()));
            }
        }
    }
}
