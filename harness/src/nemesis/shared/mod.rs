//! What a nemesis declares, and the tools that several nemeses use.

mod active_fault;
pub(super) mod clocks;
mod effects;
pub(super) mod eviction;
mod fault;
pub(super) mod grudge;
mod host;
pub(super) mod kill;
mod needs;
mod package;
pub(super) mod promotion;
mod selection;
pub(super) mod targets;
pub(super) mod traps;

pub use active_fault::{ActiveFault, Phase, System};
pub use effects::{Effects, Loss};
pub use fault::{Fault, RandomTargets, Shape};
pub use host::Host;
pub use needs::Need;
pub use package::{Outage, Package, Script};
pub use selection::{Group, Selection};
