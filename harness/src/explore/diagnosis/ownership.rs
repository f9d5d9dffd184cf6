//! Ownership: nobody else's command removes or changes what a holder's acquire put into Redis.
//!
//! A holder owns that until it invokes release, is told of a loss, or has not written it for a
//! lease. Only a command that is known to have run inside that time counts, so a slow machine can
//! hide a breach but never invent one.

use super::{Case, Diagnosis, Kind, Proof};
use crate::explore::schedule::Phase;
use crate::explore::trace::{Change, Manner, Sent};
use crate::text::human;

/// One member of one key on one server.
struct Claim<'a> {
    call: usize,
    made_by: &'a Sent,
    change: &'a Change,
    member: &'a Vec<u8>,
}

pub(super) struct Breach<'a> {
    /// The holder's acquire.
    pub(super) call: usize,
    /// When the holder's own command ran.
    pub(super) taken: u64,
    pub(super) intruder: &'a Sent,
    /// Such as "deletes".
    pub(super) harm: &'static str,
}

const CHANGES_THE_EXPIRY: &str = "changes the expiry of";

impl Case<'_> {
    pub(super) fn breach_of_ownership(&self) -> Option<Diagnosis> {
        let commands = self.trace.as_run();
        let breaches = self.claims().filter_map(|claim| self.follow(&claim, &commands));
        Some(self.name_the_breach(&breaches.min_by_key(|breach| breach.intruder.ran)?))
    }

    fn claims(&self) -> impl Iterator<Item = Claim<'_>> {
        let (trace, names) = (self.trace, &self.trace.names);
        // A key that hides the lock's name has no pattern, so its expiry has to speak for it.
        let is_the_locks = move |change: &&Change| match names.are_in(&change.key) {
            true => self.life.is_a_lock_key(names, &change.key),
            false => {
                let expires = change.after.as_ref().is_some_and(|it| it.expiry.is_some());
                change.before.is_none() && expires && !self.subject.is_permanent(&change.key)
            }
        };
        let granted = trace.calls.iter().enumerate().filter(|(_, call)| call.granted().is_some());
        granted.flat_map(move |(call, _)| {
            trace.of_call(call).flat_map(move |made_by| {
                made_by.changes.iter().filter(is_the_locks).flat_map(move |change| {
                    change.added().map(move |(member, _)| Claim { call, made_by, change, member })
                })
            })
        })
    }

    fn follow<'a>(&self, claim: &Claim<'_>, commands: &[&'a Sent]) -> Option<Breach<'a>> {
        let (holder, taken) = (&self.trace.calls[claim.call], claim.made_by.ran?);
        let (granted, end) = (holder.granted()?, self.trace.end_of_hold(claim.call));
        // Without an expiry, the lease is a time that the client may have read when it was invoked.
        let has_expiry = claim.change.after.as_ref()?.expiry.is_some();
        let mut written = if has_expiry { claim.made_by.arrived } else { holder.invoked };
        let mut value = claim.change.after.as_ref()?.members.get(claim.member)?;
        for &sent in
            commands.iter().filter(|it| it.node == claim.made_by.node && it.ran_after(taken))
        {
            let Some(change) = sent.changes.iter().find(|it| it.key == claim.change.key) else {
                continue;
            };
            let before =
                change.before.as_ref().filter(|it| it.members.get(claim.member) == Some(value))?;
            let now = change.after.as_ref().and_then(|it| it.members.get(claim.member));
            let expiry = change.after.as_ref().and_then(|it| it.expiry);
            // A watchdog's command can arrive during the call of another client in its worker.
            let may_be_its_renewal = self.subject.renews()
                && sent.is_by(holder.worker)
                && now.is_some()
                && expiry > before.expiry;
            let is_its_own = match sent.call {
                Some(call) => self.trace.calls[call].process == holder.process,
                None => sent.worker? == holder.worker,
            };
            if is_its_own || may_be_its_renewal {
                (written, value) = (if has_expiry { sent.arrived } else { written }, now?);
                continue;
            }
            // Waiters share a queue's expiry, and anybody may give a key the one that it lacks.
            let owns_the_expiry =
                claim.change.before.is_none() && !before.is_ordered && before.expiry.is_some();
            let harm = match now {
                None => "deletes",
                Some(now) if now != value => "overwrites",
                Some(_) if owns_the_expiry && expiry != before.expiry => CHANGES_THE_EXPIRY,
                Some(_) => continue,
            };
            let is_owned = sent.ran_after(granted)
                && sent.answered? < end.min(written + self.subject.nanos(98));
            if is_owned && sent.worker.is_some() {
                return Some(Breach { call: claim.call, taken, intruder: sent, harm });
            }
            now.filter(|&now| now == value)?;
        }
        None
    }

    pub(super) fn name_the_breach(
        &self,
        &Breach { call, taken, intruder, harm }: &Breach<'_>,
    ) -> Diagnosis {
        let (holder, label, phase) = (&self.trace.calls[call], &intruder.label, intruder.phase);
        let operation = if phase == Phase::Renew { "renewal" } else { phase.operation() };
        let is_stale = intruder.call.is_some_and(|it| self.trace.calls[it].manner == Manner::Stale);
        let is_a_copy = self.resent().is_some_and(|(_, copy)| std::ptr::eq(copy, intruder));
        let age = intruder.arrived.saturating_sub(taken);
        let (kind, title) = match self.earlier_look(intruder, taken) {
            _ if is_stale && intruder.is_by(holder.worker) => (
                Kind::StaleReleaseFreesLock,
                format!(
                    "a stale release frees the lock that its own process has taken anew: {label} {harm} the new holder's key"
                ),
            ),
            None if phase.acquires()
                && harm != CHANGES_THE_EXPIRY
                && self.has_kept_out_a_rival(call, intruder.arrived) =>
            {
                (Kind::LeaseEndsEarly, self.ends_early(age, label))
            }
            Some(look) => {
                let kind = match phase {
                    _ if phase.releases() => Kind::ReleaseNotAtomic,
                    _ if phase.prolongs() => Kind::RenewalNotAtomic,
                    _ => Kind::AcquireNotAtomic,
                };
                (kind, not_atomic(operation, look, intruder))
            }
            None if is_a_copy && phase.releases() => (
                Kind::ResendFreesLock,
                format!("a release that is sent again frees the next holder's lock, with {label}"),
            ),
            None => {
                let kind = match phase {
                    _ if phase.releases() => Kind::ReleaseIgnoresOwner,
                    _ if phase.prolongs() => Kind::RenewalIgnoresOwner,
                    _ => Kind::AcquireIgnoresOwner,
                };
                (
                    kind,
                    format!(
                        "{operation} does not check the owner: its {label} {harm} another client's lock"
                    ),
                )
            }
        };
        let found = self.finding(kind, intruder.answered.unwrap_or(u64::MAX), title);
        let found = found
            .by(intruder, &format!("which {harm} another client's lock"))
            .proved(Proof::Certain);
        // These are separate code in most locks, so each needs its own fix.
        if matches!(phase, Phase::Extend | Phase::Reenter) { found.at(operation) } else { found }
    }

    /// Whether a rival was refused during this hold, before `time`.
    pub(super) fn has_kept_out_a_rival(&self, call: usize, time: u64) -> bool {
        let holder = &self.trace.calls[call];
        let mut later =
            self.trace.calls[call..].iter().filter(|it| it.key == holder.key && it.was_refused());
        time > holder.invoked + self.subject.nanos(5)
            && later.any(|it| {
                Some(it.invoked) > holder.granted()
                    && it.end.as_ref().is_some_and(|end| end.time < time)
            })
    }

    pub(super) fn ends_early(&self, age: u64, label: &str) -> String {
        format!(
            "the lease ends early: a rival takes the lock with {label} after {} of {}",
            human(std::time::Duration::from_nanos(age)),
            human(self.subject.lease())
        )
    }
}

pub(super) fn not_atomic(operation: &str, look: &Sent, act: &Sent) -> String {
    format!(
        "{operation} is not atomic: another client can take the lock between {} and {}",
        look.label, act.label
    )
}
