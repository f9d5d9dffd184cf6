//! Results for people: on the terminal, and as files. Results go to standard output; progress and
//! remarks to standard error.

mod comparison;
mod document;
mod evidence;
mod explain;
mod html;
mod junit;
mod progress;
mod table;
mod timeline;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use console::style;

pub use comparison::{print_comparison, write_comparison};
pub use html::write_run_report;
pub use progress::Progress;
pub use timeline::Timeline;

use crate::summary::Summary;

/// How the user starts the harness, with the flags that no scenario records.
pub struct Program {
    words: &'static [&'static str],
    site: Vec<String>,
}

impl Program {
    pub fn with(site: Vec<String>) -> Self {
        let by_cargo =
            std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME"));
        let words: &[&str] = match (by_cargo, cfg!(debug_assertions)) {
            (true, true) => &["cargo", "run", "--"],
            (true, false) => &["cargo", "run", "--release", "--"],
            (false, _) => &["lockstorm"],
        };
        Self { words, site }
    }
}

/// Names and histories come from anywhere, and must not steer a terminal or spoil a file.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

pub fn remark(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

pub fn complain(text: impl Display) {
    remark(format_args!("{} {text}", style("error:").red().bold().for_stderr()));
}

pub fn print_json(summary: &impl serde::Serialize) -> Result<()> {
    print(&format!("{}\n", serde_json::to_string(summary)?))
}

pub fn print_results(summaries: &[Summary], program: &Program) -> Result<()> {
    print_with_example(summaries, summaries, program)
}

/// The table of all, and the story of `examples` alone.
pub fn print_with_example<'a>(
    summaries: &[Summary],
    examples: impl IntoIterator<Item = &'a Summary>,
    program: &Program,
) -> Result<()> {
    let mut text = table::render(summaries);
    for summary in examples {
        text += &explain::render(summary, program);
    }
    print(&text)
}

/// A reader that has stopped reading, such as `head`, changes no exit code.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Such as "1 run" or "2 runs".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn micros(micros: f64) -> String {
    human(Duration::from_micros(micros as u64))
}

/// To the second, or for a long time to the minute.
pub fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..180 => format!("{seconds} s"),
        seconds => format!("{} min", seconds.div_ceil(60)),
    }
}

fn human(duration: Duration) -> String {
    match duration.as_nanos() {
        nanos @ ..1_000 => format!("{nanos} ns"),
        nanos @ ..1_000_000 => format!("{} us", nanos / 1000),
        ..1_000_000_000 => format!("{:.1} ms", duration.as_secs_f64() * 1000.0),
        _ => format!("{:.2} s", duration.as_secs_f64()),
    }
}

fn moment(nanos: u64) -> String {
    match nanos {
        ..1_000_000 => format!("{nanos} ns"),
        _ => format!("{:.3} s", Duration::from_nanos(nanos).as_secs_f64()),
    }
}
