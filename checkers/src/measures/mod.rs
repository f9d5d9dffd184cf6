//! Figures that describe a history without judging it.

mod acquires;
mod availability;
mod errors;
mod latency;
mod outages;
mod primaries;
mod samples;
mod stalls;
mod stranded;

pub(crate) use acquires::AcquireCounter;
pub use acquires::Acquires;
pub(crate) use availability::Availability;
pub(crate) use errors::ErrorCounter;
pub use errors::Errors;
pub(crate) use latency::LatencyMeter;
pub use latency::{Latencies, Latency, Phase};
pub use primaries::FailoverGrants;
pub(crate) use primaries::Primaries;
pub use samples::{Sample, samples};
pub(crate) use stalls::Stalls;
pub(crate) use stranded::Stranded;

/// A wait for a free key that is shorter than this many nanoseconds is an ordinary hand-over.
const LONGEST_HANDOVER: u64 = 250_000_000;
