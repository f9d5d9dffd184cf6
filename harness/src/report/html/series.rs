//! Sorts a history into columns in one pass, so that a page's size does not follow its length.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use lockstorm_checkers::{Completion, Grant, Operation, Sample, Violation};

use super::plot::{COLUMNS, Window};
use crate::judge::{Summary, open_history};
use crate::report::steps::Sources;
use crate::scenario::Scenario;

const MOST_LANES: usize = 64;
const MOST_TOKEN_CHARTS: usize = 4;
pub(super) const PERIODS: usize = 100;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Mark {
    Blank,
    /// Holds that are narrower than two columns.
    Short,
    Long,
}

#[derive(Clone)]
pub(super) struct Lane(pub(super) Vec<Mark>);

impl Lane {
    fn new() -> Self {
        Self(vec![Mark::Blank; COLUMNS])
    }

    fn add(&mut self, window: Window, start: u64, end: u64) {
        let (first, last) = (window.column(start), window.column(end));
        let mark = if last - first < 2 { Mark::Short } else { Mark::Long };
        self.0[first..=last].iter_mut().for_each(|column| *column = mark.max(*column));
    }
}

/// The holds of one key around a violation.
pub(super) struct CloseUp<'a> {
    pub(super) violation: &'a Violation,
    pub(super) window: Window,
    /// A lane for each process in the violation's proof, in order of appearance.
    pub(super) processes: Vec<(u64, Lane)>,
    pub(super) others: Lane,
}

#[derive(Clone)]
pub(super) struct Period {
    /// The latencies of the operations that succeeded, in microseconds.
    pub(super) latency: Histogram<u64>,
    pub(super) failures: u64,
}

pub(super) struct Series<'a> {
    pub(super) window: Window,
    clients: u64,
    pub(super) clients_per_lane: usize,
    pub(super) lanes: Vec<Lane>,
    /// For some keys, the lowest and the highest token that was granted in each column.
    pub(super) tokens: BTreeMap<String, Vec<Option<(u64, u64)>>>,
    pub(super) periods: Vec<Period>,
    pub(super) close_ups: Vec<CloseUp<'a>>,
    pub(super) sources: Sources,
}

impl<'a> Series<'a> {
    pub(super) fn read(history: &Path, summary: &'a Summary, scenario: &Scenario) -> Result<Self> {
        let violations = || summary.properties.values().flat_map(|judged| &judged.finding.evidence);
        let mut tokens = BTreeMap::new();
        for key in violations().map(|violation| violation.key.clone()).chain(scenario.key_names()) {
            if tokens.len() < MOST_TOKEN_CHARTS {
                tokens.insert(key, vec![None; COLUMNS]);
            }
        }
        let clients = scenario.knobs.concurrency;
        let clients_per_lane = clients.div_ceil(MOST_LANES);
        let end = summary.timeline.last_time.max((summary.duration_s * 1e9) as u64);
        let mut series = Self {
            window: Window::new(0, end),
            clients: clients as u64,
            clients_per_lane,
            lanes: vec![Lane::new(); clients.div_ceil(clients_per_lane)],
            tokens,
            periods: vec![Period { latency: Histogram::new(2)?, failures: 0 }; PERIODS],
            close_ups: violations().filter_map(|violation| CloseUp::of(violation, end)).collect(),
            sources: Sources::read(summary, &Vec::from_iter(violations())),
        };
        lockstorm_checkers::samples(open_history(history)?, |sample| series.add(sample))
            .with_context(|| history.display().to_string())?;
        series.tokens.retain(|_, columns| columns.iter().any(Option::is_some));
        Ok(series)
    }

    fn add(&mut self, sample: Sample<'_>) {
        match sample {
            Sample::Hold { key, grant: Grant { process, granted, ended, token, .. }, .. } => {
                self.add_bar(key, process, granted, ended.unwrap_or(granted), token);
            }
            Sample::Timing {
                key, process, operation, completion, due, invoked, completed, ..
            } => {
                let is_of_data = matches!(operation, Operation::Read | Operation::Write);
                if is_of_data {
                    self.add_bar(key, process, invoked, completed, None);
                }
                let period = &mut self.periods[self.window.column(completed) * PERIODS / COLUMNS];
                match completion {
                    _ if !is_of_data && operation != Operation::Acquire => {}
                    Completion::Ok => _ = period.latency.record((completed - due) / 1000),
                    _ => period.failures += 1,
                }
            }
            _ => {}
        }
    }

    /// A hold, or an operation on a data object.
    fn add_bar(&mut self, key: &str, process: u64, granted: u64, ended: u64, token: Option<u64>) {
        self.lanes[(process % self.clients) as usize / self.clients_per_lane].add(
            self.window,
            granted,
            ended,
        );
        if let Some((columns, token)) = self.tokens.get_mut(key).zip(token) {
            let (lowest, highest) =
                columns[self.window.column(granted)].get_or_insert((token, token));
            (*lowest, *highest) = (token.min(*lowest), token.max(*highest));
        }
        let shows =
            |it: &&mut CloseUp<'_>| it.window.meets(granted, ended) && it.violation.key == key;
        for CloseUp { window, processes, others, .. } in self.close_ups.iter_mut().filter(shows) {
            let own = processes.iter_mut().find(|(member, _)| *member == process);
            own.map_or(others, |(_, lane)| lane).add(*window, granted, ended);
        }
    }
}

impl<'a> CloseUp<'a> {
    fn of(violation: &'a Violation, last: u64) -> Option<Self> {
        let ends = violation.earlier.iter().chain(&violation.later).filter_map(|grant| grant.ended);
        let waiting_began =
            violation.time.zip(violation.waited).map(|(time, waited)| time.saturating_sub(waited));
        let times =
            violation.events.iter().filter_map(|event| event.time).chain(ends).chain(waiting_began);
        let (start, end) = (times.clone().min()?, times.max()?.min(last));
        let margin = (end.saturating_sub(start) / 10).max(1_000_000);
        let mut processes: Vec<(u64, Lane)> = Vec::new();
        for process in violation.events.iter().filter_map(|event| event.process) {
            if processes.iter().all(|(member, _)| *member != process) {
                processes.push((process, Lane::new()));
            }
        }
        let window = Window::new(start.saturating_sub(margin), end.saturating_add(margin));
        Some(Self { violation, window, processes, others: Lane::new() })
    }
}
