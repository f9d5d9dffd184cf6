//! What a campaign file says.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lockstorm_checkers::Property;

use super::{PlannedExploration, budget, explorations};
use crate::comparison::Limit;
use crate::config::settings::{APP, Axis};
use crate::config::source::{self, Item, Value};
use crate::scenario::property_named;
use crate::setup::App;
use crate::text::parse_duration;

const VERSION: &str = "1";
const MOST_SEEDS: u64 = 10_000;
const TOP_KEYS: [&str; 9] = [
    "version",
    "name",
    "seeds",
    "time-budget",
    "latency-budget",
    "allow-inconclusive",
    "matrix",
    "explore",
    "promise",
];
const MATRIX_KEYS: [&str; 4] = ["name", "note", "seeds", "latency-budget"];
const PROMISE_KEYS: [&str; 5] = ["name", "must-hold", "may-break", "must-break", "reason"];

pub struct Campaign {
    pub name: String,
    pub time_budget: Option<Duration>,
    pub allow_inconclusive: bool,
    pub explorations: Vec<PlannedExploration>,
    pub(super) matrices: Vec<Matrix>,
    pub(super) rules: Vec<Rule>,
}

pub(super) struct Matrix {
    pub(super) line: usize,
    pub(super) name: Option<String>,
    pub(super) note: Option<String>,
    pub(super) seeds: Vec<u64>,
    pub(super) latency_budget: Vec<Limit>,
    pub(super) own: Vec<Axis>,
    /// The settings from the top of the file that this matrix does not replace.
    pub(super) inherited: Vec<Axis>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    MustHold,
    MayBreak,
    MustBreak,
}

/// A `[[promise]]` table.
pub(super) struct Rule {
    pub(super) line: usize,
    /// It applies to the runs that have one of the values of every key here.
    pub(super) filter: Vec<(String, Vec<String>)>,
    pub(super) demands: Vec<(Property, Demand)>,
    pub(super) reason: Option<String>,
}

impl Campaign {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&source::read(path)?, path)
    }

    pub(super) fn parse(text: &str, path: &Path) -> Result<Self> {
        let (items, home) = (source::parse(text)?, path.parent().unwrap_or(Path::new("")));
        let version = items.iter().find(|item| item.key == "version");
        version.iter().try_for_each(|item| item.require_version(VERSION))?;
        let mut campaign = Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            time_budget: None,
            allow_inconclusive: false,
            explorations: Vec::new(),
            matrices: Vec::new(),
            rules: Vec::new(),
        };
        let (mut shared, mut usual_seeds, mut tables) = (Vec::new(), vec![1], vec![&[][..]]);
        let mut usual_budget = Vec::new();
        for item in &items {
            match (item.key.as_str(), &item.value) {
                ("version", _) => {}
                ("name", _) => campaign.name = item.text()?.to_owned(),
                ("seeds", _) => usual_seeds = seeds(item)?,
                ("latency-budget", _) => usual_budget = budget::limits(item)?,
                ("time-budget", _) => {
                    let budget = parse_duration(item.text()?);
                    campaign.time_budget = Some(
                        budget.map_err(|cause| item.error(format_args!("is wrong: {cause}")))?,
                    );
                }
                ("allow-inconclusive", &Value::Switch(on)) => campaign.allow_inconclusive = on,
                ("allow-inconclusive", _) => {
                    return Err(item.error("takes true or false, with no quotes"));
                }
                ("matrix", _) => tables = item.tables()?,
                ("explore", _) => campaign.explorations = explorations::read(item, home)?,
                ("promise", _) => {
                    let rules =
                        item.tables()?.into_iter().map(|table| rule(table, item.line, home));
                    campaign.rules = rules.collect::<Result<_>>()?;
                }
                _ => shared.push(Axis::read(item, &TOP_KEYS, home)?),
            }
        }
        // Settings at the top are a matrix of their own, but explorations need none.
        tables.retain(|table| {
            !table.is_empty() || !shared.is_empty() || campaign.explorations.is_empty()
        });
        let matrices = tables
            .into_iter()
            .map(|table| matrix(table, &shared, &usual_seeds, &usual_budget, home));
        campaign.matrices = matrices.collect::<Result<_>>()?;
        version.context("it has no version; begin it with `version = 1`")?;
        Ok(campaign)
    }
}

