//! What some runs were played with: to describe their workload, and to say what differs from a baseline.

use std::collections::{BTreeMap, BTreeSet};

use super::VariantResults;
use crate::scenario::ScenarioFile;
use crate::text::{Name, count, distinct};

/// Each flag without its dashes, each imported setting, and the versions.
pub type Settings = BTreeMap<String, String>;

const MOST_VALUES: usize = 4;

pub(super) fn settings(ScenarioFile { scenario, environment, .. }: &ScenarioFile) -> Settings {
    let flags = scenario.knobs_in_use().into_iter();
    let mut settings = Settings::from_iter(
        flags.map(|(flag, value)| (flag[2..].to_owned(), value.unwrap_or("true".to_owned()))),
    );
    let files = scenario.production.redis_conf.iter().chain(&scenario.production.sentinel_conf);
    settings.extend(files.flat_map(|file| file.applied.clone()));
    let options = scenario.driver_options().into_iter();
    settings.extend(options.map(|(key, value)| (format!("driver-option {key}"), value)));
    let named = [
        (if scenario.workload.is_lock() { "lock" } else { "workload" }, Some(scenario.subject())),
        ("topology", Some(Name(scenario.topology).to_string())),
        ("driver", scenario.driver_names()),
        ("driver version", scenario.library_versions()),
        ("server", Some(environment.server.clone())),
        ("backend", Some(environment.backend.clone())),
        ("lockstorm", Some(format!("{} ({})", environment.lockstorm, environment.profile))),
    ];
    let known = |(name, value): (&str, Option<String>)| {
        Some((name.to_owned(), value.filter(|it| !it.is_empty())?))
    };
    settings.extend(named.into_iter().filter_map(known));
    settings
}

/// Returns such lines as "hold was 5ms, and is 10ms".
pub(super) fn differences(then: &Settings, now: &Settings) -> Vec<String> {
    let names = BTreeSet::from_iter(then.keys().chain(now.keys()));
    let value = |settings: &Settings, name| settings.get(name).cloned().unwrap_or("not set".into());
    let changed = names.into_iter().filter(|&name| then.get(name) != now.get(name));
    changed.map(|it| format!("{it} was {}, and is {}", value(then, it), value(now, it))).collect()
}

/// Says what the clients did, in two sentences. It is empty if no run has started.
pub(super) fn workload(variants: &[VariantResults]) -> String {
    let cells = || variants.iter().filter(|it| !it.is_an_app()).flat_map(|variant| &variant.faults);
    let either = |mut values: Vec<String>| {
        if values.len() > MOST_VALUES {
            values.splice(MOST_VALUES.., ["others".to_owned()]);
        }
        values.join(" or ")
    };
    let values = |name: &str| distinct(cells().filter_map(|it| it.settings.get(name).cloned()));
    let [clients, keys, wait, hold, lease, time, server] =
        ["concurrency", "keys", "wait", "hold", "lease", "time-limit", "server"]
            .map(|name| either(values(name)));
    if clients.is_empty() {
        return String::new();
    }
    let pace = |rate: String| match rate.as_str() {
        "0" => "as fast as they can".to_owned(),
        _ => format!("{rate} times a second in all"),
    };
    let pace = either(values("rate").into_iter().map(pace).collect());
    let seeds = cells().map(|cell| cell.runs.iter().filter(|run| !run.rerun).count() as u64);
    let seeds = match (seeds.clone().min().unwrap_or(0), seeds.max().unwrap_or(0)) {
        (fewest, most) if fewest < most => format!("{fewest} to {most} seeds"),
        (_, most) => count(most, "seed"),
    };
    let plural = |number: &str| if number == "1" { "" } else { "s" };
    let server = if server.is_empty() { server } else { format!(", on {server}") };
    format!(
        "{clients} client{} ask for {keys} key{}, {pace}. Each waits up to {wait}, and holds for \
         {hold} with a lease of {lease}. Each fault has {seeds} of {time}{server}.",
        plural(&clients),
        plural(&keys)
    )
}
