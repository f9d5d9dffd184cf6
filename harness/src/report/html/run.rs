//! `report.html`: one run, for a reader who was not there.

use std::path::Path;

use anyhow::Result;
use lockstorm_checkers::{Property, Verdict};
use maud::{Markup, html};

use super::series::Series;
use super::statement::statement;
use super::{NOT_PRODUCTION_ODDS, charts, lanes, sections, sequence, timeline};
use crate::judge::{Judged, Summary};
use crate::outcome::Outcome;
use crate::report::{Rerun, evidence, explain, measured, table};
use crate::store::{RunFolder, files};
use crate::text::{Name, count, micros, moment, plain};

pub fn write_run_report(summary: &Summary, folder: &RunFolder, rerun_with: &Rerun) -> Result<()> {
    files::write(&folder.report(), run_report(summary, &folder.history(), rerun_with)?)
}

/// A bare history gets the same page, less what only a scenario can tell.
pub fn run_report(summary: &Summary, history: &Path, rerun_with: &Rerun) -> Result<String> {
    let title = summary.scenario.as_ref().map_or(summary.source.path().to_owned(), |scenario| {
        format!("{} under {}", scenario.heading(), scenario.nemesis_list().replace(',', ", "))
    });
    if summary.is_of_an_app() {
        return Ok(super::page(&title, super::app::page(summary, rerun_with)));
    }
    let has_events = !summary.properties.is_empty();
    let series = has_events.then(|| Series::read(history, summary)).transpose()?;
    let [verdict, event, advice] = statement(summary);
    let is_clean = summary.outcome != Outcome::Kept || summary.verdict == Verdict::Valid;
    let body = html! {
        div.statement {
            p { strong class=[is_clean.then(|| Name(summary.outcome))] { (verdict) } }
            p { (event) }
            @if !advice.is_empty() { p { (advice) } }
        }
        @for line in measured::lines(summary).into_iter().chain(measured::holds(std::slice::from_ref(summary))) { p { (plain(&line)) } }
        @if summary.scenario.is_some() { p.key { (NOT_PRODUCTION_ODDS) } }
        @if let Some(error) = summary.error.as_ref().filter(|error| error.contains('\n') || summary.outcome != Outcome::Error) {
            pre { @for line in error.lines() { (plain(line)) "\n" } }
        }
        @if let Some(series) = &series {
            @if let Some(&(property, _, violation)) = summary.violated().first() {
                h2 { "The first violation of " (property) }
                (evidence_for(violation, series, summary))
            }
            (by_client(series, summary)?)
            (properties(summary))
            (violations(series, summary))
            (measures(series, summary))
        }
        (sections::faults(summary))
        @if let Some(scenario) = &summary.scenario {
            (sections::settings(summary, scenario))
            (sections::rerun(summary, rerun_with))
            p.key { "The seed fixes the steps but not their timing. " code { "lockstorm replay" } " on this run's folder counts how often it fails again." }
        }
    };
    Ok(super::page_with(&title, body, has_events.then_some(timeline::SCRIPT)))
}

fn by_client(series: &Series<'_>, summary: &Summary) -> Result<Markup> {
    let (title, bars) =
        if series.is_of_data { ("Operations", "operations") } else { ("Holds", "holds") };
    let still = html! {
        (lanes::whole_run(series, summary))
        p.key {
            "Thick bars are single " (bars) ", and thin ones are " (bars) " too short to draw. Shaded bands are faults, "
            "and dashed lines are role changes."
        }
    };
    Ok(html! {
        h2 { (title) " by client" }
        (timeline::timeline(series, summary, still)?)
        @if let Some(scenario) = &summary.scenario {
            p.key { "A client's process number is its own plus a multiple of " (scenario.knobs.concurrency) "." }
        }
    })
}

fn evidence_for(
    violation: &lockstorm_checkers::Violation,
    series: &Series<'_>,
    summary: &Summary,
) -> Markup {
    let close_up = series.close_ups.iter().find(|it| std::ptr::eq(it.violation, violation));
    let story = series.sources.story(summary, violation);
    html! {
        (sequence::steps(&story))
        @if let Some(close_up) = close_up { (lanes::close_up(close_up, &story.changes, summary, &series.clients)) }
        @if let Some(line) = explain::circumstances(summary, violation) { p { (plain(&line)) } }
    }
}

