//! Says which of the observed events can explain each kind of incident. The first that does wins.

use lockstorm_protocol::history::{Effects, Loss};

use super::timeline::Fault;
use super::{Incident, Span, Timeline, What};
use crate::evidence::{Cause, FaultContext, Grant};
use crate::replay::Holder;

/// Clients need a moment to notice that Redis is whole again.
const SETTLING: u64 = 1_000_000_000;
/// A call that is quicker than this has met no client's timeout.
const SHORTEST_TIMEOUT: u64 = 50_000_000;

/// A cause, and the fault behind it if there is one.
type Found<'a> = Option<(Cause, Option<&'a Fault>)>;

/// What a server must have got wrong for the incident to happen.
#[derive(Clone, Copy)]
struct Needs {
    lost_leases: bool,
    lost_data: bool,
    clock_jump: bool,
}

const LEASES: Needs = Needs { lost_leases: true, lost_data: false, clock_jump: true };
const DATA: Needs = Needs { lost_leases: false, lost_data: true, clock_jump: false };
const CLOCK: Needs = Needs { lost_leases: false, lost_data: false, clock_jump: true };
const ANYTHING: Needs = Needs { lost_leases: true, lost_data: true, clock_jump: true };

impl Needs {
    fn met_by(self, effects: Effects) -> Option<Cause> {
        let leases = effects.loses_leases.filter(|_| self.lost_leases);
        match leases.or(effects.loses_data.filter(|_| self.lost_data)) {
            Some(Loss::Restart) => Some(Cause::DataLoss),
            Some(Loss::Eviction) => Some(Cause::Eviction),
            None => (self.clock_jump && effects.moves_server_clock).then_some(Cause::Clock),
        }
    }
}

impl Timeline {
    pub(crate) fn cause(&self, incident: &Incident) -> Cause {
        Rules { timeline: self, incident }.apply().map_or(Cause::Lock, |(cause, _)| cause)
    }

    /// The fault to name in the evidence of a violation at `time`.
    pub(crate) fn fault_behind(&self, incident: &Incident, time: u64) -> Option<FaultContext> {
        let fault = match (Rules { timeline: self, incident }.apply(), &incident.what) {
            (Some((_, fault)), _) => fault,
            (
                None,
                What::Stuck { taken: Some(taken), .. } | What::Residue { taken: Some(taken) },
            ) => self.faults_during(*taken).last(),
            (None, _) => self.latest_fault(time),
        };
        fault.map(|fault| fault.context(time))
    }
}

struct Rules<'a> {
    timeline: &'a Timeline,
    incident: &'a Incident,
}

