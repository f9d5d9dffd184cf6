//! The workloads. Each one's file has its operations, what it needs of the header, and its check.

mod common;

use std::io::BufRead;

use crate::history::{Header, HistoryError, Reader, Schema};
use crate::properties::Checker;
use crate::replay::Fact;
use crate::report::Property;
use crate::tally::Tally;

macro_rules! registry {
    ($($module:ident,)+) => {
        $(mod $module;)+
        const WORKLOADS: &[Workload] = &[$($module::WORKLOAD),+];
    };
}

registry! {
    lock,
    read_write,
    semaphore,
    expirable_semaphore,
    latch,
    atomic_long,
    bucket,
    map,
    cached_map,
    set,
    list,
    queue,
    delayed_queue,
    app,
}

pub(crate) use app::judge as judge_an_app;

pub(crate) struct Workload {
    /// The header's `model` or `workload`.
    name: &'static str,
    pub(crate) schema: Schema,
    /// Says what the header lacks, if anything.
    validate: fn(&Header) -> Result<(), &'static str>,
    pub(crate) checkers: fn(&Header) -> Box<dyn Suite>,
}

/// All the checkers of one workload.
pub(crate) trait Suite {
    fn observe(&mut self, fact: &Fact<'_>);
    fn for_each_tally(&mut self, visit: &mut dyn FnMut(&mut Tally));
    fn finish(self: Box<Self>) -> Vec<(Property, Tally)>;

    fn and(self, property: Property, checker: impl Checker) -> impl Suite
    where
        Self: Sized,
    {
        Both(self, (property, checker))
    }
}

impl<C: Checker> Suite for (Property, C) {
    fn observe(&mut self, fact: &Fact<'_>) {
        self.1.observe(fact);
    }

    fn for_each_tally(&mut self, visit: &mut dyn FnMut(&mut Tally)) {
        visit(self.1.tally());
    }

    fn finish(self: Box<Self>) -> Vec<(Property, Tally)> {
        let (property, checker) = *self;
        Vec::from_iter(checker.finish().map(|tally| (property, tally)))
    }
}

/// Two suites as one. Their calls are static, so a checker costs nothing for a fact that it
/// ignores.
struct Both<A, B>(A, B);

impl<A: Suite, B: Suite> Suite for Both<A, B> {
    fn observe(&mut self, fact: &Fact<'_>) {
        self.0.observe(fact);
        self.1.observe(fact);
    }

    fn for_each_tally(&mut self, visit: &mut dyn FnMut(&mut Tally)) {
        self.0.for_each_tally(visit);
        self.1.for_each_tally(visit);
    }

    fn finish(self: Box<Self>) -> Vec<(Property, Tally)> {
        let mut tallies = Box::new(self.0).finish();
        tallies.extend(Box::new(self.1).finish());
        tallies
    }
}

fn needs_nothing(_: &Header) -> Result<(), &'static str> {
    Ok(())
}

fn named(name: &str) -> Option<&'static Workload> {
    WORKLOADS.iter().find(|workload| workload.name.eq_ignore_ascii_case(name))
}

/// Reads a history's header, and finds its workload. A history that names none is a lock's.
pub(crate) fn open<R: BufRead>(history: R) -> Result<(Reader<R>, &'static Workload), HistoryError> {
    let reader = Reader::open(history)?;
    let header = reader.header();
    let name =
        header.model.as_deref().or(header.workload.as_deref()).unwrap_or(lock::WORKLOAD.name);
    let workload = named(name).ok_or_else(|| {
        reader.error(format!(
            "unknown model {name:?}; this Lockstorm knows \"lock\", and the names of its other workloads"
        ))
    })?;
    (workload.validate)(header).map_err(|lack| reader.error(lack))?;
    Ok((reader, workload))
}

impl Property {
    /// Whether this is the one property of a workload that is named after it, or of a
    /// [`Model`](crate::Model). The others are the properties of an exclusive lock.
    #[must_use]
    pub fn is_workloads_own(self) -> bool {
        matches!(self, Self::Linearizable | Self::Invariant) || named(&self.to_string()).is_some()
    }
}