fn properties(summary: &Summary) -> Markup {
    let tone = |judged: &Judged| match judged.finding.verdict {
        Verdict::Valid => Outcome::Kept,
        _ if judged.is_broken => Outcome::Broken,
        _ => Outcome::Inconclusive,
    };
    html! {
        h2 { "Properties" }
        div.wide { table {
            thead { tr { th { "property" } th { "verdict" } th { "violations" } th { "cause" } th { "promise" } th { "reason for the promise" } } }
            tbody { @for (property, judged @ Judged { finding, promise, .. }) in &summary.properties { tr {
                th scope="row" { (property) }
                td class=(Name(tone(judged))) { (table::verdict_word(judged)) }
                td { (finding.violations) }
                td { (explain::by_cause(judged).unwrap_or_default()) }
                td { @if let Some(promise) = promise { (Name(promise.strength)) } }
                td {
                    @if let Some(promise) = promise { (plain(&promise.reason)) }
                    @if let Some(reason) = &finding.reason { "; unknown, since " (plain(reason)) }
                    @if !finding.figures.is_empty() {
                        @let figures = finding.figures.iter().map(|(name, figure)| format!("{} {figure}", name.replace('_', " ")));
                        " (" (Vec::from_iter(figures).join(", ")) ")"
                    }
                }
            } } }
        } }
    }
}

fn violations(series: &Series<'_>, summary: &Summary) -> Markup {
    let violated: Vec<(Property, &Judged, _)> = summary.violated();
    html! {
        @if !violated.is_empty() { h2 { "Violations" } }
        @for (property, Judged { finding, .. }, _) in violated {
            h3 {
                (property) ": " (count(finding.violations, "violation"))
                @if finding.violations > finding.evidence.len() as u64 { ", of which " (finding.evidence.len()) " are kept" }
            }
            @for violation in &finding.evidence {
                @let index = series.close_ups.iter().position(|it| std::ptr::eq(it.violation, violation));
                details {
                    summary {
                        @if let Some(time) = violation.time { "At " (moment(time)) ", " }
                        (plain(&evidence::headline(property, violation)))
                        @if let Some(cause) = violation.cause { " (cause: " (cause) ")" }
                    }
                    // A browser opens a `details` element when a link points inside it.
                    div id=[index.map(|index| format!("violation-{index}"))] { (evidence_for(violation, series, summary)) }
                    p.key { (plain(&violation.id)) }
                }
            }
        }
    }
}

fn measures(series: &Series<'_>, summary: &Summary) -> Markup {
    html! {
        @if !series.tokens.is_empty() {
            h2 { "Tokens over time" }
            (charts::tokens(series, summary))
            p.key { "A key's tokens should only rise. A step down, or two lines at once, means that two servers were counting." }
        }
        h2 { "Throughput" }
        (charts::throughput(series, summary))
        p.key {
            "Per second. " (count(summary.grants, summary.success())) " in " (format!("{:.1}", summary.duration_s)) " s; unavailable for "
            (format!("{:.1}", summary.unavailable_s)) " s"
            @if let Some(index) = summary.evenness { "; fairness " (format!("{index:.2}")) ", where 1 means that all clients were served alike" } "."
        }
        @if !summary.latency.is_empty() {
            h2 { "Latency" }
            div.wide { table {
                thead { tr { th { "succeeded" } th { "count" } th { "p50" } th { "p99" } th { "longest" } } }
                tbody { @for (operation, it) in &summary.latency { tr {
                    th scope="row" { (operation) } td { (it.count) }
                    @for figure in [it.p50_us, it.p99_us, it.max_us] { td { (micros(figure as f64)) } }
                } } }
            } }
            h3 { "By percentile" }
            (charts::latency_by_percentile(summary))
            h3 { "Over time" }
            (charts::latency_over_time(series, summary))
        }
    }
}