impl<'a> Rules<'a> {
    fn apply(&self) -> Found<'a> {
        let (span, lease) = (self.incident.span, self.timeline.lease);
        match self.incident.what {
            What::TwoHolders(first, second) => self
                .failover_between(first.grant, second.grant)
                .or_else(|| self.left_on_old_primary(first.grant, second.grant))
                .or_else(|| self.lost_quorum(first.grant, second.grant))
                .or_else(|| self.missed_renewal(first, second.grant.granted))
                .or_else(|| self.frozen_acquire(first))
                .or_else(|| self.frozen_acquire(second))
                .or_else(|| self.starved_renewal(first, second.grant.granted))
                .or_else(|| self.starved_acquire(second)),
            What::Token(Some(earlier), later) => {
                self.failover_between(earlier, later).or_else(|| self.server_loss(DATA, span))
            }
            What::Token(None, _) => self.failover(span).or_else(|| self.server_loss(DATA, span)),
            What::TokenOrder(earlier, later) => self
                .failover_between(earlier, later.grant)
                .or_else(|| self.server_loss(ANYTHING, span))
                .or_else(|| self.frozen_acquire(later)),
            What::LateWrite { holder, rival } => self.late_write(holder, rival),
            What::Refused { holder, call } => self
                .lost_lease(span)
                .or_else(|| self.missed_renewal(holder, span.to))
                .or_else(|| self.frozen_acquire(holder))
                .or_else(|| self.starved_renewal(holder, span.to))
                .or_else(|| self.starved_call(self.worker(holder), call)),
            // A promoted replica can still have the mark of a writer that left up to a lease ago.
            What::ReaderRefused => {
                self.lost_lease(Span::new(span.from.saturating_sub(lease), span.to))
            }
            // A lock must recover from a failover in time, so for a wait that cause comes last.
            What::Delay { worker, explained_by } => {
                self.overload(worker, span, explained_by).or_else(|| self.failover(span))
            }
            What::Errors { worker, quickest } => {
                self.starved_call(worker, quickest).or_else(|| self.failover(span))
            }
            What::Stuck { explained_by, taken, after_error } => self
                .stretched_lease(taken)
                .or_else(|| self.overload(None, span, explained_by))
                .or_else(|| self.starved_call(None, taken.filter(|_| after_error)?))
                .or_else(|| self.failover(span)),
            What::Residue { taken } => self.stretched_lease(taken),
            What::Contents { is_timed, explained_by } => self
                .failover(span)
                .or_else(|| self.server_loss(if is_timed { ANYTHING } else { DATA }, span))
                .or_else(|| self.overload(None, span, explained_by?)),
            What::Timing => self.server_loss(CLOCK, span),
            What::Unexplainable => None,
        }
    }

    fn worker(&self, holder: Holder) -> Option<u64> {
        self.timeline.deployment.worker_index(holder.grant.process)
    }

    fn primaries(&self, span: Span) -> u64 {
        self.timeline.failovers.primaries_since(&self.incident.key, span.from).or_all()
    }

    fn failover(&self, span: Span) -> Found<'a> {
        let failover = self.timeline.failovers.during(&self.incident.key, span)?;
        let fault = self.timeline.latest_fault(failover.promoted).filter(|_| failover.planned);
        Some((Cause::Failover, fault))
    }

    /// A failover cannot explain two grants by one server, unless it was a replica in between.
    fn failover_between(&self, one: Grant, other: Grant) -> Found<'a> {
        let Incident { key, span, .. } = self.incident;
        let is_one_server = one.servers == other.servers && one.servers.0.count_ones() == 1;
        if is_one_server && !self.timeline.failovers.was_promoted_again(key, one.servers, *span) {
            return None;
        }
        self.failover(*span)
    }

    /// A holder that follows a failover renews on the new primary, so its key runs out on the old.
    fn left_on_old_primary(&self, first: Grant, second: Grant) -> Found<'a> {
        let (key, held) = (&self.incident.key, Span::new(first.invoked, second.granted));
        let failover =
            self.timeline.failovers.during(key, Span::new(second.invoked, second.granted))?;
        let has_followed = first.invoked <= failover.promoted
            && held.length() >= self.timeline.lease
            && self.timeline.node(&failover.node) != second.servers;
        self.failover(held).filter(|_| has_followed)
    }

    fn server_loss(&self, needs: Needs, span: Span) -> Found<'a> {
        self.loss_on(needs, span, self.primaries(span), 1)
    }

    /// Looks for events within `span` that together touched at least `count` of `nodes`.
    fn loss_on(&self, needs: Needs, span: Span, nodes: u64, count: u32) -> Found<'a> {
        let (mut touched, mut found): (u64, Found<'a>) = (0, None);
        for (disturbance, fault) in self.timeline.disturbances(span) {
            let hit = disturbance.nodes.or_all() & nodes;
            if let Some(cause) = needs.met_by(disturbance.effects).filter(|_| hit != 0) {
                touched |= hit;
                found = found.filter(|(first, _)| *first <= cause).or(Some((cause, fault)));
            }
        }
        found.filter(|_| touched.count_ones() >= count)
    }

    /// A server that answered may have refused, so a holder is only known to have had a bare
    /// quorum. A rival needs as many of those servers as two quorums must share.
    fn lost_quorum(&self, one: Grant, other: Grant) -> Found<'a> {
        let (deployment, span) = (self.timeline.deployment, self.incident.span);
        let shared = deployment.quorum.saturating_mul(2).saturating_sub(deployment.servers).max(1);
        // Replies can arrive in any order, so either of the two may have had the lock first.
        let answered = one.servers.or_all() | other.servers.or_all();
        self.loss_on(LEASES, span, answered & self.primaries(span), shared)
    }

    fn lost_lease(&self, span: Span) -> Found<'a> {
        self.failover(span).or_else(|| self.server_loss(LEASES, span))
    }

    /// A key that was written before a server's clock went back lives longer than its lease.
    fn stretched_lease(&self, taken: Option<Span>) -> Found<'a> {
        let span = self.incident.span;
        self.server_loss(CLOCK, Span::new(taken.map_or(0, |it| it.from), span.to))
    }

    fn faults_on(&self, holder: Holder, span: Span) -> impl Iterator<Item = &'a Fault> + use<'a> {
        let worker = self.worker(holder);
        self.timeline.faults_during(span).filter(move |it| it.disturbance.touches(worker))
    }

    /// Whether the holder knew no deadline, and its first lease could have ended by `time`.
    fn may_have_expired(&self, holder: Holder, time: u64) -> bool {
        let age = Span::new(holder.grant.invoked, time).length();
        holder.deadline.is_none() && age >= self.timeline.lease
    }

    /// A renewal can be due late in a lease, so a fault need last only a quarter of one. If the
    /// grant itself came a lease late, no renewal could have helped, and the fault is no excuse.
    fn missed_renewal(&self, holder: Holder, time: u64) -> Found<'a> {
        let (Grant { invoked, granted, .. }, lease) = (holder.grant, self.timeline.lease);
        let held = Span::new(granted, time);
        let explains = |fault: &&Fault| {
            let kept = |span| fault.disturbance.span.overlap(span);
            let slowed_the_grant = kept(Span::new(invoked, granted)) < lease
                && kept(Span::new(invoked, time)) >= lease;
            fault.disturbance.effects.outlasts_lease && (kept(held) > lease / 4 || slowed_the_grant)
        };
        let fault = self.faults_on(holder, held).find(explains)?;
        self.may_have_expired(holder, time).then_some((Cause::NoDeadline, Some(fault)))
    }

    /// A worker that was frozen between the server's grant and its own reply could not know that.
    fn frozen_acquire(&self, holder: Holder) -> Found<'a> {
        let Grant { invoked, granted, .. } = holder.grant;
        let acquire = Span::new(invoked, granted);
        let fault = self.faults_on(holder, acquire).find(|fault| {
            let frozen = fault.disturbance.span.overlap(acquire);
            fault.disturbance.effects.freezes_client && frozen > self.timeline.lease / 2
        })?;
        self.may_have_expired(holder, granted).then_some((Cause::NoDeadline, Some(fault)))
    }

    fn late_write(&self, holder: Holder, rival: u64) -> Found<'a> {
        let (span, lease) = (self.incident.span, self.timeline.lease);
        let is_within_lease = holder.deadline.is_none_or(|deadline| rival < deadline);
        let hold = self.timeline.deployment.hold;
        let overrun = || {
            // An aimed fault also keeps clients of workers that it does not touch at their work.
            let since = Span::new(span.from.saturating_sub(SETTLING), span.to);
            let fault =
                self.timeline.faults_during(since).filter(|it| it.may_outlast_a_lease).last();
            let is_asked_for = !self.timeline.renews && hold > lease / 2;
            (fault.is_some() || is_asked_for).then_some((Cause::Overrun, fault))
        };
        let lost = self.lost_lease(span);
        let margin = lease.saturating_sub(hold).max(lease / 2);
        lost.filter(|_| is_within_lease)
            .or_else(overrun)
            .or(lost)
            .or_else(|| self.overload(self.worker(holder), span, margin / 4))
    }

    fn overload(&self, worker: Option<u64>, span: Span, needed: u64) -> Found<'a> {
        let delay = self.timeline.overloads.delay(worker, self.primaries(span), span);
        (delay >= needed.max(1)).then_some((Cause::Overload, None))
    }

    fn starved_renewal(&self, holder: Holder, time: u64) -> Found<'a> {
        let held = Span::new(holder.grant.granted, time);
        let found = self.overload(self.worker(holder), held, self.timeline.lease / 3);
        found
            .filter(|_| self.may_have_expired(holder, time))
            .or_else(|| self.starved_acquire(holder))
    }

    fn starved_acquire(&self, holder: Holder) -> Found<'a> {
        let Grant { invoked, granted, .. } = holder.grant;
        let found = self.overload(
            self.worker(holder),
            Span::new(invoked, granted),
            self.timeline.lease / 2,
        );
        found.filter(|_| self.may_have_expired(holder, granted))
    }

    /// A call that was starved may have timed out, or been sent twice.
    fn starved_call(&self, worker: Option<u64>, call: Span) -> Found<'a> {
        self.overload(worker, call, call.length() / 2).filter(|_| call.length() >= SHORTEST_TIMEOUT)
    }
}
