//! Who holds and who wants each key, so that the director can tell when one seems stuck.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

/// This is far longer than it takes to pass a lock on.
const QUIET: Duration = Duration::from_millis(500);

struct KeyState {
    holders: usize,
    /// The time of its last grant or release.
    changed: Instant,
}

#[derive(Clone, Default)]
struct Want {
    keys: Vec<String>,
    refused: Option<Instant>,
}

pub(super) struct Demand {
    keys: HashMap<String, KeyState>,
    /// One for each client.
    wants: Vec<Want>,
}

impl Demand {
    pub(super) fn new(keys: &[String], clients: usize) -> Self {
        let state = |key: &String| (key.clone(), KeyState { holders: 0, changed: Instant::now() });
        Self { keys: keys.iter().map(state).collect(), wants: vec![Want::default(); clients] }
    }

    pub(super) fn ask(&mut self, client: usize, keys: &[String]) {
        self.wants[client] = Want { keys: keys.to_vec(), refused: None };
    }

    pub(super) fn refuse(&mut self, client: usize) {
        self.wants[client].refused = Some(Instant::now());
    }

    pub(super) fn grant(&mut self, client: usize) {
        let keys = std::mem::take(&mut self.wants[client].keys);
        self.change(&keys, |holders| holders + 1);
    }

    pub(super) fn release(&mut self, keys: &[String]) {
        self.change(keys, |holders| holders - 1);
    }

    fn change(&mut self, keys: &[String], count: fn(usize) -> usize) {
        for key in keys {
            if let Some(state) = self.keys.get_mut(key) {
                *state = KeyState { holders: count(state.holders), changed: Instant::now() };
            }
        }
    }

    pub(super) fn stuck_since(&self) -> Option<Instant> {
        let since = |want: &Want| {
            let mut states = want.keys.iter().filter_map(|key| self.keys.get(key));
            let changed = states.clone().map(|state| state.changed).max()?;
            let is_wanted = want.refused.is_none_or(|refused| refused > changed);
            let is_idle = changed.elapsed() > QUIET && states.all(|state| state.holders == 0);
            (is_wanted && is_idle).then_some(changed)
        };
        self.wants.iter().filter_map(since).max()
    }
}
