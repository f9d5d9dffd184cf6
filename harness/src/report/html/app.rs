//! `report.html` of an app's run.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::plot::{self, TOP, Window};
use super::series::Lane;
use super::{NOT_PRODUCTION_ODDS, lanes, sections, sequence};
use crate::judge::Summary;
use crate::outcome::Outcome;
use crate::report::Rerun;
use crate::report::app::{Account, complaint, headline, stories};
use crate::store::{AppHold, RunFolder, read_holds};
use crate::text::{Name, count, moment, plain};

const MOST_LANES: usize = 64;
const MOST_LISTED: usize = 200;
const PITCH: f64 = 22.0;
const FIRST_LANE: f64 = TOP + 32.0;

pub(super) fn page(summary: &Summary, rerun_with: &Rerun) -> Markup {
    let account = Account::read(summary);
    let preformatted = |text: &str| html! { pre { @for line in text.lines() { (plain(&line.replace('\t', " "))) "\n" } } };
    html! {
        div.statement {
            p { strong class=(Name(summary.outcome)) { (plain(&verdict(summary))) } }
            @if summary.grants > 0 && account.problem.is_none() { p { (account.tally(summary)) "." } }
            @if complaint(summary).is_some() { p { (account.advice().join(" ")) } }
        }
        p.key { (NOT_PRODUCTION_ODDS) }
        @if let Some(error) = &summary.error { (preformatted(error)) }
        @if let Some(complaint) = complaint(summary) { h2 { "What the check said" } (preformatted(complaint)) }
        @if let Some(problem) = &account.problem { p { (plain(problem)) } }
        @if summary.grants > 0 { (holds(summary, &account)) }
        @if !account.shown.is_empty() { h2 { "Holds that outlived their keys" } }
        @for (index, (hold, story)) in account.shown.iter().zip(stories(summary, &account)).enumerate() {
            details open[index == 0] {
                summary { (plain(&headline(hold))) }
                div id=(format!("hold-{index}")) { (sequence::steps(&story)) }
            }
        }
        (sections::faults(summary))
        @if let Some(scenario) = &summary.scenario {
            (sections::settings(summary, scenario))
            (sections::rerun(summary, rerun_with))
        }
    }
}

fn verdict(summary: &Summary) -> String {
    match summary.outcome {
        Outcome::Kept => format!(
            "The app's own check passed, after {}.",
            count(summary.timeline.faults.len() as u64, "fault")
        ),
        Outcome::Broken => "The app's own check failed.".to_owned(),
        Outcome::Inconclusive => format!("The run proves nothing: {}.", summary.doubts.join("; ")),
        Outcome::Error => "The run ended in an error, so it decides nothing.".to_owned(),
    }
}

/// A chart of all the holds, and a table of those around the first that went wrong.
fn holds(summary: &Summary, account: &Account) -> Markup {
    let window = Window::new(0, summary.timeline.last_time);
    let start = account.shown.first().map_or(0, |hold| hold.taking.taken);
    let (mut by_copy, mut listed) = (BTreeMap::new(), BTreeMap::new());
    // The account has read the same file, and says what is wrong with it.
    _ = read_holds(&RunFolder::at(summary.source.path()), |hold| {
        let AppHold { taking, ended, used_until, key, .. } = &hold;
        if by_copy.len() < MOST_LANES
            || by_copy.contains_key(&(taking.copy.len(), taking.copy.clone()))
        {
            let lane =
                by_copy.entry((taking.copy.len(), taking.copy.clone())).or_insert_with(Lane::new);
            lane.add(window, taking.taken, used_until.unwrap_or(*ended).max(taking.taken));
        }
        if *ended >= start {
            listed.insert((taking.taken, key.clone()), hold);
            if listed.len() > MOST_LISTED {
                listed.pop_last();
            }
        }
    });
    let bottom = FIRST_LANE + PITCH * by_copy.len() as f64;
    let marks = html! {
        @for (row, ((_, copy), lane)) in by_copy.iter().enumerate() {
            (lanes::lane(lane, &format!("copy {:.12}", plain(copy)), FIRST_LANE + PITCH * (row as f64 + 0.5), PITCH))
        }
        (plot::role_changes(window, &summary.timeline, bottom, TOP + 27.0))
        @for (index, hold) in account.shown.iter().enumerate() {
            a href=(format!("#hold-{index}")) {
                path.alarm d=(format!("M{} {}l-6 -11h12z", window.x(hold.ended), TOP + 13.0)) { title { (plain(&headline(hold))) } }
            }
        }
    };
    let endings =
        account.endings.iter().map(|(ending, number)| format!("{number} {}", Name(ending)));
    html! {
        h2 { "Holds by copy" }
        (plot::over_time("Holds by copy", window, &summary.timeline, bottom, marks))
        p.key {
            "Thick bars are single holds, and thin ones are holds too short to draw. Shaded bands are faults. "
            "A red mark leads to a hold that outlived its key. How the holds ended: " (Vec::from_iter(endings).join(", ")) "."
        }
        details {
            summary { "Which copy held which lock, from " (moment(start)) " on" }
            div.wide { table {
                thead { tr { th { "copy" } th { "key" } th { "taken" } th { "until" } th { "ending" } } }
                tbody {
                    @for hold in listed.values() {
                        tr class=[hold.outlived_its_key().then_some("broken")] {
                            th scope="row" { (plain(&hold.taking.copy)) }
                            td { (plain(&hold.key)) }
                            td { (moment(hold.taking.taken)) }
                            td { (moment(hold.ended)) }
                            td { (Name(hold.ending)) }
                        }
                    }
                }
            } }
            p.key { "The run's holds.jsonl has them all." }
        }
    }
}
