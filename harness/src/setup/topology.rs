//! The kinds of Redis deployment.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Topology {
    /// One server
    Standalone,
    /// One primary, two replicas and three Sentinels
    Sentinel,
    /// Three primaries with one replica each
    Cluster,
    /// Five servers that know nothing of each other
    Independent,
}

impl Topology {
    pub fn is_replicated(self) -> bool {
        self.usual_replicas() > 0
    }

    pub(super) fn usual_replicas(self) -> usize {
        match self {
            Self::Standalone | Self::Independent => 0,
            Self::Sentinel => 2,
            Self::Cluster => 1,
        }
    }
}
