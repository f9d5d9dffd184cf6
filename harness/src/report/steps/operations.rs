//! Reads from a history the operations that some violations' steps may need.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::BufRead;
use std::path::Path;

use anyhow::Result;
use lockstorm_checkers::Violation;
use lockstorm_protocol::EventType;
use lockstorm_protocol::history::{Event, Process};

use crate::judge::open_history;
use crate::setup::{Setup, worker_name};
use crate::store::{StoredCommand, name_of, names_in};

/// Beyond this, only the operations that a violation cites are kept.
const MOST_BYSTANDERS: usize = 50_000;

#[derive(Clone)]
pub(super) struct Operation {
    pub(super) process: u64,
    pub(super) worker: String,
    pub(super) f: String,
    pub(super) names: Vec<String>,
    /// The lines and times of its invocation and its completion, which may never come.
    pub(super) lines: [u64; 2],
    pub(super) invoked: u64,
    pub(super) completed: u64,
    pub(super) is_ok: bool,
    /// This is known only for the processes that a violation cites.
    pub(super) is_a_reentry: bool,
    pub(super) tokens: Vec<u64>,
    pub(super) servers: Option<Vec<String>>,
}

impl Operation {
    pub(super) fn is_a_grant(&self) -> bool {
        self.is_ok && self.f == "acquire"
    }

    pub(super) fn is_a_release(&self) -> bool {
        self.is_ok && self.f == "release"
    }

    /// Whether `command` can have been sent for it. The wire does not know a worker's clients apart.
    pub(super) fn covers(&self, command: &StoredCommand) -> bool {
        self.invoked <= command.sent
            && command.sent <= self.completed
            && command.worker.as_ref() == Some(&self.worker)
            && command.keys.iter().any(|key| self.names.contains(key))
    }
}

#[derive(Default)]
struct Hold {
    /// The outermost acquire.
    grant: Option<Operation>,
    depth: u32,
}

struct Gatherer<'a> {
    cited_lines: HashSet<u64>,
    /// The times at which each worker sent a stored command.
    sendings: HashMap<&'a str, BTreeSet<u64>>,
    /// The overlaps in which no other client has yet been seen to release the lock.
    overlaps: Vec<&'a Violation>,
    /// Each cited process's latest hold, which a later note may refer to.
    holds: HashMap<u64, Hold>,
    kept: Vec<Operation>,
}

/// Returns them in order of invocation.
pub(super) fn read(
    history: &Path,
    violations: &[&Violation],
    commands: &[StoredCommand],
    setup: &Setup,
) -> Result<Vec<Operation>> {
    let cited = || violations.iter().flat_map(|violation| &violation.events);
    let names = HashSet::<&str>::from_iter(violations.iter().flat_map(|it| names_in(it)));
    let last_line = cited().map(|event| event.line).max().unwrap_or(0);
    let mut gatherer = Gatherer {
        cited_lines: cited().map(|event| event.line).collect(),
        sendings: HashMap::new(),
        overlaps: violations.iter().copied().filter(|it| it.overlap.is_some()).collect(),
        holds: cited().filter_map(|event| Some((event.process?, Hold::default()))).collect(),
        kept: Vec::new(),
    };
    for (worker, sent) in commands.iter().filter_map(|it| Some((it.worker.as_ref()?, it.sent))) {
        gatherer.sendings.entry(worker).or_default().insert(sent);
    }

    let mut open = HashMap::<u64, Operation>::new();
    for (line, text) in (1..).zip(open_history(history)?.split(b'\n')) {
        if line > last_line && open.is_empty() {
            break;
        }
        let text = text?;
        let Ok(event @ Event { process: Process::Client(process), .. }) =
            serde_json::from_slice(&text)
        else {
            continue;
        };
        match EventType::parse(&event.kind) {
            Some(EventType::Invoke) if line <= last_line => {
                let keys = event.key.iter().chain(event.keys.iter().flatten());
                let own = keys.map(|key| name_of(&key.0)).filter(|name| names.contains(name));
                let names = Vec::from_iter(own.map(str::to_owned));
                if !names.is_empty() {
                    open.insert(process, invoked(&event, (process, line), names, setup));
                }
            }
            Some(EventType::Note) => gatherer.see_note(process, line),
            Some(EventType::Invoke) | None => {}
            Some(kind) => {
                let Some(operation) = open.remove(&process) else { continue };
                let tokens = event.tokens.into_iter().flatten().chain([event.token]).flatten();
                gatherer.consider(Operation {
                    lines: [operation.lines[0], line],
                    completed: event.time,
                    is_ok: kind == EventType::Ok,
                    tokens: tokens.collect(),
                    servers: event.servers.map(|it| it.into_iter().map(String::from).collect()),
                    ..operation
                });
            }
        }
    }
    open.into_values().for_each(|operation| gatherer.consider(operation));
    gatherer.kept.sort_by_key(|operation| operation.lines);
    gatherer.kept.dedup_by_key(|operation| operation.lines);
    Ok(gatherer.kept)
}

