//! What was seen while one schedule was played. Times are on its history's clock.

use std::time::Duration;

use lockstorm_protocol::history::ClientNote;
use lockstorm_protocol::{BUSY, EventType, NOT_OWNER};

use super::schedule::Phase;
use crate::db::{Contents, Entry};

/// The worker that meets the fault, its rival, and a third.
pub const FIRST: usize = 0;
pub const RIVAL: usize = 1;
pub const THIRD: usize = 2;
pub const WORKERS: usize = 3;

const PREFIX: &str = "job";
/// It stands for the lock's name in a key's pattern.
pub const NAME: &str = "NAME";

/// The names of one schedule's locks. No other schedule on these servers uses them.
#[derive(Clone, Default)]
pub struct Names {
    pub lock: String,
    pub other: String,
    pub warm_up: String,
}

#[derive(Clone, Default)]
pub struct Trace {
    pub names: Names,
    pub calls: Vec<Call>,
    /// In the order in which they came.
    pub commands: Vec<Sent>,
    pub notes: Vec<(u64, u64, ClientNote)>,
    /// When the first worker last noted a renewal without a deadline.
    pub bare_renewal: Option<u64>,
    /// What the harness did, as sentences.
    pub remarks: Vec<(u64, String)>,
    /// When the rival of a waiter began to release.
    pub woken: Option<u64>,
    pub sprung: Option<u64>,
    pub symptoms: Vec<(u64, Symptom)>,
    /// The longest that the harness or a worker was kept from the processor.
    pub lag: Duration,
}

/// One operation of a client.
#[derive(Clone)]
pub struct Call {
    pub worker: usize,
    pub process: u64,
    pub phase: Phase,
    pub manner: Manner,
    pub key: String,
    pub invoked: u64,
    pub end: Option<End>,
}

/// How a release is called.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Usual,
    Again,
    Stale,
}

#[derive(Clone)]
pub struct End {
    pub time: u64,
    pub kind: EventType,
    pub error: Option<String>,
    /// The request's id, which names a hold.
    pub id: u64,
    pub valid_until: Option<u64>,
}

/// One command, or one transaction.
#[derive(Clone)]
pub struct Sent {
    pub worker: Option<usize>,
    pub node: usize,
    /// The call that it is a part of. A renewal has none.
    pub call: Option<usize>,
    pub phase: Phase,
    /// In upper case.
    pub name: String,
    /// Its name, or the names in its transaction.
    pub label: String,
    /// Its name, or its script's hash.
    pub shape: String,
    pub words: Vec<String>,
    pub flags: Flags,
    pub is_aimed_at: bool,
    pub arrived: u64,
    /// On one server, commands ran in the order of these times.
    pub ran: Option<u64>,
    pub answered: Option<u64>,
    /// When its client got a reply.
    pub delivered: Option<u64>,
    /// Whether the proxy is done with it.
    pub is_over: bool,
    pub reply: Option<String>,
    pub failed: bool,
    pub changes: Vec<Change>,
}

/// What the server says of a command.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub may_block: bool,
    pub may_write: bool,
    pub runs_while_loading: bool,
    pub subscribes: bool,
}

/// What a command did to one key. A key that expired by itself was not there `before`.
#[derive(Clone)]
pub struct Change {
    pub key: String,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// What went wrong that no history shows.
#[derive(Clone)]
pub enum Symptom {
    /// Nobody holds the lock, yet a rival has been refused `since` then. It has each server's keys.
    Stuck {
        since: u64,
        servers: Vec<Contents>,
    },
    Leak {
        node: usize,
        key: String,
    },
    /// The first client got no lock while a minority of the servers was down.
    NoProgress,
    /// Nor after the fault was over.
    NoRecovery,
    Hung {
        call: usize,
    },
    /// A waiter sent nothing while the lock was free.
    Overslept,
}

impl Names {
    pub fn numbered(number: u64) -> Self {
        let name = |letter| format!("{PREFIX}{number}{letter}");
        Self { lock: name('a'), other: name('b'), warm_up: name('w') }
    }

    pub fn are_in(&self, text: &str) -> bool {
        text.contains(&self.lock) || text.contains(&self.other)
    }

    /// Whether `text` has the name of a lock of another schedule, or of a warm-up.
    pub fn is_foreign(&self, text: &str) -> bool {
        let is_a_name = |rest: &str| {
            let after = rest.trim_start_matches(|it: char| it.is_ascii_digit());
            after.len() < rest.len() && after.starts_with(['a', 'b', 'w'])
        };
        !self.are_in(text) && text.split(PREFIX).skip(1).any(is_a_name)
    }

