//! Verdicts, evidence and latencies from a recorded history of lock operations.
//!
//! A history is JSON Lines: a header, then events in order of time. [`check`] reads it in one
//! pass and reports only what is certain, so a slow recorder can hide a violation but never
//! invent one. [`ModelCheck`] reads Jepsen's histories, and checks them against its models.
//!
//! ```
//! use lockstorm_checkers::{Property, Verdict, check};
//!
//! let history = r#"{"format":"lockstorm-history","version":1}
//! {"time":1,"process":0,"type":"invoke","f":"acquire","key":"a"}
//! {"time":2,"process":0,"type":"ok","f":"acquire","key":"a","valid_until":100}
//! {"time":3,"process":1,"type":"invoke","f":"acquire","key":"a"}
//! {"time":4,"process":1,"type":"ok","f":"acquire","key":"a","valid_until":100}"#;
//!
//! let report = check(history.as_bytes())?;
//! assert_eq!(report.properties[&Property::Exclusion].verdict, Verdict::Invalid);
//! # Ok::<(), lockstorm_checkers::HistoryError>(())
//! ```

/// Gives a name one spelling, in JSON and in text.
macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }
    )+};
}

mod coverage;
mod evidence;
mod export;
mod history;
mod jepsen;
mod measures;
mod models;
mod properties;
mod replay;
mod report;
mod tally;
mod workloads;

use std::io::BufRead;
use std::time::Duration;

pub use evidence::{Exhibit, FaultContext, Grant, Kind, Violation};
pub use export::export_edn;
pub use history::{Completion, HarnessNote, HistoryError, Operation};
pub use measures::{Latencies, Latency, Phase, Sample, samples};
pub use models::{InitialError, Model, ModelCheck};
pub use report::{Finding, Property, Report, Verdict};

use coverage::Coverage;
use measures::{Availability, LatencyMeter};
use replay::{Fact, replay};

/// Checks a history in one pass.
///
/// # Errors
/// Fails, naming the line, if the history cannot be read or breaks the rules of its format. A
/// last line that a crash cut short is only a [warning](Report::warnings).
pub fn check(history: impl BufRead) -> Result<Report, HistoryError> {
    let (mut reader, workload) = workloads::open(history)?;
    let mut checkers = (workload.checkers)(reader.header());
    let mut coverage = Coverage::new(reader.header(), workload.schema);
    let mut latency = LatencyMeter::default();
    let mut availability = Availability::default();
    let mut notes = Vec::new();
    replay(&mut reader, workload.schema, |fact| {
        checkers.observe(fact);
        coverage.observe(fact);
        latency.observe(fact);
        availability.observe(fact);
        if let Fact::Harness(note) = *fact {
            notes.push(note.clone());
        }
    })?;

    let doubts = coverage.doubts();
    let findings = checkers
        .finish()
        .into_iter()
        .map(|(property, tally)| (property, tally.into_finding(property, &doubts, &notes)));
    Ok(Report {
        properties: findings.collect(),
        grants: coverage.grants(),
        doubts,
        duration: Duration::from_nanos(reader.span()),
        unavailable: availability.finish(),
        latencies: latency.finish(),
        notes,
        warnings: reader.into_warnings().into_iter().chain(coverage.warning()).collect(),
        grants_by_process: coverage.grants_by_process,
    })
}
