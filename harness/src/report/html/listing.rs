//! Chooses the operations that a page lists one by one, in fixed memory. The rest are outlined.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use lockstorm_checkers::{Completion, Operation};

use super::clients::Clients;
use super::plot::{COLUMNS, Window};
use crate::judge::Summary;

/// With this many, a page stays under 1 MiB.
const MOST_LISTED: usize = 30_000;
const MOST_OUTLINED_KEYS: usize = 64;
const MOST_OUTLINES: usize = 6000;
const MOST_GAPS: usize = 1000;
/// What is near a violation counts as this much nearer than what is as near a fault.
const PREFERENCE: u64 = 4;

/// The moments that a reader will want to look at, each list in order.
pub(super) struct Landmarks {
    violations: Vec<u64>,
    others: Vec<u64>,
}

impl Landmarks {
    fn of(summary: &Summary, start: u64) -> Self {
        let evidence = summary.properties.values().flat_map(|judged| &judged.finding.evidence);
        let cited = evidence.flat_map(|violation| &violation.events).filter_map(|event| event.time);
        let faults =
            summary.timeline.faults.iter().flat_map(|it| [it.start].into_iter().chain(it.stop));
        let changes = summary.timeline.role_changes().map(|(time, _)| *time);
        let mut lists = [Vec::from_iter(cited), faults.chain(changes).chain([start]).collect()];
        lists.iter_mut().for_each(|list| list.sort_unstable());
        let [violations, others] = lists;
        Self { violations, others }
    }

    pub(super) fn distance(&self, start: u64, end: u64) -> u64 {
        let within = |times: &[u64]| {
            let (before, after) = times.split_at(times.partition_point(|time| *time < start));
            let gaps = [
                before.last().map(|it| start - it),
                after.first().map(|it| it.saturating_sub(end)),
            ];
            gaps.into_iter().flatten().min().unwrap_or(u64::MAX)
        };
        within(&self.violations)
            .min(within(&self.others).saturating_mul(PREFERENCE).saturating_add(1))
    }
}

/// Keeps the items of the lowest rank.
pub(super) struct Shortlist<T> {
    room: usize,
    items: BinaryHeap<Ranked<T>>,
}

struct Ranked<T>(u64, T);

impl<T> Ord for Ranked<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> PartialOrd for Ranked<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Ranked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Ranked<T> {}

impl<T> Shortlist<T> {
    pub(super) fn new(room: usize) -> Self {
        Self { room, items: BinaryHeap::new() }
    }

    /// Returns the item for which there is no room now.
    pub(super) fn offer(&mut self, rank: u64, item: T) -> Option<T> {
        if self.items.len() < self.room {
            self.items.push(Ranked(rank, item));
            return None;
        }
        match self.items.peek_mut().filter(|last| last.0 > rank) {
            Some(mut last) => Some(std::mem::replace(&mut *last, Ranked(rank, item)).1),
            None => Some(item),
        }
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.items.iter().map(|ranked| &ranked.1)
    }
}

#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum What {
    Call(Operation, Completion),
    Hold,
    /// The history ends first.
    UnendedHold,
}

impl What {
    /// Whether it is what the lanes are about: a hold, or an operation on a data object.
    pub(super) fn is_a_bar(self) -> bool {
        !matches!(self, Self::Call(it, _) if !matches!(it, Operation::Read | Operation::Write))
    }
}

pub(super) struct Entry {
    pub(super) what: What,
    pub(super) key: String,
    pub(super) process: u64,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) token: Option<u64>,
}

pub(super) struct Listing {
    window: Window,
    pub(super) landmarks: Landmarks,
    pub(super) listed: Shortlist<Entry>,
    pub(super) total: u64,
    pub(super) outlined_keys: HashMap<String, usize>,
    /// By lane and key, the columns that have a bar which is not listed. Any further keys share one.
    unlisted: BTreeMap<(usize, Option<usize>), Vec<bool>>,
}

impl Listing {
    pub(super) fn new(summary: &Summary, window: Window) -> Self {
        Self {
            window,
            landmarks: Landmarks::of(summary, window.start()),
            listed: Shortlist::new(MOST_LISTED),
            total: 0,
            outlined_keys: HashMap::new(),
            unlisted: BTreeMap::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.listed.iter().len()
    }

    pub(super) fn add(&mut self, entry: Entry, clients: &Clients<'_>) {
        self.total += 1;
        let distance = self.landmarks.distance(entry.start, entry.end);
        // One that is wide enough to be seen in the whole run should be there to be selected.
        let is_long = self.window.column(entry.end) > self.window.column(entry.start) + 8;
        let rank = if is_long { distance / 1000 } else { distance };
        let Some(left_out) = self.listed.offer(rank, entry).filter(|it| it.what.is_a_bar()) else {
            return;
        };
        let next = self.outlined_keys.len();
        let key = match next < MOST_OUTLINED_KEYS {
            true => Some(*self.outlined_keys.entry(left_out.key).or_insert(next)),
            false => self.outlined_keys.get(&left_out.key).copied(),
        };
        let columns = self.unlisted.entry((clients.lane_of(left_out.process), key));
        let (first, last) = (self.window.column(left_out.start), self.window.column(left_out.end));
        columns.or_insert_with(|| vec![false; COLUMNS])[first..=last].fill(true);
    }

    /// The stretches of time in which something may not be listed. Outlines are coarser than these.
    pub(super) fn gaps(&self) -> Vec<(u64, u64)> {
        let Some(&Ranked(reach, _)) =
            self.listed.items.peek().filter(|_| self.total > self.len() as u64)
        else {
            return Vec::new();
        };
        let Landmarks { violations, others } = &self.landmarks;
        let others = others.iter().step_by(others.len().div_ceil(MOST_GAPS).max(1));
        let reaches = violations
            .iter()
            .map(|it| (it, reach))
            .chain(others.map(|it| (it, reach / PREFERENCE)));
        let mut whole = Vec::from_iter(
            reaches.map(|(it, reach)| (it.saturating_sub(reach), it.saturating_add(reach))),
        );
        whole.sort_unstable();
        let (mut gaps, mut from) = (Vec::new(), self.window.start());
        for (start, end) in whole.into_iter().chain([(self.window.end(), 0)]) {
            gaps.extend((from < start).then_some((from, start)));
            from = from.max(end);
        }
        gaps
    }

    /// Each has a lane, a key, and its first and last column. Gaps are closed until they are few enough.
    pub(super) fn outlines(&self) -> Vec<(usize, Option<usize>, usize, usize)> {
        let mut widest_gap = 1;
        loop {
            let mut outlines = Vec::new();
            for (&(lane, key), columns) in &self.unlisted {
                let marked = Vec::from_iter((0..COLUMNS).filter(|&column| columns[column]));
                let stretches = marked.chunk_by(|one, next| next - one <= widest_gap);
                outlines.extend(stretches.map(|it| (lane, key, it[0], it[it.len() - 1])));
            }
            if outlines.len() <= MOST_OUTLINES || widest_gap >= COLUMNS {
                return outlines;
            }
            widest_gap *= 2;
        }
    }
}
