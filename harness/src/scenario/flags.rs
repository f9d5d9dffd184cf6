//! From a scenario back to the flags that make it.

use super::{Override, Scenario};
use crate::setup::{Flag, Imported, Knobs, valued};
use crate::text::Name;

impl Scenario {
    /// Lists the faults as `--nemesis` takes them.
    pub fn nemesis_list(&self) -> String {
        let names = Vec::from_iter(self.nemeses.iter().map(|nemesis| nemesis.to_string()));
        match names[..] {
            [] => "none".to_owned(),
            _ if self.nemeses == self.all_nemeses() => "all".to_owned(),
            _ => names.join(","),
        }
    }

    /// The flags that make this scenario again.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec![
            valued("--nemesis", self.nemesis_list()),
            valued(if self.workload.is_lock() { "--lock" } else { "--workload" }, self.subject()),
            valued("--topology", Name(self.topology)),
            valued("--seed", self.seed),
        ];
        flags.extend(self.drivers().map(|driver| valued("--driver", &driver.name)));
        flags.extend(self.changed_flags());
        flags.extend(self.promises.iter().map(|it: &Override| valued("--promise", it)));
        flags
            .into_iter()
            .flat_map(|(flag, value)| [flag.to_owned()].into_iter().chain(value))
            .collect()
    }

    /// Returns the flags that differ from their defaults, and are not in the title.
    pub fn changed_flags(&self) -> Vec<Flag> {
        let usual = Knobs::DEFAULT.flags();
        let mut flags = self.knobs.flags();
        // To give `--hold` at all limits the aimed faults' holds.
        let is_a_limit = |flag: &Flag| flag.0 == "--hold" && self.knobs.hold_limit().is_some();
        flags.retain(|flag| !usual.contains(flag) || is_a_limit(flag));
        let options = self.driver_options().into_iter();
        flags.extend(
            options.map(|(key, value)| valued("--driver-option", format!("{key}={value}"))),
        );
        flags.extend(self.production.redis_conf.iter().map(|it| valued("--redis-conf", &it.file)));
        if let Some(Imported { file, master, .. }) = &self.production.sentinel_conf {
            flags.push(valued("--sentinel-conf", file));
            flags.extend(master.iter().map(|master| valued("--sentinel-master", master)));
        }
        flags
    }
}
