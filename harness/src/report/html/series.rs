//! Sorts a history into columns in one pass, so that a page's size does not follow its length.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use lockstorm_checkers::{Completion, Grant, Operation, Sample, Violation};

use super::clients::Clients;
use super::listing::{Entry, Listing, What};
use super::plot::{COLUMNS, Window};
use crate::judge::{Summary, open_history};
use crate::report::steps::Sources;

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
    pub(super) fn new() -> Self {
        Self(vec![Mark::Blank; COLUMNS])
    }

    pub(super) fn add(&mut self, window: Window, start: u64, end: u64) {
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
    pub(super) clients: Clients<'a>,
    pub(super) lanes: Vec<Lane>,
    /// Whether the lanes have operations on data objects, and not holds.
    pub(super) is_of_data: bool,
    pub(super) listing: Listing,
    /// For some keys, the lowest and the highest token that was granted in each column.
    pub(super) tokens: BTreeMap<String, Vec<Option<(u64, u64)>>>,
    pub(super) periods: Vec<Period>,
    pub(super) close_ups: Vec<CloseUp<'a>>,
    pub(super) sources: Sources,
}

impl<'a> Series<'a> {
    pub(super) fn read(history: &Path, summary: &'a Summary) -> Result<Self> {
        let violations = || summary.properties.values().flat_map(|judged| &judged.finding.evidence);
        let mut tokens = BTreeMap::new();
        let names = summary.scenario.iter().flat_map(|scenario| scenario.key_names());
        for key in violations().map(|violation| violation.key.clone()).chain(names) {
            if tokens.len() < MOST_TOKEN_CHARTS {
                tokens.insert(key, vec![None; COLUMNS]);
            }
        }
        let end = summary.timeline.last_time.max((summary.duration_s * 1e9) as u64);
        let (clients, window) = match &summary.scenario {
            Some(scenario) => (Clients::OfRun(scenario), Window::new(0, end)),
            None => survey(history, summary)?,
        };
        let mut series = Self {
            window,
            lanes: vec![Lane::new(); clients.lanes()],
            clients,
            is_of_data: summary.scenario.as_ref().is_some_and(|it| it.workload.is_data()),
            listing: Listing::new(summary, window),
            tokens,
            periods: vec![Period { latency: Histogram::new(2)?, failures: 0 }; PERIODS],
            close_ups: violations().filter_map(|it| CloseUp::of(it, window.end())).collect(),
            sources: Sources::read(summary, &Vec::from_iter(violations())),
        };
        each_sample(history, |sample| series.add(sample))?;
        series.tokens.retain(|_, columns| columns.iter().any(Option::is_some));
        Ok(series)
    }

    fn add(&mut self, sample: Sample<'_>) {
        match sample {
            Sample::Hold { key, grant, .. } | Sample::UnendedHold { key, grant, .. } => {
                let Grant { process, granted: start, ended, token, .. } = grant;
                let what = if ended.is_some() { What::Hold } else { What::UnendedHold };
                let end = ended.unwrap_or(self.window.end()).max(start);
                self.add_entry(Entry { what, key: key.to_owned(), process, start, end, token });
            }
            Sample::Timing {
                key,
                other_keys,
                process,
                operation,
                completion,
                due,
                invoked: start,
                completed: end,
                ..
            } => {
                let what = What::Call(operation, completion);
                for key in [key].iter().chain(other_keys) {
                    self.add_entry(Entry {
                        what,
                        key: (*key).to_owned(),
                        process,
                        start,
                        end,
                        token: None,
                    });
                }
                self.is_of_data |= what.is_a_bar();
                let period = &mut self.periods[self.window.column(end) * PERIODS / COLUMNS];
                match completion {
                    _ if !what.is_a_bar() && operation != Operation::Acquire => {}
                    Completion::Ok => _ = period.latency.record((end - due) / 1000),
                    _ => period.failures += 1,
                }
            }
            _ => {}
        }
    }

    fn add_entry(&mut self, entry: Entry) {
        if entry.what.is_a_bar() {
            self.add_bar(&entry);
        }
        self.listing.add(entry, &self.clients);
    }

    fn add_bar(&mut self, &Entry { ref key, process, start, end, token, .. }: &Entry) {
        if let Some(lane) = self.lanes.get_mut(self.clients.lane_of(process)) {
            lane.add(self.window, start, end);
        }
        // A bare history does not list its keys, so the first to have a token are charted.
        if token.is_some()
            && self.tokens.len() < MOST_TOKEN_CHARTS
            && self.clients.worker(0).is_none()
        {
            self.tokens.entry(key.clone()).or_insert_with(|| vec![None; COLUMNS]);
        }
        if let Some((columns, token)) = self.tokens.get_mut(key).zip(token) {
            let (lowest, highest) =
                columns[self.window.column(start)].get_or_insert((token, token));
            (*lowest, *highest) = (token.min(*lowest), token.max(*highest));
        }
        let shows = |it: &&mut CloseUp<'_>| it.window.meets(start, end) && it.violation.key == *key;
        for CloseUp { window, processes, others, .. } in self.close_ups.iter_mut().filter(shows) {
            let own = processes.iter_mut().find(|(member, _)| *member == process);
            own.map_or(others, |(_, lane)| lane).add(*window, start, end);
        }
    }
}

fn each_sample(history: &Path, take: impl FnMut(Sample<'_>)) -> Result<()> {
    lockstorm_checkers::samples(open_history(history)?, take)
        .with_context(|| history.display().to_string())
}

/// Finds a bare history's processes and its span. Its clock can start anywhere.
fn survey(history: &Path, summary: &Summary) -> Result<(Clients<'static>, Window)> {
    let (mut processes, mut first, mut last) = (BTreeSet::new(), None, summary.timeline.last_time);
    each_sample(history, |sample| {
        if let Sample::Timing { process, invoked, completed, .. } = sample {
            processes.insert(process);
            (first, last) = (Some(invoked.min(first.unwrap_or(invoked))), last.max(completed));
        }
    })?;
    let fault = summary.timeline.faults.first().map(|span| span.start);
    let first = first.into_iter().chain(fault).min().unwrap_or(0);
    Ok((Clients::OfHistory(processes.into_iter().collect()), Window::new(first, last)))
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
