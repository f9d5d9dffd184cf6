//! Who holds and who wants each key, so that the director can tell when one seems stuck.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

/// Far above the time that passing a lock on takes.
const QUIET: Duration = Duration::from_millis(500);

struct Supply {
    holders: usize,
    /// Of its last grant or release.
    changed: Instant,
}

#[derive(Clone, Default)]
struct Want {
    keys: Vec<String>,
    refused: Option<Instant>,
}

pub(super) struct Demand {
    keys: HashMap<String, Supply>,
    /// By client.
    wants: Vec<Want>,
}

impl Demand {
    pub(super) fn new(keys: &[String], clients: usize) -> Self {
        let supply = |key: &String| (key.clone(), Supply { holders: 0, changed: Instant::now() });
        Self { keys: keys.iter().map(supply).collect(), wants: vec![Want::default(); clients] }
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
            if let Some(supply) = self.keys.get_mut(key) {
                *supply = Supply { holders: count(supply.holders), changed: Instant::now() };
            }
        }
    }

    pub(super) fn stuck_since(&self) -> Option<Instant> {
        let since = |want: &Want| {
            let mut supplies = want.keys.iter().filter_map(|key| self.keys.get(key));
            let changed = supplies.clone().map(|supply| supply.changed).max()?;
            let is_wanted = want.refused.is_none_or(|refused| refused > changed);
            let is_idle = changed.elapsed() > QUIET && supplies.all(|supply| supply.holders == 0);
            (is_wanted && is_idle).then_some(changed)
        };
        self.wants.iter().filter_map(since).max()
    }
}
