//! The JSON that `timeline.js` draws from. Its fields are described there.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use lockstorm_checkers::Completion;
use serde::Serialize;
use serde_json::{Value, json};

use super::commands::Commands;
use crate::judge::Summary;
use crate::report::html::listing::{Entry, What};
use crate::report::html::plot::{COLUMNS, Window};
use crate::report::html::series::{CloseUp, Series};
use crate::report::steps::Change;
use crate::store::{StoredCommand, name_of};
use crate::text::{moment, plain};

const MOST_STRETCHES: usize = 1000;
/// JavaScript's numbers are exact up to this.
const LARGEST_NUMBER: u64 = 1 << 53;

#[derive(Serialize)]
pub(super) struct Data {
    origin: f64,
    unit: u64,
    end: u64,
    lanes: Vec<String>,
    processes: Vec<Value>,
    keys: Vec<Value>,
    kinds: Vec<Value>,
    operations: Vec<Vec<Value>>,
    outlines: Vec<Value>,
    gaps: Vec<[u64; 2]>,
    faults: Vec<Value>,
    roles: Vec<Value>,
    violations: Vec<Value>,
    commands: Vec<Value>,
    scripts: Vec<String>,
    no_commands: String,
}

/// Numbers things in order of appearance, so that each is written once.
struct Table<T> {
    items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T: Copy + Eq + Hash> Table<T> {
    fn new() -> Self {
        Self { items: Vec::new(), numbers: HashMap::new() }
    }

    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        })
    }

    fn map<U>(&self, describe: impl FnMut(T) -> U) -> Vec<U> {
        self.items.iter().copied().map(describe).collect()
    }
}

/// The page counts from the start of the window, and in microseconds unless the history is very short.
#[derive(Clone, Copy)]
struct Clock {
    window: Window,
    unit: u64,
}

impl Clock {
    fn time(self, nanos: u64) -> u64 {
        (nanos.clamp(self.window.start(), self.window.end()) - self.window.start()) / self.unit
    }

    fn stretch(self, start: u64, end: u64, name: &str, description: &str) -> Value {
        let (name, description) = (short(name, 80), short(description, 300));
        json!({"start": self.time(start), "end": self.time(end), "name": name, "description": description})
    }
}

impl Data {
    pub(super) fn new(series: &Series<'_>, summary: &Summary) -> Self {
        let Series { window, clients, listing, close_ups, .. } = series;
        let clock = Clock { window: *window, unit: if window.seconds() < 0.1 { 1 } else { 1000 } };
        let end = clock.time(window.end()).max(1);
        let commands = Commands::of(summary, &listing.landmarks);
        let (mut processes, mut keys, mut kinds) = (Table::new(), Table::new(), Table::new());
        let (mut objects, mut scripts) = (Table::new(), Table::new());

        // These come first, so that they keep the numbers that the outlines have for them.
        let mut outlined = Vec::from_iter(&listing.outlined_keys);
        outlined.sort_by_key(|(_, number)| **number);
        outlined.into_iter().for_each(|(key, _)| _ = keys.number(key.as_str()));
        let outlines = listing.outlines().into_iter().map(|(lane, key, first, last)| {
            let [start, end] =
                [first, last + 1].map(|it| (end as f64 * it as f64 / COLUMNS as f64) as u64);
            json!([lane, key.map_or(-1, |key| key as i64), start, end])
        });

        let cited = cited_holds(close_ups);
        let mut entries = Vec::from_iter(listing.listed.iter());
        entries.sort_by_key(|it| (it.start, it.end, it.process, it.what, &it.key));
        let mut previous = 0;
        let operations = Vec::from_iter(entries.into_iter().map(|entry| {
            let Entry { what, key, process, start, end, token } = entry;
            let is_cited = what.is_a_bar() && cited.contains(&(key.as_str(), *process, *start));
            let (start, end) = (clock.time(*start), clock.time(*end));
            let times = [start - std::mem::replace(&mut previous, start), end - start];
            let numbers =
                [processes.number(*process), keys.number(key), kinds.number((*what, is_cited))];
            let token =
                token.map(|it| if it < LARGEST_NUMBER { json!(it) } else { json!(it.to_string()) });
            times
                .map(Value::from)
                .into_iter()
                .chain(numbers.map(Value::from))
                .chain(token)
                .collect()
        }));

        let rows = commands
            .list
            .iter()
            .map(|it| command(it, &commands, clock, &mut objects, &mut scripts));
        let rows = rows.collect();
        Self {
            origin: window.start() as f64 / 1e9,
            unit: clock.unit,
            end,
            lanes: (0..clients.lanes()).map(|lane| clients.lane_name(lane)).collect(),
            processes: processes.map(|it| {
                json!({"name": clients.name(it), "lane": clients.lane_of(it), "worker": clients.worker(it)})
            }),
            keys: keys.map(|key| {
                let (object, is_outlined) = (objects.number(name_of(key)), listing.outlined_keys.contains_key(key));
                json!({"name": short(key, 200), "object": object, "is_outlined": is_outlined})
            }),
            kinds: kinds.map(kind),
            operations,
            outlines: outlines.collect(),
            gaps: listing.gaps().into_iter().map(|(start, end)| [clock.time(start), clock.time(end)]).collect(),
            faults: faults(summary, clock),
            roles: roles(summary, clock),
            violations: violations(close_ups, &keys, clock),
            commands: rows,
            scripts: scripts.map(|hash| {
                let lines = Vec::from_iter(commands.scripts[hash].lines().map(|it| plain(&it.replace('\t', "  "))));
                format!("-- {}\n{}", plain(hash), lines.join("\n"))
            }),
            no_commands: commands.why_none.clone(),
        }
    }
}

