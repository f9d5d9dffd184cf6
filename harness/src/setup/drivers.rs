//! A run's drivers. It has none for Lockstorm's own locks, and several share the workers.

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstorm_protocol::driver::{Capability, Introduction};

use super::{Driver, ReadyDriver, Setup};

/// The name of Lockstorm's own library among other drivers.
const OWN: &str = "lockstorm";
/// The checkers have to know of these even if only some clients have them.
const OF_ANY_DRIVER: [Capability; 3] =
    [Capability::Tokens, Capability::Reentrant, Capability::UnconfirmedRelease];

impl Driver {
    /// Returns the drivers that `--driver` and `--driver-option` ask for.
    pub fn list(names: &[String], options: &[(String, String)]) -> Vec<Self> {
        if matches!(names, [name] if name.trim().eq_ignore_ascii_case(OWN) && options.is_empty()) {
            return Vec::new();
        }
        names.iter().map(|name| Self::new(name, &options_of(name, names, options))).collect()
    }
}

/// An option goes to each driver that takes it. One that none takes goes to all, and is refused.
fn options_of(name: &str, names: &[String], options: &[(String, String)]) -> Vec<(String, String)> {
    let takes = |name: &str, key: &str| ReadyDriver::named(name).is_none_or(|it| it.takes(key));
    let is_its_own = |(key, _): &&(String, String)| {
        takes(name, key) || !names.iter().any(|other| takes(other, key))
    };
    options.iter().filter(is_its_own).cloned().collect()
}

/// What holds for a whole run of these drivers.
pub fn in_common(declared: &[Introduction]) -> Introduction {
    let counts = |name: &&String| {
        OF_ANY_DRIVER.iter().any(|it| it.as_str() == *name)
            || declared.iter().all(|it| it.capabilities.contains(name))
    };
    let mut common = Introduction::default();
    let capabilities = declared.iter().flat_map(|it| &it.capabilities).filter(counts);
    common.capabilities = crate::text::distinct(capabilities.cloned());
    common.permanent_keys = declared.iter().flat_map(|it| it.permanent_keys.clone()).collect();
    common
}

impl Setup {
    pub fn drivers(&self) -> impl Iterator<Item = &Driver> + Clone {
        self.driver.iter().chain(&self.other_drivers)
    }

    pub fn drivers_mut(&mut self) -> impl Iterator<Item = &mut Driver> {
        self.driver.iter_mut().chain(&mut self.other_drivers)
    }

    pub fn set_drivers(&mut self, drivers: Vec<Driver>) {
        let mut drivers = drivers.into_iter();
        (self.driver, self.other_drivers) = (drivers.next(), drivers.collect());
    }

    /// Gives the drivers these commands, unless there are none, and these options on top.
    pub fn amend_drivers(&mut self, names: &[String], options: &[(String, String)]) -> Result<()> {
        let stored = Vec::from_iter(self.drivers().map(|it| it.name.clone()));
        ensure!(
            !stored.is_empty() || names.is_empty() && options.is_empty(),
            "it has no driver; leave --driver and --driver-option out"
        );
        ensure!(
            names.is_empty() || names.len() == stored.len(),
            "it has {}; give one --driver for each, in the same order, or none",
            crate::text::count(stored.len() as u64, "driver")
        );
        let all = if names.is_empty() { &stored } else { names };
        for (index, driver) in self.drivers_mut().enumerate() {
            let own = options_of(&all[index], all, options);
            *driver = driver.amended(names.get(index).map(String::as_str), &own);
        }
        self.drivers().try_for_each(Driver::require_secrets)
    }

    /// Lockstorm's own library counts as one. Each has one of the first so many workers.
    pub fn libraries(&self) -> usize {
        self.other_drivers.len() + 1
    }

    /// The setup as one worker sees it, with its own driver and no other.
    pub fn of_worker(&self, worker: usize) -> Self {
        let mut own = self.clone();
        own.set_drivers(Vec::from_iter(self.drivers().nth(worker % self.libraries()).cloned()));
        own.knobs.fixed_lease |= self.has_a_fixed_lease() && own.lacks(Capability::Renew);
        own
    }

