//! A schedule: what the clients do, and which fault meets which command. It names no time.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::setup::Layout;
use crate::text::{Name, listing, plain};

/// A part of a lock's life.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// An acquire of a free lock, which may wait.
    Acquire,
    /// The same, as a single try.
    Try,
    /// An acquire, while a rival holds the lock.
    Wait,
    /// That acquire, once the rival has released.
    Wake,
    Reenter,
    InnerRelease,
    Renew,
    Extend,
    Release,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "schedule", rename_all = "kebab-case")]
pub enum Schedule {
    Quiet {
        phase: Phase,
    },
    /// A rival tries for as long as one client holds the lock. A lock that compares times may go
    /// wrong only in a part of each second, so the hold begins at this millisecond of one.
    Hold {
        start_ms: u32,
    },
    /// A holder's lease ends, a rival takes the lock, and then the old holder releases.
    LateRelease,
    /// A holder's lease ends, its worker takes the lock anew, and then the old holder releases.
    StaleHandle {
        same_process: bool,
    },
    Fault {
        at: Point,
        #[serde(flatten)]
        fault: Fault,
    },
}

/// One of the commands of the first client.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Point {
    pub phase: Phase,
    pub command: String,
    /// Which of the phase's commands of that name it is on its server, from 1.
    pub nth: usize,
    /// The servers on which it meets the fault, from 0.
    pub servers: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "fault", rename_all = "kebab-case")]
pub enum Fault {
    Kill,
    Delay {
        rival_leaves: bool,
    },
    Interleave,
    Reset,
    DropReply,
    LateReply,
    /// One that `lasts` meets the later commands too, until it has had its effect.
    Error {
        code: Code,
        lasts: bool,
    },
    Cancel,
    ServerDown {
        silent: bool,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Code {
    NoScript,
    ReadOnly,
    Loading,
}

impl Phase {
    pub fn operation(self) -> &'static str {
        match self {
            Self::Acquire | Self::Try | Self::Wait | Self::Wake => "acquire",
            Self::Reenter => "reenter",
            Self::Renew => "renew",
            Self::Extend => "extend",
            Self::InnerRelease | Self::Release => "release",
        }
    }

    pub fn acquires(self) -> bool {
        self <= Self::Wake
    }

    pub fn waits(self) -> bool {
        matches!(self, Self::Wait | Self::Wake)
    }

    /// The phase whose quiet schedule shows this one.
    pub fn watched_in(self) -> Self {
        if self.waits() { Self::Wait } else { self }
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::InnerRelease | Self::Release)
    }

    pub fn prolongs(self) -> bool {
        matches!(self, Self::Renew | Self::Extend)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Acquire => "an acquire",
            Self::Try => "a single try",
            Self::Wait => "a wait",
            Self::Wake => "a waiter's wake-up",
            Self::Reenter => "a reentry",
            Self::InnerRelease => "an inner release",
            Self::Renew => "a renewal",
            Self::Extend => "an extend",
            Self::Release => "a release",
        }
    }
}

impl Code {
    /// The error as Redis words it, since clients match on the text.
    pub fn reply(self) -> &'static str {
        match self {
            Self::NoScript => "NOSCRIPT No matching script. Please use EVAL.",
            Self::ReadOnly => "READONLY You can't write against a read only replica.",
            Self::Loading => "LOADING Redis is loading the dataset in memory",
        }
    }
}

impl Fault {
    pub fn name(self) -> String {
        let fields = serde_json::to_value(self).unwrap_or_default();
        fields["fault"].as_str().unwrap_or_default().to_owned()
    }
}

/// A client may send a script's text one time and its hash the next.
pub fn family(command: &str) -> &str {
    match command {
        "EVAL" => "EVALSHA",
        "EVAL_RO" => "EVALSHA_RO",
        other => other,
    }
}

impl Schedule {
    pub fn aim(&self) -> Option<(&Point, Fault)> {
        if let Self::Fault { at, fault } = self { Some((at, *fault)) } else { None }
    }

    pub fn fault_name(&self) -> String {
        self.aim().map_or("none".to_owned(), |(_, fault)| fault.name())
    }

    /// A stored one may have been edited.
    pub fn validate(&self, servers: usize) -> Result<()> {
        match self {
            Self::Hold { start_ms } => ensure!(*start_ms < 1000, "`start_ms` must be below 1000"),
            Self::Fault { at, .. } => {
                ensure!(at.nth > 0, "`nth` counts from 1");
                ensure!(
                    !at.servers.is_empty() && at.servers.iter().all(|&it| it < servers),
                    "`servers` must list some of the servers 0 to {}",
                    servers - 1
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// No two schedules of one exploration have the same.
    pub fn title(&self, layout: Layout) -> String {
        match self {
            Self::Quiet { phase } => format!("{}, with no fault", phase.in_words()),
            Self::Hold { start_ms } => {
                format!("a whole hold beside a rival, from {start_ms} ms into a second")
            }
            Self::LateRelease => "a stale release, while a rival holds the lock".to_owned(),
            Self::StaleHandle { same_process: false } => {
                "a stale release, while another client of that worker holds the lock".to_owned()
            }
            Self::StaleHandle { same_process: true } => {
                "a stale release, while the same process holds the lock anew".to_owned()
            }
            Self::Fault { at: Point { phase, command, nth, servers }, fault } => {
                let nth = if *nth > 1 { format!(" number {nth}") } else { String::new() };
                let place = match servers.len() {
                    _ if layout.nodes() == 1 => String::new(),
                    all if all == layout.nodes() => ", on every server".to_owned(),
                    _ => {
                        format!(", on {}", listing(servers.iter().map(|&it| layout.node_name(it))))
                    }
                };
                plain(&format!("{fault} at {command}{nth} of {}{place}", phase.in_words()))
            }
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = match *self {
            Self::Delay { rival_leaves: true } => "until a rival has come and gone".to_owned(),
            Self::Error { code, lasts: false } => Name(code).to_string(),
            Self::Error { code, lasts: true } => format!("{}, from then on", Name(code)),
            Self::ServerDown { silent } => if silent { "silent" } else { "refusing" }.to_owned(),
            _ => return formatter.write_str(&self.name()),
        };
        write!(formatter, "{} ({detail})", self.name())
    }
}
