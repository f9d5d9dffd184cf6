//! The timeline that a reader can look into. With scripts off, a still picture stands in its place.

mod commands;
mod data;

use anyhow::Result;
use maud::{Markup, PreEscaped, html};

use super::series::Series;
use crate::judge::Summary;

pub(super) const SCRIPT: &str = include_str!("timeline.js");

pub(super) fn timeline(series: &Series<'_>, summary: &Summary, still: Markup) -> Result<Markup> {
    // JSON has no `<` outside its strings, and without one nothing can end the element.
    let data = serde_json::to_string(&data::Data::new(series, summary))?.replace('<', "\\u003c");
    let (listed, total) = (series.listing.len(), series.listing.total);
    let button = |id: &str, words: &str| {
        html! { button type="button" id=(format!("timeline-{id}")) { (words) } }
    };
    Ok(html! {
        div #timeline-still { (still) }
        div #timeline-live hidden {
            div.controls {
                label { "Key " select #timeline-key autocomplete="off" { option value="-1" { "all" } } }
                label hidden[series.close_ups.is_empty()] {
                    "Go to " select #timeline-violation autocomplete="off" { option value="" { "a violation" } }
                }
                span { (button("in", "Zoom in")) (button("out", "Zoom out")) (button("whole", "Whole run")) }
                span { (button("earlier", "Earlier")) (button("later", "Later")) }
                span { "Select " (button("previous", "Previous")) (button("next", "Next")) }
            }
            p.key { "Drag across the chart to zoom in. Click a bar to see its operation and its commands." }
            div.wide #timeline-chart {}
            p.key #timeline-status aria-live="polite" {}
            div #timeline-detail aria-live="polite" {}
            p.key {
                @if series.is_of_data { "Thick bars are operations that succeeded. " }
                @else { "Thick bars are holds, and red ones are in a violation. Thin lines are calls that succeeded. " }
                "Amber bars were refused, and broken ones ended with no known outcome. "
                "Shaded bands are faults, and dashed boxes are role changes."
                @if (listed as u64) < total {
                    " The page lists " (listed) " of " (total) " calls and holds: the longest, and those nearest to a violation or a fault. "
                    code { "lockstorm export" } " gives them all."
                }
            }
        }
        script #timeline-data type="application/json" { (PreEscaped(data)) }
    })
}
