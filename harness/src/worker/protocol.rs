//! The driver protocol: JSON Lines on a worker's standard input and output.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::store::Keyed;

pub const VERSION: u64 = 1;
pub const LONGEST_LINE: usize = 1 << 20;
pub const BUSY: &str = "busy";
pub const NOT_OWNER: &str = "not-owner";
pub const UNSUPPORTED: &str = "unsupported";
/// How long a driver may keep clients waiting for a lock that is free.
pub const LIVENESS_BOUND: Duration = Duration::from_secs(2);
/// How long dead waiters may hold up the queue of a driver that is `fair`.
pub const WAITER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Deserialize, Serialize)]
pub struct Request {
    pub id: u64,
    #[serde(flatten)]
    pub operation: Operation,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "op", rename_all = "kebab-case")]
pub enum Operation {
    Init(Init),
    Acquire {
        process: u64,
        #[serde(flatten)]
        keyed: Keyed,
        wait_ms: u64,
    },
    Release {
        process: u64,
        #[serde(flatten)]
        keyed: Keyed,
    },
    Cancel {
        target: u64,
    },
    Retire {
        process: u64,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Init {
    pub version: u64,
    pub lock: String,
    pub topology: String,
    pub nodes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master_name: Option<String>,
    pub lease_ms: u64,
    pub renew: bool,
    #[serde(default)]
    pub options: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    Ok,
    Fail,
    Info,
    Note,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Fail => "fail",
            Self::Info => "info",
            Self::Note => "note",
        }
    }
}

/// A completion, or a note that cites an outermost acquire.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Message {
    pub id: u64,
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub f: Option<String>,
    #[serde(flatten)]
    pub keyed: Keyed,
    /// From the moment that the driver read the request with this id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    pub introduction: Introduction,
}

/// What a driver says of itself in its answer to `init`.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Introduction {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permanent_keys: Vec<String>,
}

impl Introduction {
    pub fn new(capabilities: &[&str], permanent_keys: &[&str]) -> Self {
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        Self { capabilities: owned(capabilities), permanent_keys: owned(permanent_keys) }
    }

    pub fn declares(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|declared| declared == capability)
    }

    pub fn waiter_timeout(&self) -> Duration {
        if self.declares("fair") { WAITER_TIMEOUT } else { Duration::ZERO }
    }
}

impl Message {
    pub fn ok(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn error(id: u64, kind: Kind, error: impl ToString) -> Self {
        Self { id, kind, error: Some(error.to_string()), ..Self::default() }
    }

    pub fn note(id: u64, f: &str) -> Self {
        Self { id, kind: Kind::Note, f: Some(f.to_owned()), ..Self::default() }
    }
}
