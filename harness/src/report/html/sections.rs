//! The sections that end the page of a lock's run and of an app's alike.

use maud::{Markup, html};

use crate::judge::Summary;
use crate::report::{Rerun, explain};
use crate::scenario::Scenario;
use crate::text::{moment, plain};

const MOST_FAULTS_LISTED: usize = 200;

pub(super) fn faults(summary: &Summary) -> Markup {
    let spans = &summary.timeline.faults;
    let notes = explain::errors(&summary.errors).into_iter().chain(explain::notes(summary));
    let notes = Vec::from_iter(notes.take(MOST_FAULTS_LISTED));
    html! {
        @if !spans.is_empty() {
            h2 { "Faults" }
            ul {
                @for span in spans.iter().take(MOST_FAULTS_LISTED) { li {
                    (moment(span.start)) @if let Some(stop) = span.stop { " to " (moment(stop)) }
                    ": the " (plain(&span.note.fault)) " that " (plain(&span.note.description))
                } }
                @if spans.len() > MOST_FAULTS_LISTED { li { "and " (spans.len() - MOST_FAULTS_LISTED) " more" } }
            }
        }
        @if !notes.is_empty() { h2 { "Notes" } ul { @for note in notes { li { (plain(note.trim_start_matches("Note: "))) } } } }
    }
}

pub(super) fn settings(summary: &Summary, scenario: &Scenario) -> Markup {
    let mut rows = vec![("seed".to_owned(), scenario.seed.to_string())];
    rows.extend(scenario.app.iter().map(|app| ("app".to_owned(), app.file.display().to_string())));
    let knobs = scenario.knobs_in_use();
    let knobs = knobs
        .into_iter()
        .map(|(flag, value)| format!("{} {}", &flag[2..], value.unwrap_or_default()));
    rows.push((
        "settings".to_owned(),
        Vec::from_iter(knobs.map(|it| it.trim().to_owned())).join(", "),
    ));
    let pairs = |pairs: &std::collections::BTreeMap<String, String>| {
        Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name} {value}"))).join(", ")
    };
    for file in scenario.production.redis_conf.iter().chain(&scenario.production.sentinel_conf) {
        rows.push((format!("from {}", file.file), pairs(&file.applied)));
    }
    let run = summary.run.as_ref();
    let facts = [
        ("driver", scenario.driver_names()),
        ("driver's options", scenario.driver.as_ref().map(|_| pairs(&scenario.driver_options()))),
        ("library", run.and_then(|run| run.driver_version.clone())),
        ("server", run.map(|run| run.server.clone())),
        ("backend", run.map(|run| run.backend.clone())),
        ("image", run.and_then(|run| run.image.clone())),
        ("Toxiproxy", run.and_then(|run| run.toxiproxy.clone())),
        (
            "Lockstorm",
            summary
                .harness_version
                .as_ref()
                .map(|version| format!("{version}, a {} build", summary.profile)),
        ),
    ];
    rows.extend(
        facts.into_iter().filter_map(|(name, value)| {
            Some((name.to_owned(), value.filter(|it| !it.is_empty())?))
        }),
    );
    html! {
        h2 { "Settings and versions" }
        div.wide { table { tbody { @for (name, value) in rows { tr { th scope="row" { (plain(&name)) } td { (plain(&value)) } } } } } }
    }
}

pub(super) fn rerun(summary: &Summary, rerun_with: &Rerun) -> Markup {
    html! {
        h2 { "Run it again" }
        pre { (plain(&explain::rerun(summary, rerun_with).unwrap_or_default())) }
    }
}
