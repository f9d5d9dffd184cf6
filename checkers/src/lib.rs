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

mod causes;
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

pub use causes::{Failover, Setup};
#[doc(hidden)]
pub use coverage::NO_CONTENTION;
pub use evidence::{Cause, Exhibit, FaultContext, Grant, Kind, Violation};
pub use export::export_edn;
pub use history::{Completion, HarnessNote, HistoryError, Operation};
pub use lockstorm_protocol::history::{Deployment, Effects, Loss};
pub use measures::{Acquires, Errors, FailoverGrants, Latencies, Latency, Phase, Sample, samples};
pub use models::{InitialError, Model, ModelCheck};
pub use report::{Finding, Property, Report, Verdict};

use causes::Timeline;
use coverage::Coverage;
use history::Note;
use measures::{
    AcquireCounter, Availability, ErrorCounter, LatencyMeter, Primaries, Stalls, Stranded,
};
use replay::{Fact, replay};

/// How many facts pass between two looks for violations whose causes can be found.
const FACTS_PER_LOOK: u64 = 256;

/// Checks a history in one pass.
///
/// # Errors
/// Fails, naming the line, if the history cannot be read or breaks the rules of its format. A
/// last line that a crash cut short is only a [warning](Report::warnings).
pub fn check(history: impl BufRead) -> Result<Report, HistoryError> {
    check_with(history, &Setup::default())
}

/// Like [`check`], for a history that lacks the deployment or its faults' effects. Without those,
/// violations that a fault explains would be called the lock's own.
///
/// # Errors
/// As for [`check`].
pub fn check_with(history: impl BufRead, setup: &Setup) -> Result<Report, HistoryError> {
    let (mut reader, workload) = workloads::open(history)?;
    let notes_evictions = reader.header().deployment.is_some();
    reader.assume(setup.deployment);
    let mut checkers = (workload.checkers)(reader.header());
    let mut timeline = Timeline::new(reader.header(), setup, notes_evictions);
    let mut coverage = Coverage::new(reader.header(), workload.schema);
    let mut stalls = Stalls::default();
    let mut latency = LatencyMeter::default();
    let mut availability = Availability::new(reader.header().deployment);
    let mut acquires = AcquireCounter::default();
    let mut overloaded = 0_u64;
    let mut errors = ErrorCounter::default();
    let mut primaries = Primaries::new(reader.header());
    let mut stranded = Stranded::new(reader.header());
    let (mut notes, mut facts) = (Vec::new(), 0);
    replay(&mut reader, workload.schema, |fact| {
        if let Fact::Harness(note) = *fact {
            timeline.observe(note);
            stalls.observe(note);
            match &note.parsed {
                Some(Note::Overload(it)) => overloaded = overloaded.saturating_add(it.duration),
                _ => notes.push(note.clone()),
            }
        }
        checkers.observe(fact);
        coverage.observe(fact);
        latency.observe(fact, &stalls);
        availability.observe(fact);
        acquires.observe(fact);
        errors.observe(fact);
        primaries.observe(fact);
        stranded.observe(fact);
        facts += 1;
        if facts >= FACTS_PER_LOOK
            && let Some(now) = fact.time()
        {
            checkers.for_each_tally(&mut |tally| tally.find_causes(&timeline, now));
            facts = 0;
        }
    })?;
    checkers.for_each_tally(&mut |tally| tally.find_causes(&timeline, u64::MAX));

    let duration = Duration::from_nanos(reader.span());
    let mut doubts = coverage.doubts();
    doubts.extend(stalls.doubt(duration));
    let findings = checkers.finish().into_iter().map(|(property, mut tally)| {
        tally.close(&timeline);
        (property, tally.into_finding(property, &doubts))
    });
    let (unavailable, outages) = availability.finish(&stalls);
    let is_an_app = coverage.is_an_app;
    let mut report = Report {
        properties: findings.collect(),
        grants: coverage.grants(),
        reached_a_server: coverage.reached_a_server,
        empty_holds: coverage.empty_holds(),
        doubts,
        duration,
        acquires: acquires.finish(),
        unavailable,
        outages,
        overloaded: Duration::from_nanos(overloaded),
        stalled: stalls.total(),
        errors: errors.finish(),
        failovers: timeline.into_failovers(),
        failover_grants: primaries.finish(),
        stranded: stranded.finish(),
        latencies: latency.finish(&stalls),
        notes,
        warnings: reader
            .into_warnings()
            .into_iter()
            .chain(coverage.warnings())
            .chain(stalls.warning())
            .collect(),
        grants_by_process: coverage.grants_by_process,
    };
    if is_an_app {
        workloads::judge_an_app(&mut report);
    }
    Ok(report)
}
