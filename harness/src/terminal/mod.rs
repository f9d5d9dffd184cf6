//! Results go to standard output. Progress, remarks and errors go to standard error.

mod progress;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use console::{Term, style};
pub use progress::Progress;
use textwrap::{Options, WordSplitter};

/// Logs and pipes have no width of their own.
const USUAL_WIDTH: usize = 80;

pub fn width() -> usize {
    let screen = Term::stdout().size_checked().filter(|_| Term::stdout().is_term());
    screen.map_or(USUAL_WIDTH, |(_, width)| width.into())
}

/// Breaks one line to fit, and ends it. Later lines hang under the first, and paths stay whole.
pub fn wrap(line: &str) -> String {
    let indent = line.len() - line.trim_start().len();
    let hanging = " ".repeat(if indent > 0 { indent + 2 } else { 0 });
    let options = Options::new(width())
        .subsequent_indent(&hanging)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(line, options) + "\n"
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

/// A reader that has stopped reading, such as `head`, changes no exit code.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
