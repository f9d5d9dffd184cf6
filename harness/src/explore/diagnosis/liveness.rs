//! Why a lock stays taken, a key stays behind, or a client gets nowhere.

use std::time::Duration;

use super::{Case, Diagnosis, Kind, servers};
use crate::db::{Contents, Entry};
use crate::explore::schedule::{Fault, Phase, family};
use crate::explore::trace::{FIRST, Sent, Symptom};
use crate::text::human;

impl Case<'_> {
    pub(super) fn symptom(&self, time: u64, symptom: &Symptom) -> Diagnosis {
        match symptom {
            Symptom::Stuck { since, servers } => self.stuck(time, *since, servers),
            Symptom::Leak { node, key } => {
                self.expiry_not_set(time, *node, key).unwrap_or_else(|| {
                    let pattern = self.trace.names.pattern(key);
                    let title = format!(
                        "{} stays in Redis for good, after everybody has let go",
                        self.trace.names.describe(key)
                    );
                    self.finding(Kind::LeakedKey, time, title).at(pattern)
                })
            }
            Symptom::NoProgress => self.no_progress(time),
            Symptom::NoRecovery => {
                let title = "after one fault, a client gets the lock no more although others do";
                self.finding(Kind::NeverRecovers, time, title)
            }
            Symptom::Hung { call } => {
                let phase = self.trace.calls[*call].phase;
                let title = format!("{} never returns, although Redis answers", phase.in_words());
                self.finding(Kind::Hangs, time, title).of(phase).at(phase.operation())
            }
            Symptom::Overslept => {
                let label = self.trace.aimed().map_or("it listens", |it| &it.label);
                let title = format!(
                    "a wake-up is lost: a waiter sleeps on if the lock is released just before its {label}"
                );
                self.finding(Kind::LostWakeup, time, title)
            }
        }
    }

    fn last_writer(&self, node: usize, key: &str) -> Option<&Sent> {
        let writes = |it: &&Sent| it.node == node && it.changes.iter().any(|it| it.key == key);
        self.trace.as_run().into_iter().filter(|it| it.is_by(FIRST)).rfind(writes)
    }

    /// In a quiet life, a later command gives this key its expiry.
    fn expiry_not_set(&self, time: u64, node: usize, key: &str) -> Option<Diagnosis> {
        let writes = |it: &&Sent| it.node == node && it.changes.iter().any(|it| it.key == key);
        let (creator, pattern) =
            (self.trace.as_run().into_iter().rfind(writes)?, self.trace.names.pattern(key));
        let setter = self
            .life
            .commands
            .iter()
            .find(|it| it.expires.contains(&pattern) && !it.phase.prolongs())?;
        let title = format!(
            "the expiry is set apart: a client that stops between {} and {} leaves {} for good",
            creator.label,
            setter.label,
            self.trace.names.describe(key)
        );
        let found = self.finding(Kind::ExpiryNotAtomic, time, title).at(pattern);
        (setter.shape != creator.shape).then(|| Diagnosis {
            command: Some(setter.name.clone()),
            ..found.by(creator, "which sets no expiry")
        })
    }

    fn stuck(&self, time: u64, since: u64, servers: &[Contents]) -> Diagnosis {
        let left = servers.iter().enumerate().flat_map(|(node, it)| {
            it.keys.iter().filter_map(move |(key, entry)| {
                Some((self.last_writer(node, key)?, key, entry, it.time))
            })
        });
        let left = Vec::from_iter(left);
        let lasting = || {
            left.iter().filter(|(_, key, entry, _)| {
                entry.expiry.is_none() && !self.subject.is_permanent(key)
            })
        };
        self.still_renewed(time, since)
            .or_else(|| lasting().find_map(|(writer, key, ..)| self.expiry_not_set(time, writer.node, key)))
            .or_else(|| left.iter().find_map(|&(writer, key, entry, now)| self.expires_late(time, writer, key, entry, now)))
            .or_else(|| self.lost_between_commands(time))
            .or_else(|| {
                let (writer, key, ..) = lasting().next()?;
                let key = self.trace.names.describe(key);
                let title = format!("the lock has no lease: {} gives {key} no expiry, so a holder that stops keeps it for good", writer.label);
                Some(self.finding(Kind::NoExpiry, time, title).by(writer, "which sets no expiry"))
            })
            .or_else(|| self.held_by_a_subscription(time))
            .unwrap_or_else(|| {
                let found = self.finding(Kind::Stuck, time, "the lock stays taken for longer than a lease, although nobody holds it");
                let operation = found.operation.clone();
                found.at(operation)
            })
    }

    fn still_renewed(&self, time: u64, since: u64) -> Option<Diagnosis> {
        let is_late =
            |it: &&Sent| self.writes_the_lock(it) && it.arrived > since + self.subject.nanos(100);
        let renewal = self.trace.of_worker(FIRST).rfind(is_late)?;
        if let Some((first, copy)) = self.resent().filter(|(first, copy)| {
            !first.phase.releases() && copy.changes.iter().any(|it| !it.keeps_the_members())
        }) {
            let title = format!(
                "{} that is sent again counts twice, so the last release leaves the lock held and renewed",
                first.phase.in_words()
            );
            return Some(
                self.finding(Kind::ResendCountsTwice, time, title)
                    .by(copy, "which counts a second time"),
            );
        }
        let (after, place) = match self.aim {
            Some((_, Fault::Cancel)) => ("its acquire was cancelled", "cancel"),
            Some((point, _)) if point.phase.releases() => ("its release failed", "release"),
            Some((point, _)) if point.phase.acquires() => ("its acquire met a fault", "acquire"),
            _ => ("its release", "release"),
        };
        let title =
            format!("the watchdog goes on renewing a lock that nobody holds, after {after}");
        let culprit = Some((renewal.arrived, "although nobody holds the lock".to_owned()));
        Some(Diagnosis {
            culprit,
            ..self.finding(Kind::AbandonedLockRenewed, time, title).at(place)
        })
    }

    fn expires_late(
        &self,
        time: u64,
        writer: &Sent,
        key: &str,
        entry: &Entry,
        now: i64,
    ) -> Option<Diagnosis> {
        let life = Duration::from_millis((entry.expiry? - now).try_into().ok()?)
            + Duration::from_nanos(time.saturating_sub(writer.ran?));
        let is_its_doing = writer.changes.iter().any(|it| {
            it.key == key && it.after.as_ref().is_some_and(|it| it.expiry == entry.expiry)
        });
        // A key that lingers after a quiet release too has blocked nobody there.
        let is_in_the_way = self.life.is_a_lock_key(&self.trace.names, key)
            || self.trace.aimed().is_some_and(|it| it.call == writer.call && it.phase.acquires());
        let pattern = self.trace.names.pattern(key);
        let title = format!(
            "{} gives {} an expiry of {:.0} s, so a client that stops then blocks the lock for that long, and not for a lease",
            writer.label,
            self.trace.names.describe(key),
            life.as_secs_f64()
        );
        let found = self
            .finding(Kind::ExpiryTooLate, time, title)
            .at(pattern)
            .by(writer, &format!("which expires after {}", human(life)));
        (is_its_doing && is_in_the_way).then_some(found)
    }

    /// The operation stopped after one write, and before the next one of a quiet life.
    fn lost_between_commands(&self, time: u64) -> Option<Diagnosis> {
        let aimed = self.trace.aimed()?;
        let own =
            Vec::from_iter(self.trace.of_call(aimed.call?).filter(|it| it.node == aimed.node));
        let done = own.iter().rposition(|it| it.wrote() && it.arrived <= aimed.arrived)?;
        let last = own[done];
        let is_alike =
            |it: &&&Sent| (it.phase, family(&it.name)) == (last.phase, family(&last.name));
        let nth = own[..=done].iter().filter(is_alike).count();
        let quiet = self
            .life
            .commands
            .iter()
            .filter(|it| it.phase == last.phase || it.phase.waits() && last.phase.waits());
        let mut later = quiet.skip_while(|it| {
            (it.phase, family(&it.name), it.nth) != (last.phase, family(&last.name), nth)
        });
        let next = later.by_ref().skip(1).find(|it| it.wrote).map(|it| (&it.name, &it.label));
        let is_missing = aimed.flags.may_write && aimed.ran.is_none();
        let (name, label) = next.or(is_missing.then_some((&aimed.name, &aimed.label)))?;
        let operation = last.phase.operation();
        let title = format!(
            "{operation} is not atomic: a client that stops between {} and {label} leaves the lock taken for good",
            last.label
        );
        let found = self
            .finding(Kind::LostBetweenCommands, time, title)
            .by(last, &format!("and {label} does not follow"));
        Some(Diagnosis { command: Some(name.clone()), ..found.at(format!("{operation} {label}")) })
    }

    fn held_by_a_subscription(&self, time: u64) -> Option<Diagnosis> {
        let subscription =
            self.trace.of_worker(FIRST).rfind(|it| it.flags.subscribes && it.ran.is_some())?;
        let (kind, title) = match self.fault()? {
            Fault::Kill => return None,
            Fault::Delay { .. } | Fault::LateReply if self.trace.aimed()?.delivered.is_none() => (
                Kind::SilentHolderNotEvicted,
                "a holder that is frozen or cut off is never evicted: its subscription is the lock, and rivals take it for alive",
            ),
            _ => (
                Kind::AbandonedSubscription,
                "a call that fails leaves its subscription, which keeps the lock taken",
            ),
        };
        let culprit = Some((subscription.arrived, "which has no lease".to_owned()));
        (!self.life.has_lock_keys())
            .then(|| Diagnosis { culprit, ..self.finding(kind, time, title) })
    }

    fn no_progress(&self, time: u64) -> Diagnosis {
        let call = self.trace.aimed().and_then(|it| it.call).unwrap_or(0);
        let own = || self.trace.of_call(call);
        let (taken, all) = (servers(own().filter(|it| it.added())), self.subject.servers());
        if self.fault() == Some(Fault::ServerDown { silent: true }) {
            let title = format!(
                "acquire waits for every server: one silent server of {all} stops the lock"
            );
            return self.finding(Kind::BlocksOnOneServer, time, title);
        }
        let removes = |it: &&Sent| it.changes.iter().any(|change| change.after.is_none());
        let is_up = matches!(self.fault(), Some(Fault::Error { .. }));
        let state = if is_up { "answers with an error" } else { "is down" };
        let mut title = format!("acquire fails while one server of {all} {state}");
        if taken >= self.subject.quorum() {
            title += &format!(", although {taken} have granted it");
            title += if self.trace.of_worker(FIRST).any(|it| removes(&it)) {
                ""
            } else {
                ", and leaves its keys on those"
            };
        }
        self.finding(Kind::FailsWithOneServer, time, title).of(Phase::Acquire)
    }
}
