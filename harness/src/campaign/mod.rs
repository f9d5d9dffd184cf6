//! From a campaign file to the list of its runs. Each run is a `lockstorm run` of its own, so a
//! setting means here just what its flag means there.

mod budget;
mod cells;
mod explorations;
mod file;
mod plan;

pub use explorations::PlannedExploration;
pub use file::Campaign;
pub use plan::{Planned, Shard, plan};

#[cfg(test)]
mod tests;
