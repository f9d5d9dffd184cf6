//! What the terminal shows. Results go to standard output; progress and remarks to standard error.

mod evidence;
mod explain;
mod progress;
mod table;
mod timeline;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use console::style;

pub use progress::Progress;
pub use timeline::Timeline;

use crate::summary::Summary;

pub fn remark(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

pub fn complain(text: impl Display) {
    remark(format_args!("{} {text}", style("error:").red().bold().for_stderr()));
}

pub fn print_json(summary: &Summary) -> Result<()> {
    print(&format!("{}\n", serde_json::to_string(summary)?))
}

/// `program` is how the user starts the harness, with the flags that no scenario records.
pub fn print_results(summaries: &[Summary], program: &[String]) -> Result<()> {
    let mut text = table::render(summaries);
    for summary in summaries {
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
