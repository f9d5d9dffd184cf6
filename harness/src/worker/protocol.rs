//! The driver protocol: JSON Lines on a worker's standard input and output.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::scenario::{Name, WorkloadKind};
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
        #[serde(flatten)]
        share: Share,
    },
    /// This and `Call` go only to Lockstorm's own worker.
    Downgrade {
        process: u64,
        key: String,
    },
    Call(Call),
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

/// How much of a key an acquire asks for. The default is all of a lock.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Share {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permits: Option<u32>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Read,
    Write,
}

/// An operation on an object, as its history names it.
#[derive(Debug, Deserialize, Serialize)]
pub struct Call {
    pub f: Cow<'static, str>,
    pub key: String,
    pub value: Value,
    pub wait_ms: u64,
}

impl Call {
    pub fn new(f: &'static str, key: &str, value: impl Into<Value>) -> Self {
        Self { f: f.into(), key: key.to_owned(), value: value.into(), wait_ms: 0 }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Init {
    #[serde(default, skip_serializing_if = "WorkloadKind::is_lock")]
    pub workload: WorkloadKind,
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
    #[serde(default, deserialize_with = "rounded_down", skip_serializing_if = "Option::is_none")]
    pub valid_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What a call returned.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub value: Value,
    #[serde(flatten)]
    pub introduction: Introduction,
}

/// Many languages count time in fractions, and a lease that has ended can come out below zero.
fn rounded_down<'de, D: Deserializer<'de>>(millis: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<f64>::deserialize(millis)?.map(|millis| millis as u64))
}

#[derive(Clone, Copy, Eq, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    Reentrant,
    Tokens,
    Deadline,
    Renew,
    Cancel,
    Fair,
    ReplicaAcks,
    NoSubscribe,
    NoScripts,
}

/// What a driver says of itself in its answer to `init`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Introduction {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permanent_keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library_version: Option<String>,
}

impl Introduction {
    pub fn new(capabilities: &[Capability], permanent_keys: &[&str]) -> Self {
        Self {
            capabilities: capabilities.iter().map(|it| Name(it).to_string()).collect(),
            permanent_keys: permanent_keys.iter().map(|&pattern| pattern.to_owned()).collect(),
            library_version: None,
        }
    }

    pub fn declares(&self, capability: Capability) -> bool {
        self.capabilities.contains(&Name(capability).to_string())
    }

    /// A misspelt one would otherwise switch its checks off in silence.
    pub fn unknown_capabilities(&self) -> Option<String> {
        let unknown =
            self.capabilities.iter().find(|it| Capability::from_str(it, false).is_err())?;
        let known = Capability::value_variants().iter().map(|it| Name(it).to_string());
        let known = Vec::from_iter(known).join(", ");
        Some(format!("the capability {unknown:.80?} is none of {known}"))
    }

    pub fn waiter_timeout(&self) -> Duration {
        if self.declares(Capability::Fair) { WAITER_TIMEOUT } else { Duration::ZERO }
    }
}

impl Operation {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Init(_) => "init",
            Self::Acquire { .. } => "acquire",
            Self::Release { .. } => "release",
            Self::Downgrade { .. } => "downgrade",
            Self::Call(_) => "call",
            Self::Cancel { .. } => "cancel",
            Self::Retire { .. } => "retire",
            Self::Unknown => "unknown",
        }
    }
}

impl Message {
    pub fn is_refusal(&self, error: &str) -> bool {
        self.kind == Kind::Fail && self.error.as_deref() == Some(error)
    }

    pub fn vet_note(&self, has_deadline: bool) -> Result<()> {
        match self.f.as_deref() {
            Some("renew") if has_deadline && self.valid_ms.is_none() => {
                bail!("a renew note needs `valid_ms`")
            }
            Some("renew" | "lost" | "queued") => Ok(()),
            _ => bail!("a note's `f` must be renew, lost or queued"),
        }
    }

    /// Whether a grant of so many `keys` has what its driver declared.
    pub fn vet_grant(&self, keys: usize, has_tokens: bool, has_deadline: bool) -> Result<()> {
        ensure!(
            !has_tokens || self.keyed.tokens().len() == keys,
            "it declared `tokens`, so a grant needs a `token` for each key"
        );
        ensure!(
            !has_deadline || self.valid_ms.is_some(),
            "it declared `deadline`, so a grant needs `valid_ms`"
        );
        Ok(())
    }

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
