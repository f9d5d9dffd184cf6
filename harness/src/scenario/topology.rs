//! Which Redis processes a run has, and which of them replicate which.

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

/// Nodes are numbered: the first primaries, then their replicas in turn, then the Sentinels.
impl Topology {
    pub fn shards(self) -> usize {
        match self {
            Self::Standalone | Self::Sentinel => 1,
            Self::Cluster => 3,
            Self::Independent => 5,
        }
    }

    /// Of each primary.
    pub fn replicas(self) -> usize {
        match self {
            Self::Standalone | Self::Independent => 0,
            Self::Sentinel => 2,
            Self::Cluster => 1,
        }
    }

    pub fn data_nodes(self) -> usize {
        self.shards() * (1 + self.replicas())
    }

    pub fn nodes(self) -> usize {
        self.data_nodes() + if self == Self::Sentinel { 3 } else { 0 }
    }

    pub fn shard_of(self, node: usize) -> usize {
        node % self.shards()
    }

    pub fn members(self, shard: usize) -> impl Iterator<Item = usize> {
        (shard..self.data_nodes()).step_by(self.shards())
    }

    /// The other members of `node`'s shard.
    pub fn siblings(self, node: usize) -> impl Iterator<Item = usize> {
        self.members(self.shard_of(node)).filter(move |&member| member != node)
    }

    pub fn node_name(self, node: usize) -> String {
        match node.checked_sub(self.data_nodes()) {
            None => format!("n{}", node + 1),
            Some(sentinel) => format!("s{}", sentinel + 1),
        }
    }
}
