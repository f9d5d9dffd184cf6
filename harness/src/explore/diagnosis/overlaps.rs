//! Why a client was told that it has a lock which was another's.

use lockstorm_checkers::{Kind as Violated, Violation};
use lockstorm_protocol::driver::Capability;
use lockstorm_protocol::history::ClientNote;

use super::ownership::{Breach, not_atomic};
use super::{Case, Diagnosis, Kind, Proof, servers};
use crate::explore::schedule::{Fault, Phase};
use crate::explore::trace::{End, FIRST, Manner, Sent};

impl Case<'_> {
    pub(super) fn overlap(&self, violation: &Violation) -> Diagnosis {
        let time = violation.time.unwrap_or(u64::MAX);
        let calls = [violation.earlier, violation.later].map(|it| self.call_of(&it?));
        let proof =
            if violation.kind == Violated::TwoLeases { Proof::Certain } else { Proof::Silence };
        let named = match calls {
            _ if violation.kind == Violated::FalseRenewal => Some(self.false_renewal(time)),
            [Some(earlier), Some(later)] => self
                .freed_by_a_release(earlier, later, time)
                .or_else(|| self.granted_wrongly(earlier, later, time))
                .or_else(|| self.outlived_its_keys(earlier, time))
                .or_else(|| Some(self.let_in_by_an_acquire(earlier, later, time)?.proved(proof))),
            _ => None,
        };
        named.unwrap_or_else(|| {
            self.finding(Kind::TwoHolders, time, "two clients hold the lock at once").proved(proof)
        })
    }

    /// Some locks free their keys in an extend that fails. Like a release, that ends the hold when
    /// it is called, but the history learns of it only from the answer.
    pub(super) fn follows_a_refused_extend(&self, violation: &Violation) -> bool {
        let holder = violation.earlier.and_then(|it| self.call_of(&it));
        let Some((holder, time)) = holder.zip(violation.time) else { return false };
        let calls = &self.trace.calls;
        calls[holder..].iter().any(|it| {
            (it.process, it.phase) == (calls[holder].process, Phase::Extend)
                && it.invoked < time
                && it.end.as_ref().is_some_and(End::is_not_owner)
        })
    }

    fn false_renewal(&self, time: u64) -> Diagnosis {
        let title = "a renewal that Redis did not make counts as made, so the holder goes on beside the next one";
        self.finding(Kind::FalseRenewal, time, title).of(Phase::Renew).proved(Proof::Certain)
    }

    fn first_write(&self, call: usize) -> u64 {
        let written =
            self.trace.of_call(call).filter(|it| it.added()).filter_map(|it| it.ran).next_back();
        written.unwrap_or(self.trace.calls[call].invoked)
    }

    /// This needs no key that the holder owns, so it also fits a lock whose keys all stay.
    fn freed_by_a_release(&self, earlier: usize, later: usize, time: u64) -> Option<Diagnosis> {
        let (calls, taken) = (&self.trace.calls, self.first_write(earlier));
        let granted = calls[earlier].granted()?;
        let made = || self.trace.of_call(earlier).flat_map(|it| &it.changes);
        let frees = |it: &&Sent| {
            // A release may make a key for its own use, and delete it again.
            let is_its_own = |key: &String| {
                let own = it.call.into_iter().flat_map(|call| self.trace.of_call(call));
                own.flat_map(|it| &it.changes).any(|it| it.key == *key && it.before.is_none())
            };
            let takes_away = it
                .changes
                .iter()
                .any(|it| it.before.is_some() && !it.keeps_the_members() && !is_its_own(&it.key));
            it.phase.releases() && takes_away && it.ran_after(taken) && it.ran_before(time)
        };
        let intruder = self.trace.as_run().into_iter().rfind(frees)?;
        let process = calls[intruder.call?].process;
        if process == calls[earlier].process {
            let is_gone = intruder
                .changes
                .iter()
                .any(|it| it.after.is_none() && made().any(|own| own.key == it.key));
            let (kind, title) = match self.resent() {
                Some(_) => (
                    Kind::ResendFreesLock,
                    "an inner release that is sent again counts twice, and frees the lock",
                ),
                None => (
                    Kind::InnerReleaseFreesLock,
                    "an inner release frees a lock that its holder has entered twice",
                ),
            };
            return is_gone.then(|| {
                self.finding(kind, time, title)
                    .by(intruder, "which frees the lock")
                    .proved(Proof::Certain)
            });
        }
        let breach = Breach { call: earlier, taken, intruder, harm: "frees" };
        // Before the grant, a release may be what let the holder in, unless it took the holder's key.
        let took_its_key = made().any(|own| {
            intruder.changes.iter().any(|it| {
                it.key == own.key
                    && own.before.is_none()
                    && it.before == own.after
                    && it.after.is_none()
            })
        });
        let is_a_third =
            process != calls[later].process && (intruder.ran_after(granted) || took_its_key);
        is_a_third.then(|| Diagnosis { time, ..self.name_the_breach(&breach) })
    }

    /// One of the two acquires met the fault, and should not have been granted.
    fn granted_wrongly(&self, earlier: usize, later: usize, time: u64) -> Option<Diagnosis> {
        let (aimed, fault, calls) = (self.trace.aimed()?, self.fault()?, &self.trace.calls);
        if fault == Fault::Cancel && calls[later].key == self.trace.names.other {
            let title = format!(
                "the reply to a cancelled {} is taken for that of the next acquire",
                aimed.label
            );
            return Some(self.finding(Kind::WrongReply, time, title).proved(Proof::Certain));
        }
        let call = aimed.call.filter(|&it| it == earlier || it == later)?;
        let granted = calls[call].granted()?;
        if let Some(late) = self.late_grant_of(call) {
            return Some(Diagnosis { time, ..late });
        }
        let taken =
            servers(self.trace.of_call(call).filter(|it| it.added() && it.ran_before(granted)));
        let (kind, title) = match fault {
            _ if (1..self.subject.quorum()).contains(&taken) => {
                let all = self.subject.servers();
                (
                    Kind::GrantWithoutMajority,
                    format!("the lock is granted with only {taken} of {all} servers"),
                )
            }
            // An earlier holder that had its key did not rely on the command that was held back.
            Fault::Delay { .. } | Fault::Interleave
                if self.subject.servers() == 1
                    && !aimed.ran_before(granted)
                    && (call == later || taken == 0) =>
            {
                (
                    Kind::GrantBeforeReply,
                    format!(
                        "acquire decides before its own {} is confirmed, so it misses a rival that came meanwhile",
                        aimed.label
                    ),
                )
            }
            Fault::Error { .. } | Fault::Reset | Fault::DropReply | Fault::ServerDown { .. }
                if taken == 0 =>
            {
                (
                    Kind::ErrorTakenForGrant,
                    format!("the lock is granted although {} failed", aimed.label),
                )
            }
            _ => return None,
        };
        Some(self.finding(kind, time, title).proved(Proof::Certain))
    }

    /// A grant whose keys had expired before it. A holder that is told a deadline knows that.
    pub(super) fn late_grant(&self) -> Option<Diagnosis> {
        let call = self.trace.aimed()?.call.filter(|_| !self.subject.can(Capability::Deadline))?;
        self.late_grant_of(call)
    }

    fn late_grant_of(&self, call: usize) -> Option<Diagnosis> {
        let granted = self.trace.calls[call].granted()?;
        let writes = || self.trace.of_call(call).filter(|it| it.wrote() && it.ran_before(granted));
        let fresh = servers(
            writes().filter(|it| it.ran_after(granted.saturating_sub(self.subject.nanos(100)))),
        );
        let has_waited = self.trace.aimed()?.delivered.is_some_and(|it| it < granted);
        let quorum = self.subject.quorum();
        if fresh >= quorum || servers(writes()) < quorum || !has_waited {
            return None;
        }
        let checks_the_time =
            self.subject.can(Capability::Deadline) || self.subject.scenario.lock.takes_a_majority();
        Some(match checks_the_time {
            true => self.finding(
                Kind::LateGrant,
                granted,
                "acquire ignores the time that it took, and grants a lock whose lease has ended",
            ),
            false => self.no_deadline(granted),
        })
    }

    fn no_deadline(&self, time: u64) -> Diagnosis {
        let title = "a client that is held up for a lease cannot tell that its lock has expired";
        self.finding(Kind::NoDeadline, time, title)
    }

    /// The earlier holder's keys expired by themselves, while it still trusted its lock.
    fn outlived_its_keys(&self, earlier: usize, time: u64) -> Option<Diagnosis> {
        let (holder, trace) = (&self.trace.calls[earlier], self.trace);
        // The renewals of the worker's next hold say nothing of this one.
        let mut later = trace.calls[earlier + 1..].iter().filter(|it| it.worker == holder.worker);
        let next = later.find(|it| it.phase.acquires() && it.invoked > time);
        let held = holder.invoked..next.map_or(u64::MAX, |it| it.invoked);
        let own = || trace.of_worker(holder.worker).filter(|it| held.contains(&it.arrived));
        let since = time.saturating_sub(self.subject.nanos(90));
        let is_fresh =
            |it: &&Sent| self.writes_the_lock(it) && it.arrived > since && it.ran_before(time);
        if servers(own().filter(is_fresh)) >= self.subject.quorum() || holder.invoked > since {
            return None;
        }
        if self.subject.can(Capability::Deadline) || !self.subject.renews() {
            let is_a_renewal = |&(at, process, note): &(u64, u64, ClientNote)| {
                (process, note) == (holder.process, ClientNote::Renew)
                    && at > since.saturating_sub(self.subject.nanos(10))
            };
            return trace.notes.iter().any(is_a_renewal).then(|| self.false_renewal(time));
        }
        let renewals_after =
            |time| own().filter(move |it| it.phase == Phase::Renew && it.arrived > time);
        let stale = trace.calls[earlier..].iter().find(|it| it.manner == Manner::Stale);
        if let Some(released) = stale.and_then(|it| it.end.as_ref())
            && !renewals_after(released.time).any(|it| self.writes_the_lock(it))
        {
            let title = "a stale release stops the renewal of the new holder in its process, which then loses the lock untold";
            return Some(
                self.finding(Kind::StaleReleaseStopsRenewal, time, title)
                    .of(Phase::Release)
                    .proved(Proof::Silence),
            );
        }
        let Some((point, fault)) =
            self.aim.filter(|_| holder.worker == FIRST && trace.sprung < Some(time))
        else {
            return Some(self.stopped(
                time,
                "the lease runs out under a live holder: it is not renewed in time",
            ));
        };
        let is_brief =
            matches!(fault, Fault::Reset | Fault::Error { lasts: false, .. } | Fault::Cancel)
                || fault == Fault::ServerDown { silent: false }
                    && point.servers.len() < self.subject.quorum();
        let afterwards = trace.sprung? + self.subject.nanos(10);
        let is_told = trace.lost(holder.process, holder.invoked).is_some();
        if is_brief && !is_told && renewals_after(afterwards).next().is_none()
            || is_brief && holder.invoked > afterwards
        {
            return Some(self.stopped(
                time,
                "after one error the lease is renewed no more, and the holder is not told",
            ));
        }
        let is_total = point.servers.len() == self.subject.servers()
            && matches!(fault, Fault::Delay { .. } | Fault::Error { lasts: true, .. });
        let was_refused = own()
            .any(|it| it.phase == Phase::Renew && it.ran_after(time) && it.delivered.is_some());
        Some(
            match trace
                .bare_renewal
                .filter(|&it| it > time && is_total && point.phase == Phase::Renew)
            {
                Some(noted) if !is_told => self.false_renewal(noted).proved(Proof::Repeated),
                _ if was_refused && !is_told && point.phase == Phase::Renew => {
                    let title =
                        "a holder whose renewal is refused is not told that it has lost the lock";
                    self.finding(Kind::LossNotReported, time + self.subject.nanos(60), title)
                }
                _ => self.no_deadline(time),
            },
        )
    }

    fn stopped(&self, time: u64, title: &str) -> Diagnosis {
        self.finding(Kind::RenewalStops, time, title).of(Phase::Renew).proved(Proof::Silence)
    }

    fn let_in_by_an_acquire(&self, earlier: usize, later: usize, time: u64) -> Option<Diagnosis> {
        let aimed =
            self.trace.aimed().filter(|it| it.call == Some(earlier) || it.call == Some(later));
        if let Some(aimed) = aimed {
            let look = self.earlier_look(aimed, aimed.arrived)?;
            return Some(self.finding(
                Kind::AcquireNotAtomic,
                time,
                not_atomic("acquire", look, aimed),
            ));
        }
        let age = time.saturating_sub(self.trace.calls[earlier].granted()?);
        let last = self.trace.of_call(later).rfind(|it| it.wrote())?;
        let is_early = self.has_kept_out_a_rival(earlier, time) || age > self.subject.nanos(10);
        let found = self.finding(Kind::LeaseEndsEarly, time, self.ends_early(age, &last.label));
        (is_early && age < self.subject.nanos(100))
            .then(|| found.by(last, "although the lease has not ended"))
    }

    /// A late renewal, extend or reentry takes the lock afresh, and its holder goes on as if it had
    /// had it all along.
    pub(super) fn retaken_lock(&self) -> Option<Diagnosis> {
        let (trace, aimed) = (
            self.trace,
            self.trace.aimed().filter(|it| !it.phase.acquires() && !it.phase.releases())?,
        );
        let holder = trace.calls.iter().find(|it| it.worker == FIRST && it.granted().is_some())?;
        let rival = trace
            .calls
            .iter()
            .filter(|it| it.worker != FIRST)
            .find_map(|it| it.granted().filter(|&it| it > aimed.arrived))?;
        let is_its_own = |it: &&Sent| (it.phase, it.call) == (aimed.phase, aimed.call);
        let retakes = || {
            trace
                .of_worker(FIRST)
                .filter(is_its_own)
                .filter(|it| it.ran_after(rival) && it.added() && self.writes_the_lock(it))
        };
        let culprit = retakes().next().filter(|_| servers(retakes()) >= self.subject.quorum())?;
        let is_a_renewal = |&(time, process, note): &(u64, u64, ClientNote)| {
            (process, note) == (holder.process, ClientNote::Renew) && Some(time) > culprit.ran
        };
        let goes_on = match aimed.call {
            // A reentry that finds the lock free is a fresh acquire in most locks.
            Some(call) => aimed.phase == Phase::Extend && trace.calls[call].succeeded().is_some(),
            None if self.subject.can(Capability::Deadline) => trace.notes.iter().any(is_a_renewal),
            None => trace.lost(holder.process, holder.invoked).is_none(),
        };
        let operation = if aimed.phase == Phase::Renew { "a renewal" } else { "extend" };
        let title = format!(
            "{operation} takes an expired lock again, and reports success although a rival has held it meanwhile"
        );
        let time = aimed.call.and_then(|it| trace.calls[it].succeeded()).or(culprit.answered)?;
        let found = self
            .finding(Kind::RenewalRetakesLock, time, title)
            .by(culprit, "which creates the key anew");
        goes_on.then(|| {
            found.proved(if aimed.call.is_some() { Proof::Certain } else { Proof::Silence })
        })
    }

    /// An extend says `ok` although none of its writes came before a rival's grant.
    pub(super) fn false_extension(&self) -> Option<Diagnosis> {
        let call = self.trace.aimed().filter(|it| it.phase == Phase::Extend)?.call?;
        let (invoked, answered) =
            (self.trace.calls[call].invoked, self.trace.calls[call].succeeded()?);
        let rivals =
            self.trace.calls.iter().filter(|it| it.worker != FIRST).filter_map(|it| it.granted());
        let rival = rivals.filter(|it| (invoked..answered).contains(it)).min()?;
        let title = "extend reports success although another client has taken the lock";
        let has_written =
            self.trace.of_call(call).any(|it| self.writes_the_lock(it) && it.ran_before(rival));
        (!has_written).then(|| self.finding(Kind::FalseRenewal, answered, title).at("extend"))
    }
}
