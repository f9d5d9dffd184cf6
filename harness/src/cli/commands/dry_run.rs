//! `--dry-run`: what a run would do, and which of the user's settings it would apply.

use anyhow::Result;
use serde::Serialize;

use crate::scenario::Scenario;
use crate::setup::import;
use crate::terminal::{self, wrap};
use crate::text::{plain, roughly};

/// One line of `--json`.
#[derive(Serialize)]
struct Listed<'a> {
    version: u64,
    #[serde(flatten)]
    scenario: &'a Scenario,
}

pub(super) fn print(scenarios: &[Scenario], as_json: bool) -> Result<()> {
    if as_json {
        let mut lines = scenarios.iter().map(|scenario| Listed { version: 1, scenario });
        return lines.try_for_each(|line| terminal::print_json(&line));
    }
    let mut lines = Vec::new();
    if let Some(production) = scenarios.first().map(|scenario| &scenario.production) {
        let files = production.redis_conf.iter().chain(&production.sentinel_conf);
        lines.extend(files.flat_map(import::listing));
    }
    lines.extend(scenarios.iter().flat_map(account));
    lines.push("Nothing was started.".to_owned());
    terminal::print(&String::from_iter(lines.iter().map(|line| wrap(&plain(line)))))
}

fn account(scenario: &Scenario) -> [String; 3] {
    let flags = scenario.knobs_in_use().into_iter();
    let settings =
        flags.map(|(flag, value)| value.map_or(flag.to_owned(), |it| format!("{flag}={it}")));
    let mut faults = Vec::new();
    for fault in scenario.faults().map(|it| format!("{} ({})", it.nemesis, it.shape_name())) {
        if !faults.contains(&fault) {
            faults.push(fault);
        }
    }
    [
        format!("{}, about {}:", scenario.title(), roughly(scenario.estimated_time())),
        format!(
            "  Faults: {}",
            if faults.is_empty() { "none".to_owned() } else { faults.join(", ") }
        ),
        format!("  Settings: {}", Vec::from_iter(settings).join(" ")),
    ]
}
