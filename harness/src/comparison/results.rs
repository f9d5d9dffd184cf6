//! Each variant's runs under each fault, as `comparison.json` stores them. That is all that a later
//! night needs of its baseline.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lockstorm_checkers::{Cause, Property};
use serde::{Deserialize, Serialize};

use super::settings::{Settings, settings};
use super::{Cell, Comparison, Digest, Figure, Run, Spread};
use crate::judge::{Buckets, RoundTrip, can_overlap_in_a_failover};
use crate::nemesis::Nemesis;
use crate::outcome::Outcome;
use crate::scenario::{Scenario, ScenarioFile};

/// More holders than the lock admits break one of these.
const EXCLUSIONS: [Property; 4] =
    [Property::Exclusion, Property::ReadWrite, Property::Semaphore, Property::ExpirableSemaphore];

#[derive(Deserialize, Serialize)]
pub struct VariantResults {
    pub name: String,
    /// The part of the name that says what was tested, such as "fair on cluster".
    pub title: String,
    pub faults: Vec<CellResults>,
    #[serde(skip)]
    pub(super) scenario: Option<Box<Scenario>>,
}

#[derive(Deserialize, Serialize)]
pub struct CellResults {
    pub fault: String,
    pub settings: Settings,
    #[serde(skip_deserializing)]
    pub figures: BTreeMap<Figure, Spread>,
    /// From the histograms of all seeds together.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub percentiles: Vec<Percentile>,
    pub(super) hold_us: u64,
    pub(super) must_hold: BTreeSet<Property>,
    pub runs: Vec<RunResult>,
    #[serde(skip)]
    pub(super) nemeses: Vec<Nemesis>,
    #[serde(skip)]
    pub(super) is_a_control: bool,
    /// Where a failover can lose a grant, the shortest work that would have overlapped in one.
    #[serde(skip)]
    pub(super) overlapping_work_s: Option<f64>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Percentile {
    pub percentile: f64,
    pub us: u64,
}

#[derive(Deserialize, Serialize)]
pub struct RunResult {
    pub seed: u64,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rerun: bool,
    /// Whether its figures count.
    pub measured: bool,
    pub acquires: u64,
    pub failed_acquires: Option<u64>,
    pub keys_per_acquire: Option<f64>,
    pub per_second: Option<f64>,
    pub p50_us: Option<u64>,
    pub p99_us: Option<u64>,
    pub outage_s: Option<f64>,
    pub worst_outage_s: Option<f64>,
    pub uncontended_us: Option<u64>,
    pub fairness: Option<f64>,
    pub processor_queue: Option<f64>,
    pub round_trip: Option<RoundTrip>,
    pub violated: BTreeMap<Property, Violated>,
}

#[derive(Deserialize, Serialize)]
pub struct Violated {
    /// It is empty for a summary from before causes were found.
    pub causes: BTreeSet<Cause>,
    pub broken: bool,
}

pub(super) fn means_two_holders(property: Property) -> bool {
    EXCLUSIONS.contains(&property)
}

impl Comparison {
    /// Lists the variants in order of first appearance.
    pub(super) fn variants(&self) -> Vec<VariantResults> {
        let (mut variants, mut places) = (Vec::new(), HashMap::new());
        for cell in self.cells() {
            let mut folders = cell.runs.iter().filter_map(|run| run.folder());
            let file = folders.find_map(|folder| ScenarioFile::of(folder).ok()?);
            let place = *places.entry(cell.variant()).or_insert(variants.len());
            if place == variants.len() {
                let (name, (title, faults, scenario)) = (cell.variant().into(), Default::default());
                variants.push(VariantResults { name, title, faults, scenario });
            }
            let variant = &mut variants[place];
            variant.faults.push(CellResults::of(&cell, file.as_ref()));
            if let Some(ScenarioFile { scenario, .. }) = file.filter(|_| variant.scenario.is_none())
            {
                variant.title = scenario.title();
                variant.scenario = Some(Box::new(Scenario { steps: Vec::new(), ..scenario }));
            }
        }
        variants
    }
}

impl VariantResults {
    pub fn is_an_app(&self) -> bool {
        self.scenario.as_ref().is_some_and(|it| it.app.is_some())
    }

    pub fn under(&self, fault: &str) -> Option<&CellResults> {
        self.faults.iter().find(|cell| cell.fault == fault)
    }