    /// Refuses, before anything starts, what a ready driver would refuse or misread.
    pub fn validate_drivers(&self) -> Result<()> {
        ensure!(
            self.other_drivers.is_empty() || self.libraries() <= self.knobs.workers,
            "each driver needs a worker; use --workers and --concurrency of at least {}",
            self.libraries()
        );
        for (worker, driver) in self.drivers().enumerate() {
            let ready = ReadyDriver::named(&driver.name);
            ready.map_or(Ok(()), |ready| ready.validate(&self.of_worker(worker)))?;
        }
        Ok(())
    }

    /// Such as "redisson + lockstorm".
    pub fn driver_names(&self) -> Option<String> {
        joined(self.drivers().map(|it| it.name.clone()))
    }

    /// The same, with each command's library in its place.
    pub fn driver_labels(&self) -> Option<String> {
        joined(self.drivers().map(|it| it.label().to_owned()))
    }

    pub fn library_versions(&self) -> Option<String> {
        // Among several, one that tells no version still has to be named.
        let version = |it: &'_ Driver| {
            let told = it.declared.as_ref()?.library_version.clone();
            told.or_else(|| (self.libraries() > 1).then(|| it.name.clone()))
        };
        joined(self.drivers().filter_map(version))
    }

    /// Each option comes once, however many drivers have it.
    pub fn driver_options(&self) -> std::collections::BTreeMap<String, String> {
        self.drivers().flat_map(|it| it.options.clone()).collect()
    }

    fn declarations(&self) -> impl Iterator<Item = &Introduction> {
        self.drivers().filter_map(|it| it.declared.as_ref())
    }

    /// Whether some driver has answered `init` and declared this.
    pub fn has(&self, capability: Capability) -> bool {
        self.declarations().any(|it| it.declares(capability))
    }

    /// Whether some driver has answered `init` and not declared this.
    pub fn lacks(&self, capability: Capability) -> bool {
        self.declarations().any(|it| !it.declares(capability))
    }

    /// Whether some holders do not renew.
    pub fn has_a_fixed_lease(&self) -> bool {
        self.knobs.fixed_lease || self.has(Capability::Renew) && self.lacks(Capability::Renew)
    }

    /// Whether some holders have no way to know when their lease ends.
    pub fn has_no_deadline(&self) -> bool {
        let is_unaware = |it: &Introduction| {
            it.declares(Capability::Renew) && !it.declares(Capability::Deadline)
        };
        !self.knobs.fixed_lease && self.declarations().any(is_unaware)
    }

    /// Without a deadline the harness counts a lease from the invocation, so a long wait would
    /// leave nothing of it.
    pub fn longest_wait(&self) -> Option<Duration> {
        let mut under_a_quarter =
            Duration::from_millis(self.knobs.lease.as_millis() as u64 / 4 - 1);
        if self.has(Capability::WaitsInSeconds) {
            under_a_quarter = Duration::from_secs(under_a_quarter.as_secs());
        }
        (self.lacks(Capability::Deadline) && self.knobs.fixed_lease).then_some(under_a_quarter)
    }
}

fn joined(parts: impl Iterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(parts).join(" + ")).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_goes_to_the_drivers_that_take_it() {
        let names = ["redis-py", "lockstorm", "./mine"].map(String::from);
        let options = [("sleep", "1"), ("mine", "2")].map(|(k, v)| (k.to_owned(), v.to_owned()));
        let keys = |names: &[String]| {
            let drivers = Driver::list(names, &options).into_iter();
            Vec::from_iter(drivers.map(|it| Vec::from_iter(it.options.into_keys()).join(" ")))
        };
        assert_eq!(keys(&names), ["sleep", "", "mine sleep"]);
        assert_eq!(keys(&names[..2]), ["mine sleep", "mine"]);
        assert!(Driver::list(&names[1..2], &[]).is_empty());
    }

    #[test]
    fn a_promise_needs_every_driver_and_a_check_of_tokens_needs_one() {
        use Capability::{Fair, Renew, SurvivesFailover, Tokens};
        let ours = Introduction::new(&[Tokens, Renew, Fair, SurvivesFailover], &["token:*"]);
        let common = in_common(&[Introduction::new(&[Renew], &[]), ours]);
        assert_eq!(common, Introduction::new(&[Renew, Tokens], &["token:*"]));
    }
}
