//! The faults and roles of a run, read back from the harness's notes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use lockstorm_checkers::{HarnessNote, Violation};
use lockstorm_protocol::history::{FaultNote, Note, Role, RoleNote};

/// No failover is quicker, so a primary that it replaced has been out of action for this long.
const SHORTEST_FAILOVER: u64 = 500_000_000;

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

    pub fn role_changes_of(&self, key: &str) -> impl Iterator<Item = &(u64, RoleNote)> {
        self.roles_of(key).filter(|(_, note)| note.was.is_some())
    }

    /// The primaries of `key` that `worker` could reach while an acquire was `open`. This is all
    /// that a history without `servers` says of who made the grant.
    pub fn granting_nodes(&self, key: &str, open: &RangeInclusive<u64>, worker: &str) -> Vec<&str> {
        let (invoked, granted) = (*open.start(), *open.end());
        let fault = self.fault_before(granted).filter(|span| span.covers(granted));
        let cut_off =
            fault.filter(|it| it.start <= invoked).and_then(|it| it.note.cuts.get(worker));
        // Such a history names a node that was stopped only in the fault's description.
        let is_stopped = |node: &str| {
            fault.is_some_and(|Span { note, start, .. }| {
                let words = Vec::from_iter(note.description.split([' ', ',']));
                let promotion = self.promotion_after(key, *start);
                words.windows(2).any(|pair| pair == ["froze", node] || pair == ["killed", node])
                    && promotion
                        .is_some_and(|(noted, _)| noted.saturating_sub(SHORTEST_FAILOVER) < granted)
            })
        };
        let reachable = self.roles_of(key).filter(|(_, RoleNote { node, .. })| {
            cut_off.is_none_or(|nodes| !nodes.contains(node)) && !is_stopped(node)
        });
        let mut primaries = BTreeMap::new();
        for (time, note) in reachable {
            // Roles are polled, so a promotion can be noted after the new primary's first grant.
            if *time > granted && primaries.values().any(|&is_primary| is_primary) {
                break;
            }
            if note.role == Role::Primary || *time < invoked {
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

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn a_frozen_primary_is_not_taken_for_the_maker_of_its_successors_grant() {
        let role = |time, node: &str, role, was| {
            (time, RoleNote { node: node.into(), role, was, since: None, keys: vec!["a".into()] })
        };
        let note = FaultNote { description: "froze n1".into(), ..FaultNote::default() };
        let timeline = Timeline {
            faults: vec![Span { note, line: 0, start: SECOND, stop: Some(9 * SECOND) }],
            roles: vec![
                role(0, "n1", Role::Primary, None),
                role(0, "n4", Role::Replica, None),
                role(4 * SECOND, "n4", Role::Primary, Some(Role::Replica)),
            ],
            ..Timeline::default()
        };
        for (time, node) in [(SECOND + 1, "n1"), (4 * SECOND - 1, "n4"), (5 * SECOND, "n4")] {
            assert_eq!(timeline.granting_nodes("a", &(time..=time), "w1"), [node]);
        }
    }
}
