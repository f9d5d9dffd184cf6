//! Streams a history line by line, checking its header and the order of its times.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use super::HistoryError;
use super::event::{Entry, Header, Line, Meaning};

const FORMAT: &str = "lockstorm-history";
const VERSION: u64 = 1;
const LONGEST_LINE: u64 = 1 << 20;
const MOST_UNKNOWN_NOTES: usize = 10;

pub(crate) struct Reader<R> {
    input: R,
    text: Vec<u8>,
    line: u64,
    header: Header,
    first_time: Option<u64>,
    time: u64,
    unknown_notes: BTreeMap<String, u64>,
    cut_short: bool,
}

impl<R: BufRead> Reader<R> {
    pub(crate) fn open(input: R) -> Result<Self, HistoryError> {
        let mut reader = Self {
            input,
            text: Vec::new(),
            line: 0,
            header: Header::default(),
            first_time: None,
            time: 0,
            unknown_notes: BTreeMap::new(),
            cut_short: false,
        };
        if reader.next_line()? {
            reader.header = parse_header(&reader.text).map_err(|cause| reader.error(cause))?;
        }
        Ok(reader)
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    /// The time of the latest event.
    pub(crate) fn time(&self) -> u64 {
        self.time
    }

    pub(crate) fn span(&self) -> u64 {
        self.first_time.map_or(0, |first| self.time - first)
    }

    pub(crate) fn next_entry(&mut self) -> Result<Option<Entry>, HistoryError> {
        while self.next_line()? {
            if !self.text.trim_ascii_start().starts_with(b"{") {
                return Err(self.error("an event must be a JSON object, with one on each line"));
            }
            let line = match serde_json::from_slice::<Line<'_>>(&self.text) {
                Ok(line) => line,
                Err(error) if error.is_eof() && !self.text.ends_with(b"\n") => {
                    self.cut_short = true;
                    break;
                }
                Err(error) => return Err(self.error(describe(&error))),
            };
            if line.time < self.time {
                return Err(self.error(format!(
                    "time runs backwards, from {} to {}; write events in order of `time`",
                    self.time, line.time
                )));
            }
            self.time = line.time;
            self.first_time.get_or_insert(line.time);
            match line.interpret(self.line).map_err(|cause| self.error(cause))? {
                Meaning::Entry(entry) => return Ok(Some(entry)),
                Meaning::UnknownNote(name) if self.unknown_notes.len() < MOST_UNKNOWN_NOTES => {
                    self.unknown_notes.entry(name).or_insert(self.line);
                }
                Meaning::UnknownNote(_) | Meaning::Irrelevant => {}
            }
        }
        Ok(None)
    }

    pub(crate) fn into_warnings(self) -> Vec<String> {
        let unknown = self.unknown_notes.iter();
        let unknown = unknown.map(|(name, line)| {
            format!("line {line}: notes called {name:?} are unknown, and were ignored")
        });
        let cut_short =
            self.cut_short.then(|| format!("line {} is cut short, and was ignored", self.line));
        unknown.chain(cut_short).collect()
    }

    /// Reads the next line that is not blank.
    fn next_line(&mut self) -> Result<bool, HistoryError> {
        loop {
            self.text.clear();
            self.line += 1;
            let read = self.input.by_ref().take(LONGEST_LINE + 1).read_until(b'\n', &mut self.text);
            let length = read.map_err(|error| self.error(error.to_string()))? as u64;
            if length > LONGEST_LINE {
                return Err(
                    self.error("longer than the limit of 1 MiB; write one event on each line")
                );
            }
            if self.line == 1 && self.text.starts_with("\u{feff}".as_bytes()) {
                self.text.drain(..3);
            }
            if length == 0 || !self.text.trim_ascii().is_empty() {
                return Ok(length > 0);
            }
        }
    }

    fn error(&self, cause: impl Into<String>) -> HistoryError {
        HistoryError::new(self.line, cause)
    }
}

fn parse_header(text: &[u8]) -> Result<Header, String> {
    let expected = format!(
        r#"a history is JSON Lines in UTF-8, and begins with {{"format":"{FORMAT}","version":{VERSION}}}"#
    );
    let header: Header = serde_json::from_slice(text)
        .map_err(|error| format!("{}; {expected}", describe(&error)))?;
    match header.version {
        _ if !header.format.eq_ignore_ascii_case(FORMAT) => Err(format!("no header; {expected}")),
        Some(VERSION) => match (header.requires.first(), header.model.as_deref()) {
            (Some(feature), _) => {
                Err(format!("this history requires {feature:?}; upgrade Lockstorm"))
            }
            (None, Some("lock") | None) => Ok(header),
            (None, Some(model)) => {
                Err(format!("unknown model {model:?}; this Lockstorm knows \"lock\""))
            }
        },
        Some(newer) if newer > VERSION => Err(format!(
            "version {newer} is newer than the {VERSION} known here; upgrade Lockstorm"
        )),
        _ => Err(format!("no valid `version`; {expected}")),
    }
}

/// The parser sees one line at a time, so its own line number would always be 1.
fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    if error.is_eof() {
        return "the line ends in the middle of a JSON value; write one whole event on each line"
            .into();
    }
    format!("{} (column {})", cause.replace("u64", "a whole number from 0"), error.column())
}
