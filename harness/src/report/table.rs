//! The table of results, one row for each run.

use std::collections::BTreeSet;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use lockstorm_checkers::{Operation, Property, Verdict};

use crate::judge::{Judged, Percentiles, Summary};
use crate::outcome::Outcome;
use crate::terminal::{width, wrap};
use crate::text::{Name, human, plain};

struct Column {
    title: String,
    alignment: Alignment,
    cells: Vec<String>,
    /// Whether it tells the rows apart, so that every block needs it.
    is_label: bool,
}

impl Column {
    /// The title and the cells, all of one width.
    fn padded(&self) -> Vec<String> {
        let cells = [&[style(&self.title).bold().to_string()], &self.cells[..]].concat();
        let width = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
        cells.iter().map(|cell| pad_str(cell, width, self.alignment, None).into_owned()).collect()
    }
}

/// The first row has the titles.
pub(super) fn grid(rows: &[Vec<String>]) -> String {
    let column = |(index, title): (usize, &String)| Column {
        title: title.clone(),
        alignment: Alignment::Left,
        is_label: index == 0,
        cells: rows[1..].iter().map(|row| row[index].clone()).collect(),
    };
    lay_out(&Vec::from_iter(rows[0].iter().enumerate().map(column)), width())
}

pub(super) fn render(summaries: &[Summary]) -> String {
    let mut text = String::new();
    let shown = shown_properties(summaries);
    let hidden = properties(summaries).into_iter().filter(|property| !shown.contains(property));
    let hidden = Vec::from_iter(hidden.map(|property| property.to_string()));
    if summaries.iter().any(is_timed) {
        text += "\n";
        if !hidden.is_empty() {
            text += &format!("Also held, wherever they apply: {}.\n", hidden.join(", "));
        }
        if !summaries.iter().all(is_of_data) {
            text += "p50, p99 and max time successful acquires, waiting included.\n";
            text += "A lock is unavailable while it is free and a client cannot get it.\n";
        }
        if summaries.iter().any(is_of_data) {
            text += "An object's p50, p99 and max time its writes; it is unavailable while operations fail or hang.\n";
        }
    }
    let runs = summaries.iter().filter_map(|summary| {
        summary.run.as_ref().map(|run| (&run.server, &run.backend, &summary.profile))
    });
    let setups: BTreeSet<_> = runs.collect();
    if summaries.iter().any(is_allowed) {
        text += "An outcome of `allowed` means that something broke, but no promise did.\n";
    }
    for (server, backend, profile) in setups {
        text += &format!(
            "Run on {} ({}), with a {} build of Lockstorm.\n",
            server.escape_debug(),
            backend.escape_debug(),
            profile.escape_debug()
        );
    }
    let versions = summaries.iter().filter_map(|it| it.run.as_ref()?.driver_version.as_ref());
    for version in BTreeSet::from_iter(versions) {
        text += &format!("The driver ran {}.\n", version.escape_debug());
    }
    lay_out(&columns(summaries), width()) + &String::from_iter(text.lines().map(wrap))
}

fn is_timed(summary: &Summary) -> bool {
    summary.model.is_none() && !summary.is_of_an_app()
}

fn is_allowed(summary: &Summary) -> bool {
    (summary.outcome, summary.verdict) == (Outcome::Kept, Verdict::Invalid)
}

/// Columns that do not fit go into another block, which repeats the labels.
fn lay_out(columns: &[Column], screen_width: usize) -> String {
    let append = |rows: &mut Vec<String>, column: &Column| {
        let (cells, gap) = (column.padded(), if rows.is_empty() { "" } else { "  " });
        rows.resize(cells.len(), String::new());
        rows.iter_mut().zip(cells).for_each(|(row, cell)| *row += &format!("{gap}{cell}"));
    };
    let (mut blocks, mut rows) = (Vec::new(), Vec::new());
    for column in columns {
        let needed = measure_text_width(&column.padded()[0]) + 2;
        let is_full =
            rows.first().is_some_and(|it: &String| measure_text_width(it) + needed > screen_width);
        if is_full && !column.is_label {
            blocks.push(std::mem::take(&mut rows));
            let labels = columns.iter().filter(|it| it.is_label && it.cells.len() > 1);
            labels.for_each(|label| append(&mut rows, label));
        }
        append(&mut rows, column);
    }
    blocks.push(rows);
    let block = |rows: &Vec<String>| {
        String::from_iter(rows.iter().map(|row| format!("{}\n", row.trim_end())))
    };
    Vec::from_iter(blocks.iter().map(block)).join("\n")
}

fn properties(summaries: &[Summary]) -> BTreeSet<Property> {
    summaries.iter().flat_map(|summary| summary.properties.keys().copied()).collect()
}

/// The lesser properties get a column only if they are not valid, to keep the table short.
fn shown_properties(summaries: &[Summary]) -> BTreeSet<Property> {
    use Property::*;
    let is_notable = |property: &Property| {
        let mut judged = summaries.iter().filter_map(|summary| summary.properties.get(property));
        judged.any(|judged| judged.finding.verdict != Verdict::Valid)
    };
    let mut shown = properties(summaries);
    shown.retain(|it| {
        matches!(it, Exclusion | Fencing | TokenOrder) || it.is_workloads_own() || is_notable(it)
    });
    shown
}

fn is_of_data(summary: &Summary) -> bool {
    summary.success() == "operation"
        || summary.latency.keys().any(|it| matches!(it, Operation::Read | Operation::Write))
}

