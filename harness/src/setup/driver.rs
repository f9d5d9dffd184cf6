//! A program that hosts somebody else's lock.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstorm_protocol::driver::{Capability, Introduction};
use serde::{Deserialize, Serialize};

use super::Setup;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Driver {
    /// A ready driver's name, or a command, as the user wrote it.
    pub name: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    /// It is absent until the driver has answered `init`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<Introduction>,
}

impl Driver {
    pub fn new(name: &str, options: &[(String, String)]) -> Self {
        Self { name: name.to_owned(), options: options.iter().cloned().collect(), declared: None }
    }
}

impl Setup {
    /// Whether a driver has answered `init` and not declared this.
    pub fn lacks(&self, capability: Capability) -> bool {
        self.declared().is_some_and(|declared| !declared.declares(capability))
    }

    pub fn declared(&self) -> Option<&Introduction> {
        self.driver.as_ref()?.declared.as_ref()
    }

    /// Whether a holder has no way to know when its lease ends.
    pub fn has_no_deadline(&self) -> bool {
        self.lacks(Capability::Deadline) && !self.knobs.fixed_lease
    }

    /// Without a deadline the harness counts a lease from the invocation, so a long wait would
    /// leave nothing of it.
    pub fn longest_wait(&self) -> Option<Duration> {
        let under_a_quarter = Duration::from_millis(self.knobs.lease.as_millis() as u64 / 4 - 1);
        (self.lacks(Capability::Deadline) && self.knobs.fixed_lease).then_some(under_a_quarter)
    }
}
