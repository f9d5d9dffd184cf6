//! One owner's commands on one key, whatever the lock's family.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use redis::{Cmd, FromRedisValue};

use super::{Bug, Connection};

#[derive(Clone)]
pub(super) struct Owner {
    pub(super) lock: Arc<Connection>,
    pub(super) key: String,
    pub(super) id: String,
}

pub(super) enum Attempt {
    Granted {
        token: Option<u64>,
    },
    /// It is worth another try after this long.
    Busy(Duration),
}

#[derive(Eq, PartialEq)]
pub(super) enum Release {
    NotOwner,
    Freed,
    StillHeld,
}

impl Owner {
    pub(super) fn new(lock: &Arc<Connection>, key: &str) -> Self {
        let id = format!("{:032x}", rand::random::<u128>());
        Self { lock: Arc::clone(lock), key: key.to_owned(), id }
    }

    pub(super) fn has(&self, bug: Bug) -> bool {
        self.lock.spec.bug == Some(bug)
    }

    pub(super) fn lease_ms(&self) -> u64 {
        self.lock.lease.as_millis() as u64
    }

    /// Its keys are the lock and then `helpers`; its arguments begin with the owner and the lease.
    pub(super) fn script(&self, source: &str, helpers: &[&str]) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(source).arg(1 + helpers.len()).arg(&self.key);
        helpers.iter().for_each(|helper| _ = command.arg(format!("{helper}:{{{}}}", self.key)));
        command.arg(&self.id).arg(self.lease_ms());
        command
    }

    pub(super) async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.lock.servers[0].ask(&self.key, command).await
    }
}

/// Returns a random pause, for the locks that poll.
pub(super) fn try_again_soon() -> Attempt {
    Attempt::Busy(Duration::from_millis(rand::random_range(5..25)))
}
