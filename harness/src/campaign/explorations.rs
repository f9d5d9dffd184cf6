//! A campaign's `[[explore]]` tables. Each exploration is a `lockstorm explore` of its own.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Command, FromArgMatches};

use crate::comparison::ListedExploration;
use crate::config::settings::Axis;
use crate::config::source::Item;
use crate::explore::{ExploreOptions, Kind};
use crate::text::parse_duration;

const SETTINGS: [&str; 9] = [
    "lock",
    "topology",
    "driver",
    "driver-option",
    "lease",
    "fixed-lease",
    "backend",
    "image",
    "redis-bin",
];
const OTHER_KEYS: [&str; 3] = ["name", "time-budget", "must-find"];
const MOST_EXPLORATIONS: usize = 1000;

pub struct PlannedExploration {
    pub entry: ListedExploration,
    /// The flags to give to `lockstorm explore`, but for its budget.
    pub flags: Vec<String>,
    pub budget: Duration,
}

/// Lists multiply, as they do in a matrix. Every exploration is still in the first shard.
pub(super) fn read(item: &Item, home: &Path) -> Result<Vec<PlannedExploration>> {
    let mut all = Vec::new();
    for table in item.tables()? {
        let line = table.first().map_or(item.line, |it| it.line);
        let (mut name, mut budget, mut must_find) = (None, None, None);
        let mut cells = vec![(Vec::new(), Vec::new())];
        for item in table {
            match item.key.as_str() {
                "name" => name = Some(item.text()?.to_owned()),
                "time-budget" => {
                    let parsed = parse_duration(item.text()?).ok().filter(|it| !it.is_zero());
                    budget = Some(parsed.ok_or_else(|| {
                        item.error("takes a duration above zero, such as \"2m\"")
                    })?);
                }
                "must-find" => {
                    let kind = serde_json::from_value::<Kind>(item.text()?.into());
                    kind.map_err(|cause| item.error(format_args!("has an {cause}")))?;
                    must_find = Some(item.text()?.to_owned());
                }
                key if SETTINGS.contains(&key) => {
                    let choices = Axis::read(item, &OTHER_KEYS, home)?.choices;
                    ensure!(
                        all.len() + cells.len() * choices.len() <= MOST_EXPLORATIONS,
                        "line {line}: it has over {MOST_EXPLORATIONS} explorations; split the campaign"
                    );
                    cells = Vec::from_iter(cells.iter().flat_map(
                        |(flags, shown): &(Vec<String>, Vec<String>)| {
                            choices.iter().map(move |it| {
                                let setting =
                                    (!it.flags.is_empty()).then(|| format!("{key} {}", it.shown));
                                (
                                    [&flags[..], &it.flags].concat(),
                                    shown.iter().cloned().chain(setting).collect(),
                                )
                            })
                        },
                    ));
                }
                _ => return Err(item.unknown(SETTINGS.into_iter().chain(OTHER_KEYS))),
            }
        }
        for (flags, shown) in cells {
            let (options, first) = parse(&flags).with_context(|| format!("line {line}"))?;
            let title = Vec::from_iter(name.iter().cloned().chain(shown)).join(", ");
            let entry = ListedExploration {
                folder: format!("explore-{:03}", all.len() + 1),
                shard: 1,
                title: if title.is_empty() { first } else { title },
                must_find: must_find.clone(),
            };
            all.push(PlannedExploration {
                entry,
                flags,
                budget: budget.unwrap_or(options.time_budget),
            });
        }
    }
    Ok(all)
}

/// Also returns the title of the first setup that they offer.
fn parse(flags: &[String]) -> Result<(ExploreOptions, String)> {
    let command = ExploreOptions::augment_args(Command::new("explore").no_binary_name(true));
    let options =
        command.try_get_matches_from(flags).and_then(|it| ExploreOptions::from_arg_matches(&it));
    let options = options.map_err(|error| {
        anyhow!(
            "{}",
            error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ")
        )
    })?;
    let title = options.candidates()?[0].title();
    Ok((options, title))
}
