//! Results go to standard output. Progress, remarks and errors go to standard error.

mod progress;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use console::style;
pub use progress::Progress;

pub fn remark(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

pub fn complain(text: impl Display) {
    remark(format_args!("{} {text}", style("error:").red().bold().for_stderr()));
}

pub fn print_json(summary: &impl serde::Serialize) -> Result<()> {
    print(&format!("{}\n", serde_json::to_string(summary)?))
}

/// A reader that has stopped reading, such as `head`, changes no exit code.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
