//! The first line of a history.

use serde::{Deserialize, Serialize};

use super::lenient;

/// The header's `format`.
pub const FORMAT: &str = "lockstorm-history";
/// The `model` of an app's history, which has only the harness's notes.
pub const APP: &str = "app";
/// The header's `version`.
pub const VERSION: u64 = 1;

/// The first line of a history. A writer starts from [`Header::recorded`].
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Header {
    /// What the driver declared.
    pub capabilities: Vec<String>,
    /// The servers and clients of the run. Older histories lack it.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub deployment: Option<Deployment>,
    /// Always [`FORMAT`].
    pub format: String,
    /// The workload's name. It also marks the history as one that the harness recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The run's settings.
    pub params: Params,
    /// Features that a reader must know, or else refuse the file.
    pub requires: Vec<String>,
    /// The format's version.
    pub version: Option<u64>,
    /// The workload's name, in a history that another program wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
}

impl Header {
    /// The header that the harness writes for a run of the workload `model`.
    #[must_use]
    pub fn recorded(model: impl Into<String>, params: Params, capabilities: Vec<String>) -> Self {
        let (format, model) = (FORMAT.to_owned(), Some(model.into()));
        Self { capabilities, format, model, params, version: Some(VERSION), ..Self::default() }
    }

    /// Whether the harness wrote this history.
    #[must_use]
    pub fn is_recorded(&self) -> bool {
        self.model.is_some()
    }

    /// Whether the driver declared this capability.
    #[must_use]
    pub fn declares(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|declared| declared == capability)
    }
}

/// The settings of a run that its checkers need.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Params {
    /// The faults that the run set out to inject.
    pub faults: Vec<String>,
    /// How long a lock lives unless it is renewed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<u64>,
    /// How long a waiter may be kept from a free lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_bound: Option<u64>,
    /// The size of each semaphore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permits: Option<u32>,
    /// For how long the lock may grant nothing after a failover, by design.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub promotion_wait: Option<u64>,
    /// Whether holders were asked to renew their leases.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub renew: Option<bool>,
    /// How long a cache may be behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staleness: Option<u64>,
    /// How long a dead waiter may hold up a fair lock's queue.
    pub waiter_timeout: u64,
}

/// The servers and clients of a run.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default)]
pub struct Deployment {
    /// How many primaries store each key: 1, or the number of independent servers.
    pub servers: u32,
    /// How many of those a grant needs: 1, a majority, or all of them.
    pub quorum: u32,
    /// The number of clients. A retired client's process number goes up by this much.
    pub clients: u64,
    /// The number of worker processes. Clients are dealt out to them in turn.
    pub workers: u64,
    /// How long the user asked each client to work under the lock.
    pub hold: u64,
}

impl Deployment {
    /// The name of the worker that hosts `process`, from `w1` up. It is `None` if `clients` or
    /// `workers` is zero.
    #[must_use]
    pub fn worker_of(&self, process: u64) -> Option<String> {
        self.worker_index(process).map(|index| format!("w{}", index + 1))
    }

    /// The same worker's number, from 0.
    #[must_use]
    pub fn worker_index(&self, process: u64) -> Option<u64> {
        process.checked_rem(self.clients)?.checked_rem(self.workers)
    }
}