    /// A key's name as it is in every schedule.
    pub fn pattern(&self, key: &str) -> String {
        key.replace(&self.lock, NAME).replace(&self.other, NAME)
    }

    /// Names a key in a sentence that reads the same for every schedule.
    pub fn describe(&self, key: &str) -> String {
        match self.pattern(key) {
            pattern if pattern == NAME => "the lock's key".to_owned(),
            pattern => format!("the key {}", pattern.replace(NAME, "<lock name>")),
        }
    }
}

impl End {
    pub fn is_ok(&self) -> bool {
        self.kind == EventType::Ok
    }

    pub fn is_busy(&self) -> bool {
        self.kind == EventType::Fail && self.error.as_deref() == Some(BUSY)
    }

    pub fn is_not_owner(&self) -> bool {
        self.kind == EventType::Fail && self.error.as_deref() == Some(NOT_OWNER)
    }
}

impl Call {
    pub fn succeeded(&self) -> Option<u64> {
        self.end.as_ref().filter(|end| end.is_ok()).map(|end| end.time)
    }

    /// When it was granted, if it began a hold.
    pub fn granted(&self) -> Option<u64> {
        self.succeeded().filter(|_| self.phase.acquires())
    }

    pub fn was_refused(&self) -> bool {
        self.end.as_ref().is_some_and(End::is_busy)
    }
}

impl Change {
    pub fn added(&self) -> impl Iterator<Item = (&Vec<u8>, &Vec<u8>)> {
        let members = self.after.iter().flat_map(|after| &after.members);
        members.filter(|(name, _)| {
            !self.before.as_ref().is_some_and(|it| it.members.contains_key(*name))
        })
    }

    pub fn keeps_the_members(&self) -> bool {
        self.before.as_ref().map(|it| &it.members) == self.after.as_ref().map(|it| &it.members)
    }
}

impl Sent {
    /// What a blocking pop takes may be gone before anybody has seen it.
    pub fn wrote(&self) -> bool {
        let popped = self.flags.may_block && self.flags.may_write && !self.failed;
        !self.changes.is_empty() || popped && self.reply.as_ref().is_some_and(|it| it != "nil")
    }

    pub fn added(&self) -> bool {
        self.changes.iter().any(|change| change.added().next().is_some())
    }

    pub fn ran_before(&self, time: u64) -> bool {
        self.ran.is_some_and(|ran| ran < time)
    }

    pub fn ran_after(&self, time: u64) -> bool {
        self.ran.is_some_and(|ran| ran > time)
    }

    pub fn is_by(&self, worker: usize) -> bool {
        self.worker == Some(worker)
    }
}

impl Trace {
    pub fn of_call(&self, call: usize) -> impl DoubleEndedIterator<Item = &Sent> {
        self.commands.iter().filter(move |sent| sent.call == Some(call))
    }

    pub fn of_worker(&self, worker: usize) -> impl DoubleEndedIterator<Item = &Sent> {
        self.commands.iter().filter(move |sent| sent.is_by(worker))
    }

    /// The commands that ran, in that order.
    pub fn as_run(&self) -> Vec<&Sent> {
        let mut commands = Vec::from_iter(self.commands.iter().filter(|it| it.answered.is_some()));
        commands.sort_by_key(|sent| sent.ran);
        commands
    }

    pub fn aimed(&self) -> Option<&Sent> {
        self.commands.iter().find(|sent| sent.is_aimed_at)
    }

    /// When `process` was first noted to have lost its lock, since then.
    pub fn lost(&self, process: u64, since: u64) -> Option<u64> {
        let is_it = |&&(time, own, note): &&(u64, u64, ClientNote)| {
            (own, note) == (process, ClientNote::Lost) && time >= since
        };
        self.notes.iter().find(is_it).map(|note| note.0)
    }

    /// When the hold that this call began was released or given up.
    pub fn end_of_hold(&self, call: usize) -> u64 {
        let Call { process, key, invoked, .. } = &self.calls[call];
        let ends = |it: &&Call| (it.process, it.phase, &it.key) == (*process, Phase::Release, key);
        let release = self.calls[call..].iter().find(ends).map(|it| it.invoked);
        release.into_iter().chain(self.lost(*process, *invoked)).min().unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_of_another_schedules_lock_is_foreign() {
        let names = Names::numbered(1);
        for (text, expected) in [
            ("lock:{job1a}", false),
            ("job1b:queue", false),
            ("job1w", true),
            ("app:job11a", true),
            ("jobs:waiting", false),
            ("job2a job1a", false),
        ] {
            assert_eq!(names.is_foreign(text), expected, "{text}");
        }
    }
}
