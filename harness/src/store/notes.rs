//! What the harness notes in a history, as process `nemesis`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::scenario::{Fault, Name};

pub enum Note<'a> {
    Start(&'a FaultNote),
    Landed(&'a Fault, &'a str),
    NotLanded(&'a Fault, &'a str),
    Stop(&'a Fault),
    Healed,
    NotHealed(&'a str),
    Role(RoleNote),
    Stall {
        nanos: u64,
    },
    WorkerExit(&'a str),
    /// What is still in Redis, or why nobody could look.
    Residue(Result<&'a [Leftover], &'a str>),
    /// How many of a semaphore's permits are available, if that could be learnt.
    Permits(&'a str, Option<i64>),
    /// A run with a driver failed, so nothing that the driver said can be trusted.
    Void,
    End,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct FaultNote {
    pub fault: String,
    pub shape: String,
    pub description: String,
    /// For each node and worker, the nodes that it cannot reach.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cuts: BTreeMap<String, Vec<String>>,
    /// `false` if the fault cannot leave a key in Redis with no holder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strands: Option<bool>,
}

#[derive(Serialize)]
pub struct Leftover {
    /// The lock that it belongs to.
    pub key: String,
    pub node: String,
    pub what: String,
}

#[derive(Clone, Copy, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Primary,
    Replica,
}

#[derive(Deserialize, Serialize)]
pub struct RoleNote {
    pub node: String,
    pub role: Role,
    /// Absent from the first note on each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<Role>,
    /// The workload's keys that this node stores.
    pub keys: Vec<String>,
}

impl Note<'_> {
    /// The event's `f` and `value`.
    pub(super) fn parts(&self) -> (String, Option<Value>) {
        let about = |fault: &Fault, field: &str, text: &str| json!({"fault": fault.nemesis, "shape": fault.shape.name(), field: text});
        match self {
            Self::Start(note) => (format!("start-{}", note.fault), Some(json!(note))),
            Self::Landed(fault, proof) => ("landed".into(), Some(about(fault, "proof", proof))),
            Self::NotLanded(fault, reason) => {
                ("not-landed".into(), Some(about(fault, "reason", reason)))
            }
            Self::Stop(fault) => (format!("stop-{}", Name(fault.nemesis)), None),
            Self::Healed => ("healed".into(), None),
            Self::NotHealed(reason) => ("not-healed".into(), Some(json!({"reason": reason}))),
            Self::Role(note) => ("role".into(), Some(json!(note))),
            Self::Stall { nanos } => ("stall".into(), Some(json!({"duration": nanos}))),
            Self::WorkerExit(worker) => ("worker-exit".into(), Some(json!({"worker": worker}))),
            Self::Residue(Ok(left)) => ("residue".into(), Some(json!({"left": left}))),
            Self::Residue(Err(reason)) => ("residue".into(), Some(json!({"reason": reason}))),
            Self::Permits(key, available) => {
                ("permits".into(), Some(json!({"key": key, "available": available})))
            }
            Self::Void => ("void".into(), None),
            Self::End => ("end".into(), None),
        }
    }
}
