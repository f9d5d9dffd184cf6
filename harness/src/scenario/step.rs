//! The steps that the director plays. A step is data, and names roles such as "the primary of key
//! a" where timing decides which node that is.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Nemesis;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    /// Let the clients work.
    Calm {
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
    /// Have the next holder of `key` keep it for `duration`, while the later steps go on.
    LongHold {
        key: String,
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
    /// Inject a fault, heal it and wait for Redis to recover, in no less than `duration`.
    Fault {
        #[serde(flatten)]
        fault: Fault,
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Fault {
    #[serde(rename = "fault")]
    pub nemesis: Nemesis,
    #[serde(flatten)]
    pub shape: Shape,
    /// The nodes by number. The shape is laid over them in this order.
    pub order: Vec<usize>,
    /// The delay of a latency, or the jump of a clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub millis: Option<i64>,
}

/// Whom a fault strikes.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "shape", rename_all = "kebab-case")]
pub enum Shape {
    /// A client of `worker` as it uses `key`, or the server that stores that key.
    Aimed {
        key: String,
        worker: usize,
    },
    /// The first node, or the first data node.
    One,
    Majority,
    Ring,
    /// What the first node sends, or else what is sent to it.
    OneWay {
        outbound: bool,
    },
    Clients {
        workers: Vec<usize>,
    },
    OneWayClients {
        workers: Vec<usize>,
        outbound: bool,
    },
    Replication,
    /// Every data node.
    Servers,
}

impl Step {
    /// The time that the director spends on this step, if Redis keeps it no longer.
    pub fn duration(&self) -> Duration {
        match *self {
            Self::Calm { duration } | Self::Fault { duration, .. } => duration,
            Self::LongHold { .. } => Duration::ZERO,
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Fault { fault, .. } => Some(fault),
            Self::Calm { .. } | Self::LongHold { .. } => None,
        }
    }

    pub fn key(&self) -> Option<&str> {
        match self {
            Self::LongHold { key, .. }
            | Self::Fault { fault: Fault { shape: Shape::Aimed { key, .. }, .. }, .. } => Some(key),
            _ => None,
        }
    }
}

impl Fault {
    pub fn is_aimed(&self) -> bool {
        matches!(self.shape, Shape::Aimed { .. })
    }

    /// Whether every command on a key still gets its answer, so that none can be stranded.
    pub fn is_harmless(&self) -> bool {
        self.nemesis == Nemesis::ScriptFlush
            || self.nemesis == Nemesis::DelaySubscribe && self.is_aimed()
    }

    pub fn amount(&self) -> Duration {
        Duration::from_millis(self.millis.unwrap_or(0).unsigned_abs())
    }
}

impl Shape {
    /// `None` for a shape that names no worker.
    pub fn workers(&self) -> Option<&[usize]> {
        match self {
            Self::Aimed { worker, .. } => Some(std::slice::from_ref(worker)),
            Self::Clients { workers } | Self::OneWayClients { workers, .. } => Some(workers),
            _ => None,
        }
    }

    pub fn name(&self) -> String {
        let stored = serde_json::to_value(self).unwrap_or_default();
        stored["shape"].as_str().unwrap_or_default().to_owned()
    }
}