fn columns(summaries: &[Summary]) -> Vec<Column> {
    let mut columns = Vec::new();
    let mut add = |title: &str, alignment, cell: &dyn Fn(&Summary) -> Option<String>| {
        if summaries.iter().any(|summary| cell(summary).is_some()) {
            let cells =
                summaries.iter().map(|summary| cell(summary).unwrap_or_else(|| "-".to_owned()));
            let is_label = ["app", "lock", "workload", "topology", "seed"].contains(&title);
            let cells = cells.collect();
            columns.push(Column { title: title.to_owned(), alignment, cells, is_label });
        }
    };
    add("app", Alignment::Left, &|summary| Some(plain(summary.run.as_ref()?.app.as_ref()?)));
    add("driver", Alignment::Left, &|summary| {
        let name = summary.scenario.as_ref()?.driver_labels()?.escape_debug().to_string();
        Some(truncate_str(&name, 24, "...").into_owned())
    });
    add("lock", Alignment::Left, &|summary| Some(Name(summary.run.as_ref()?.lock?).to_string()));
    add("workload", Alignment::Left, &|summary| {
        summary
            .run
            .as_ref()
            .filter(|run| !run.workload.is_lock())
            .map(|run| Name(run.workload).to_string())
    });
    add("topology", Alignment::Left, &|summary| {
        Some(Name(summary.run.as_ref()?.topology).to_string())
    });
    let seed = |summary: &Summary| Some(summary.run.as_ref()?.seed);
    if summaries.iter().map(seed).collect::<BTreeSet<_>>().len() > 1 {
        add("seed", Alignment::Right, &|summary| seed(summary).map(|seed| seed.to_string()));
    }
    add("model", Alignment::Left, &|summary| summary.model.map(|model| model.to_string()));
    add("outcome", Alignment::Left, &|summary| {
        Some(match is_allowed(summary) {
            true => toned("allowed", Outcome::Inconclusive),
            false => toned(Name(summary.outcome), summary.outcome),
        })
    });
    add("cause", Alignment::Left, &|summary| {
        let &(_, _, violation) = summary.violated().first()?;
        violation.cause.filter(|_| summary.scenario.is_some()).map(|cause| cause.to_string())
    });
    for property in shown_properties(summaries) {
        add(&property.to_string(), Alignment::Left, &|summary| {
            summary.properties.get(&property).map(verdict_cell)
        });
    }
    add("grants", Alignment::Right, &|summary| {
        (summary.model.is_none() && !is_of_data(summary)).then(|| summary.grants.to_string())
    });
    add("operations", Alignment::Right, &|summary| {
        let mut findings = summary.properties.values().map(|judged| &judged.finding);
        let counted = findings.find_map(|finding| finding.figures.get("operations"));
        counted.or(is_of_data(summary).then_some(&summary.grants)).map(u64::to_string)
    });
    add("unavailable", Alignment::Right, &|summary| {
        is_timed(summary).then(|| format!("{:.1} s", summary.unavailable_s))
    });
    let latency = |summary: &Summary, pick: fn(&Percentiles) -> u64| {
        summary
            .latency
            .get(if is_of_data(summary) { &Operation::Write } else { &Operation::Acquire })
            .map(|acquire| human(Duration::from_micros(pick(acquire))))
    };
    add("p50", Alignment::Right, &|summary| latency(summary, |acquire| acquire.p50_us));
    add("p99", Alignment::Right, &|summary| latency(summary, |acquire| acquire.p99_us));
    add("max", Alignment::Right, &|summary| latency(summary, |acquire| acquire.max_us));
    columns
}

/// A bare history keeps Jepsen's words.
pub(super) fn verdict_word(judged: &Judged) -> String {
    match (judged.finding.verdict, &judged.promise) {
        (Verdict::Valid, Some(_)) => "held".to_owned(),
        (Verdict::Invalid, Some(_)) => "broke".to_owned(),
        (verdict, _) => verdict.to_string(),
    }
}

fn verdict_cell(judged: &Judged) -> String {
    let cell = style(verdict_word(judged));
    match judged.finding.verdict {
        Verdict::Valid => cell.green(),
        _ if judged.is_broken => cell.red().bold(),
        _ => cell.yellow(),
    }
    .to_string()
}

pub(super) fn toned(text: impl std::fmt::Display, outcome: Outcome) -> String {
    let cell = style(text);
    match outcome {
        Outcome::Kept => cell.green(),
        Outcome::Inconclusive => cell.yellow(),
        Outcome::Broken | Outcome::Error => cell.red().bold(),
    }
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_screen_gets_blocks_in_place_of_wrapped_rows() {
        let columns = [("lock", "fair"), ("grants", "7"), ("p50", "1 ms")].map(|(title, cell)| {
            let (alignment, is_label) = (Alignment::Right, title == "lock");
            Column { title: title.into(), alignment, cells: vec![cell.into(); 2], is_label }
        });
        let text = |width| console::strip_ansi_codes(&lay_out(&columns, width)).into_owned();
        assert_eq!(text(18), "lock  grants   p50\nfair       7  1 ms\nfair       7  1 ms\n");
        assert_eq!(
            text(17),
            "lock  grants\nfair       7\nfair       7\n\nlock   p50\nfair  1 ms\nfair  1 ms\n"
        );
    }
}