fn invoked(
    event: &Event<'_>,
    (process, line): (u64, u64),
    names: Vec<String>,
    setup: &Setup,
) -> Operation {
    Operation {
        process,
        worker: worker_name(setup.worker_of(process)),
        f: event.f.to_lowercase(),
        names,
        lines: [line, u64::MAX],
        invoked: event.time,
        completed: u64::MAX,
        is_ok: false,
        is_a_reentry: false,
        tokens: Vec::new(),
        servers: None,
    }
}

impl Hold {
    fn follow(&mut self, operation: &mut Operation) {
        if operation.is_a_grant() {
            let is_of_this_lock = self.grant.as_ref().is_some_and(|it| it.names == operation.names);
            operation.is_a_reentry = self.depth > 0 && is_of_this_lock;
            if !operation.is_a_reentry {
                *self = Self { grant: Some(operation.clone()), depth: 0 };
            }
            self.depth += 1;
        } else if operation.f == "release" {
            self.depth = self.depth.saturating_sub(1);
        }
    }
}

impl Gatherer<'_> {
    fn see_note(&mut self, process: u64, line: u64) {
        if self.cited_lines.contains(&line) {
            self.kept.extend(self.holds.get(&process).and_then(|hold| hold.grant.clone()));
        }
    }

    fn consider(&mut self, mut operation: Operation) {
        let Operation { process, invoked, completed, .. } = operation;
        self.holds.entry(process).and_modify(|hold| hold.follow(&mut operation));
        let before = self.overlaps.len();
        self.overlaps.retain(|violation| !intrudes(&operation, violation));
        let is_needed = self.overlaps.len() < before
            || operation.lines.iter().any(|line| self.cited_lines.contains(line));
        let sendings = self.sendings.get(&*operation.worker);
        let may_have_sent = sendings
            .and_then(|times| times.range(invoked..).next())
            .is_some_and(|sent| *sent <= completed);
        if is_needed || may_have_sent && self.kept.len() < MOST_BYSTANDERS {
            self.kept.push(operation);
        }
    }
}

/// Whether this is a third client's release, between the grants of two holders.
pub(super) fn intrudes(operation: &Operation, violation: &Violation) -> bool {
    violation.earlier.zip(violation.later).is_some_and(|(earlier, later)| {
        operation.is_a_release()
            && operation.process != earlier.process
            && (earlier.granted..later.granted).contains(&operation.invoked)
            && names_in(violation).any(|name| operation.names.iter().any(|own| own == name))
    })
}

#[cfg(test)]
mod tests {
    use lockstorm_checkers::Property;

    use super::*;
    use crate::setup::{Lock, Topology};

    #[test]
    fn a_write_after_a_reentry_belongs_to_the_outermost_acquire() {
        let acquire = |process| [(process, "invoke", "acquire"), (process, "ok", "acquire")];
        let note = |process, f| [(process, "note", f)];
        let events = [
            &acquire(1)[..],
            &note(1, "read"),
            &note(1, "lost"),
            &acquire(2),
            &note(2, "read"),
            &acquire(2),
            &note(2, "write"),
            &note(1, "write"),
        ];
        let lines = (1..).zip(events.concat()).map(|(time, (process, kind, f))| {
            let event = serde_json::json!({"time": time, "process": process, "type": kind, "f": f, "key": "a"});
            format!("{event}\n")
        });
        let header = r#"{"format":"lockstorm-history","version":1,"capabilities":["reentrant"]}"#;
        let text = format!("{header}\n{}", String::from_iter(lines));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();

        let report = lockstorm_checkers::check(text.as_bytes()).unwrap();
        let violation = &report.properties[&Property::LostUpdates].evidence[0];
        let setup = Setup::new(Lock::REENTRANT, Topology::Standalone);
        let kept = read(file.path(), &[violation], &[], &setup).unwrap();
        let grants = Vec::from_iter(kept.iter().map(|it| (it.process, it.lines)));
        assert_eq!(grants, [(1, [2, 3]), (2, [6, 7])]);
    }
}
