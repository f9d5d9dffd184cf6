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

/// `SEEDS` sets how many a seeded test tries.
pub fn seeds(quick: u64) -> u64 {
    std::env::var("SEEDS").map_or(quick, |seeds| seeds.parse().unwrap())
}

/// One invalid history of a register: as EDN lines, an EDN vector, JSON, text, and a log.
pub fn stale_read() -> [String; 5] {
    let events = [
        (0, "invoke", "write", json!(1)),
        (0, "ok", "write", json!(1)),
        (0, "invoke", "cas", json!([1, 2])),
        (0, "ok", "cas", json!([1, 2])),
        (1, "invoke", "read", json!(0)),
        (1, "ok", "read", json!(1)),
    ];
    let lines = |line: &dyn Fn(u64, &str, &str, &Value) -> String| {
        Vec::from_iter(
            events.iter().map(|(process, kind, f, value)| line(*process, kind, f, value)),
        )
    };
    // The times run backwards, as in some real files.
    let edn = lines(&|process, kind, f, value| {
        format!(
            "{{:process {process}, :type :{kind}, :f :{f}, :value {value}, :time {}}}",
            9 - process
        )
    });
    let json = lines(&|process, kind, f, value| {
        json!({"process": process, "type": kind, "f": f, "value": value}).to_string()
    });
    let text = lines(&|process, kind, f, value| format!("{process}\t:{kind}\t:{f}\t{value}\n"));
    [
        format!("{}\n", edn.join("\n")),
        format!("; a comment\n[{}]\n", edn.join("\n ")),
        format!("[\n{}\n]\n", json.join(",\n")),
        text.concat(),
        text.iter().map(|line| format!("INFO  jepsen.util - {line}")).collect(),
    ]
}
