//! Queues one client's waiters for a lock in the process, so that only the first of them asks
//! Redis.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::error::{Error, Result};

/// A name has an entry for as long as some waiter is at the front of its queue.
#[derive(Default)]
pub(crate) struct LocalQueues(Mutex<HashMap<Arc<str>, Queue>>);

#[derive(Default)]
struct Queue {
    waiters: VecDeque<oneshot::Sender<Result<()>>>,
    /// How many other clients received our latest release that Redis has answered.
    other_clients: Option<u64>,
    /// How many releases we have left to them since we sent our latest.
    yields: u64,
    /// Wakes the waiter at the front.
    notify: Option<Arc<Notify>>,
}

/// A waiter's place in a queue. Dropping it leaves the queue.
pub(crate) struct Turn<'a> {
    local_queues: &'a LocalQueues,
    name: &'a str,
    /// This is `None` once the waiter is at the front.
    admission: Option<oneshot::Receiver<Result<()>>>,
}

impl LocalQueues {
    /// Waits to reach the front, in order of arrival. Fails if a waiter ahead reports an outage.
    pub(crate) async fn wait<'a>(&'a self, name: &'a Arc<str>) -> Result<Turn<'a>> {
        let admission = match self.0.lock().entry(Arc::clone(name)) {
            Entry::Vacant(place) => {
                place.insert(Queue::default());
                None
            }
            Entry::Occupied(mut queue) => Some(queue.get_mut().join()),
        };
        let mut turn = Turn { local_queues: self, name, admission };
        if let Some(admission) = &mut turn.admission {
            admission.await.unwrap_or_else(|_| Err(Error::closed()))?;
            turn.admission = None;
        }
        Ok(turn)
    }

    /// Records how many subscribers received this client's release. If the client has a queue for
    /// the lock, it is one of them.
    pub(crate) fn record_subscribers(&self, name: &str, subscribers: u64) {
        if subscribers > 0
            && let Some(queue) = self.0.lock().get_mut(name)
        {
            queue.other_clients = Some(subscribers - 1);
        }
    }

    /// Call this just before sending a release, since its message may arrive before its reply. If
    /// no other client waits, it wakes the next local waiter now, a round trip before that message.
    pub(crate) fn begin_release(&self, name: &str) {
        if let Some(queue) = self.0.lock().get_mut(name) {
            queue.yields = 0;
            if queue.other_clients.take_if(|others| *others == 0).is_some()
                && let Some(notify) = &queue.notify
            {
                notify.notify_one();
            }
        }
    }
}

impl Queue {
    fn join(&mut self) -> oneshot::Receiver<Result<()>> {
        // Cancelled waiters are removed here, or they would pile up behind one that waits for ever.
        if self.waiters.len() == self.waiters.capacity() {
            self.waiters.retain(|waiter| !waiter.is_closed());
        }
        let (waiter, admission) = oneshot::channel();
        self.waiters.push_back(waiter);
        admission
    }
}

impl Turn<'_> {
    /// Fails every queued waiter, or each in turn would spend its retries on the same outage.
    pub(crate) fn report_outage(&self, error: &Error) {
        if let Some(queue) = self.local_queues.0.lock().get_mut(self.name) {
            queue.waiters.drain(..).for_each(|waiter| _ = waiter.send(Err(error.clone())));
        }
    }

    pub(crate) fn set_notify(&self, notify: &Arc<Notify>) {
        if let Some(queue) = self.local_queues.0.lock().get_mut(self.name) {
            queue.notify = Some(Arc::clone(notify));
        }
    }

    /// Returns true once for each other client that was waiting at this client's latest release.
    pub(crate) fn should_yield(&self) -> bool {
        let mut queues = self.local_queues.0.lock();
        queues
            .get_mut(self.name)
            .filter(|queue| queue.other_clients.is_some_and(|others| queue.yields < others))
            .map(|queue| queue.yields += 1)
            .is_some()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queues = self.local_queues.0.lock();
        // Turns are passed on under this mutex, so a cancelled waiter either has the turn by now
        // and must pass it on, or will never get it.
        if self
            .admission
            .take()
            .is_some_and(|mut admission| !matches!(admission.try_recv(), Ok(Ok(()))))
        {
            return;
        }
        let waiters = queues.get_mut(self.name).map(|queue| &mut queue.waiters);
        let passed_on = waiters.is_some_and(|waiters| {
            std::iter::from_fn(|| waiters.pop_front()).any(|next| next.send(Ok(())).is_ok())
        });
        if !passed_on {
            queues.remove(self.name);
        }
    }
}
