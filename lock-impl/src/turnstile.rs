//! Lines up one client's waiters for a lock, so that only the first of them asks Redis.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

#[derive(Default)]
pub(crate) struct Turnstiles(Mutex<HashMap<Arc<str>, Line>>);

#[derive(Default)]
struct Line {
    front: Arc<tokio::sync::Mutex<()>>,
    length: usize,
}

/// A place in a line, given up when dropped.
pub(crate) struct Turn<'a> {
    turnstiles: &'a Turnstiles,
    name: &'a str,
    front: Option<OwnedMutexGuard<()>>,
}

impl Turnstiles {
    /// Resolves in order of arrival.
    pub(crate) async fn wait<'a>(&'a self, name: &'a Arc<str>) -> Turn<'a> {
        let front = {
            let mut lines = self.0.lock();
            let line = lines.entry(Arc::clone(name)).or_default();
            line.length += 1;
            Arc::clone(&line.front)
        };
        let mut turn = Turn { turnstiles: self, name, front: None };
        turn.front = Some(front.lock_owned().await);
        turn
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
