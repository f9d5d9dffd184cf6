//! Results for people: on the terminal, and as files.

mod app;
mod causes;
mod comparison;
mod document;
mod evidence;
mod explain;
mod html;
pub mod junit;
mod measured;
mod steps;
mod table;

pub use comparison::folder::{refuse_foreign_files, remove_comparison};
pub use comparison::{as_it_ended, print_comparison, remark_on_the_gate, write_comparison};
use console::style;
pub use html::{page, run_report, sequence, write_run_report};
pub use steps::{Act, Step, Story, call, terminal_lines};

use crate::judge::Summary;
use crate::outcome::Outcome;
use crate::store::Excerpt;
use crate::terminal::wrap;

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

    /// A line that starts the harness with these arguments, as a shell takes it.
    pub fn line(&self, arguments: &[&str]) -> String {
        let backend = self.backend.iter().map(String::as_str);
        let words = self.words.iter().chain(arguments).copied().chain(backend);
        crate::text::plain(&shlex::try_join(words).unwrap_or_default())
    }
}

/// Picks the commands that a run's report will need.
pub fn excerpt(summary: &Summary) -> Excerpt {
    match &summary.scenario {
        Some(scenario) if scenario.app.is_some() => app::Account::read(summary).excerpt(),
        Some(scenario) => Excerpt::around(&steps::kept_violations(summary), scenario),
        None => Excerpt::default(),
    }
}

/// Returns what happened in each of the `examples`, the table of all `summaries`, and then an
/// account of each example.
pub fn results<'a>(
    summaries: &[Summary],
    examples: impl IntoIterator<Item = &'a Summary>,
    rerun: &Rerun,
) -> String {
    let examples = Vec::from_iter(examples);
    let lead = |summary: &&Summary| {
        let lead = causes::lead(summary).filter(|_| summary.outcome != Outcome::Error)?;
        let title = (summaries.len() > 1).then(|| explain::title(summary) + ": ");
        Some(style(wrap(&(title.unwrap_or_default() + &lead))).bold().to_string())
    };
    let mut text = String::from_iter(examples.iter().filter_map(lead));
    text += if text.is_empty() { "" } else { "\n" };
    text += &table::render(summaries);
    text.extend(measured::holds(summaries).as_deref().map(wrap));
    text.extend(examples.iter().map(|summary| explain::render(summary, rerun)));
    text
}
