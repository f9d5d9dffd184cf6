//! Finds the cause of each violation.
//!
//! A checker describes a violation as an [`Incident`]. The [`Timeline`] holds what the harness
//! observed, and the rules match the two. No fault is known by name here, only by its effects.

mod failovers;
mod incident;
mod overload;
mod rules;
mod timeline;

use std::collections::BTreeMap;

pub use failovers::Failover;
pub(crate) use incident::{Incident, Span, What};
use lockstorm_protocol::history::{Deployment, Effects};
pub(crate) use timeline::{Timeline, worker_index};

/// What the caller knows of a run whose history is too old to say it.
///
/// ```
/// use lockstorm_checkers::{Effects, Setup};
///
/// let mut setup = Setup::default();
/// setup.effects.insert("latency".into(), Effects { outlasts_lease: true, ..Effects::default() });
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// It is used if the header has no deployment.
    pub deployment: Option<Deployment>,
    /// Each fault's effects, by its name. They are used if its start note has none.
    pub effects: BTreeMap<String, Effects>,
    /// What the servers may have done at any time, such as evict keys. This excuses a whole run,
    /// so it is used only if the header has no deployment, and the history cannot note such events.
    pub background: Effects,
}
