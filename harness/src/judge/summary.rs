//! What a run found: its verdicts, its outcome and its figures.

use std::collections::BTreeMap;

use anyhow::Result;
use lockstorm_checkers::{
    Cause, Completion, Errors, FailoverGrants, Finding, Latencies, Latency, Model, Operation,
    Property, Report, Verdict, Violation,
};
use serde::{Deserialize, Serialize};

use super::promises::{Promise, promise};
use super::shares::{DriverGrants, by_driver, evenness};
use super::{Costs, check_history};
use crate::nemesis::Nemesis;
use crate::outcome::{Outcome, explain};
use crate::scenario::{Scenario, ScenarioFile, Symptom};
use crate::setup::{App, Lock, Production, Topology};
use crate::store::{Environment, RunFolder, SUMMARY_VERSION, Timeline};
use crate::workload::Workload;

/// The contents of `summary.json`, and one line of `--json`.
#[derive(Serialize)]
pub struct Summary {
    version: u64,
    #[serde(flatten)]
    pub source: Source,
    #[serde(flatten)]
    pub run: Option<RunFacts>,
    /// The model that a Jepsen history was checked against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
    pub profile: String,
    pub outcome: Outcome,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// Why the run proves nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub grants: u64,
    pub errors: Errors,
    pub duration_s: f64,
    pub unavailable_s: f64,
    /// The part of that which came from leases with no holder.
    pub stranded_s: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failovers: Vec<FailoverGrants>,
    #[serde(flatten)]
    pub costs: Costs,
    /// Jain's index of the clients' grants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evenness: Option<f64>,
    /// It is empty unless the run has several drivers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants_by_driver: Vec<DriverGrants>,
    pub properties: BTreeMap<Property, Judged>,
    /// It covers the operations that succeeded, over all phases.
    pub latency: BTreeMap<Operation, Percentiles>,
    /// It is broken down by operation, completion and phase.
    latency_detail: BTreeMap<Operation, BTreeMap<Completion, BTreeMap<String, Percentiles>>>,
    #[serde(skip)]
    pub scenario: Option<Scenario>,
    #[serde(skip)]
    pub timeline: Timeline,
    #[serde(skip)]
    pub histograms: Latencies,
    #[serde(skip)]
    pub harness_version: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Dir(String),
    File(String),
}

impl Source {
    pub fn path(&self) -> &str {
        let (Self::Dir(path) | Self::File(path)) = self;
        path
    }
}

/// What a bare history cannot tell.
#[derive(Serialize)]
pub struct RunFacts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// The library's version, as the driver told it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_version: Option<String>,
    #[serde(skip_serializing_if = "Workload::is_lock")]
    pub workload: Workload,
    /// It is absent for any other workload, and for an app.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
    pub topology: Topology,
    replicas: usize,
    #[serde(flatten)]
    production: Production,
    nemeses: Vec<Nemesis>,
    pub seed: u64,
    pub backend: String,
    pub server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toxiproxy: Option<String>,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(flatten)]
    pub promise: Option<Promise>,
    /// Whether its violations fail the run.
    #[serde(rename = "broken", skip_serializing_if = "std::ops::Not::not")]
    pub is_broken: bool,
}

impl Judged {
    /// The violation to explain first: the lock's own, and one from overload only if there is no other.
    fn first_violation(&self) -> Option<&Violation> {
        let rank =
            |it: &&Violation| (it.cause != Some(Cause::Lock), it.cause == Some(Cause::Overload));
        self.finding.evidence.iter().min_by_key(rank)
    }
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Percentiles {
    pub count: u64,
    pub p50_us: u64,
    pub p99_us: u64,
    pub max_us: u64,
}

impl From<&Latency> for Percentiles {
    fn from(latency: &Latency) -> Self {
        let micros = |fraction| latency.quantile(fraction).as_micros() as u64;
        Self {
            count: latency.count(),
            p50_us: micros(0.5),
            p99_us: micros(0.99),
            max_us: micros(1.0),
        }
    }
}

impl Summary {
    /// Judges a run from its scenario and its history alone.
    pub fn of_folder(folder: &RunFolder) -> Result<Self> {
        let source = Source::Dir(folder.path().display().to_string());
        let mut blank = Self::blank(source, ScenarioFile::of(folder)?);
        if !folder.history().exists() {
            blank.doubts.push("the run ended before it recorded a history".to_owned());
            return Ok(blank);
        }
        let report = check_history(&folder.history(), blank.scenario.as_ref())?;
        Ok(blank.with_report(report))
    }

    /// Returns each violated property with its first violation. Broken promises come first.
    pub fn violated(&self) -> Vec<(Property, &Judged, &Violation)> {
        let mut violated =
            Vec::from_iter(self.properties.iter().filter_map(|(property, judged)| {
                Some((*property, judged, judged.first_violation()?))
            }));
        violated.sort_by_key(|(_, judged, it)| (!judged.is_broken, it.cause != Some(Cause::Lock)));
        violated
    }

    pub fn is_of_an_app(&self) -> bool {
        self.properties.contains_key(&Property::Invariant)
            || self.run.as_ref().is_some_and(|run| run.app.is_some())
    }