    pub fn runs(&self) -> impl Iterator<Item = &RunResult> {
        self.faults.iter().flat_map(|cell| &cell.runs)
    }
}

impl CellResults {
    fn of(cell: &Cell<'_>, file: Option<&ScenarioFile>) -> Self {
        let digests = || cell.runs.iter().filter_map(|run| run.digest());
        let survives_failover = file.is_some_and(|it| !can_overlap_in_a_failover(&it.scenario));
        let gaps = digests().flat_map(|digest| &digest.failovers).filter_map(|it| it.gap());
        let gap = gaps.min().filter(|_| !survives_failover);
        let mut results = Self {
            overlapping_work_s: gap.map(|nanos| nanos.max(0) as f64 / 1e9),
            fault: cell.fault().to_owned(),
            settings: file.map(settings).unwrap_or_default(),
            figures: BTreeMap::new(),
            percentiles: percentiles(digests().filter(|digest| digest.has_figures())),
            hold_us: file
                .map_or(0, |file| file.scenario.knobs.hold_range().shortest.as_micros() as u64),
            must_hold: digests().flat_map(Digest::must_hold).collect(),
            runs: cell.runs.iter().filter_map(|run| RunResult::of(run)).collect(),
            nemeses: cell.runs[0].nemeses.clone(),
            is_a_control: cell.runs.iter().any(|run| !run.must_break.is_empty()),
        };
        let spread = |figure| Some((figure, Spread::of(results.values(figure))?));
        results.figures = Figure::ALL.into_iter().filter_map(spread).collect();
        results
    }

    pub fn has_faults(&self) -> bool {
        !self.nemeses.is_empty()
    }

    pub(super) fn measured(&self) -> impl Iterator<Item = &RunResult> + Clone {
        self.runs.iter().filter(|run| run.measured)
    }

    pub(super) fn values(&self, figure: Figure) -> Vec<f64> {
        self.measured().filter_map(|run| figure.of(run)).collect()
    }

    /// Counts the runs that could tell whether a promise was kept.
    pub(super) fn telling(&self) -> usize {
        let tells = |run: &&RunResult| run.is_conclusive() || run.violations().next().is_some();
        self.runs.iter().filter(tells).count()
    }

    /// Lists one item for each run that violated the property.
    pub(super) fn violations_of(&self, property: Property) -> Vec<&Violated> {
        let all = self.runs.iter().flat_map(RunResult::violations);
        all.filter(|(it, _)| *it == property).map(|(_, violated)| violated).collect()
    }

    pub(super) fn violated(&self) -> BTreeSet<Property> {
        self.runs.iter().flat_map(RunResult::violations).map(|(property, _)| property).collect()
    }
}

/// They get closer towards the tail, and end where less than one acquire would be left.
fn percentiles<'a>(digests: impl Iterator<Item = &'a Digest>) -> Vec<Percentile> {
    const STEPS: [f64; 24] = [
        0.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 75.0, 80.0, 85.0, 90.0, 93.0, 95.0, 97.0,
        98.0, 99.0, 99.3, 99.5, 99.7, 99.8, 99.9, 99.97, 99.99,
    ];
    let pooled = Buckets::pooled(digests.filter_map(|it| Some(&it.costs.as_ref()?.histogram)));
    let measured = STEPS.into_iter().take_while(|it| pooled.len() as f64 * (100.0 - it) > 99.9);
    measured.map(|it| Percentile { percentile: it, us: pooled.value_at_percentile(it) }).collect()
}

impl RunResult {
    fn of(run: &Run) -> Option<Self> {
        let (digest, costs) = (run.digest()?, run.digest()?.costs.as_ref());
        let timed = digest.latency();
        let acquires = costs.map_or(timed.map_or(0, |it| it.count), |it| it.acquires);
        let seconds = costs.map_or(digest.duration_s, |it| it.load_s);
        let outages = costs.into_iter().flat_map(|costs| {
            costs.outage_s.values().map(|seconds| seconds / costs.faults.max(1) as f64)
        });
        let outages = Vec::from_iter(outages);
        let violated = digest.properties.iter().filter(|(property, _)| digest.violates(**property));
        let violated = violated.map(|(&property, it)| {
            (
                property,
                Violated { causes: it.causes.keys().copied().collect(), broken: it.is_broken() },
            )
        });
        Some(Self {
            seed: run.seed,
            outcome: digest.outcome,
            rerun: run.is_a_rerun,
            measured: digest.has_figures(),
            acquires,
            failed_acquires: costs.map(|it| it.failed_acquires),
            keys_per_acquire: costs.and_then(|it| it.keys_per_acquire),
            per_second: (seconds > 0.0).then(|| acquires as f64 / seconds),
            p50_us: timed.map(|it| it.p50_us),
            p99_us: timed.map(|it| it.p99_us),
            outage_s: (!outages.is_empty()).then(|| super::statistics::mean(&outages)),
            worst_outage_s: outages.iter().copied().reduce(f64::max),
            uncontended_us: costs.and_then(|it| it.uncontended_us),
            fairness: digest.evenness,
            processor_queue: costs.map(|it| it.processor_queue),
            round_trip: costs.and_then(|it| it.round_trip),
            violated: violated.collect(),
        })
    }

    pub(super) fn is_conclusive(&self) -> bool {
        matches!(self.outcome, Outcome::Kept | Outcome::Broken)
    }

    /// What only an overloaded machine explains says nothing of the lock, and is left out.
    pub(super) fn violations(&self) -> impl Iterator<Item = (Property, &Violated)> {
        let all = self.violated.iter().map(|(&property, violated)| (property, violated));
        all.filter(|(_, it)| !it.causes.iter().eq([&Cause::Overload]))
    }
}
