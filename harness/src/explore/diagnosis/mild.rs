//! What costs at most one lease: a key that stays until it expires, or a wrong answer.

use super::{Case, Diagnosis, Kind, servers};
use crate::explore::schedule::{Fault, Phase};
use crate::explore::trace::{Call, End, FIRST, Manner, Sent};

impl Case<'_> {
    pub(super) fn mild_findings(&self) -> impl Iterator<Item = Diagnosis> {
        [self.wrong_answer_to_a_resend(), self.release_that_frees_nothing()].into_iter().flatten()
    }

    fn wrong_answer_to_a_resend(&self) -> Option<Diagnosis> {
        let (first, copy) =
            self.resent().filter(|(_, copy)| !copy.wrote() && self.subject.servers() == 1)?;
        let (call, label) = (first.call?, &first.label);
        let end = self.trace.calls[call]
            .end
            .as_ref()
            .filter(|_| matches!(self.fault(), Some(Fault::Reset | Fault::DropReply)))?;
        let is_about_the_lock = |it: &Sent| self.life.has_lock_keys() && self.writes_the_lock(it);
        let has_taken_it_again = self
            .trace
            .of_call(call)
            .any(|it| it.ran > copy.ran && it.added() && is_about_the_lock(it));
        let (kind, title) = match first.phase {
            _ if !is_about_the_lock(first) => return None,
            Phase::Release if end.is_not_owner() => (
                Kind::ReleaseResent,
                format!(
                    "a release that succeeded says not-owner, because {label} is sent again after a lost reply"
                ),
            ),
            phase if phase.acquires() && first.added() && (end.is_busy() || has_taken_it_again) => {
                (
                    Kind::ResendMeetsOwnKey,
                    format!(
                        "{label} is sent again after a lost reply, and takes its own key for a rival's, so the lock is idle for a lease"
                    ),
                )
            }
            _ => return None,
        };
        Some(self.finding(kind, end.time, title).by(copy, "because its first copy has run"))
    }

    /// The holder's keys stayed until they expired, and kept a rival out meanwhile.
    fn release_that_frees_nothing(&self) -> Option<Diagnosis> {
        let trace = self.trace;
        let is_a_release = |it: &Call| {
            (it.worker, it.phase) == (FIRST, Phase::Release) && it.manner != Manner::Stale
        };
        let first = trace.calls.iter().position(is_a_release)?;
        let release = trace.calls.iter().rfind(|it| {
            is_a_release(it)
                && it.process == trace.calls[first].process
                && it.manner == Manner::Again
        });
        let release = release.unwrap_or(&trace.calls[first]);
        let (end, invoked) = (release.end.as_ref()?, trace.calls[first].invoked);
        let rivals =
            || trace.calls[first..].iter().filter(|it| it.worker != FIRST && it.invoked > end.time);
        let next = rivals().find_map(Call::granted)?;
        let is_held_by_another = (0..first).any(|it| {
            trace.calls[it].worker != FIRST
                && trace.calls[it].granted().is_some()
                && trace.end_of_hold(it) > invoked
        });
        let empties = |it: &&Sent| {
            let is_the_locks = |key| self.life.is_a_lock_key(&trace.names, key);
            it.changes.iter().any(|it| is_the_locks(&it.key) && it.after.is_none())
        };
        let freed = servers(
            trace
                .of_worker(FIRST)
                .filter(|it| it.ran_after(invoked) && it.ran_before(next))
                .filter(empties),
        );
        let refusal = rivals().rfind(|it| it.was_refused() && it.invoked < next)?;
        let has_lasted = refusal.invoked > end.time + self.subject.nanos(25);
        if freed > 0
            || !has_lasted
            || is_held_by_another
            || !self.life.has_lock_keys()
            || !is_final(end, release)
        {
            return None;
        }
        let (kind, title) = match self.aim {
            _ if release.manner == Manner::Again => (
                Kind::ReleaseNotRetryable,
                "a release that failed cannot be tried again, so the lock is idle for the rest of its lease",
            ),
            None => (
                Kind::ReleaseDoesNotFree,
                "release does not free the lock, which stays taken until its lease ends",
            ),
            Some(_) if end.is_ok() => (
                Kind::ReleaseLeavesLock,
                "a release reports success, but the lock stays taken until its lease ends",
            ),
            Some(_) => return None,
        };
        Some(self.finding(kind, next, title).of(Phase::Release))
    }
}

/// A first release that ends in an error may well leave the lock.
fn is_final(end: &End, release: &Call) -> bool {
    release.manner == Manner::Again || end.is_ok() || end.is_not_owner()
}
