//! Lets the director stop the clients' use of one key.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};

pub(super) struct Gates {
    by_key: HashMap<String, RwLock<()>>,
    closing: watch::Sender<Option<String>>,
}

/// While this lives, no client of the workload waits for or holds the key.
pub struct ClosedGate<'a> {
    _exclusive: RwLockWriteGuard<'a, ()>,
}

impl Gates {
    pub(super) fn new(keys: &[String]) -> Self {
        let by_key = keys.iter().map(|key| (key.clone(), RwLock::default())).collect();
        Self { by_key, closing: watch::Sender::default() }
    }

    pub(super) async fn pass(&self, keys: &[String]) -> Vec<RwLockReadGuard<'_, ()>> {
        let mut passes = Vec::new();
        for gate in keys.iter().filter_map(|key| self.by_key.get(key)) {
            passes.push(gate.read().await);
        }
        passes
    }

    /// Resolves when the director is waiting for the users of one of `keys` to leave.
    pub(super) async fn closing(&self, keys: &[String]) {
        _ = self
            .closing
            .subscribe()
            .wait_for(|closing| closing.as_ref().is_some_and(|key| keys.contains(key)))
            .await;
    }

    pub(super) async fn close(&self, key: &str) -> Result<ClosedGate<'_>> {
        let gate = self
            .by_key
            .get(key)
            .with_context(|| format!("a step names the unknown key {key:?}"))?;
        self.closing.send_replace(Some(key.to_owned()));
        let exclusive = gate.write().await;
        self.closing.send_replace(None);
        Ok(ClosedGate { _exclusive: exclusive })
    }
}
