//! Pages that work offline and have no script: their charts are SVG, drawn here.

mod charts;
mod plot;
mod run;
mod sequence;
mod series;
mod statement;
mod timelines;

use maud::{DOCTYPE, Markup, PreEscaped, html};
pub(super) use run::run_report;
pub use run::write_run_report;

pub(super) const NOT_PRODUCTION_ODDS: &str = "These faults were forced, and aimed at the worst moment. \
    How often a lock broke here is not the odds in production, and a run that found nothing is no proof.";

pub(super) fn page(title: &str, body: Markup) -> String {
    let title = crate::text::plain(title);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { (title) " - Lockstorm" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { h1 { (title) } (body) } }
        }
    };
    page.into_string()
}
