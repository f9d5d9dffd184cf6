//! Pages that work offline and read with scripts off: their charts are SVG, drawn here.

mod app;
mod charts;
mod clients;
mod lanes;
mod listing;
mod plot;
mod run;
mod sections;
mod sequence;
mod series;
mod statement;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};
pub use run::{run_report, write_run_report};
pub use sequence::steps as sequence;

pub(super) const NOT_PRODUCTION_ODDS: &str = "These faults were forced, and aimed at the worst moment. \
    How often a lock broke here is not the odds in production, and a run that found nothing is no proof.";

pub fn page(title: &str, body: Markup) -> String {
    page_with(title, body, None)
}

/// The page's policy lets only this `script` run. Its nonce is a hash of the body, which therefore
/// cannot contain it.
fn page_with(title: &str, body: Markup, script: Option<&str>) -> String {
    let script = script.map(|script| (script, sha1_smol::Sha1::from(&body.0).digest().to_string()));
    let allowed = script.as_ref().map(|(_, nonce)| format!("; script-src 'nonce-{nonce}'"));
    let title = crate::text::plain(title);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content={ "default-src 'none'; style-src 'unsafe-inline'; img-src data:" (allowed.unwrap_or_default()) };
                link rel="icon" href="data:,";
                title { (title) " - Lockstorm" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main {
                h1 { (title) }
                (body)
                @if let Some((script, nonce)) = script { script type="module" nonce=(nonce) { (PreEscaped(script)) } }
            } }
        }
    };
    page.into_string()
}
