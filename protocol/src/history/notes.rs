//! The notes that the harness writes, as process `nemesis`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{FaultNote, lenient};

/// The name of a fault that Jepsen's plain `start` or `stop` stands for.
const UNNAMED_FAULT: &str = "fault";

/// A note by the harness.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// A fault is about to be injected.
    Start(FaultNote),
    /// The fault was seen to take effect.
    Landed {
        /// The fault's name.
        fault: String,
        /// The fault's shape.
        shape: String,
        /// What was seen.
        proof: String,
    },
    /// The fault was not seen to take effect.
    NotLanded {
        /// The fault's name.
        fault: String,
        /// The fault's shape.
        shape: String,
        /// What was seen instead.
        reason: String,
    },
    /// The fault is being undone.
    Stop {
        /// The fault's name.
        fault: String,
    },
    /// Redis is whole again.
    Healed,
    /// Redis did not become whole in time.
    NotHealed {
        /// What was still wrong.
        reason: String,
    },
    /// A node's first role, or a change of it.
    Role(RoleNote),
    /// The harness was kept from running until now.
    Stall {
        /// For how long.
        duration: u64,
    },
    /// A worker's process ended unasked.
    WorkerExit {
        /// The worker's name.
        worker: String,
    },
    /// What is still in Redis at the end, or why nobody could look.
    Residue(Result<Vec<Leftover>, String>),
    /// A count of a semaphore's available permits, made while its clients were idle.
    Permits {
        /// The semaphore.
        key: String,
        /// The count, if it could be made.
        available: Option<i64>,
    },
    /// The latest fault made its servers forget, or moved their clock. A fault that has such notes
    /// did so at no other time.
    Applied {
        /// When that began. It was over by the time of this note.
        since: u64,
    },
    /// A process was measured to be waiting for the processor.
    Overload(Overload),
    /// A server was seen to evict keys outside any fault.
    Evicted(Eviction),
    /// A worker's attempts to acquire a fresh key have ended.
    Probe(Probe),
    /// One client acquired and released a fresh key many times, while all others were idle. Those
    /// calls must not be in the history.
    Uncontended {
        /// The median time of an acquire and its release.
        median: u64,
        /// How many were timed.
        count: u64,
    },
    /// The lock never answered a call, although its driver still answered others.
    Hung(Hang),
    /// The driver failed, so what it said from some time on cannot be trusted.
    Void {
        /// When the failed request was invoked. Violations before that stand. `None` voids the
        /// whole history.
        from: Option<u64>,
    },
    /// What the copies of an app did with Redis, over the whole run.
    App(AppNote),
    /// The app's own check has run, after the last fault.
    Check(CheckNote),
    /// The last event of a run that finished.
    End,
}

/// Something of a lock that is still in Redis.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Leftover {
    /// The lock that it belongs to.
    pub key: String,
    /// The node that has it.
    pub node: String,
    /// What it is, for people to read.
    pub what: String,
    /// A key's remaining time to live in nanoseconds, or -1 if it has none.
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub ttl: Option<i64>,
    /// Whether an acquire of the lock was refused while this was there. That acquire must not be
    /// in the history. A key that will expire and is known to block nobody is no leak.
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub blocks: Option<bool>,
}

/// Time for which a process could have run but had no processor, between `since` and this note.
///
/// It is written at most a second after `since`, unless the harness itself could not run. One
/// process's notes must not cover the same time twice. With neither name, it is the harness's.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Overload {
    /// The worker, if it was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// The node, if it was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// When the measurement began.
    pub since: u64,
    /// The wait of the process's most delayed thread. A fault's freeze does not count.
    pub duration: u64,
}

/// A rise in a server's count of evicted keys, between `since` and this note. It is written at
/// most a second after `since`.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Eviction {
    /// The server.
    pub node: String,
    /// When the count was last read.
    pub since: u64,
    /// Whether its policy also evicts keys that have no lease.
    pub all_keys: bool,
}

/// A test that a worker can still get a lock.
///
/// The worker acquires a key that nobody has used, again and again, until it is granted or a
/// lease plus 10 s has passed. The note is written then, and before the stop of a fault that the
/// probe tests. A probe that is cut short gets no note. Its calls must not be in the history.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Probe {
    /// The worker.
    pub worker: String,
    /// The key.
    pub key: String,
    /// When the first acquire was sent.
    pub since: u64,
    /// Whether an acquire succeeded.
    pub granted: bool,
    /// The error of the last acquire that failed, such as `busy`. It is `None` if none failed,
    /// or none was answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A call that the harness has given up on. Its completion follows, as `info`.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Hang {
    /// The worker.
    pub worker: String,
    /// The process that made the call.
    pub process: u64,
    /// The operation, such as `acquire`.
    pub f: String,
    /// The call's first key.
    pub key: String,
    /// When it was invoked.
    pub since: u64,
}

/// What an app was seen to do.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct AppNote {
    /// How many commands its copies sent to the servers.
    pub commands: u64,
    /// How often one of them took a lock.
    pub holds: u64,
    /// How many of those holds outlived their keys.
    pub outlived: u64,
    /// Whether two copies ever wanted the same lock.
    pub contended: bool,
    /// Whether the harness or a failed load may have left work half done at the end.
    pub cut_short: bool,
    /// Why else the run proves nothing, such as a load that failed.
    pub doubts: Vec<String>,
    /// What else a reader should know.
    pub warnings: Vec<String>,
}

/// The result of an app's own check.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct CheckNote {
    /// Its exit code: 0 for valid, and 1 for invalid. It is `None` if it hung or was killed.
    pub code: Option<i32>,
    /// How it ended, such as "exited with 2".
    pub ending: String,
    /// What it printed.
    pub output: String,
}

