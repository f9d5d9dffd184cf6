//! TOML whose every key knows its line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use toml::de::{DeTable, DeValue};

const LARGEST_FILE: u64 = 1 << 20;

pub enum Value {
    Switch(bool),
    /// A string or a number.
    Text(String),
    List(Vec<Self>),
    Table(Vec<Item>),
}

pub struct Item {
    /// The key, as the file spells it.
    pub written: String,
    /// The key in lower case, with hyphens for underscores.
    pub key: String,
    pub line: usize,
    pub value: Value,
}

pub fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)?
        .take(LARGEST_FILE + 1)
        .read_to_string(&mut text)
        .context("it must be a TOML file in UTF-8")?;
    ensure!(text.len() as u64 <= LARGEST_FILE, "it is over the limit of 1 MiB; split it");
    Ok(text)
}

pub fn parse(text: &str) -> Result<Vec<Item>> {
    let line_starts = Vec::from_iter(text.match_indices('\n').map(|(offset, _)| offset));
    let line_at = |offset: usize| 1 + line_starts.partition_point(|&end| end < offset);
    let table = DeTable::parse(text).map_err(|error| {
        let line = line_at(error.span().unwrap_or_default().start);
        anyhow!("line {line} is not TOML: {}", error.message())
    })?;
    items(table.into_inner(), false, &line_at)
}

fn items(table: DeTable<'_>, is_env: bool, line_at: &dyn Fn(usize) -> usize) -> Result<Vec<Item>> {
    let (mut items, mut keys) = (Vec::new(), std::collections::HashSet::new());
    for (written, found) in table {
        let (line, written) = (line_at(written.span().start), written.into_inner().into_owned());
        let key = written.to_lowercase().replace('_', "-");
        // The names of variables are not spelt freely.
        ensure!(
            keys.insert(key.clone()) || is_env,
            "line {line}: {key:?} is given twice; remove one"
        );
        let value = value(found.into_inner(), key == "env", line_at)?;
        items.push(Item { written, key, line, value });
    }
    Ok(items)
}

fn value(found: DeValue<'_>, is_env: bool, line_at: &dyn Fn(usize) -> usize) -> Result<Value> {
    Ok(match found {
        DeValue::Boolean(on) => Value::Switch(on),
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Integer(number) => Value::Text(number.to_string()),
        DeValue::Float(number) => Value::Text(number.to_string()),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(list) => Value::List(
            list.into_iter()
                .map(|it| value(it.into_inner(), false, line_at))
                .collect::<Result<_>>()?,
        ),
        DeValue::Table(table) => Value::Table(items(table, is_env, line_at)?),
    })
}

impl Item {
    /// Refuses any `version` but `known`.
    pub fn require_version(&self, known: &str) -> Result<()> {
        ensure!(
            self.text().ok() == Some(known),
            self.error(format_args!("must be {known}, the only one that this Lockstorm knows"))
        );
        Ok(())
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        anyhow!("line {}: {} {cause}", self.line, self.key)
    }

    pub fn unknown<'a>(&self, known: impl IntoIterator<Item = &'a str>) -> Error {
        let likeness = |name: &&str| strsim::jaro_winkler(name, &self.key);
        let nearest =
            known.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
        anyhow!(
            "line {}: {:.80?} is no key here; did you mean {:?}?",
            self.line,
            self.written,
            nearest.unwrap_or_default()
        )
    }

    pub fn text(&self) -> Result<&str> {
        self.text_of(&self.value)
    }

    pub fn text_of<'a>(&self, value: &'a Value) -> Result<&'a str> {
        match value {
            Value::Text(text) => Ok(text.trim()),
            _ => Err(self.error("takes a number, or text in quotes")),
        }
    }

    /// One value stands for a list of one.
    pub fn values(&self) -> Result<&[Value]> {
        match &self.value {
            Value::List(values) if values.is_empty() => {
                Err(self.error("is empty; list something, or leave it out"))
            }
            Value::List(values) => Ok(values),
            value => Ok(std::slice::from_ref(value)),
        }
    }

    pub fn texts(&self) -> Result<Vec<&str>> {
        self.values()?.iter().map(|value| self.text_of(value)).collect()
    }

    pub fn tables(&self) -> Result<Vec<&[Self]>> {
        let advice = || format!("is a table; write [[{}]] on a line of its own", self.key);
        let tables = self.values()?.iter().map(|value| match value {
            Value::Table(items) => Ok(&items[..]),
            _ => Err(self.error(advice())),
        });
        tables.collect()
    }
}
