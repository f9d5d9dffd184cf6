//! Sets a history's verdicts against its scenario's promises.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};
use lockstorm_checkers::{
    Completion, Finding, Latency, Model, Operation, Property, Report, Verdict,
};
use serde::Serialize;

use crate::outcome::Outcome;
use crate::report::Timeline;
use crate::scenario::{LockKind, Nemesis, Production, Promise, Scenario, Strength, Topology};
use crate::store::{Environment, Manifest};

const VERSION: u64 = 1;

/// The contents of `summary.json`, and one line of `--json`.
#[derive(Serialize)]
pub struct Summary {
    version: u64,
    #[serde(flatten)]
    pub source: Source,
    #[serde(flatten)]
    pub run: Option<RunFacts>,
    /// Of a Jepsen history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
    pub profile: String,
    pub outcome: Outcome,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why the run proves nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub grants: u64,
    duration_s: f64,
    pub unavailable_s: f64,
    pub properties: BTreeMap<Property, Judged>,
    /// Of operations that succeeded, over all phases.
    pub latency: BTreeMap<Operation, Percentiles>,
    /// By operation, completion and phase.
    latency_detail: BTreeMap<Operation, BTreeMap<Completion, BTreeMap<String, Percentiles>>>,
    #[serde(skip)]
    pub scenario: Option<Scenario>,
    #[serde(skip)]
    pub timeline: Timeline,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Dir(String),
    File(String),
}

/// What a bare history cannot tell.
#[derive(Serialize)]
pub struct RunFacts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// Of the library, as the driver told it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_version: Option<String>,
    pub lock: LockKind,
    pub topology: Topology,
    replicas: usize,
    #[serde(flatten)]
    production: Production,
    nemeses: Vec<Nemesis>,
    pub seed: u64,
    pub backend: String,
    pub server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    toxiproxy: Option<String>,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(flatten)]
    pub promise: Option<Promise>,
}

