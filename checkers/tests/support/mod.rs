//! A short notation for literal histories.
#![allow(dead_code, clippy::unwrap_used)]

use lockstorm_checkers::{Property, Report, Verdict, check};
use serde_json::{Value, json};

pub const BARE: &str = r#"{"format":"lockstorm-history","version":1}"#;

/// Expands events of the form `time process type f [field=json ...]`, separated by `;`.
/// The key is `a` unless the event names its own.
pub fn history(header: &str, events: &str) -> String {
    let mut text = format!("{header}\n");
    for event in events.split(';').filter(|event| !event.trim().is_empty()) {
        let words: Vec<&str> = event.split_whitespace().collect();
        let value = |word: &str| serde_json::from_str(word).unwrap_or_else(|_| Value::from(word));
        let mut line = json!({"time": value(words[0]), "process": value(words[1]), "type": words[2], "f": words[3]});
        for field in &words[4..] {
            let (name, word) = field.split_once('=').unwrap();
            line[name] = value(word);
        }
        if line.get("key").is_none() && line.get("keys").is_none() {
            line["key"] = "a".into();
        }
        text += &format!("{line}\n");
    }
    text
}

pub fn report(events: &str) -> Report {
    check(history(BARE, events).as_bytes()).unwrap()
}

pub fn verdict(property: Property, events: &str) -> Verdict {
    report(events).properties[&property].verdict
}
