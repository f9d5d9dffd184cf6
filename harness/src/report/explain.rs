//! A few plain lines on each run: what went wrong, what fixes it, and how to run it again.

use console::style;
use lockstorm_checkers::{Cause, Errors, Property, Violation};

use super::{Rerun, app, causes, evidence, measured};
use crate::judge::{Judged, Summary};
use crate::outcome::Outcome;
use crate::store::RunFolder;
use crate::terminal::wrap;
use crate::text::{count, moment, plain};

pub(super) fn title(summary: &Summary) -> String {
    plain(&summary.scenario.as_ref().map_or(summary.source.path().to_owned(), |it| it.heading()))
}

pub(super) fn render(summary: &Summary, rerun_with: &Rerun) -> String {
    let mut lines = if summary.is_of_an_app() { app::lines(summary) } else { findings(summary) };
    lines.extend(measured::lines(summary));
    lines.extend(errors(&summary.errors));
    lines.extend(notes(summary));
    if lines.is_empty() && summary.scenario.is_none() {
        return String::new();
    }
    let mut body = String::from_iter(lines.iter().map(|line| wrap(&format!("  {}", plain(line)))));
    if summary.scenario.is_some() {
        // These stay on one line each, so that they can be copied.
        let (path, report) = (summary.source.path(), RunFolder::at(summary.source.path()).report());
        let report = report.exists().then(|| format!("Report: {}", report.display()));
        let rerun = rerun(summary, rerun_with).map(|command| format!("Rerun: {command}"));
        for line in [Some(format!("Files: {path}")), report, rerun].into_iter().flatten() {
            body += &format!("  {}\n", plain(&line));
        }
    }
    format!("\n{}{body}", style(wrap(&title(summary))).bold())
}

/// A doubt does not undo a broken promise or an error, so in such a run it is only a note.
pub(super) fn notes(summary: &Summary) -> impl Iterator<Item = String> {
    let label = if matches!(summary.outcome, Outcome::Broken | Outcome::Error) {
        "Note"
    } else {
        "Inconclusive"
    };
    let doubts = summary.doubts.iter().map(move |doubt| format!("{label}: {doubt}."));
    let others = summary.timeline.problems.iter().chain(&summary.warnings);
    doubts.chain(others.map(|text| format!("Note: {text}")))
}

pub(super) fn errors(errors: &Errors) -> Option<String> {
    let commonest = errors.commonest.as_ref().map(|text| {
        format!(" The commonest, {}, was {text:?}.", count(errors.commonest_count, "time"))
    });
    let calls = count(errors.count, "call");
    (errors.count > 0)
        .then(|| format!("{calls} ended in an error.{}", commonest.unwrap_or_default()))
}

pub(super) fn rerun(summary: &Summary, rerun_with: &Rerun) -> Option<String> {
    let (scenario, path) = (summary.scenario.as_ref()?, summary.source.path());
    let job = match scenario.app.is_none() && scenario.is_planned() {
        true => [rerun_with.backend.clone(), scenario.flags()].concat(),
        false => [vec!["replay".to_owned(), path.to_owned()], rerun_with.backend.clone()].concat(),
    };
    shlex::try_join(rerun_with.words.iter().copied().chain(job.iter().map(String::as_str))).ok()
}

/// The worst property is explained in full, with the first violation of each of its causes.
fn findings(summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, (property, judged, first)) in summary.violated().into_iter().enumerate() {
        let headline = evidence::headline(property, first);
        lines.push(format!("{property}: {headline} {}", tally(summary, judged)));
        if index == 0 || property == Property::Exclusion || summary.scenario.is_none() {
            lines.extend(evidence::proof(summary, first));
        }
        if index > 0 {
            continue;
        }
        lines.extend(circumstances(summary, first));
        let Some(scenario) = &summary.scenario else { continue };
        lines.extend(causes::advice(summary, scenario, property, first));
        for &cause in judged.finding.causes.keys().filter(|it| Some(**it) != first.cause) {
            let violation = judged.finding.evidence.iter().find(|it| it.cause == Some(cause));
            lines.extend(violation.map(|violation| {
                let headline = evidence::headline(property, violation);
                let time = moment(violation.time.unwrap_or(0));
                format!("Also, at {time}, {headline}. Cause: {}.", causes::in_words(cause))
            }));
        }
    }
    for (property, judged) in summary.properties.iter().filter(|_| summary.doubts.is_empty()) {
        let reason = judged.finding.reason.as_ref();
        lines.extend(reason.map(|reason| format!("{property} is unknown: {reason}.")));
    }
    lines
}

fn tally(summary: &Summary, judged: &Judged) -> String {
    let total = match judged.finding.violations {
        1 => "(1 violation)".to_owned(),
        count => format!("(one of {count} violations)"),
    };
    // A bare history may simply not record what explains its violations.
    let is_telling = summary.scenario.is_some() || !summary.timeline.faults.is_empty();
    match by_cause(judged).filter(|_| is_telling) {
        Some(causes) => format!("{total}; cause: {causes}"),
        None => total,
    }
}

/// Such as "failover", or "2 lock, 11 failover".
pub(super) fn by_cause(judged: &Judged) -> Option<String> {
    let mut causes = Vec::from_iter(&judged.finding.causes);
    causes.sort_by_key(|(cause, _)| **cause != Cause::Lock);
    match causes[..] {
        [] => None,
        [(cause, _)] => Some(cause.to_string()),
        _ => Some(
            Vec::from_iter(causes.iter().map(|(it, count)| format!("{count} {it}"))).join(", "),
        ),
    }
}

pub(super) fn circumstances(summary: &Summary, violation: &Violation) -> Option<String> {
    let (time, span) = (violation.time?, summary.timeline.fault_of(violation)?);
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
