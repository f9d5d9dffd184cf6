//! Picks the commands around some violations out of any number of them, in fixed memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use lockstorm_checkers::Violation;

use super::StoredCommand;
use crate::setup::{Setup, worker_name};

/// The cited events that get commands. Each gets at most 42.
const MOST_MOMENTS: usize = 256;

/// Under contention most commands are refused attempts, so the rarer kinds get room of their own.
#[derive(Eq, PartialEq)]
enum Selection {
    Worker(String),
    Writes,
    Deletions,
    Dropped,
    Unanswered,
}

impl Selection {
    fn includes(&self, command: &StoredCommand) -> bool {
        match self {
            Self::Worker(worker) => command.worker.as_ref() == Some(worker),
            Self::Writes => command.may_have_written(),
            Self::Deletions => command.has_deleted(),
            Self::Dropped => command.dropped && command.may_have_written(),
            Self::Unanswered => command.answered.is_none(),
        }
    }

    /// How many are kept before a moment, and after it.
    fn room(&self) -> (usize, usize) {
        match self {
            Self::Worker(_) => (12, 4),
            Self::Writes => (12, 8),
            Self::Deletions => (2, 2),
            Self::Dropped | Self::Unanswered => (1, 0),
        }
    }
}

/// Commands by time, and then in the order in which they were offered.
type Kept = BTreeMap<(u64, u64), Rc<StoredCommand>>;

#[derive(Default)]
struct Around {
    before: Kept,
    after: Kept,
}

struct Track {
    selection: Selection,
    moments: BTreeMap<u64, Around>,
}

#[derive(Default)]
pub struct Excerpt {
    tracks: HashMap<String, Vec<Track>>,
    offered: u64,
}

/// The name that Redis sees for a key of the history. A map's entries share their map's.
pub fn name_of(key: &str) -> &str {
    key.split_once('/').filter(|_| key.starts_with('{')).map_or(key, |(object, _)| object)
}

/// The violation of a lock on several keys lists them all.
pub fn names_in(violation: &Violation) -> impl Iterator<Item = &str> {
    violation.key.split(',').map(name_of)
}

impl Excerpt {
    /// If there is no room for all the `violations`, the earlier ones in the list get it.
    pub fn around(violations: &[&Violation], setup: &Setup) -> Self {
        let cited = violations.iter().flat_map(|violation| {
            names_in(violation).flat_map(|name| {
                violation.events.iter().filter_map(move |it| Some((name, it.time?, it.process)))
            })
        });
        let (mut excerpt, mut seen) = (Self::default(), BTreeSet::new());
        for (name, time, process) in cited.filter(|it| seen.insert(*it)).take(MOST_MOMENTS) {
            excerpt.add_moment(name, time, process.map(|it| worker_name(setup.worker_of(it))));
        }
        excerpt
    }

    pub fn add_moment(&mut self, name: &str, time: u64, worker: Option<String>) {
        let tracks = self.tracks.entry(name.to_owned()).or_default();
        let general =
            [Selection::Writes, Selection::Deletions, Selection::Dropped, Selection::Unanswered];
        for selection in general.into_iter().chain(worker.map(Selection::Worker)) {
            match tracks.iter_mut().find(|track| track.selection == selection) {
                Some(track) => _ = track.moments.entry(time).or_default(),
                None => {
                    tracks.push(Track { selection, moments: [(time, Around::default())].into() })
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tracks.is_empty()
    }

    pub fn wants(&self, name: &str) -> bool {
        self.tracks.contains_key(name)
    }

    /// Commands may come in any order.
    pub fn offer(&mut self, command: StoredCommand) {
        self.offered += 1;
        let (place @ (time, _), command) = ((command.time(), self.offered), Rc::new(command));
        for name in &command.keys {
            let tracks = self.tracks.get_mut(name).into_iter().flatten();
            for Track { selection, moments } in tracks.filter(|it| it.selection.includes(&command))
            {
                let (most_before, most_after) = selection.room();
                if let Some((_, Around { before, .. })) = moments.range_mut(time..).next() {
                    before.insert(place, Rc::clone(&command));
                    if before.len() > most_before {
                        before.pop_first();
                    }
                }
                if let Some((_, Around { after, .. })) = moments.range_mut(..time).next_back() {
                    after.insert(place, Rc::clone(&command));
                    if after.len() > most_after {
                        after.pop_last();
                    }
                }
            }
        }
    }

    /// Returns what was kept, in order of time.
    pub fn finish(self) -> Vec<StoredCommand> {
        let moments = self.tracks.into_values().flatten().flat_map(|it| it.moments.into_values());
        let kept = Kept::from_iter(moments.flat_map(|it| it.before.into_iter().chain(it.after)));
        kept.into_values().map(Rc::unwrap_or_clone).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deletion_and_a_lost_reply_outlast_any_number_of_other_commands() {
        let mut excerpt = Excerpt::default();
        excerpt.add_moment("a", 50_000, Some("w1".into()));
        for time in 0..100_000 {
            excerpt.offer(StoredCommand {
                sent: time,
                answered: (time != 9).then_some(time),
                worker: Some(worker_name(time as usize % 4)),
                keys: vec![if time % 3 == 0 { "a" } else { "b" }.into()],
                command: vec![if time == 6 { "del" } else { "EVALSHA" }.into()],
                reply: Some("1".into()),
                ..StoredCommand::default()
            });
        }
        let times = Vec::from_iter(excerpt.finish().iter().map(StoredCommand::time));
        assert!(times.len() <= 42 && times.is_sorted() && times.iter().all(|time| time % 3 == 0));
        assert!([6, 9, 49_998, 50_001].iter().all(|time| times.contains(time)), "{times:?}");
    }
}
