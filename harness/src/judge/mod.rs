//! Turns the checkers' verdicts into a run's outcome. Promises, and every change to a verdict, are
//! made here and nowhere else.

mod costs;
mod history;
mod known_limits;
mod promises;
mod shares;
mod summary;
mod verdicts;

pub use costs::{Buckets, Costs, RoundTrip};
pub use history::{check_history, open_history};
pub use known_limits::{KnownLimit, can_overlap_in_a_failover, limit_behind};
pub use promises::waiver_of;
pub use summary::{Judged, Percentiles, Source, Summary};

#[cfg(test)]
mod promise_tests;
#[cfg(test)]
mod verdict_tests;
