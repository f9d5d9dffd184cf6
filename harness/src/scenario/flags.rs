//! From a scenario back to the flags that make it.

use super::{Driver, Imported, Knobs, Name, Override, Scenario};

/// A flag, and its value unless it is a switch.
pub type Flag = (&'static str, Option<String>);

impl Scenario {
    /// As `--nemesis` takes them.
    pub fn nemesis_list(&self) -> String {
        let names = Vec::from_iter(self.nemeses.iter().map(|nemesis| Name(nemesis).to_string()));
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
        flags.extend(self.driver.iter().map(|driver| valued("--driver", &driver.name)));
        flags.extend(self.settings());
        flags.extend(self.promises.iter().map(|it: &Override| valued("--promise", it)));
        flags
            .into_iter()
            .flat_map(|(flag, value)| [flag.to_owned()].into_iter().chain(value))
            .collect()
    }

    /// Those that differ from their defaults, and are not in the title.
    pub fn settings(&self) -> Vec<Flag> {
        let usual = Knobs::DEFAULT.flags();
        let mut flags = self.knobs.flags();
        flags.retain(|flag| !usual.contains(flag));
        let options = self.driver.iter().flat_map(|Driver { options, .. }| options);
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

impl Knobs {
    pub fn flags(&self) -> Vec<Flag> {
        let time = |duration| humantime::format_duration(duration).to_string().replace(' ', "");
        let mut flags = vec![
            valued("--concurrency", self.concurrency),
            valued("--workers", self.workers),
            valued("--keys", self.keys),
            valued("--time-limit", time(self.time_limit)),
            valued("--rate", self.rate),
            valued("--lease", time(self.lease)),
        ];
        flags.extend(self.fixed_lease.then_some(("--fixed-lease", None)));
        flags.extend([
            valued("--wait", time(self.wait)),
            valued("--hold", time(self.hold)),
            valued("--nemesis-interval", time(self.nemesis_interval)),
        ]);
        flags.extend(self.replicas.map(|count| valued("--replicas", count)));
        flags.push(valued("--replica-acks", self.replica_acks));
        flags.extend(self.expect_safe.then(|| valued("--expect", "safe")));
        flags.extend(self.placebo.then_some(("--placebo", None)));
        flags
    }
}

fn valued(flag: &'static str, value: impl ToString) -> Flag {
    (flag, Some(value.to_string()))
}
