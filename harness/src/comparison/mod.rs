//! Many runs side by side, from their folders alone: variants by faults, and what fails the whole.

mod baseline;
mod cell;
mod digest;
mod gather;
mod problems;

use lockstorm_checkers::Property;

pub use baseline::Changes;
pub use cell::Cell;
pub use digest::Digest;
pub use problems::Problem;

use crate::scenario::Nemesis;
use crate::store::RunFolder;

#[derive(Default)]
pub struct Comparison {
    pub campaigns: Vec<String>,
    pub trials: Vec<Trial>,
    /// Such as "shard 2 of 3".
    missing_shards: Vec<String>,
    /// Those that shards outside this comparison have as well.
    shared_nemeses: Vec<Option<Nemesis>>,
    pub changes: Option<Changes>,
}

/// One run, whether or not it took place.
pub struct Trial {
    pub variant: String,
    pub note: Option<String>,
    pub fault: String,
    pub seed: u64,
    pub state: State,
    server: String,
    nemeses: Vec<Nemesis>,
    must_break: Vec<Property>,
    may_be_inconclusive: bool,
}

pub enum State {
    Finished(RunFolder, Box<Digest>),
    OutOfTime,
    Unfinished,
    ShardMissing,
}

impl Trial {
    pub fn digest(&self) -> Option<&Digest> {
        match &self.state {
            State::Finished(_, digest) => Some(digest),
            _ => None,
        }
    }

    pub fn folder(&self) -> Option<&RunFolder> {
        match &self.state {
            State::Finished(folder, _) => Some(folder),
            _ => None,
        }
    }

    pub fn title(&self) -> String {
        format!("{} under {}, seed {}", self.variant, self.fault, self.seed)
    }
}

#[cfg(test)]
mod tests;
