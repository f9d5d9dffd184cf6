//! The drivers that come with Lockstorm. Each is a folder in `drivers/` with a `driver.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::driver_files::{files_in, manifests};
use super::{Driver, Language, Lock, Setup, Topology};
use crate::text::Name;

static DRIVERS: LazyLock<Vec<ReadyDriver>> = LazyLock::new(|| {
    manifests("driver.toml").map(|(name, driver)| ReadyDriver { name, ..driver }).collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ReadyDriver {
    #[serde(skip)]
    pub name: String,
    /// `{dir}` stands for the folder with its files, `{python}` for the interpreter that has its
    /// `pip` package, `{classpath}` for its compiled classes with the project's, and `{lockstorm}`
    /// for Lockstorm itself.
    pub command: Vec<String>,
    /// The files of this language's folder are put beside the driver's own.
    language: Option<String>,
    /// What it takes from the user's project, and how to get that. With `--version`, the command
    /// then prints that library's version, or fails.
    pub project_library: Option<String>,
    /// The package that is installed for it on first use.
    pip: Option<String>,
    /// The locks and topologies that it supports. The first is its default.
    pub supports: Vec<(Lock, Topology)>,
    /// The workloads that it serves besides the plain lock's.
    #[serde(default)]
    workloads: Vec<String>,
    #[serde(default)]
    whole_second_lease: bool,
    #[serde(default)]
    options: Vec<DriverOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct DriverOption {
    name: String,
    /// With it, the lock is no longer the one that faults and promises assume.
    #[serde(default)]
    forbids_faults: bool,
    #[serde(flatten)]
    takes: OptionType,
}

#[derive(Deserialize)]
#[serde(tag = "takes", rename_all = "kebab-case")]
enum OptionType {
    /// The version of a Python package to install.
    Version {
        of: String,
    },
    /// The version of a library that is compiled in, and so cannot be chosen.
    BuiltInVersion {
        only: String,
    },
    Count,
    Seconds,
    Switch,
    Text,
}

impl ReadyDriver {
    pub fn all() -> &'static [Self] {
        &DRIVERS
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        DRIVERS.iter().find(|ready| ready.name.eq_ignore_ascii_case(name.trim()))
    }

    /// Lists them all, starting with the one that is most like what the user `typed`.
    pub fn names(typed: &str) -> String {
        let mut names = Vec::from_iter(DRIVERS.iter().map(|ready| ready.name.as_str()));
        names.sort_by_key(|name| strsim::levenshtein(name, typed));
        names.join(", ")
    }

    pub fn takes(&self, option: &str) -> bool {
        self.options.iter().any(|it| it.name == option)
    }

    /// Returns each file that it runs from, by name.
    pub fn files(&self) -> BTreeMap<String, &'static [u8]> {
        self.language.iter().chain([&self.name]).flat_map(|folder| files_in(folder)).collect()
    }

    pub fn language(&self) -> Option<&'static Language> {
        Language::named(self.language.as_ref()?)
    }

    /// Refuses a workload, other than the plain lock's, that it does not serve.
    pub fn require_workload(&self, workload: &str) -> Result<()> {
        let serves = |driver: &Self| driver.workloads.iter().any(|it| it == workload);
        let others = DRIVERS.iter().filter(|it| serves(it)).map(|it| it.name.as_str());
        ensure!(
            serves(self),
            "--driver {} has no {workload}; leave --driver out, or choose from {}",
            self.name,
            Vec::from_iter(others).join(", ")
        );
        Ok(())
    }

    /// Returns what pip must install for these options. The driver's own package comes first.
    pub fn requirements(&self, given: &BTreeMap<String, String>) -> Vec<String> {
        let mut versions: Vec<(&str, Option<&String>)> = Vec::new();
        versions.extend(self.pip.as_deref().map(|package| (package, None)));
        for DriverOption { name, takes, .. } in &self.options {
            if let (OptionType::Version { of }, Some(version)) = (takes, given.get(name)) {
                match versions.iter_mut().find(|(package, _)| package == of) {
                    Some((_, pinned)) => *pinned = Some(version),
                    None => versions.push((of, Some(version))),
                }
            }
        }
        let requirement = |(package, version): (&str, Option<&String>)| {
            version.map_or(package.to_owned(), |version| format!("{package}=={version}"))
        };
        versions.into_iter().map(requirement).collect()
    }

    /// Refuses, before anything starts, what the driver would refuse or misread.
    pub fn validate(&self, setup: &Setup) -> Result<()> {
        let Self { name, supports, options, .. } = self;
        let offered = supports.iter().map(|(lock, host)| format!("{lock} on {}", Name(host)));
        ensure!(
            supports.contains(&(setup.lock, setup.topology)),
            "--driver {name} has no {} lock on {}; it has {}",
            setup.lock,
            Name(setup.topology),
            Vec::from_iter(offered).join(", ")
        );
        ensure!(
            !self.whole_second_lease || setup.knobs.lease.subsec_nanos() == 0,
            "{name} would round --lease down; give whole seconds"
        );
        for (key, value) in setup.driver.iter().flat_map(|Driver { options, .. }| options) {
            let option = options.iter().find(|option| option.name == *key).with_context(|| {
                let known = Vec::from_iter(options.iter().map(|option| option.name.as_str()));
                format!("{name} has no option {key:?}; choose from {}", known.join(", "))
            })?;
            option.validate(name, value)?;
        }
        Ok(())
    }
}