impl Judged {
    /// Without a scenario, every property must hold.
    pub fn is_broken(&self) -> bool {
        self.finding.verdict == Verdict::Invalid
            && self.promise.is_none_or(|promise| promise.strength == Strength::MustHold)
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Percentiles {
    count: u64,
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

pub fn check_history(path: &Path) -> Result<Report> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    lockstorm_checkers::check(BufReader::with_capacity(1 << 16, file))
        .with_context(|| path.display().to_string())
}

impl Summary {
    /// A run that has no history to show.
    pub fn blank(source: Source, manifest: Option<Manifest>) -> Self {
        let profile = manifest
            .as_ref()
            .map_or(Environment::PROFILE, |manifest| &manifest.environment.profile)
            .to_owned();
        let run = manifest.as_ref().map(|Manifest { scenario, environment, .. }| RunFacts {
            driver: scenario.driver.as_ref().map(|driver| driver.name.clone()),
            driver_version: scenario.declared().and_then(|it| it.library_version.clone()),
            lock: scenario.lock,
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
            version: VERSION,
            source,
            run,
            model: None,
            profile,
            outcome: Outcome::Inconclusive,
            verdict: Verdict::Unknown,
            error: None,
            doubts: Vec::new(),
            warnings: Vec::new(),
            grants: 0,
            duration_s: 0.0,
            unavailable_s: 0.0,
            properties: BTreeMap::new(),
            latency: BTreeMap::new(),
            latency_detail: BTreeMap::new(),
            scenario: manifest.map(|manifest| manifest.scenario),
            timeline: Timeline::default(),
        }
    }

    pub fn with_report(mut self, report: Report) -> Self {
        for (operation, completion, phase, latency) in report.latencies.iter() {
            let phases =
                self.latency_detail.entry(operation).or_default().entry(completion).or_default();
            phases
                .insert(phase.map_or("all".to_owned(), |phase| phase.to_string()), latency.into());
            if (completion, phase) == (Completion::Ok, None) {
                self.latency.insert(operation, latency.into());
            }
        }
        let promise = |property| Some(self.scenario.as_ref()?.promise(property));
        let judged =
            |(property, finding)| (property, Judged { finding, promise: promise(property) });
        self.properties = report.properties.into_iter().map(judged).collect();
        self.timeline = Timeline::new(&report.notes);
        (self.grants, self.doubts, self.warnings) = (report.grants, report.doubts, report.warnings);
        self.warnings.extend(self.scenario.as_ref().and_then(Scenario::lease_warning));
        self.duration_s = report.duration.as_millis() as f64 / 1000.0;
        self.unavailable_s = report.unavailable.as_millis() as f64 / 1000.0;
        self.judge();
        self
    }

    /// An error outranks what the history shows: a dying worker can free locks that it never lost.
    pub fn with_error(self, error: &anyhow::Error) -> Self {
        Self { outcome: Outcome::Error, error: Some(format!("{error:#}")), ..self }
    }

    fn judge(&mut self) {
        self.void_findings();
        self.excuse_stall();
        // The promises assumed that no such failover would happen, so the run tests none of them.
        let allows_failover = self.scenario.as_ref().is_none_or(Scenario::allows_failover);
        let surprise = self.timeline.first_role_change().filter(|_| !allows_failover);
        if let Some(node) = surprise {
            let doubt =
                format!("{} changed role although no fault called for it", node.escape_debug());
            let findings = self.properties.values_mut().map(|judged| &mut judged.finding);
            for finding in findings.filter(|finding| finding.verdict == Verdict::Valid) {
                (finding.verdict, finding.reason) = (Verdict::Unknown, Some(doubt.clone()));
            }
            self.doubts.push(doubt);
        }

        let any =
            |verdict| self.properties.values().any(|judged| judged.finding.verdict == verdict);
        self.verdict = [Verdict::Invalid, Verdict::Unknown]
            .into_iter()
            .find(|&verdict| any(verdict))
            .unwrap_or(Verdict::Valid);
        self.outcome = if surprise.is_none() && self.properties.values().any(Judged::is_broken) {
            Outcome::Broken
        } else if any(Verdict::Unknown) || !self.doubts.is_empty() {
            Outcome::Inconclusive
        } else {
            Outcome::Kept
        };
    }

    /// What looks like a violation may be the fault of a driver that does not work.
    fn void_findings(&mut self) {
        let has_driver = self.scenario.as_ref().is_some_and(|it| it.driver.is_some());
        let doubt = match (self.timeline.is_void, self.grants) {
            (true, _) => "the run failed, so nothing that its driver said is held against the lock",
            (false, 0) if has_driver => {
                "the driver never held a lock; try `lockstorm check-driver`"
            }
            (false, _) => return,
        };
        for Judged { finding, .. } in self.properties.values_mut() {
            (finding.verdict, finding.violations) = (Verdict::Unknown, 0);
            (finding.figures, finding.evidence) = Default::default();
            finding.reason = Some(doubt.to_owned());
        }
        self.doubts = vec![doubt.to_owned()];
    }

    /// A machine that stands still is a pause that nobody planned. Any pause can lose updates, and
    /// can outlast the lease of a holder that knows no deadline.
    fn excuse_stall(&mut self) {
        let stall = self.timeline.longest_stall;
        let Some(scenario) = self.scenario.as_ref().filter(|it| stall >= it.knobs.lease / 3) else {
            return;
        };
        let is_excused = |property: Property| match property {
            Property::Exclusion | Property::Reentrancy | Property::TokenOrder => {
                scenario.holds_blindly()
            }
            _ => property == Property::LostUpdates,
        };
        let mut any = false;
        for (_, judged) in
            self.properties.iter_mut().filter(|(it, judged)| is_excused(**it) && judged.is_broken())
        {
            (judged.promise, any) = (Some(Promise::STALLED), true);
        }
        self.doubts.extend(any.then(|| format!("the machine stood still for {stall:.1?}")));
    }
}
