//! Lines up one client's waiters for a lock, so that only the first of them asks Redis.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::error::{Error, Result};

/// A name is here for as long as somebody has its turn.
#[derive(Default)]
pub(crate) struct LocalQueues(Mutex<HashMap<Arc<str>, Queue>>);

#[derive(Default)]
struct Queue {
    waiters: VecDeque<oneshot::Sender<Result<()>>>,
    /// How many other clients heard this one's latest release, and have yet to be given way to.
    remote_waiters: u64,
    /// Whether this client alone heard it.
    is_only_subscriber: bool,
    /// Wakes whoever is at the front.
    notify: Option<Arc<Notify>>,
}

/// A place in a line, given up when dropped.
pub(crate) struct Turn<'a> {
    local_queues: &'a LocalQueues,
    name: &'a str,
    /// `None` once it is at the front.
    admission: Option<oneshot::Receiver<Result<()>>>,
}

impl LocalQueues {
    /// Resolves in order of arrival, or with the outage that made a waiter in front give up.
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

    /// `listeners` heard of a release by this client, which is one of them if it has a line.
    pub(crate) fn record_subscribers(&self, name: &str, subscribers: u64) {
        if subscribers > 0
            && let Some(queue) = self.0.lock().get_mut(name)
        {
            (queue.remote_waiters, queue.is_only_subscriber) = (subscribers - 1, subscribers == 1);
        }
    }

    /// For a release that is about to be sent. Unless other clients wait, the next acquire follows
    /// it at once, a round trip before the message would have come.
    pub(crate) fn wake_next_early(&self, name: &str) {
        if let Some(queue) = self.0.lock().get_mut(name)
            && std::mem::take(&mut queue.is_only_subscriber)
            && let Some(notify) = &queue.notify
        {
            notify.notify_one();
        }
    }
}

impl Queue {
    fn join(&mut self) -> oneshot::Receiver<Result<()>> {
        // Those who gave up must not pile up behind a waiter that never does.
        if self.waiters.len() == self.waiters.capacity() {
            self.waiters.retain(|waiter| !waiter.is_closed());
        }
        let (waiter, admission) = oneshot::channel();
        self.waiters.push_back(waiter);
        admission
    }
}

impl Turn<'_> {
    /// Fails everyone in line, who would otherwise sit out the same outage one after another.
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

    /// Says yes once for each client that was waiting when this one last released.
    pub(crate) fn should_yield(&self) -> bool {
        let mut queues = self.local_queues.0.lock();
        queues
            .get_mut(self.name)
            .filter(|queue| queue.remote_waiters > 0)
            .map(|queue| queue.remote_waiters -= 1)
            .is_some()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queues = self.local_queues.0.lock();
        // Under the lock, a waiter that gives up has either been called by now, or never will be.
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
