//! Lines up one client's waiters for a lock, so that only the first of them asks Redis.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::error::{Error, Result};

/// A name is here for as long as somebody has its turn.
#[derive(Default)]
pub(crate) struct Turnstiles(Mutex<HashMap<Arc<str>, Line>>);

#[derive(Default)]
struct Line {
    behind: VecDeque<oneshot::Sender<Result<()>>>,
    /// How many other clients heard this one's latest release, and have yet to be given way to.
    rivals: u64,
    /// Whether this client alone heard it.
    is_alone: bool,
    /// Wakes whoever is at the front.
    bell: Option<Arc<Notify>>,
}

/// A place in a line, given up when dropped.
pub(crate) struct Turn<'a> {
    turnstiles: &'a Turnstiles,
    name: &'a str,
    /// `None` once it is at the front.
    call: Option<oneshot::Receiver<Result<()>>>,
}

impl Turnstiles {
    /// Resolves in order of arrival, or with the outage that made a waiter in front give up.
    pub(crate) async fn wait<'a>(&'a self, name: &'a Arc<str>) -> Result<Turn<'a>> {
        let call = match self.0.lock().entry(Arc::clone(name)) {
            Entry::Vacant(place) => {
                place.insert(Line::default());
                None
            }
            Entry::Occupied(mut line) => Some(line.get_mut().join()),
        };
        let mut turn = Turn { turnstiles: self, name, call };
        if let Some(call) = &mut turn.call {
            call.await.unwrap_or_else(|_| Err(Error::closed()))?;
            turn.call = None;
        }
        Ok(turn)
    }

    /// `listeners` heard of a release by this client, which is one of them if it has a line.
    pub(crate) fn note_listeners(&self, name: &str, listeners: u64) {
        if listeners > 0
            && let Some(line) = self.0.lock().get_mut(name)
        {
            (line.rivals, line.is_alone) = (listeners - 1, listeners == 1);
        }
    }

    /// For a release that is about to be sent. Unless other clients wait, the next acquire follows
    /// it at once, a round trip before the message would have come.
    pub(crate) fn hand_on(&self, name: &str) {
        if let Some(line) = self.0.lock().get_mut(name)
            && std::mem::take(&mut line.is_alone)
            && let Some(bell) = &line.bell
        {
            bell.notify_one();
        }
    }
}

impl Line {
    fn join(&mut self) -> oneshot::Receiver<Result<()>> {
        // Those who gave up must not pile up behind a waiter that never does.
        if self.behind.len() == self.behind.capacity() {
            self.behind.retain(|waiter| !waiter.is_closed());
        }
        let (waiter, call) = oneshot::channel();
        self.behind.push_back(waiter);
        call
    }
}

impl Turn<'_> {
    /// Fails everyone in line, who would otherwise sit out the same outage one after another.
    pub(crate) fn report_outage(&self, error: &Error) {
        if let Some(line) = self.turnstiles.0.lock().get_mut(self.name) {
            line.behind.drain(..).for_each(|waiter| _ = waiter.send(Err(error.clone())));
        }
    }

    pub(crate) fn hang(&self, bell: &Arc<Notify>) {
        if let Some(line) = self.turnstiles.0.lock().get_mut(self.name) {
            line.bell = Some(Arc::clone(bell));
        }
    }

    /// Says yes once for each client that was waiting when this one last released.
    pub(crate) fn gives_way(&self) -> bool {
        let mut lines = self.turnstiles.0.lock();
        lines
            .get_mut(self.name)
            .filter(|line| line.rivals > 0)
            .map(|line| line.rivals -= 1)
            .is_some()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut lines = self.turnstiles.0.lock();
        // Under the lock, a waiter that gives up has either been called by now, or never will be.
        if self.call.take().is_some_and(|mut call| !matches!(call.try_recv(), Ok(Ok(())))) {
            return;
        }
        let behind = lines.get_mut(self.name).map(|line| &mut line.behind);
        let passed_on = behind.is_some_and(|behind| {
            std::iter::from_fn(|| behind.pop_front()).any(|next| next.send(Ok(())).is_ok())
        });
        if !passed_on {
            lines.remove(self.name);
        }
    }
}