fn seeds(item: &Item) -> Result<Vec<u64>> {
    let wrong = || {
        item.error(format_args!(
            "takes a count from 1 to {MOST_SEEDS}, or a list of different whole numbers"
        ))
    };
    let numbers = item.texts()?.into_iter().map(|text| text.parse().map_err(|_| wrong()));
    let numbers: Vec<u64> = numbers.collect::<Result<_>>()?;
    match (&item.value, &numbers[..]) {
        (Value::List(_), _)
            if std::collections::HashSet::<_>::from_iter(&numbers).len() == numbers.len() =>
        {
            Ok(numbers)
        }
        (Value::Text(_), &[count @ 1..=MOST_SEEDS]) => Ok((1..=count).collect()),
        _ => Err(wrong()),
    }
}

fn refuse_misplaced(item: &Item) -> Result<()> {
    match TOP_KEYS.contains(&item.key.as_str()) {
        true => Err(item.error("belongs at the top of the file, above the first table")),
        false => Ok(()),
    }
}

fn matrix(
    table: &[Item],
    shared: &[Axis],
    usual_seeds: &[u64],
    usual_budget: &[Limit],
    home: &Path,
) -> Result<Matrix> {
    let mut matrix = Matrix {
        line: table.first().map_or(1, |item| item.line),
        name: None,
        note: None,
        seeds: usual_seeds.to_vec(),
        latency_budget: usual_budget.to_vec(),
        own: Vec::new(),
        inherited: shared.to_vec(),
    };
    for item in table {
        match item.key.as_str() {
            "name" => matrix.name = Some(item.text()?.to_owned()),
            "note" => matrix.note = Some(item.text()?.to_owned()),
            "seeds" => matrix.seeds = seeds(item)?,
            "latency-budget" => matrix.latency_budget = budget::limits(item)?,
            key if PROMISE_KEYS.contains(&key) => {
                return Err(item.error("belongs in a [[promise]] table"));
            }
            key => {
                refuse_misplaced(item)?;
                matrix.own.push(Axis::read(item, &MATRIX_KEYS, home)?);
                matrix.inherited.retain(|axis| axis.key != key);
            }
        }
    }
    let has =
        |matrix: &Matrix, key| matrix.own.iter().chain(&matrix.inherited).any(|it| it.key == key);
    // What the top of the file says of locks and their clients is for the other matrices.
    if has(&matrix, APP) {
        matrix.inherited.retain(|axis| axis.key == APP || App::takes(&axis.key));
    }
    ensure!(
        has(&matrix, "nemesis") || has(&matrix, APP),
        "line {}: no fault is named; add one, as in `nemesis = \"partition\"`",
        matrix.line
    );
    Ok(matrix)
}

fn rule(table: &[Item], header: usize, home: &Path) -> Result<Rule> {
    let line = table.first().map_or(header, |item| item.line);
    let mut rule = Rule { line, filter: Vec::new(), demands: Vec::new(), reason: None };
    for item in table {
        let demand = match item.key.as_str() {
            "must-hold" => Demand::MustHold,
            "may-break" => Demand::MayBreak,
            "must-break" => Demand::MustBreak,
            "reason" => {
                rule.reason = Some(item.text()?.to_owned()).filter(|reason| !reason.is_empty());
                continue;
            }
            "name" => {
                rule.filter.push((
                    item.key.clone(),
                    item.texts()?.into_iter().map(str::to_owned).collect(),
                ));
                continue;
            }
            _ => {
                refuse_misplaced(item)?;
                let Axis { key, choices, .. } = Axis::read(item, &PROMISE_KEYS, home)?;
                rule.filter.push((key, choices.into_iter().map(|choice| choice.text).collect()));
                continue;
            }
        };
        for name in item.texts()? {
            let property =
                property_named(name).map_err(|cause| item.error(format_args!("has an {cause}")))?;
            if rule.demands.iter().any(|(earlier, _)| *earlier == property) {
                return Err(
                    item.error(format_args!("names {property} a second time in this table"))
                );
            }
            rule.demands.push((property, demand));
        }
    }
    if rule.demands.is_empty() {
        bail!(
            "line {line}: this promise names no property; add must-hold, may-break or must-break"
        );
    }
    ensure!(
        rule.reason.is_some() || rule.demands.iter().all(|(_, demand)| *demand != Demand::MayBreak),
        "line {line}: a waiver needs a `reason`, such as a link to the bug"
    );
    Ok(rule)
}
