//! The first line of a history.

use serde::Deserialize;

use super::describe;
use crate::report::Property;

pub(crate) const FORMAT: &str = "lockstorm-history";
const VERSION: u64 = 1;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    format: String,
    version: Option<u64>,
    model: Option<String>,
    /// For a bare history, what `model` is for a recorded one.
    #[serde(rename = "workload")]
    workload_name: Option<String>,
    #[serde(skip)]
    pub(crate) workload: Workload,
    pub(crate) params: Params,
    capabilities: Vec<String>,
    requires: Vec<String>,
}

/// Any but the first has one property, which is named after it.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(crate) enum Workload {
    #[default]
    Lock,
    ReadWrite,
    Permits(Property),
    Data(Property),
}

impl Workload {
    fn named(name: &str) -> Result<Self, String> {
        use Property::*;
        match serde_json::from_value(name.to_lowercase().into()) {
            _ if name.eq_ignore_ascii_case("lock") => Ok(Self::Lock),
            Ok(ReadWrite) => Ok(Self::ReadWrite),
            Ok(own @ (Semaphore | ExpirableSemaphore)) => Ok(Self::Permits(own)),
            Ok(
                own @ (Latch | AtomicLong | Bucket | Map | CachedMap | Set | List | Queue
                | DelayedQueue),
            ) => Ok(Self::Data(own)),
            _ => Err(format!(
                "unknown model {name:?}; this Lockstorm knows \"lock\", and the names of its other workloads"
            )),
        }
    }
}

/// Durations are nanoseconds.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Params {
    /// The faults that the run set out to inject.
    pub(crate) faults: Vec<String>,
    pub(crate) lease: Option<u64>,
    /// How long a waiter may be kept from a free lock.
    pub(crate) liveness_bound: Option<u64>,
    /// How long a dead waiter may hold up a fair lock's queue.
    pub(crate) waiter_timeout: u64,
    /// Of each semaphore.
    pub(crate) permits: Option<u32>,
    /// How long a cache may be behind.
    pub(crate) staleness: Option<u64>,
}

impl Header {
    pub(super) fn parse(text: &[u8]) -> Result<Self, String> {
        let expected = format!(
            r#"a history is JSON Lines in UTF-8, and begins with {{"format":"{FORMAT}","version":{VERSION}}}; one of Jepsen's needs a model (--model)"#
        );
        let header: Self = serde_json::from_slice(text)
            .map_err(|error| format!("{}; {expected}", describe(&error)))?;
        match header.version {
            _ if !header.format.eq_ignore_ascii_case(FORMAT) => {
                Err(format!("no header; {expected}"))
            }
            Some(VERSION) => match header.requires.first() {
                Some(feature) => {
                    Err(format!("this history requires {feature:?}; upgrade Lockstorm"))
                }
                None => header.with_workload(),
            },
            Some(newer) if newer > VERSION => Err(format!(
                "version {newer} is newer than the {VERSION} known here; upgrade Lockstorm"
            )),
            _ => Err(format!("no valid `version`; {expected}")),
        }
    }

    fn with_workload(self) -> Result<Self, String> {
        let name = self.model.as_deref().or(self.workload_name.as_deref());
        match name.map_or(Ok(Workload::Lock), Workload::named)? {
            Workload::Permits(_) if self.params.permits.is_none() => {
                Err(r#"a semaphore's history needs its size, as in "params":{"permits":3}"#.into())
            }
            Workload::Data(Property::CachedMap) if self.params.staleness.is_none() => {
                Err(r#"a cache's history needs its bound, as in "params":{"staleness":500000000}"#
                    .into())
            }
            workload => Ok(Self { workload, ..self }),
        }
    }

    /// Whether the harness wrote this history.
    pub(crate) fn is_recorded(&self) -> bool {
        self.model.is_some()
    }

    pub(crate) fn declares(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|declared| declared == capability)
    }
}
