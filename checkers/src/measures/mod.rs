//! Figures that describe a history without judging it.

mod availability;
mod latency;
mod samples;

pub(crate) use availability::Availability;
pub(crate) use latency::LatencyMeter;
pub use latency::{Latencies, Latency, Phase};
pub use samples::{Sample, samples};
