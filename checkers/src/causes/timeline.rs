//! Collects the faults, failovers and overload of a run from the harness's notes.

use std::collections::BTreeMap;

use lockstorm_protocol::history::{Deployment, Effects, Eviction, FaultNote, Loss, Overload};

use super::failovers::{Failover, Failovers};
use super::overload::{Overloads, Who};
use super::{Setup, Span};
use crate::evidence::FaultContext;
use crate::history::{HarnessNote, Header, Names, NodeSet, Note};

/// A server can go on using the time that it last read for this long.
const CACHED_TIME: u64 = 100_000_000;

/// Something that was done to the servers or clients, or that they were seen to do.
pub(super) struct Disturbance {
    /// It lasts until Redis is whole again.
    pub(super) span: Span,
    pub(super) effects: Effects,
    pub(super) nodes: NodeSet,
    /// `None` stands for all workers.
    workers: Option<Vec<u64>>,
}

impl Disturbance {
    pub(super) fn touches(&self, worker: Option<u64>) -> bool {
        self.workers.as_ref().zip(worker).is_none_or(|(workers, it)| workers.contains(&it))
    }
}

pub(super) struct Fault {
    pub(super) disturbance: Disturbance,
    name: String,
    line: u64,
    stopped: Option<u64>,
    may_promote: bool,
    pub(super) may_outlast_a_lease: bool,
    /// When it acted on its servers, in order. If the history does not say, it may have at any time.
    moments: Vec<Span>,
    /// When this fault and all before it had ended. Unlike their ends, these times are in order.
    all_ended: u64,
}

impl Fault {
    fn acted_during(&self, span: Span) -> bool {
        let next = self.moments.get(self.moments.partition_point(|it| it.to < span.from));
        self.moments.is_empty() || next.is_some_and(|it| it.meets(span))
    }

    pub(super) fn context(&self, time: u64) -> FaultContext {
        let in_force = self.stopped.is_none_or(|stopped| time < stopped);
        FaultContext { name: self.name.clone(), line: self.line, in_force }
    }
}

pub(crate) struct Timeline {
    pub(super) deployment: Deployment,
    pub(super) lease: u64,
    pub(super) renews: bool,
    pub(super) failovers: Failovers,
    pub(super) overloads: Overloads,
    names: Names,
    /// The harness notes when Redis is whole again. Other writers may only note the stop.
    awaits_healing: bool,
    fallback_effects: BTreeMap<String, Effects>,
    background: Disturbance,
    faults: Vec<Fault>,
    /// The faults from this index on include all that have not ended.
    first_open: usize,
    evictions: Vec<Disturbance>,
    void_from: Option<u64>,
}

impl Timeline {
    pub(crate) fn new(header: &Header, setup: &Setup, notes_evictions: bool) -> Self {
        let effects = if notes_evictions { Effects::default() } else { setup.background };
        let span = Span::new(0, u64::MAX);
        Self {
            deployment: header.deployment.unwrap_or_default(),
            lease: header.params.lease.unwrap_or(0),
            renews: header.params.renew == Some(true),
            failovers: Failovers::default(),
            overloads: Overloads::default(),
            names: header.names.clone(),
            awaits_healing: header.is_recorded(),
            fallback_effects: setup.effects.clone(),
            background: Disturbance { span, effects, nodes: NodeSet::default(), workers: None },
            faults: Vec::new(),
            first_open: 0,
            evictions: Vec::new(),
            void_from: None,
        }
    }

