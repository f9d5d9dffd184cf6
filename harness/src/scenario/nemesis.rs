//! The kinds of fault, and the names that select them.

use clap::ValueEnum;
use clap::builder::PossibleValue;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Nemesis {
    /// Cut links between any nodes and workers, one way or both
    Partition,
    /// Cut only workers off
    PartitionClient,
    /// Reset clients' connections
    Reset,
    /// Delay clients' traffic or replication, by up to more than a lease
    Latency,
    /// Freeze a worker that holds a lock
    PauseClient,
    /// Freeze a server
    PauseServer,
    /// Kill a worker that holds a lock
    KillHolder,
    /// Kill a worker that waits for a lock
    KillWaiter,
    /// Kill a server, and restart it at once with no data
    KillServerEmpty,
    /// Kill a server, and restart it at once from its append-only file
    KillServerAof,
    /// Kill a server, and restart it with no data after more than a lease
    KillServerDelayed,
    /// Order a failover (sentinel and cluster only)
    Failover,
    /// Make a server's wall clock jump
    ClockServer,
    /// Make a worker's wall clock jump
    ClockClient,
    /// Let a command run, and never answer it
    DropReply,
    /// Hold a subscription back
    DelaySubscribe,
    /// Cancel acquires under way
    Cancel,
    /// Empty the servers' script caches
    ScriptFlush,
    /// Have Redis evict keys that have a lease
    Evict,
    /// Have Redis evict any key, token counters too
    EvictAllkeys,
}

/// What one word of `--nemesis` asks for.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Selection {
    One(Nemesis),
    Group(&'static Group),
    /// Those that apply.
    All,
}

#[derive(Eq, PartialEq)]
pub struct Group {
    name: &'static str,
    help: &'static str,
    members: &'static [Nemesis],
}

static GROUPS: [Group; 6] = {
    use Nemesis::*;
    [
        Group { name: "none", help: "No fault", members: &[] },
        Group { name: "pause", help: "Both pauses", members: &[PauseClient, PauseServer] },
        Group {
            name: "kill",
            help: "Every kill",
            members: &[KillHolder, KillWaiter, KillServerEmpty, KillServerAof, KillServerDelayed],
        },
        Group {
            name: "kill-client",
            help: "Both kills of a worker",
            members: &[KillHolder, KillWaiter],
        },
        Group {
            name: "kill-server",
            help: "Every kill of a server",
            members: &[KillServerEmpty, KillServerAof, KillServerDelayed],
        },
        Group { name: "clock", help: "Both clocks", members: &[ClockServer, ClockClient] },
    ]
};

impl Nemesis {
    pub fn restarts_a_server(self) -> bool {
        matches!(self, Self::KillServerEmpty | Self::KillServerAof | Self::KillServerDelayed)
    }

    /// Whether it can keep a live holder from renewing for as long as a lease.
    pub fn can_outlast_a_lease(self) -> bool {
        use Nemesis::*;
        !matches!(self, Reset | KillHolder | KillWaiter | DelaySubscribe | Cancel | ScriptFlush)
    }

    /// Where there are replicas.
    pub fn can_cause_failover(self) -> bool {
        self.restarts_a_server()
            || matches!(self, Self::Partition | Self::PauseServer | Self::Failover)
    }
}

impl Selection {
    /// `all` holds those that apply.
    pub fn nemeses(self, all: &[Nemesis]) -> Vec<Nemesis> {
        match self {
            Self::One(nemesis) => vec![nemesis],
            Self::Group(group) => group.members.to_vec(),
            Self::All => all.to_vec(),
        }
    }
}

impl ValueEnum for Selection {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: std::sync::LazyLock<Vec<Selection>> = std::sync::LazyLock::new(|| {
            let mut groups = GROUPS.iter().map(Selection::Group);
            let none = groups.next();
            let single = Nemesis::value_variants().iter().copied().map(Selection::One);
            none.into_iter().chain(single).chain(groups).chain([Selection::All]).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::One(nemesis) => nemesis.to_possible_value(),
            Self::Group(group) => Some(PossibleValue::new(group.name).help(group.help)),
            Self::All => Some(PossibleValue::new("all").help("Every fault that applies")),
        }
    }
}
