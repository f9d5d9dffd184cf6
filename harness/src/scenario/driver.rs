//! A program that hosts somebody else's lock, and how a scenario is fitted to what it can do.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Name, Nemesis, Scenario};
use crate::worker::protocol::{Capability, Introduction};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Driver {
    /// A ready driver's name, or a command, as the user wrote it.
    pub name: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    /// Absent until it has answered `init`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<Introduction>,
}

impl Driver {
    pub fn new(name: &str, options: &[(String, String)]) -> Self {
        Self { name: name.to_owned(), options: options.iter().cloned().collect(), declared: None }
    }
}

impl Scenario {
    /// Whether a driver has answered `init` and not declared this.
    pub fn lacks(&self, capability: Capability) -> bool {
        self.declared().is_some_and(|declared| !declared.declares(capability))
    }

    pub fn declared(&self) -> Option<&Introduction> {
        self.driver.as_ref()?.declared.as_ref()
    }

    /// Whether a holder has no way to know when its lease ends.
    pub fn holds_blindly(&self) -> bool {
        self.lacks(Capability::Deadline) && !self.knobs.fixed_lease
    }

    /// Why the fault cannot touch this driver.
    pub(super) fn driver_rules_out(&self, nemesis: Nemesis) -> Option<&'static str> {
        let declared = self.declared()?;
        match nemesis {
            Nemesis::Cancel if !declared.declares(Capability::Cancel) => {
                Some("the driver cannot cancel an acquire")
            }
            Nemesis::DelaySubscribe if declared.declares(Capability::NoSubscribe) => {
                Some("the driver's lock never subscribes")
            }
            Nemesis::ScriptFlush if declared.declares(Capability::NoScripts) => {
                Some("the driver's lock uses no scripts")
            }
            _ => None,
        }
    }

    /// Returns the scenario that this driver can play, and a remark on each change. With
    /// `skips_faults`, those that cannot touch the driver are left out, not refused.
    pub fn fitted_to(
        &self,
        declared: &Introduction,
        skips_faults: bool,
    ) -> Result<(Self, Vec<String>)> {
        let (mut fitted, mut remarks) = (self.clone(), Vec::new());
        let Some(driver) = &mut fitted.driver else { return Ok((fitted, remarks)) };
        driver.declared = Some(declared.clone());
        ensure!(
            self.knobs.replica_acks == 0 || declared.declares(Capability::ReplicaAcks),
            "the driver cannot wait for replicas; leave --replica-acks out"
        );
        for &nemesis in &self.nemeses {
            match fitted.driver_rules_out(nemesis) {
                Some(cause) if skips_faults => {
                    remarks.push(format!("Skipping {}: {cause}", Name(nemesis)));
                    fitted.nemeses.retain(|kept| *kept != nemesis);
                }
                Some(cause) => bail!("--nemesis {} does not apply: {cause}", Name(nemesis)),
                None => {}
            }
        }
        if !self.knobs.fixed_lease && !declared.declares(Capability::Renew) {
            fitted.knobs.fixed_lease = true;
            remarks.push("The driver does not renew, so its lease is fixed".to_owned());
        }
        if let Some(longest) = fitted.longest_wait().filter(|longest| *longest < self.knobs.wait) {
            fitted.knobs.wait = longest;
            remarks.push(format!("Acquires wait only {longest:?}: the driver tells no deadline"));
        }
        // Nothing else would end such a wait when the run does.
        if !declared.declares(Capability::Cancel) && fitted.knobs.wait > self.knobs.time_limit {
            fitted.knobs.wait = self.knobs.time_limit;
            let longest = self.knobs.time_limit;
            remarks.push(format!("Acquires wait only {longest:?}: the driver cannot cancel"));
        }
        Ok((fitted.planned()?, remarks))
    }

    /// Where the harness counts a lease from its invocation, a long wait would leave nothing of it.
    pub fn longest_wait(&self) -> Option<Duration> {
        let under_a_quarter = Duration::from_millis(self.knobs.lease.as_millis() as u64 / 4 - 1);
        (self.lacks(Capability::Deadline) && self.knobs.fixed_lease).then_some(under_a_quarter)
    }
}