    pub(crate) fn observe(&mut self, &HarnessNote { line, time, ref parsed, .. }: &HarnessNote) {
        match parsed {
            Some(Note::Start(note)) => self.start(note, line, time),
            Some(Note::Stop { fault }) => {
                for open in self.faults[self.first_open..].iter_mut().filter(|it| it.name == *fault)
                {
                    open.stopped.get_or_insert(time);
                }
                if !self.awaits_healing {
                    self.end_stopped_faults(time);
                }
            }
            Some(Note::Applied { since }) => {
                if let Some(fault) = self.faults.last_mut() {
                    fault.moments.push(Span::new(*since, time.saturating_add(CACHED_TIME)));
                }
            }
            Some(Note::Healed) => self.end_stopped_faults(time),
            Some(Note::Role(note)) => {
                let fault = self.faults_during(Span::new(time, time)).find(|it| it.may_promote);
                let start = fault.map(|it| it.disturbance.span.from);
                self.failovers.observe(time, note, self.names.nodes(&[&note.node]), start);
            }
            Some(Note::Stall { duration }) => {
                let span = Span::new(time.saturating_sub(*duration), time);
                self.overloads.add(Who::Harness, span, *duration);
            }
            Some(Note::Overload(Overload { worker, node, since, duration })) => {
                let who = match (worker, node) {
                    (Some(worker), _) => worker_index(worker).map(Who::Worker),
                    (None, Some(node)) => Some(Who::Node(self.names.nodes(&[node]).or_all())),
                    (None, None) => Some(Who::Harness),
                };
                if let Some(who) = who {
                    self.overloads.add(who, Span::new(*since, time), *duration);
                }
            }
            Some(Note::Evicted(Eviction { node, since, all_keys })) => {
                let loses_leases = Some(Loss::Eviction);
                let loses_data = loses_leases.filter(|_| *all_keys);
                self.evictions.push(Disturbance {
                    span: Span::new(*since, time),
                    effects: Effects { loses_leases, loses_data, ..Effects::default() },
                    nodes: self.names.nodes(&[node]),
                    workers: None,
                });
            }
            Some(Note::Void { from }) => {
                self.void_from = self.void_from.into_iter().chain([from.unwrap_or(0)]).min();
            }
            _ => {}
        }
    }

    fn start(&mut self, note: &FaultNote, line: u64, time: u64) {
        let effects = note.effects.or_else(|| self.fallback_effects.get(&note.fault).copied());
        let indices = |names: &Vec<String>| names.iter().map(|it| worker_index(it)).collect();
        let disturbance = Disturbance {
            span: Span::new(time, u64::MAX),
            effects: effects.unwrap_or_default(),
            nodes: self.names.nodes(note.nodes.as_deref().unwrap_or_default()),
            workers: note.workers.as_ref().and_then(indices),
        };
        let (name, may_promote) =
            (note.fault.clone(), effects.is_none_or(|it| it.promotes_replica));
        self.faults.push(Fault {
            disturbance,
            name,
            line,
            stopped: None,
            may_promote,
            may_outlast_a_lease: effects.is_none_or(|it| it.outlasts_lease),
            moments: Vec::new(),
            all_ended: u64::MAX,
        });
    }

    fn end_stopped_faults(&mut self, time: u64) {
        let open = &mut self.faults[self.first_open..];
        for fault in open.iter_mut().filter(|it| it.stopped.is_some()) {
            fault.disturbance.span.to = fault.disturbance.span.to.min(time);
        }
        for fault in open.iter_mut().take_while(|it| it.stopped.is_some()) {
            fault.all_ended = time;
            self.first_open += 1;
        }
    }

    /// The faults that meet `span`, the earliest first.
    pub(super) fn faults_during(&self, span: Span) -> impl Iterator<Item = &Fault> {
        let later = &self.faults[self.faults.partition_point(|it| it.all_ended < span.from)..];
        let begun = later.iter().take_while(move |it| it.disturbance.span.from <= span.to);
        begun.filter(move |it| it.disturbance.span.meets(span))
    }

    /// Everything that meets `span`, each with its fault if it is one.
    pub(super) fn disturbances(
        &self,
        span: Span,
    ) -> impl Iterator<Item = (&Disturbance, Option<&Fault>)> {
        let later = &self.evictions[self.evictions.partition_point(|it| it.span.to < span.from)..];
        let others = later.iter().filter(move |it| it.span.meets(span)).chain([&self.background]);
        let faults = self
            .faults_during(span)
            .filter(move |it| it.acted_during(span))
            .map(|fault| (&fault.disturbance, Some(fault)));
        faults.chain(others.map(|it| (it, None)))
    }

    /// The latest fault that had begun by `time`.
    pub(super) fn latest_fault(&self, time: u64) -> Option<&Fault> {
        self.faults[..self.faults.partition_point(|it| it.disturbance.span.from <= time)].last()
    }

    pub(super) fn node(&self, name: &str) -> NodeSet {
        self.names.nodes(&[name])
    }

    /// The time from which the driver cannot be trusted.
    pub(crate) fn void_from(&self) -> Option<u64> {
        self.void_from
    }

    pub(crate) fn into_failovers(self) -> Vec<Failover> {
        self.failovers.all
    }
}

/// The inverse of [`Deployment::worker_of`].
pub(crate) fn worker_index(name: &str) -> Option<u64> {
    name.strip_prefix('w')?.parse::<u64>().ok()?.checked_sub(1)
}
