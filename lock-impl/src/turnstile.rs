//! Lines up one client's waiters for a lock, so that only the first of them asks Redis.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, watch};

use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Turnstiles(Mutex<HashMap<Arc<str>, Line>>);

#[derive(Default)]
struct Line {
    front: Arc<tokio::sync::Mutex<()>>,
    length: usize,
    outages: watch::Sender<Option<Error>>,
}

/// A place in a line, given up when dropped.
pub(crate) struct Turn<'a> {
    turnstiles: &'a Turnstiles,
    name: &'a str,
    front: Option<OwnedMutexGuard<()>>,
}

impl Turnstiles {
    /// Resolves in order of arrival, or with the outage that made a waiter in front give up.
    pub(crate) async fn wait<'a>(&'a self, name: &'a Arc<str>) -> Result<Turn<'a>> {
        let (front, mut outages) = {
            let mut lines = self.0.lock();
            let line = lines.entry(Arc::clone(name)).or_default();
            line.length += 1;
            (Arc::clone(&line.front), line.outages.subscribe())
        };
        let mut turn = Turn { turnstiles: self, name, front: None };
        let outage = async {
            outages.changed().await.ok()?;
            outages.borrow().clone()
        };
        tokio::select! {
            biased;
            Some(error) = outage => return Err(error),
            front = front.lock_owned() => turn.front = Some(front),
        }
        Ok(turn)
    }
}

impl Turn<'_> {
    /// Fails everyone in line, who would otherwise sit out the same outage one after another.
    pub(crate) fn report_outage(&self, error: &Error) {
        if let Some(line) = self.turnstiles.0.lock().get(self.name) {
            line.outages.send_replace(Some(error.clone()));
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut lines = self.turnstiles.0.lock();
        if let Some(line) = lines.get_mut(self.name) {
            line.length -= 1;
            if line.length == 0 {
                lines.remove(self.name);
            }
        }
    }
}
