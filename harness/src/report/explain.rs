//! A few plain lines on each run: what went wrong, what fixes it, and how to run it again.

use std::time::Duration;

use clap::ValueEnum;
use console::style;
use lockstorm_checkers::{Grant, Property, Violation};

use super::human;
use crate::scenario::{Hazard, Name, Nemesis, Scenario, Topology};
use crate::summary::{Source, Summary};
use crate::worker;

pub(super) fn render(summary: &Summary, program: &[String]) -> String {
    let mut lines = Vec::new();
    let mut first = None;
    for (property, judged) in &summary.properties {
        let Some(violation) = judged.finding.evidence.first() else { continue };
        first.get_or_insert(violation);
        let count = judged.finding.violations;
        let tally = if count == 1 {
            "1 violation".to_owned()
        } else {
            format!("first of {count} violations")
        };
        lines.push(format!("{property}: {} ({tally})", headline(*property, violation)));
        if *property == Property::Exclusion || first == Some(violation) {
            lines.extend(
                [&violation.earlier, &violation.later]
                    .map(|grant| holder(summary, violation, grant)),
            );
        }
    }
    if let Some(violation) = first {
        lines.extend(circumstances(summary, violation));
        lines.extend(summary.scenario.iter().flat_map(|scenario| advice(summary, scenario)));
    }
    lines.extend(summary.doubts.iter().map(|doubt| format!("Inconclusive: {doubt}.")));
    lines.extend(
        summary
            .timeline
            .mishaps
            .iter()
            .chain(&summary.warnings)
            .map(|text| format!("Note: {text}")),
    );

    let (Source::Dir(path) | Source::File(path)) = &summary.source;
    let title = match &summary.scenario {
        Some(scenario) => {
            lines.push(format!("Files: {path}"));
            let words = [program, &scenario.flags()].concat();
            lines.extend(
                shlex::try_join(words.iter().map(String::as_str))
                    .map(|command| format!("Rerun: {command}")),
            );
            format!("{} on {}", Name(scenario.lock), Name(scenario.topology))
        }
        None if lines.is_empty() => return String::new(),
        None => path.clone(),
    };
    // Histories come from anywhere, and must not be able to steer the terminal.
    let plain = |line: &String| line.replace(char::is_control, "\u{fffd}");
    let body: String = lines.iter().map(|line| format!("  {}\n", plain(line))).collect();
    format!("\n{}\n{body}", style(plain(&title)).bold())
}

fn headline(
    property: Property,
    Violation { key, earlier, later, overlap, .. }: &Violation,
) -> String {
    let (first, second) = (earlier.token.unwrap_or(0), later.token.unwrap_or(0));
    match property {
        Property::Exclusion if earlier.ended.or(later.ended).is_none() => {
            format!("key {key:?} had two valid holders, and neither hold ever ended")
        }
        Property::Exclusion => {
            let overlap = human(Duration::from_nanos(overlap.unwrap_or(0)));
            format!("key {key:?} had two valid holders for {overlap}")
        }
        _ if first == second => format!(
            "key {key:?} gave token {first} to processes {} and {}",
            earlier.process, later.process
        ),
        _ => format!("key {key:?} gave token {second} after token {first}"),
    }
}

fn holder(summary: &Summary, violation: &Violation, grant: &Grant) -> String {
    let mut line = format!("  process {}", grant.process);
    if let Some(scenario) = &summary.scenario {
        let worker = worker::name(scenario.worker_of(grant.process));
        let nodes = summary.timeline.granting_nodes(&violation.key, grant, &worker);
        let separator = if scenario.topology == Topology::Independent { ", " } else { " or " };
        line += &format!(" (worker {worker})");
        if !nodes.is_empty() {
            line += &format!(" on {}", nodes.join(separator));
        }
    }
    line += &match (grant.ended, violation.overlap) {
        (Some(ended), _) => format!(" held it from {} to {}", moment(grant.granted), moment(ended)),
        (None, Some(_)) => format!(" held it from {} on", moment(grant.granted)),
        (None, None) => format!(" acquired it at {}", moment(grant.granted)),
    };
    let token = grant.token.map(|token| format!(", with token {token}")).unwrap_or_default();
    format!("{line}{token} (line {})", grant.line)
}

fn circumstances(summary: &Summary, violation: &Violation) -> Option<String> {
    let time = violation.later.granted;
    let span = summary.timeline.fault_before(time)?;
    let when = if span.covers(time) { "During" } else { "After" };
    let mut line = format!(
        "{when} the {} at {} that {}.",
        span.note.fault,
        moment(span.start),
        span.note.description
    );
    let promotion = summary.timeline.promotion_after(&violation.key, span.start);
    if let Some((noted, node)) =
        promotion.filter(|(noted, _)| span.covers(*noted) || *noted <= time)
    {
        line += &format!(" {node} was promoted by {}.", moment(noted));
    }
    Some(line)
}

/// A broken promise is the graver news, so it is the one explained.
fn advice(summary: &Summary, scenario: &Scenario) -> Vec<String> {
    let hazards = summary.properties.iter().filter_map(|(&property, judged)| {
        let span = summary.timeline.fault_before(judged.finding.evidence.first()?.later.granted);
        let suspect = span.and_then(|span| Nemesis::from_str(&span.note.fault, false).ok());
        Some((property, scenario.hazard(property, suspect)))
    });
    match hazards.min_by_key(|(_, hazard)| hazard.is_some()) {
        Some((_, Some(Hazard { reason, fix, .. }))) => {
            vec![format!("This is a known limit: {reason}."), format!("Fix: {fix}.")]
        }
        Some((property, None)) => vec![
            format!("No known limit of Redis under this scenario's faults breaks {property}."),
            "Fix: unless the run is inconclusive, the lock has a bug; keep the folder as its evidence.".into(),
        ],
        None => Vec::new(),
    }
}

fn moment(nanos: u64) -> String {
    match nanos {
        ..10_000_000 => format!("{nanos} ns"),
        _ => format!("{:.3} s", Duration::from_nanos(nanos).as_secs_f64()),
    }
}
