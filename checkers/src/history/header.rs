//! The first line of a history.

use serde::Deserialize;

use super::describe;

pub(crate) const FORMAT: &str = "lockstorm-history";
const VERSION: u64 = 1;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    format: String,
    version: Option<u64>,
    model: Option<String>,
    pub(crate) params: Params,
    capabilities: Vec<String>,
    requires: Vec<String>,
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
            Some(VERSION) => match (header.requires.first(), header.model.as_deref()) {
                (Some(feature), _) => {
                    Err(format!("this history requires {feature:?}; upgrade Lockstorm"))
                }
                (None, Some("lock") | None) => Ok(header),
                (None, Some(model)) => {
                    Err(format!("unknown model {model:?}; this Lockstorm knows \"lock\""))
                }
            },
            Some(newer) if newer > VERSION => Err(format!(
                "version {newer} is newer than the {VERSION} known here; upgrade Lockstorm"
            )),
            _ => Err(format!("no valid `version`; {expected}")),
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
