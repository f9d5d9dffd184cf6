//! Figures that describe a history without judging it.

mod availability;
mod errors;
mod latency;
mod samples;
mod stalls;

pub(crate) use availability::Availability;
pub(crate) use errors::ErrorCounter;
pub use errors::Errors;
pub(crate) use latency::LatencyMeter;
pub use latency::{Latencies, Latency, Phase};
pub use samples::{Sample, samples};
pub(crate) use stalls::Stalls;
