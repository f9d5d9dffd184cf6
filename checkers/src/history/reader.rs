//! Streams a history line by line, checking its header and the order of its times.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use lockstorm_protocol::history::Deployment;

use super::line::{Line, Parsed, interpret};
use super::{Entry, Header, HistoryError, Schema, describe, header, refuse_compressed};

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
            reader.header.line =
                header::parse(&reader.text).map_err(|cause| reader.error(cause))?;
        }
        Ok(reader)
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    /// Supplies a deployment if the header has none.
    pub(crate) fn assume(&mut self, deployment: Option<Deployment>) {
        self.header.line.deployment = self.header.deployment.or(deployment);
    }

    /// The time of the latest event.
    pub(crate) fn time(&self) -> u64 {
        self.time
    }

    pub(crate) fn span(&self) -> u64 {
        self.first_time.map_or(0, |first| self.time - first)
    }

    pub(crate) fn next_entry(&mut self, schema: Schema) -> Result<Option<Entry>, HistoryError> {
        while self.next_line()? {
            if !self.text.trim_ascii_start().starts_with(b"{") {
                return Err(self.error("an event must be a JSON object, with one on each line"));
            }
            // Checked once for the whole line, which is quicker than once for each string.
            let parsed = match std::str::from_utf8(&self.text) {
                Ok(text) => serde_json::from_str::<Line<'_>>(text),
                Err(_) => serde_json::from_slice(&self.text),
            };
            let line = match parsed {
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
            match interpret(line, self.line, schema, &self.header.names)
                .map_err(|cause| self.error(cause))?
            {
                Parsed::Entry(entry) => return Ok(Some(entry)),
                Parsed::UnknownNote(name) if self.unknown_notes.len() < MOST_UNKNOWN_NOTES => {
                    self.unknown_notes.entry(name).or_insert(self.line);
                }
                Parsed::UnknownNote(_) => {}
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
            if self.line == 1 {
                refuse_compressed(&self.text)?;
            }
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

    pub(crate) fn error(&self, cause: impl Into<String>) -> HistoryError {
        HistoryError::new(self.line, cause)
    }
}
