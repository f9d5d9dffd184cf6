//! The faults and roles of a run, read back from the harness's notes.

use std::collections::BTreeMap;

use lockstorm_checkers::{Grant, HarnessNote, Violation};
use lockstorm_protocol::history::{FaultNote, Note, Role, RoleNote};

#[derive(Default)]
pub struct Timeline {
    pub faults: Vec<Span>,
    roles: Vec<(u64, RoleNote)>,
    /// Why a fault did not land, or Redis did not recover.
    pub problems: Vec<String>,
    pub is_void: bool,
    pub has_ended: bool,
    pub last_time: u64,
}

pub struct Span {
    pub note: FaultNote,
    line: u64,
    pub start: u64,
    pub stop: Option<u64>,
}

impl Span {
    pub fn covers(&self, time: u64) -> bool {
        self.start <= time && self.stop.is_none_or(|stop| time < stop)
    }
}

impl Timeline {
    pub fn new(notes: &[HarnessNote]) -> Self {
        let mut timeline =
            Self { last_time: notes.last().map_or(0, |note| note.time), ..Self::default() };
        for HarnessNote { line, time, name, value, .. } in notes {
            match Note::parse(name, value) {
                Some(Note::Start(note)) => {
                    timeline.faults.push(Span { note, line: *line, start: *time, stop: None })
                }
                Some(Note::Stop { .. }) => {
                    if let Some(span) = timeline.faults.last_mut() {
                        span.stop.get_or_insert(*time);
                    }
                }
                Some(Note::Role(note)) => timeline.roles.push((*time, note)),
                Some(Note::End) => timeline.has_ended = true,
                Some(Note::Void { .. }) => timeline.is_void = true,
                Some(
                    Note::NotLanded { reason, .. }
                    | Note::NotHealed { reason }
                    | Note::Residue(Err(reason)),
                ) => {
                    timeline.problems.push(format!("{name}: {reason}"));
                }
                _ => {}
            }
        }
        timeline
    }

    pub fn role_changes(&self) -> impl Iterator<Item = &(u64, RoleNote)> {
        self.roles.iter().filter(|(_, note)| note.was.is_some())
    }

    /// The fault that the checkers name for a violation.
    pub fn fault_of(&self, violation: &Violation) -> Option<&Span> {
        let line = violation.fault.as_ref()?.line;
        self.faults.iter().find(|span| span.line == line)
    }

    /// The latest fault that had begun by `time`.
    pub fn fault_before(&self, time: u64) -> Option<&Span> {
        self.faults.iter().rfind(|span| span.start <= time)
    }

    /// The first promotion among the nodes of `key` from `time` on.
    pub fn promotion_after(&self, key: &str, time: u64) -> Option<(u64, &str)> {
        let mut notes =
            self.roles_of(key).filter(|(_, note)| note.role == Role::Primary && note.was.is_some());
        notes.find(|(noted, _)| *noted >= time).map(|(noted, note)| (*noted, note.node.as_str()))
    }

    /// The primaries of `key` that `worker` could reach while `grant` was being made. A driver
    /// does not say which node answered, but these are the only ones that can have.
    pub fn granting_nodes(&self, key: &str, grant: &Grant, worker: &str) -> Vec<&str> {
        let fault = self.fault_before(grant.invoked).filter(|span| span.covers(grant.granted));
        let cut_off = fault.and_then(|span| span.note.cuts.get(worker));
        let reachable = self
            .roles_of(key)
            .filter(|(_, note)| cut_off.is_none_or(|nodes| !nodes.contains(&note.node)));
        let mut primaries = BTreeMap::new();
        for (time, note) in reachable {
            // Roles are polled, so a promotion can be noted after the new primary's first grant.
            if *time > grant.granted && primaries.values().any(|&is_primary| is_primary) {
                break;
            }
            if note.role == Role::Primary || *time < grant.invoked {
                primaries.insert(note.node.as_str(), note.role == Role::Primary);
            }
        }
        primaries.into_iter().filter_map(|(node, is_primary)| is_primary.then_some(node)).collect()
    }

    fn roles_of(&self, key: &str) -> impl Iterator<Item = &(u64, RoleNote)> {
        // A data object's name has the key as its hash tag.
        let tag = key.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let key = tag.map_or(key, |(tag, _)| tag);
        self.roles.iter().filter(move |(_, note)| note.keys.iter().any(|stored| stored == key))
    }
}