fn short(text: &str, letters: usize) -> String {
    let is_cut = text.chars().nth(letters).is_some();
    plain(&format!("{text:.letters$}{}", if is_cut { "..." } else { "" }))
}

/// Each is a key, a process and the time of its grant.
fn cited_holds<'a>(close_ups: &[CloseUp<'a>]) -> HashSet<(&'a str, u64, u64)> {
    let holds = close_ups.iter().flat_map(|CloseUp { violation, .. }| {
        let grants = violation.earlier.into_iter().chain(violation.later);
        grants.map(|grant| (violation.key.as_str(), grant.process, grant.granted))
    });
    holds.collect()
}

fn kind((what, is_cited): (What, bool)) -> Value {
    let thick = if is_cited { "cited" } else { "held" };
    let (name, style) = match what {
        What::Hold => ("hold".to_owned(), thick),
        What::UnendedHold => ("hold that the history does not end".to_owned(), thick),
        What::Call(operation, Completion::Ok) => {
            (operation.to_string(), if what.is_a_bar() { thick } else { "ok" })
        }
        What::Call(operation, Completion::Fail) => (format!("{operation}, refused"), "fail"),
        What::Call(operation, _) => (format!("{operation}, with no known outcome"), "info"),
    };
    json!({"name": name, "style": style})
}

fn faults(summary: &Summary, clock: Clock) -> Vec<Value> {
    let spans = &summary.timeline.faults;
    let stretches = spans.iter().step_by(spans.len().div_ceil(MOST_STRETCHES).max(1)).map(|span| {
        let description = format!("The {} that {}", span.note.fault, span.note.description);
        clock.stretch(span.start, span.stop.unwrap_or(u64::MAX), &span.note.fault, &description)
    });
    stretches.collect()
}

fn roles(summary: &Summary, clock: Clock) -> Vec<Value> {
    let changes = summary.timeline.role_changes().take(MOST_STRETCHES).map(Change::noted);
    let stretches = changes.map(|change| {
        let name = format!("{} {}", change.node, change.verb());
        clock.stretch(change.after.unwrap_or(change.by), change.by, &name, &change.sentence())
    });
    stretches.collect()
}

fn violations(close_ups: &[CloseUp<'_>], keys: &Table<&str>, clock: Clock) -> Vec<Value> {
    let violations = close_ups.iter().map(|CloseUp { violation, window, .. }| {
        let time = violation.time.unwrap_or(window.start());
        let name = format!("{} at {}, key {:?}", violation.kind, moment(time), violation.key);
        let mut stretch = clock.stretch(window.start(), window.end(), &name, &violation.id);
        stretch["time"] = clock.time(time).into();
        // One that is about several keys is shown with all.
        stretch["key"] =
            keys.numbers.get(violation.key.as_str()).map_or(-1, |it| *it as i64).into();
        stretch
    });
    violations.collect()
}

fn command<'a>(
    command: &'a StoredCommand,
    all: &'a Commands,
    clock: Clock,
    objects: &mut Table<&'a str>,
    scripts: &mut Table<&'a str>,
) -> Value {
    let quoted = |word: &String| match word.is_empty() || word.contains(char::is_whitespace) {
        true => format!("{word:?}"),
        false => word.clone(),
    };
    let text = Vec::from_iter(command.command.iter().map(quoted)).join(" ");
    let reply = command.reply.as_deref().unwrap_or("no reply");
    let mut row = json!({
        "sent": clock.time(command.sent),
        "worker": command.worker,
        "node": short(&command.node, 40),
        "objects": Vec::from_iter(command.keys.iter().map(|key| objects.number(key))),
        "text": short(&text, 400),
        "reply": short(reply, 200) + if command.dropped { " (dropped)" } else { "" },
    });
    let hash = command.command.get(1).filter(|_| command.calls_a_script());
    if let Some((hash, _)) = hash.and_then(|it| all.scripts.get_key_value(&it.to_ascii_lowercase()))
    {
        row["script"] = scripts.number(hash).into();
    }
    row
}
