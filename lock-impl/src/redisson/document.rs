//! Parses a YAML file into a flat list of settings. Values stay text, so that a password such as
//! `007` keeps its zeros. Errors never quote a value, since it may be a secret.

use std::str::FromStr;

use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::error::{Error, Result};

const MAX_FILE_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_SETTINGS: usize = 2000;
const MAX_PATH_BYTES: usize = 256;

/// One scalar, under its dotted path. The items of a list share a path.
#[derive(Clone)]
pub(super) struct Setting {
    path: String,
    line: usize,
    text: String,
    listed: bool,
}

pub(super) struct Document {
    unread: Vec<Setting>,
}

enum Level {
    Map { key: Option<String> },
    List,
}

fn error_at(line: usize, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("line {line} of the Redisson file: {cause}"))
}

impl Document {
    pub(super) fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::invalid("the Redisson file is larger than the limit of 256 KiB"));
        }
        let mut builder = Builder::default();
        for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
            let (event, span) =
                event.map_err(|error| error_at(error.marker().line(), error.info()))?;
            builder
                .take(event, span.start.line())
                .map_err(|cause| error_at(span.start.line(), cause))?;
        }
        Ok(Self { unread: builder.settings })
    }

    pub(super) fn has_section(&self, name: &str) -> bool {
        self.unread.iter().any(|setting| {
            setting.path.split_once('.').is_some_and(|(top, _)| top.eq_ignore_ascii_case(name))
        })
    }

    pub(super) fn take_all(&mut self, path: &str) -> Vec<Setting> {
        self.unread.extract_if(.., |setting| setting.path.eq_ignore_ascii_case(path)).collect()
    }

    pub(super) fn take(&mut self, path: &str) -> Result<Option<Setting>> {
        let mut found = self.take_all(path);
        match found.iter().enumerate().find(|(index, setting)| *index > 0 || setting.listed) {
            Some((_, extra)) => Err(extra.needs("one value, given once")),
            None => Ok(found.pop()),
        }
    }

    /// The paths of the settings that were never read.
    pub(super) fn into_unread(self) -> Vec<String> {
        let mut paths: Vec<String> = self.unread.into_iter().map(|setting| setting.path).collect();
        paths.dedup();
        paths
    }
}

impl Setting {
    /// The value, with `${NAME}` and `${NAME:-default}` filled in from the environment.
    pub(super) fn text(&self) -> Result<String> {
        let (mut text, mut rest) = (String::new(), self.text.as_str());
        while let Some((before, (variable, after))) =
            rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            let (name, default) = variable
                .split_once(":-")
                .map_or((variable, None), |(name, default)| (name, Some(default)));
            let value = std::env::var(name).ok().or(default.map(str::to_owned));
            text += before;
            text += &value.ok_or_else(|| {
                self.needs(&format!("the environment variable {name}, which is not set"))
            })?;
            rest = after;
        }
        Ok(text + rest)
    }

    pub(super) fn number<T: FromStr>(&self) -> Result<T> {
        self.text()?
            .trim()
            .replace('_', "")
            .parse()
            .map_err(|_| self.needs("a whole number from 0, with no unit"))
    }

    pub(super) fn needs(&self, what: &str) -> Error {
        error_at(self.line, format_args!("{} needs {what}", self.path))
    }
}

#[derive(Default)]
struct Builder {
    levels: Vec<Level>,
    settings: Vec<Setting>,
    anchors: Vec<(usize, String)>,
    past_first_document: bool,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, line: usize) -> std::result::Result<(), &'static str> {
        match event {
            Event::DocumentStart(_) if !self.settings.is_empty() => self.past_first_document = true,
            Event::MappingStart(..) | Event::SequenceStart(..) if self.past_first_document => {
                return Err("give one YAML document");
            }
            Event::MappingStart(_, class) => {
                // A Java class such as a name mapper may be named by its tag alone.
                if class.is_some() && !self.levels.is_empty() {
                    self.record(String::new(), line)?;
                }
                self.levels.push(Level::Map { key: None });
            }
            Event::SequenceStart(..) => self.levels.push(Level::List),
            Event::MappingEnd | Event::SequenceEnd => {
                self.levels.pop();
                self.value(None, line)?;
            }
            Event::Scalar(text, style, anchor, _) => {
                if anchor > 0 {
                    self.anchors.push((anchor, text.to_string()));
                }
                let is_null = style == ScalarStyle::Plain
                    && ["", "~", "null", "Null", "NULL"].contains(&&*text);
                match self.levels.last_mut() {
                    Some(Level::Map { key: key @ None }) => *key = Some(text.into_owned()),
                    _ => self.value((!is_null).then(|| text.into_owned()), line)?,
                }
            }
            Event::Alias(anchor) => {
                let (_, text) = self
                    .anchors
                    .iter()
                    .find(|(id, _)| *id == anchor)
                    .ok_or("an alias must name a single value; write the section out")?;
                self.value(Some(text.clone()), line)?;
            }
            _ => {}
        }
        match (self.levels.len(), self.settings.len().max(self.anchors.len())) {
            (..=MAX_DEPTH, ..=MAX_SETTINGS) => Ok(()),
            _ => Err("past the limits of 16 levels and 2000 settings"),
        }
    }

    fn value(
        &mut self,
        text: Option<String>,
        line: usize,
    ) -> std::result::Result<(), &'static str> {
        text.map_or(Ok(()), |text| self.record(text, line))?;
        if let Some(Level::Map { key }) = self.levels.last_mut() {
            *key = None;
        }
        Ok(())
    }

    fn record(&mut self, text: String, line: usize) -> std::result::Result<(), &'static str> {
        let keys = self.levels.iter().filter_map(|level| match level {
            Level::Map { key } => key.as_deref(),
            Level::List => None,
        });
        let path = keys.collect::<Vec<_>>().join(".");
        if path.len() > MAX_PATH_BYTES {
            return Err("a setting's name is longer than the limit of 256 bytes");
        }
        self.settings.push(Setting {
            path,
            line,
            text,
            listed: matches!(self.levels.last(), Some(Level::List)),
        });
        Ok(())
    }
}
