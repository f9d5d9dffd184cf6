//! A scenario and its driver: what the driver is told, and what changes once it has answered.

use anyhow::{Result, bail, ensure};
use lockstorm_protocol::driver::{self, Capability, Init, Introduction};
use serde_json::Value;

use super::Scenario;
use crate::db::{Db, MASTER_NAME};
use crate::process::Clock;
use crate::setup::{Acks, Topology, in_common};
use crate::text::Name;

impl Scenario {
    pub fn init(&self, db: &Db, worker: usize) -> Init {
        let (knobs, mut init) = (&self.knobs, Init::default());
        init.version = driver::VERSION;
        init.workload = (!self.workload.is_lock()).then(|| self.workload.to_string());
        init.permits = self.workload.permits();
        init.staleness_ms = self.workload.staleness().map(|bound| bound.as_millis() as u64);
        (init.lock, init.topology) = (self.lock.to_string(), Name(self.topology).to_string());
        init.nodes = db.entry_points();
        init.master_name = (self.topology == Topology::Sentinel).then(|| MASTER_NAME.to_owned());
        (init.lease_ms, init.renew) = (knobs.lease.as_millis() as u64, !knobs.fixed_lease);
        let driver = self.of_worker(worker).driver;
        let options = driver.iter().flat_map(|driver| driver.options_with_secrets().clone());
        init.options.extend(options.map(|(key, text)| (key, Value::from(text))));
        match knobs.replica_acks {
            Acks::NONE => {}
            Acks::Count(count) => _ = init.options.insert("replica_acks".to_owned(), count.into()),
            Acks::Default => init.default_acks = true,
        }
        init
    }

    /// Notes whether each driver's clock can be moved. Each of the `clocks` is that of a worker
    /// which has taken a lock, if the run moves any.
    pub fn with_clocks<'a>(&self, clocks: impl Iterator<Item = Option<&'a Clock>>) -> Self {
        let mut scenario = self.clone();
        for (driver, clock) in scenario.drivers_mut().zip(clocks) {
            driver.has_fixed_clock = clock.is_some_and(|it| matches!(it.is_movable(), Ok(false)));
        }
        scenario
    }

    /// Returns the scenario that these drivers can play, and a remark on each change. With
    /// `skips_faults`, those that cannot touch a driver are left out, not refused.
    pub fn fitted_to(
        &self,
        introductions: &[Introduction],
        skips_faults: bool,
    ) -> Result<(Self, Vec<String>)> {
        let (mut fitted, mut remarks) = (self.clone(), Vec::new());
        let declared = in_common(introductions);
        fitted.has_safe_default = declared.declares(Capability::SurvivesFailover);
        if fitted.app.is_some() && skips_faults {
            let causes =
                self.nemeses.iter().filter_map(|it| Some((it, it.ruled_out_by_driver(self)?)));
            remarks.extend(causes.map(|(nemesis, cause)| format!("Skipping {nemesis}: {cause}")));
            fitted.nemeses = self.all_nemeses();
            fitted = fitted.planned()?;
        }
        if fitted.driver.is_none() {
            return Ok((fitted, remarks));
        }
        for (driver, introduction) in fitted.drivers_mut().zip(introductions) {
            driver.declared = Some(introduction.clone());
            // One rehearsal may not show all that a driver does, so a fault that is named is tried.
            driver.has_fixed_clock &= skips_faults;
        }
        let workload = self.workload;
        ensure!(
            declared.serves(&workload.to_string()),
            "the driver does not declare `{workload}`; leave --workload or --driver out"
        );
        ensure!(
            self.knobs.replica_acks.count() == 0 || declared.declares(Capability::ReplicaAcks),
            "the driver cannot wait for replicas; leave --replica-acks out"
        );
        for &nemesis in &self.nemeses {
            match nemesis.ruled_out_by_driver(&fitted) {
                Some(cause) if skips_faults => {
                    remarks.push(format!("Skipping {nemesis}: {cause}"));
                    fitted.nemeses.retain(|kept| *kept != nemesis);
                }
                Some(cause) => bail!("--nemesis {nemesis} does not apply: {cause}"),
                None => {}
            }
        }
        let has_leases = workload.survives_dead_clients();
        if has_leases && !self.knobs.fixed_lease && !fitted.has(Capability::Renew) {
            fitted.knobs.fixed_lease = true;
            remarks.push("The driver does not renew, so its lease is fixed".to_owned());
        }
        if let Some(longest) = fitted.longest_wait().filter(|longest| *longest < self.knobs.wait) {
            fitted.knobs.wait = longest;
            remarks.push(format!(
                "Warning: acquires wait only {longest:?}: the driver tells no deadline"
            ));
        }
        // Nothing else would end such a wait when the run does.
        if !declared.declares(Capability::Cancel) && fitted.knobs.wait > self.knobs.time_limit {
            fitted.knobs.wait = self.knobs.time_limit;
            let longest = self.knobs.time_limit;
            remarks
                .push(format!("Warning: acquires wait only {longest:?}: the driver cannot cancel"));
        }
        Ok((fitted.planned()?, remarks))
    }
}