    /// What `grants` counts, in the singular.
    pub fn success(&self) -> &'static str {
        if self.scenario.as_ref().is_some_and(|it| it.workload.is_data()) {
            "operation"
        } else {
            "grant"
        }
    }

    pub fn symptom(&self) -> Option<Symptom> {
        let &(property, _, violation) = self.violated().first()?;
        Some(Symptom { property, kind: violation.kind })
    }

    /// The first violation with this symptom, unless the run failed.
    pub fn showing(&self, Symptom { property, kind }: Symptom) -> Option<&Violation> {
        let judged = self.properties.get(&property).filter(|_| self.outcome != Outcome::Error)?;
        judged.finding.evidence.iter().find(|violation| violation.kind == kind)
    }

    /// A run that has no history to show.
    pub fn blank(source: Source, file: Option<ScenarioFile>) -> Self {
        let profile =
            file.as_ref().map_or(Environment::PROFILE, |file| &file.environment.profile).to_owned();
        let run = file.as_ref().map(|ScenarioFile { scenario, environment, .. }| RunFacts {
            app: scenario.app.as_ref().map(App::name),
            driver: scenario.driver_names(),
            driver_version: scenario.library_versions(),
            workload: scenario.workload,
            lock: (scenario.workload.is_lock() && scenario.app.is_none()).then_some(scenario.lock),
            topology: scenario.topology,
            replicas: scenario.layout().replicas,
            production: scenario.production.clone(),
            nemeses: scenario.nemeses.clone(),
            seed: scenario.seed,
            backend: environment.backend.clone(),
            server: environment.server.clone(),
            image: environment.image.clone(),
            toxiproxy: environment.toxiproxy.clone(),
        });
        Self {
            version: SUMMARY_VERSION,
            source,
            run,
            model: None,
            profile,
            outcome: Outcome::Inconclusive,
            verdict: Verdict::Unknown,
            error: None,
            interrupted: false,
            doubts: Vec::new(),
            warnings: file.iter().flat_map(|file| file.warnings.clone()).collect(),
            grants: 0,
            errors: Errors::default(),
            duration_s: 0.0,
            unavailable_s: 0.0,
            stranded_s: 0.0,
            failovers: Vec::new(),
            costs: Costs::default(),
            evenness: None,
            grants_by_driver: Vec::new(),
            properties: BTreeMap::new(),
            latency: BTreeMap::new(),
            latency_detail: BTreeMap::new(),
            harness_version: file.as_ref().map(|it| it.environment.lockstorm.clone()),
            scenario: file.map(|file| file.scenario),
            timeline: Timeline::default(),
            histograms: Latencies::default(),
        }
    }

    pub fn with_report(mut self, report: Report) -> Self {
        self.costs = Costs::of(&report);
        for (operation, completion, phase, latency) in report.latencies.iter() {
            let phases =
                self.latency_detail.entry(operation).or_default().entry(completion).or_default();
            phases
                .insert(phase.map_or("all".to_owned(), |phase| phase.to_string()), latency.into());
            if (completion, phase) == (Completion::Ok, None) {
                self.latency.insert(operation, latency.into());
            }
        }
        let promised = |property| Some(promise(self.scenario.as_ref()?, property));
        let judged = |(property, finding)| {
            (property, Judged { finding, promise: promised(property), is_broken: false })
        };
        self.properties = report.properties.into_iter().map(judged).collect();
        let clients = self.scenario.as_ref().map(|scenario| scenario.knobs.concurrency);
        self.evenness = clients.and_then(|clients| evenness(&report.grants_by_process, clients));
        let shares = self.scenario.as_ref().map(|it| by_driver(&report.grants_by_process, it));
        self.grants_by_driver = shares.unwrap_or_default();
        self.timeline = Timeline::new(&report.notes);
        (self.grants, self.doubts) = (report.grants, report.doubts);
        let early = std::mem::replace(&mut self.warnings, report.warnings);
        self.warnings.extend(self.scenario.iter().flat_map(Scenario::warnings));
        let early = Vec::from_iter(early.into_iter().filter(|it| !self.warnings.contains(it)));
        self.warnings.extend(early);
        self.duration_s = report.duration.as_millis() as f64 / 1000.0;
        self.unavailable_s = report.unavailable.as_millis() as f64 / 1000.0;
        self.stranded_s = self.unavailable_s.min(report.stranded.as_millis() as f64 / 1000.0);
        self.failovers = report.failover_grants;
        self.histograms = report.latencies;
        self.errors = report.errors;
        self.judge(&report.failovers, report.reached_a_server || report.empty_holds > 0);
        self
    }

    /// A dying worker can free locks that it never lost. So an error outranks a broken promise,
    /// unless the history was complete, or says from when it cannot be trusted.
    pub fn with_error(self, error: &anyhow::Error) -> Self {
        let stands =
            self.outcome == Outcome::Broken && (self.timeline.is_void || self.timeline.has_ended);
        let outcome = if stands { Outcome::Broken } else { Outcome::Error };
        Self { outcome, error: Some(explain(error)), ..self }
    }
}
