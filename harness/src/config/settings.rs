//! The keys of a file that stand for flags of `lockstorm run`.

use std::path::Path;

use anyhow::Result;

use super::source::{Item, Value};
use crate::run::RunOptions;
use crate::secrets::{redact, redact_option};

/// The campaign itself gives these.
const NO_SETTINGS: [&str; 7] =
    ["seed", "test-count", "out", "folder", "json", "promise", "dry-run"];
/// The key that names an app's file. It stands for `lockstorm app FILE`.
pub const APP: &str = "app";
const NAMES: [&str; 6] = ["nemesis", "lock", "topology", "workload", "backend", "expect"];

/// One setting, with each value that it is to take.
#[derive(Clone)]
pub struct Axis {
    pub key: String,
    pub line: usize,
    pub choices: Vec<Choice>,
}

#[derive(Clone)]
pub struct Choice {
    pub text: String,
    /// The text with no secret in it. It differs from that of the axis's other choices.
    pub shown: String,
    /// Only a secret tells it from an earlier choice, so it is shown with a number.
    pub is_numbered: bool,
    pub flags: Vec<String>,
}

pub fn keys() -> impl Iterator<Item = &'static str> {
    let flags = RunOptions::flags().filter_map(|flag| flag.get_long());
    flags.filter(|key| !NO_SETTINGS.contains(key)).chain([APP])
}

impl Axis {
    /// `others` are the keys that could stand there besides. Files are found from `home`.
    pub fn read(item: &Item, others: &[&'static str], home: &Path) -> Result<Self> {
        if !keys().any(|key| key == item.key) {
            return Err(item.unknown(keys().chain(others.iter().copied())));
        }
        let mut choices: Vec<Choice> = Vec::new();
        for value in item.values()? {
            let mut choice = choice(item, value, home)?;
            if choices.iter().any(|earlier| earlier.text == choice.text) {
                return Err(item.error(format_args!("lists {:?} twice; remove one", choice.shown)));
            }
            if choices.iter().any(|earlier| earlier.shown == choice.shown) {
                choice.shown += &format!(" ({})", choices.len() + 1);
                choice.is_numbered = true;
            }
            choices.push(choice);
            if choices.len() > 1000 {
                return Err(item.error("lists over 1000 values; split the campaign"));
            }
        }
        Ok(Self { key: item.key.clone(), line: item.line, choices })
    }
}

pub fn choice(item: &Item, value: &Value, home: &Path) -> Result<Choice> {
    let key = item.key.as_str();
    let is_switch = RunOptions::flags()
        .any(|flag| flag.get_long() == Some(key) && !flag.get_action().takes_values());
    let text = match (key, value) {
        (_, Value::Switch(on)) if is_switch => {
            let flags = Vec::from_iter(on.then(|| format!("--{key}")));
            return Ok(Choice::new(on.to_string(), on.to_string(), flags));
        }
        _ if is_switch => return Err(item.error("takes true or false, with no quotes")),
        ("driver-option", Value::Table(options)) => {
            let pair = |option: &Item| Ok(format!("{}={}", option.written, option.text()?));
            let pairs: Vec<String> = options.iter().map(pair).collect::<Result<_>>()?;
            let flags = pairs.iter().map(|pair| format!("--{key}={pair}")).collect();
            let shown = Vec::from_iter(pairs.iter().map(|pair| shown_option(pair))).join(" ");
            return Ok(Choice::new(pairs.join(" "), shown, flags));
        }
        ("driver", Value::List(drivers)) => {
            let names: Vec<_> = drivers.iter().map(|it| item.text_of(it)).collect::<Result<_>>()?;
            let flags = names.iter().map(|name| format!("--{key}={name}")).collect();
            let shown = Vec::from_iter(names.iter().map(|name| redact(name))).join(" + ");
            return Ok(Choice::new(names.join(" + "), shown, flags));
        }
        ("nemesis", Value::List(faults)) => {
            faults.iter().map(|fault| item.text_of(fault)).collect::<Result<Vec<_>>>()?.join(",")
        }
        _ => item.text_of(value)?.to_owned(),
    };
    let text = if NAMES.contains(&key) { text.to_lowercase().replace(' ', "") } else { text };
    let flags = match key {
        // Lockstorm's own locks, or the usual settings, beside others in one list.
        "driver" | "redis-conf" | "sentinel-conf" if text.is_empty() => Vec::new(),
        "redis-conf" | "sentinel-conf" | "redis-bin"
            if key != "redis-bin" || text.contains('/') =>
        {
            vec![format!("--{key}={}", home.join(&text).display())]
        }
        APP => vec![Path::new(".").join(home).join(&text).display().to_string()],
        _ => vec![format!("--{key}={text}")],
    };
    let shown = match key {
        "driver" => redact(&text),
        "driver-option" => shown_option(&text),
        _ => text.clone(),
    };
    Ok(Choice::new(text, shown, flags))
}

fn shown_option(pair: &str) -> String {
    match pair.split_once('=') {
        Some((name, value)) => format!("{name}={}", redact_option(name, value)),
        None => redact(pair),
    }
}

impl Choice {
    fn new(text: String, shown: String, flags: Vec<String>) -> Self {
        Self { text, shown, is_numbered: false, flags }
    }
}
