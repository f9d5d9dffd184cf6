//! Multiplies a campaign's matrices out. A cell is one variant under one fault.
//!
//! A combination that cannot run, such as a RedLock on Sentinel, is left out. A value that is
//! then in no run at all is a mistake, and so is a promise that applies to none.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use lockstorm_checkers::Property;

use super::file::{Campaign, Demand, Matrix, Rule};
use crate::config::app;
use crate::config::settings::{APP, Axis, Choice};
use crate::nemesis::Selection;
use crate::run::RunOptions;
use crate::scenario::{Override, Scenario, Strength};
use crate::secrets;
use crate::setup::ReadyDriver;
use crate::text::Name;

pub(super) const MOST_RUNS: usize = 10_000;
/// A scenario's title shows these.
const IN_THE_TITLE: [&str; 5] = [APP, "driver", "workload", "lock", "topology"];

pub(super) struct Cell<'a> {
    pub(super) matrix: &'a Matrix,
    pub(super) variant: String,
    pub(super) fault: String,
    pub(super) scenario: Scenario,
    /// Each setting's value, as the file writes it.
    settings: BTreeMap<String, String>,
    /// The same, with no secret in it.
    pub(super) shown: BTreeMap<String, String>,
    pub(super) flags: Vec<String>,
    pub(super) must_break: Vec<Property>,
}

type Picks<'a> = Vec<(&'a Axis, &'a Choice)>;

/// Also returns why combinations were left out.
pub(super) fn cells(campaign: &Campaign) -> Result<(Vec<Cell<'_>>, Vec<String>)> {
    let (mut cells, mut omissions, mut combinations) = (Vec::new(), Vec::new(), 0_usize);
    for matrix in &campaign.matrices {
        let count = axes(matrix).fold(1, |count, axis| axis.choices.len().saturating_mul(count));
        combinations = combinations.saturating_add(count);
        ensure!(
            combinations <= MOST_RUNS,
            "it has over {MOST_RUNS} combinations; split the campaign"
        );
        cells.extend(cells_of(matrix, count, &mut omissions)?);
    }
    let mut lines = HashMap::new();
    for Cell { matrix, variant, fault, .. } in &cells {
        if let Some(earlier) = lines.insert((variant, fault), matrix.line) {
            bail!(
                "line {}: {variant:?} is tested under {fault} here and on line {earlier}; remove one, or give it a `name`",
                matrix.line
            );
        }
    }
    for rule in &campaign.rules {
        let mut concerned = Vec::from_iter(cells.iter_mut().filter(|it| it.is_subject_to(rule)));
        ensure!(
            !concerned.is_empty(),
            "line {}: this promise applies to no run; check its values against the matrices",
            rule.line
        );
        for (key, values) in &rule.filter {
            if let Some(idle) =
                values.iter().find(|value| !concerned.iter().any(|it| it.has(key, value)))
            {
                bail!(
                    "line {}: this promise applies to no run whose {key} is {:?}; correct or remove that value",
                    rule.line,
                    secrets::hide(idle)
                );
            }
        }
        concerned.iter_mut().for_each(|cell| cell.obey(rule));
    }
    Ok((cells, omissions))
}

fn axes(matrix: &Matrix) -> impl DoubleEndedIterator<Item = &Axis> {
    matrix.inherited.iter().chain(&matrix.own)
}

fn cells_of<'a>(
    matrix: &'a Matrix,
    count: usize,
    omissions: &mut Vec<String>,
) -> Result<Vec<Cell<'a>>> {
    let (mut cells, mut used, mut refused) = (Vec::new(), HashSet::new(), Vec::new());
    for mut number in 0..count {
        let mut picks = Picks::new();
        for axis in axes(matrix).rev() {
            picks.insert(0, (axis, &axis.choices[number % axis.choices.len()]));
            number /= axis.choices.len();
        }
        match scenarios(&picks) {
            Ok(scenarios) => {
                used.extend(picks.iter().map(|(axis, choice)| (&axis.key, &choice.text)));
                cells.extend(
                    scenarios.into_iter().map(|scenario| Cell::new(matrix, &picks, scenario)),
                );
            }
            Err(cause) => refused.push((picks, format!("{cause:#}"))),
        }
    }
    for (picks, cause) in refused {
        let unused =
            picks.iter().filter(|(axis, choice)| !used.contains(&(&axis.key, &choice.text)));
        let blamed = unused
            .min_by_key(|(axis, _)| cause.find(&format!("--{}", axis.key)).unwrap_or(usize::MAX));
        match blamed {
            Some((axis, _)) => bail!("line {}: {cause}", axis.line),
            None if omissions.contains(&cause) => {}
            None => omissions.push(cause),
        }
    }
    Ok(cells)
}

