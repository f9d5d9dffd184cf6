//! Results for people: on the terminal, and as files.

mod comparison;
mod document;
mod evidence;
mod explain;
mod html;
mod junit;
mod steps;
mod table;

pub use comparison::{print_comparison, write_comparison};
pub use html::write_run_report;
pub use steps::kept_violations;

use crate::judge::Summary;

/// How the user starts the harness, with the flags that no scenario records.
pub struct Rerun {
    words: &'static [&'static str],
    backend: Vec<String>,
}

impl Rerun {
    pub fn with(backend: Vec<String>) -> Self {
        let by_cargo =
            std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME"));
        let words: &[&str] = match (by_cargo, cfg!(debug_assertions)) {
            (true, true) => &["cargo", "run", "--"],
            (true, false) => &["cargo", "run", "--release", "--"],
            (false, _) => &["lockstorm"],
        };
        Self { words, backend }
    }
}

/// Returns the table of all `summaries`, and an account of each of the `examples`.
pub fn results<'a>(
    summaries: &[Summary],
    examples: impl IntoIterator<Item = &'a Summary>,
    rerun: &Rerun,
) -> String {
    let accounts = examples.into_iter().map(|summary| explain::render(summary, rerun));
    table::render(summaries) + &String::from_iter(accounts)
}
