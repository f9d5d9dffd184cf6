//! A few plain lines on each run: what went wrong, what fixes it, and how to run it again.

use console::style;
use lockstorm_checkers::{Kind, Property, Violation};

use super::{Rerun, evidence};
use crate::judge::{Judged, KnownLimit, Summary, known_limit, override_of};
use crate::nemesis::Nemesis;
use crate::scenario::{Scenario, Strength};
use crate::store::RunFolder;
use crate::text::{moment, plain};

pub(super) fn render(summary: &Summary, rerun_with: &Rerun) -> String {
    let mut lines = findings(summary);
    lines.extend(summary.doubts.iter().map(|doubt| format!("Inconclusive: {doubt}.")));
    lines.extend(
        summary
            .timeline
            .problems
            .iter()
            .chain(&summary.warnings)
            .map(|text| format!("Note: {text}")),
    );

    let path = summary.source.path();
    let title = match &summary.scenario {
        Some(scenario) => {
            lines.push(format!("Files: {path}"));
            let report = RunFolder::at(path).report();
            lines.extend(report.exists().then(|| format!("Report: {}", report.display())));
            lines.extend(rerun(summary, rerun_with).map(|command| format!("Rerun: {command}")));
            scenario.title()
        }
        None if lines.is_empty() => return String::new(),
        None => path.to_owned(),
    };
    let body: String = lines.iter().map(|line| format!("  {}\n", plain(line))).collect();
    format!("\n{}\n{body}", style(plain(&title)).bold())
}

pub(super) fn rerun(summary: &Summary, rerun_with: &Rerun) -> Option<String> {
    let (scenario, path) = (summary.scenario.as_ref()?, summary.source.path());
    let job = match scenario.is_planned() {
        true => [rerun_with.backend.clone(), scenario.flags()].concat(),
        false => [vec!["replay".to_owned(), path.to_owned()], rerun_with.backend.clone()].concat(),
    };
    shlex::try_join(rerun_with.words.iter().copied().chain(job.iter().map(String::as_str))).ok()
}

/// The worst one is explained in full.
fn findings(summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, (property, judged, violation)) in summary.violated().into_iter().enumerate() {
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

pub(super) fn tally(judged: &Judged) -> String {
    match judged.finding.violations {
        1 => "1 violation".to_owned(),
        count => format!("first of {count} violations"),
    }
}

pub(super) fn circumstances(summary: &Summary, violation: &Violation) -> Option<String> {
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

pub(super) fn advice(
    summary: &Summary,
    scenario: &Scenario,
    property: Property,
    violation: &Violation,
) -> [String; 2] {
    let suspect = violation.fault.as_ref().and_then(|it| Nemesis::named(&it.name));
    // An update that is lost between two valid holders is lost for want of exclusion.
    let cause = match (property, violation.kind) {
        (Property::LostUpdates, Kind::TwoLeases) => Property::Exclusion,
        _ => property,
    };
    if let Some(KnownLimit { reason, fix, .. }) = known_limit(scenario, cause, suspect) {
        return [format!("This is a known limit: {reason}."), format!("Fix: {fix}.")];
    }
    let waiver = override_of(scenario, property).filter(|it| it.strength == Strength::MayBreak);
    let hint = match violation.kind {
        _ if !summary.doubts.is_empty() => "run it again, since this run is inconclusive",
        Kind::Stuck => "look for a missed wake-up, or a key that is kept with no holder",
        Kind::Residue if scenario.driver.is_some() => {
            "if it is meant to stay, as a token counter is, list it in the driver's `permanent_keys`; \
             else look for a key with no lease, or a renewal that outlives its holder"
        }
        Kind::Residue => "look for a key with no lease, or a renewal that outlives its holder",
        _ if !scenario.workload.is_lock() => {
            "the object has a bug; keep the folder as its evidence"
        }
        _ => "the lock has a bug; keep the folder as its evidence",
    };
    [
        format!("No known limit of Redis under this scenario's faults breaks {cause}."),
        waiver.map_or(format!("Fix: {hint}."), |it| {
            format!("It is allowed to break: {}.", it.reason)
        }),
    ]
}