impl Setup {
    /// Refuses an option of a ready driver's under which a fault would give a false alarm.
    pub fn require_fitness_for_faults(&self) -> Result<()> {
        for driver in self.drivers() {
            let known = ReadyDriver::named(&driver.name).into_iter().flat_map(|it| &it.options);
            for DriverOption { name, .. } in known.filter(|option| option.forbids_faults) {
                ensure!(
                    !driver.options.contains_key(name),
                    "the option {name} is only for a run with --nemesis none; leave it out"
                );
            }
        }
        Ok(())
    }
}

impl DriverOption {
    fn validate(&self, driver: &str, value: &str) -> Result<()> {
        let (is_valid, expected) = match &self.takes {
            OptionType::BuiltInVersion { only } => {
                ensure!(
                    value == only,
                    "{driver} {only} is built in; for another version, write a driver"
                );
                return Ok(());
            }
            OptionType::Version { .. } => (
                value.len() <= 32
                    && value.starts_with(|c: char| c.is_ascii_digit())
                    && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '.'),
                "one version, such as 5.2.1",
            ),
            OptionType::Count => (
                value.parse::<u32>().is_ok() && !value.starts_with(['0', '+']),
                "a whole number from 1",
            ),
            OptionType::Seconds => (
                serde_json::from_str::<f64>(value).is_ok_and(|seconds| seconds > 0.0),
                "a number of seconds, such as 2 or 0.5",
            ),
            OptionType::Switch => (value == "true" || value == "false", "true or false"),
            OptionType::Text => return Ok(()),
        };
        ensure!(is_valid, "the option {} is {value:?}; write {expected}", self.name);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_manifest_names_files_and_setups_that_exist() {
        assert!(!DRIVERS.is_empty());
        for driver in DRIVERS.iter() {
            let (name, files) = (&driver.name, driver.files());
            assert_eq!(driver.language.is_some(), driver.language().is_some(), "{name}");
            let mut named = driver.command.iter().filter_map(|word| word.strip_prefix("{dir}/"));
            assert!(named.all(|file| files.contains_key(file)), "{name}");
            assert!(!driver.command.is_empty() && !driver.supports.is_empty(), "{name}");
            assert!(driver.supports.iter().all(|(lock, host)| lock.runs_on(*host)), "{name}");
        }
    }

    #[test]
    fn options_pin_the_packages_that_are_installed() {
        let requirements = |options: &[(&str, &str)]| {
            let given = options.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
            ReadyDriver::named("pottery").unwrap().requirements(&given.collect())
        };
        assert_eq!(requirements(&[("socket_timeout", "1")]), ["pottery"]);
        let both = [("redis_version", "5.2.1"), ("version", "3.0.1")];
        assert_eq!(requirements(&both), ["pottery==3.0.1", "redis==5.2.1"]);
    }
}
