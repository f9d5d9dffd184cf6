//! Lets the director stop the clients' use of one key, and hurry those that keep it waiting.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};

pub(super) struct Gates {
    by_key: HashMap<String, RwLock<()>>,
    recall: watch::Sender<Option<Recall>>,
}

pub(super) enum Recall {
    Key(String),
    Worker(usize),
}

/// While this lives, no client of the workload waits for or holds the key.
pub struct ClosedGate<'a> {
    _exclusive: RwLockWriteGuard<'a, ()>,
}

impl Gates {
    pub(super) fn new(keys: &[String]) -> Self {
        let by_key = keys.iter().map(|key| (key.clone(), RwLock::default())).collect();
        Self { by_key, recall: watch::Sender::default() }
    }

    pub(super) async fn pass(&self, keys: &[String]) -> Vec<RwLockReadGuard<'_, ()>> {
        let mut passes = Vec::new();
        for gate in keys.iter().filter_map(|key| self.by_key.get(key)) {
            passes.push(gate.read().await);
        }
        passes
    }

    /// Resolves when the director is kept waiting by clients of `worker`, or by users of `keys`.
    pub(super) async fn recalled(&self, worker: usize, keys: &[String]) {
        let applies = |recall: &Option<Recall>| match recall {
            Some(Recall::Key(key)) => keys.contains(key),
            Some(Recall::Worker(recalled)) => *recalled == worker,
            None => false,
        };
        _ = self.recall.subscribe().wait_for(applies).await;
    }

    /// Hurries the clients that stand in the way of `waiting`, until it is over.
    pub(super) async fn recalling<T>(&self, recall: Recall, waiting: impl Future<Output = T>) -> T {
        self.recall.send_replace(Some(recall));
        let output = waiting.await;
        self.recall.send_replace(None);
        output
    }

    pub(super) async fn close(&self, key: &str) -> Result<ClosedGate<'_>> {
        let gate = self
            .by_key
            .get(key)
            .with_context(|| format!("a step names the unknown key {key:?}"))?;
        let exclusive = self.recalling(Recall::Key(key.to_owned()), gate.write()).await;
        Ok(ClosedGate { _exclusive: exclusive })
    }
}
