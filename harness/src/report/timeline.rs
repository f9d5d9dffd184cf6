//! The faults and roles of a run, read back from the harness's notes.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstorm_checkers::{Grant, HarnessNote};
use serde::Deserialize;

use crate::store::{FaultNote, Role, RoleNote};

#[derive(Default)]
pub struct Timeline {
    pub faults: Vec<Span>,
    roles: Vec<(u64, RoleNote)>,
    /// Why a fault did not land, or Redis did not recover.
    pub mishaps: Vec<String>,
    pub longest_stall: Duration,
    pub is_void: bool,
    pub has_ended: bool,
    pub last_time: u64,
}

pub struct Span {
    pub note: FaultNote,
    pub start: u64,
    pub stop: Option<u64>,
}

impl Span {
    pub fn covers(&self, time: u64) -> bool {
        self.start <= time && self.stop.is_none_or(|stop| time < stop)
    }
}

impl Timeline {
    /// Passes over notes in a form that this harness did not write.
    pub fn new(notes: &[HarnessNote]) -> Self {
        let mut timeline =
            Self { last_time: notes.last().map_or(0, |note| note.time), ..Self::default() };
        for HarnessNote { time, name, value, .. } in notes {
            if name.starts_with("start-") {
                timeline.faults.extend(FaultNote::deserialize(value).map(|note| Span {
                    note,
                    start: *time,
                    stop: None,
                }));
            } else if let (true, Some(span)) =
                (name.starts_with("stop-"), timeline.faults.last_mut())
            {
                span.stop.get_or_insert(*time);
            } else if name == "role" {
                timeline.roles.extend(RoleNote::deserialize(value).map(|note| (*time, note)));
            } else if name == "end" {
                timeline.has_ended = true;
            } else if name == "void" {
                timeline.is_void = true;
            } else if name == "stall" {
                let stall = Duration::from_nanos(value["duration"].as_u64().unwrap_or(0));
                timeline.longest_stall = timeline.longest_stall.max(stall);
            } else if let Some(reason) = value["reason"].as_str() {
                timeline.mishaps.push(format!("{name}: {reason}"));
            }
        }
        timeline
    }

    pub fn role_changes(&self) -> impl Iterator<Item = &(u64, RoleNote)> {
        self.roles.iter().filter(|(_, note)| note.was.is_some())
    }

    pub fn first_role_change(&self) -> Option<&str> {
        self.role_changes().next().map(|(_, note)| note.node.as_str())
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
