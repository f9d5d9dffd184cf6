//! A few plain lines on each run: what went wrong, what fixes it, and how to run it again.

use clap::ValueEnum;
use console::style;
use lockstorm_checkers::{Kind, Property, Violation};

use super::{evidence, moment};
use crate::scenario::{Hazard, Nemesis, Scenario};
use crate::summary::{Judged, Source, Summary};

pub(super) fn render(summary: &Summary, program: &[String]) -> String {
    let mut lines = findings(summary);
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
            scenario.title()
        }
        None if lines.is_empty() => return String::new(),
        None => path.clone(),
    };
    // Histories come from anywhere, and must not be able to steer the terminal.
    let plain = |line: &String| line.replace(char::is_control, "\u{fffd}");
    let body: String = lines.iter().map(|line| format!("  {}\n", plain(line))).collect();
    format!("\n{}\n{body}", style(plain(&title)).bold())
}

/// A broken promise is the graver news, so it comes first, and is the one explained in full.
fn findings(summary: &Summary) -> Vec<String> {
    let mut violated =
        Vec::from_iter(summary.properties.iter().filter_map(|(property, judged)| {
            Some((*property, judged, judged.finding.evidence.first()?))
        }));
    violated.sort_by_key(|(_, judged, _)| !judged.is_broken());
    let mut lines = Vec::new();
    for (index, &(property, judged, violation)) in violated.iter().enumerate() {
        let headline = evidence::headline(property, violation);
        lines.push(format!("{property}: {headline} ({})", tally(judged)));
        if index == 0 || property == Property::Exclusion || summary.scenario.is_none() {
            lines.extend(evidence::proof(summary, violation));
        }
        if index == 0 {
            lines.extend(circumstances(summary, violation));
            let scenario = summary.scenario.iter();
            lines.extend(scenario.flat_map(|it| advice(summary, it, property, violation)));
        }
    }
    for (property, judged) in summary.properties.iter().filter(|_| summary.doubts.is_empty()) {
        let reason = judged.finding.reason.as_ref();
        lines.extend(reason.map(|reason| format!("{property} is unknown: {reason}.")));
    }
    lines
}

fn tally(judged: &Judged) -> String {
    match judged.finding.violations {
        1 => "1 violation".to_owned(),
        count => format!("first of {count} violations"),
    }
}

fn circumstances(summary: &Summary, violation: &Violation) -> Option<String> {
    let time = violation.time?;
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

fn advice(
    summary: &Summary,
    scenario: &Scenario,
    property: Property,
    violation: &Violation,
) -> [String; 2] {
    let suspect = violation.fault.as_ref().and_then(|it| Nemesis::from_str(&it.name, false).ok());
    // An update that is lost between two valid holders is lost for want of exclusion.
    let cause = match (property, violation.kind) {
        (Property::LostUpdates, Kind::TwoLeases) => Property::Exclusion,
        _ => property,
    };
    if let Some(Hazard { reason, fix, .. }) = scenario.hazard(cause, suspect) {
        return [format!("This is a known limit: {reason}."), format!("Fix: {fix}.")];
    }
    let hint = match violation.kind {
        _ if !summary.doubts.is_empty() => "run it again, since this run is inconclusive",
        Kind::Stuck => "look for a missed wake-up, or a key that is kept with no holder",
        Kind::Residue if scenario.driver.is_some() => {
            "if it is meant to stay, as a token counter is, list it in the driver's `permanent_keys`; \
             else look for a key with no lease, or a renewal that outlives its holder"
        }
        Kind::Residue => "look for a key with no lease, or a renewal that outlives its holder",
        _ => "the lock has a bug; keep the folder as its evidence",
    };
    [
        format!("No known limit of Redis under this scenario's faults breaks {cause}."),
        format!("Fix: {hint}."),
    ]
}