fn scenarios(picks: &Picks<'_>) -> Result<Vec<Scenario>> {
    let flags = picks.iter().flat_map(|(_, choice)| &choice.flags);
    if let Some((_, file)) = picks.iter().find(|(axis, _)| axis.key == APP) {
        let given = Vec::from_iter(flags.filter(|flag| **flag != file.flags[0]).cloned());
        return crate::run::scenarios(&app::options(Path::new(&file.flags[0]), &given)?);
    }
    let arguments = RunOptions::parse(flags)?;
    ensure!(
        arguments.driver.iter().all(|driver| ReadyDriver::named(driver).is_some())
            || !arguments.lock.is_empty() && arguments.topology.is_some(),
        "a --driver of your own needs a `lock` and a `topology` that it supports"
    );
    crate::run::scenarios(&arguments)
}

impl<'a> Cell<'a> {
    fn new(matrix: &'a Matrix, picks: &Picks<'_>, scenario: Scenario) -> Self {
        let mut settings = BTreeMap::from_iter(
            picks.iter().map(|(axis, choice)| (axis.key.clone(), choice.text.clone())),
        );
        // Each of a list of locks, or of the default ones, gets a cell of its own.
        let chosen = [
            (if scenario.workload.is_lock() { "lock" } else { "workload" }, scenario.subject()),
            ("topology", Name(scenario.topology).to_string()),
        ];
        let kept = picks.iter().filter(|(axis, _)| chosen.iter().all(|(key, _)| axis.key != *key));
        let mut flags = Vec::from_iter(kept.flat_map(|(_, choice)| choice.flags.clone()));
        let mut shown = BTreeMap::from_iter(
            picks.iter().map(|(axis, choice)| (axis.key.clone(), choice.shown.clone())),
        );
        // An app has no lock to choose.
        for (key, value) in chosen.into_iter().skip(usize::from(scenario.app.is_some())) {
            shown.insert(key.to_owned(), value.clone());
            flags.push(format!("--{key}={value}"));
            settings.insert(key.to_owned(), value);
        }

        let tells_it_apart = |(axis, choice): &&(&Axis, &Choice)| {
            let is_own = matrix.name.is_none() && matrix.own.iter().any(|own| own.key == axis.key);
            (is_own || axis.choices.len() > 1)
                && !choice.flags.is_empty()
                && axis.key != "nemesis"
                && (choice.is_numbered || !IN_THE_TITLE.contains(&axis.key.as_str()))
        };
        let details =
            picks.iter().filter(tells_it_apart).map(|(axis, choice)| match choice.shown.as_str() {
                "true" => format!(", {}", axis.key),
                text => format!(", {} {text}", axis.key),
            });
        let name = matrix.name.iter().map(|name| format!("{name}: "));
        let variant = name.chain([scenario.title()]).chain(details).collect();
        let fault = settings.get("nemesis").cloned().unwrap_or_else(|| scenario.nemesis_list());
        Self { matrix, variant, fault, scenario, settings, shown, flags, must_break: Vec::new() }
    }

    fn has(&self, key: &str, value: &str) -> bool {
        match key {
            "name" => {
                self.matrix.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(value))
            }
            "nemesis" => {
                let named = Selection::from_str(value, true).map(|it| it.nemeses(&[]));
                self.fault == value
                    || named.is_ok_and(|named| {
                        named.iter().any(|it| self.scenario.nemeses.contains(it))
                    })
            }
            _ => self.settings.get(key).map_or("", String::as_str).eq_ignore_ascii_case(value),
        }
    }

    fn is_subject_to(&self, rule: &Rule) -> bool {
        // An app's one property always has to hold.
        self.scenario.app.is_none()
            && rule
                .filter
                .iter()
                .all(|(key, values)| values.iter().any(|value| self.has(key, value)))
    }

    fn obey(&mut self, rule: &Rule) {
        for &(property, demand) in &rule.demands {
            let (strength, usual) = match demand {
                Demand::MustHold => (Strength::MustHold, "the campaign asks for it"),
                Demand::MayBreak | Demand::MustBreak => {
                    (Strength::MayBreak, "it is a control, which has to break")
                }
            };
            let reason = rule.reason.as_deref().unwrap_or(usual).to_owned();
            self.scenario.promises.retain(|earlier| earlier.property != property);
            self.scenario.promises.push(Override { property, strength, reason });
            self.must_break.retain(|earlier| *earlier != property);
            self.must_break.extend((demand == Demand::MustBreak).then_some(property));
        }
    }
}