/// A node's part in replication.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(from = "Value", rename_all = "kebab-case")]
pub enum Role {
    /// It takes writes.
    Primary,
    /// It copies a primary.
    Replica,
    /// Another program's word for a role.
    #[default]
    Other,
}

impl From<Value> for Role {
    fn from(value: Value) -> Self {
        match value.as_str() {
            Some("primary") => Self::Primary,
            Some("replica") => Self::Replica,
            _ => Self::Other,
        }
    }
}

/// The details of a node's role.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct RoleNote {
    /// The node's name.
    #[serde(deserialize_with = "lenient")]
    pub node: String,
    /// Its role from now on.
    pub role: Role,
    /// Its role until now. The first note on each node has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<Role>,
    /// When it was last known to have the role that it `was`. Roles are polled, so the change
    /// came between then and this note.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
    /// The workload's keys that it stores.
    #[serde(deserialize_with = "lenient")]
    pub keys: Vec<String>,
}

impl Note {
    /// The event's `f` and `value`.
    #[must_use]
    pub fn parts(&self) -> (String, Option<Value>) {
        let (f, value) = match self {
            Self::Start(note) => return (format!("start-{}", note.fault), Some(json!(note))),
            Self::Stop { fault } => return (format!("stop-{fault}"), None),
            Self::Landed { fault, shape, proof } => {
                ("landed", json!({"fault": fault, "shape": shape, "proof": proof}))
            }
            Self::NotLanded { fault, shape, reason } => {
                ("not-landed", json!({"fault": fault, "shape": shape, "reason": reason}))
            }
            Self::Healed => ("healed", Value::Null),
            Self::NotHealed { reason } => ("not-healed", json!({"reason": reason})),
            Self::Role(note) => ("role", json!(note)),
            Self::Stall { duration } => ("stall", json!({"duration": duration})),
            Self::WorkerExit { worker } => ("worker-exit", json!({"worker": worker})),
            Self::Residue(Ok(left)) => ("residue", json!({"left": left})),
            Self::Residue(Err(reason)) => ("residue", json!({"reason": reason})),
            Self::Permits { key, available } => {
                ("permits", json!({"key": key, "available": available}))
            }
            Self::Applied { since } => ("applied", json!({"since": since})),
            Self::Overload(note) => ("overload", json!(note)),
            Self::Evicted(note) => ("evicted", json!(note)),
            Self::Probe(note) => ("probe", json!(note)),
            Self::Uncontended { median, count } => {
                ("uncontended", json!({"median": median, "count": count}))
            }
            Self::Hung(note) => ("hung", json!(note)),
            Self::Void { from: None } => ("void", Value::Null),
            Self::Void { from } => ("void", json!({"from": from})),
            Self::App(note) => ("app", json!(note)),
            Self::Check(note) => ("check", json!(note)),
            Self::End => ("end", Value::Null),
        };
        (f.to_owned(), Some(value).filter(|value| !value.is_null()))
    }

    /// The note with this `f`, in lower case, or `None` if it is of an unknown kind. A detail that
    /// is missing or malformed is read as empty, except that a measurement must be whole.
    #[must_use]
    pub fn parse(f: &str, value: &Value) -> Option<Self> {
        let text = |name: &str| field::<String>(value, name).unwrap_or_default();
        let fault_after = |verb: &str| match f.strip_prefix(verb)? {
            "" => Some(UNNAMED_FAULT.to_owned()),
            rest => rest.strip_prefix('-').map(str::to_owned),
        };
        if let Some(fault) = fault_after("start") {
            return Some(Self::Start(FaultNote { fault, ..details(value) }));
        }
        if let Some(fault) = fault_after("stop") {
            return Some(Self::Stop { fault });
        }
        Some(match f {
            "landed" => {
                Self::Landed { fault: text("fault"), shape: text("shape"), proof: text("proof") }
            }
            "not-landed" => Self::NotLanded {
                fault: text("fault"),
                shape: text("shape"),
                reason: text("reason"),
            },
            "healed" => Self::Healed,
            "not-healed" => Self::NotHealed { reason: text("reason") },
            "role" => Self::Role(details(value)),
            "stall" => Self::Stall { duration: field(value, "duration")? },
            "worker-exit" => Self::WorkerExit { worker: text("worker") },
            "residue" => Self::Residue(field(value, "left").ok_or_else(|| text("reason"))),
            "permits" => {
                let key = field::<String>(value, "key");
                let available = key.as_ref().and(field(value, "available"));
                Self::Permits { key: key.unwrap_or_default(), available }
            }
            "applied" => Self::Applied { since: field(value, "since")? },
            "overload" => Self::Overload(Overload::deserialize(value).ok()?),
            "evicted" => Self::Evicted(Eviction::deserialize(value).ok()?),
            "probe" => Self::Probe(Probe::deserialize(value).ok()?),
            "uncontended" => {
                Self::Uncontended { median: field(value, "median")?, count: field(value, "count")? }
            }
            "hung" => Self::Hung(Hang::deserialize(value).ok()?),
            "void" => Self::Void { from: field(value, "from") },
            "app" => Self::App(AppNote::deserialize(value).ok()?),
            "check" => Self::Check(CheckNote::deserialize(value).ok()?),
            "end" => Self::End,
            _ => return None,
        })
    }
}

fn field<T: DeserializeOwned>(value: &Value, name: &str) -> Option<T> {
    T::deserialize(&value[name]).ok()
}

fn details<T: DeserializeOwned + Default>(value: &Value) -> T {
    value.as_object().and_then(|fields| T::deserialize(fields).ok()).unwrap_or_default()
}
