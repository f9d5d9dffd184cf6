//! Turns one worker's requests and messages into history events.
//!
//! An invocation is stamped before its request is sent, and a message after it has arrived, in
//! the order of arrival. So a slow machine can hide an overlap but never invent one.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokio::sync::oneshot;

use super::protocol::{BUSY, Kind, Message, Share, UNSUPPORTED};
use super::terms::Terms;
use crate::store::{Event, Keyed, Recorder};

/// An operation that belongs in the history.
#[derive(Default)]
pub(super) struct Invocation {
    pub(super) process: u64,
    pub(super) f: Cow<'static, str>,
    pub(super) keys: Vec<String>,
    pub(super) wait: Option<u64>,
    pub(super) due: Option<u64>,
    /// An outermost acquire, which notes may cite.
    pub(super) begins_hold: bool,
    pub(super) share: Share,
    /// For a call on an object, its argument.
    pub(super) value: Option<Value>,
}

pub struct Answer {
    pub message: Message,
    /// On the recorder's clock.
    pub valid_until: Option<u64>,
}

struct Pending {
    stamped: Option<(Invocation, u64)>,
    reply: oneshot::Sender<Answer>,
    cancelled: bool,
}

/// Counts the notes of one second.
struct Allowance {
    since: Instant,
    first_id: u64,
    notes: u64,
}

const KILLED: &str = "its worker was killed";

#[derive(Default)]
pub(super) struct Ledger {
    /// Absent until the workers have said what the history's header must say.
    pub(super) recorder: Option<Arc<Recorder>>,
    pub(super) terms: Terms,
    last_id: u64,
    note_allowance: Option<Allowance>,
    pending: HashMap<u64, Pending>,
    holds: HashMap<u64, (Invocation, u64)>,
    /// How many acquires a fault's cancel has cut short.
    pub(super) cancellations: usize,
    closed: bool,
}

impl Ledger {
    /// Returns the id to send the request under, and where its answer will come.
    pub(super) fn open(
        &mut self,
        invocation: Option<Invocation>,
    ) -> (u64, oneshot::Receiver<Answer>) {
        let (reply, answer) = oneshot::channel();
        if self.closed {
            _ = reply
                .send(Answer { message: Message::error(0, Kind::Info, KILLED), valid_until: None });
            return (0, answer);
        }
        let stamped = invocation.map(|invocation| {
            let Invocation { process, f, keys, wait, due, share, value, .. } = &invocation;
            let time = self.record(
                *process,
                &Event {
                    kind: "invoke",
                    f,
                    keyed: Keyed::new(keys, &[]),
                    wait: *wait,
                    due: *due,
                    share: *share,
                    value: value.clone().filter(|value| !value.is_null()),
                    ..Event::default()
                },
            );
            (invocation, time)
        });
        self.last_id += 1;
        self.pending.insert(self.last_id, Pending { stamped, reply, cancelled: false });
        (self.last_id, answer)
    }

    /// A call on an object counts for as long as it is under way.
    pub(super) fn holds(&self) -> usize {
        let invocations = self.pending.values().filter_map(|pending| pending.stamped.as_ref());
        self.holds.len() + invocations.filter(|(invocation, _)| invocation.value.is_some()).count()
    }

    /// The outermost acquires under way, of `key` or of any.
    pub(super) fn waiters(&self, key: Option<&str>) -> Vec<u64> {
        let waits = |Invocation { begins_hold, keys, .. }: &Invocation| {
            *begins_hold && key.is_none_or(|key| keys.iter().any(|wanted| wanted == key))
        };
        let waiter =
            |(id, pending): (&u64, &Pending)| waits(&pending.stamped.as_ref()?.0).then_some(*id);
        self.pending.iter().filter_map(waiter).collect()
    }

    pub(super) fn mark_cancelled(&mut self, id: u64) {
        self.note_cancel(id);
        self.pending.entry(id).and_modify(|pending| pending.cancelled = true);
    }

    /// A waiter stands in line only until the harness asks it to give up.
    pub(super) fn note_cancel(&self, id: u64) {
        if let Some((waiter, _)) = self.pending.get(&id).and_then(|it| it.stamped.as_ref()) {
            self.note(waiter, "cancel", None);
        }
    }

    /// Ends every hold and every open operation, before the worker is killed. Nothing that it or
    /// its clients say afterwards is recorded.
    pub(super) fn close(&mut self) {
        Vec::from_iter(self.holds.keys().copied()).into_iter().for_each(|hold| self.give_up(hold));
        for id in Vec::from_iter(self.pending.keys().copied()) {
            _ = self.receive(Message::error(id, Kind::Info, KILLED));
        }
        self.closed = true;
    }

    /// Later notes on this hold are dropped, lest they be taken for notes on the next.
    pub(super) fn forget(&mut self, hold: u64) {
        self.holds.remove(&hold);
    }

    /// Ends a hold in the history before the harness does anything that might free its key.
    pub(super) fn give_up(&mut self, hold: u64) {
        if let Some((holder, _)) = self.holds.remove(&hold) {
            self.note(&holder, "lost", None);
        }
    }

    pub(super) fn receive(&mut self, mut message: Message) -> Result<()> {
        if self.closed {
            return Ok(());
        }
        if message.kind == Kind::Note {
            return self.receive_note(&message);
        }
        let Some(Pending { stamped, reply, cancelled }) = self.pending.remove(&message.id) else {
            ensure!(
                (1..=self.last_id).contains(&message.id),
                "it answers a request that was never sent"
            );
            bail!("that request has had its answer");
        };
        let ran_its_course = message.kind == Kind::Ok || message.error.as_deref() == Some(BUSY);
        self.cancellations += usize::from(cancelled && !ran_its_course);
        let mut valid_until = None;
        if let Some((invocation, invoked)) = stamped {
            ensure!(
                !message.is_refusal(UNSUPPORTED),
                "it accepted this lock in its answer to `init`"
            );
            let granted = message.kind == Kind::Ok && invocation.f == "acquire";
            let Terms { has_tokens, has_deadline, assumed_lease, .. } = self.terms;
            if !granted || !has_tokens {
                message.keyed = Keyed::default();
            }
            if granted {
                message.vet_grant(invocation.keys.len(), has_tokens, has_deadline)?;
                // A reentry need not extend a lease, so none is assumed for it.
                let assumed = assumed_lease.filter(|_| invocation.begins_hold);
                valid_until =
                    deadline(invoked, message.valid_ms.filter(|_| has_deadline).or(assumed));
            }
            let tokens = message.keyed.tokens();
            let event = Event {
                kind: message.kind.as_str(),
                f: &invocation.f,
                value: invocation
                    .value
                    .as_ref()
                    .filter(|_| !message.value.is_null())
                    .map(|_| message.value.clone()),
                keyed: Keyed::new(&invocation.keys, &tokens),
                valid_until,
                error: message.error.as_deref(),
                ..Event::default()
            };
            self.record(invocation.process, &event);
            if granted && invocation.begins_hold {
                self.holds.insert(message.id, (invocation, invoked));
            }
        }
        _ = reply.send(Answer { message, valid_until });
        Ok(())
    }

    fn receive_note(&mut self, message: &Message) -> Result<()> {
        self.count_note()?;
        ensure!(message.id <= self.last_id, "it cites a request that was never sent");
        message.vet_note(self.terms.has_deadline)?;
        let f = message.f.as_deref().unwrap_or_default();
        let cited = match f {
            "renew" if !self.terms.has_deadline => None,
            "queued" => self.pending.get(&message.id).and_then(|pending| pending.stamped.as_ref()),
            _ => self.holds.get(&message.id),
        };
        if let Some((acquire, invoked)) = cited {
            self.note(acquire, f, deadline(*invoked, message.valid_ms));
        }
        Ok(())
    }

    fn count_note(&mut self) -> Result<()> {
        self.note_allowance.take_if(|it| it.since.elapsed() > Duration::from_secs(1));
        let fresh = Allowance { since: Instant::now(), first_id: self.last_id, notes: 0 };
        let allowance = self.note_allowance.get_or_insert(fresh);
        allowance.notes += 1;
        let open = (self.holds.len() + self.pending.len()) as u64;
        let most = 2000 + 100 * open + 10 * (self.last_id - allowance.first_id);
        ensure!(
            allowance.notes <= most,
            "it floods the harness, with over {most} notes in a second"
        );
        Ok(())
    }

    fn note(&self, acquire: &Invocation, f: &str, valid_until: Option<u64>) {
        let keyed = Keyed::new(&acquire.keys, &[]);
        let event = Event { kind: "note", f, keyed, valid_until, ..Event::default() };
        self.record(acquire.process, &event);
    }

    pub(super) fn record(&self, process: u64, event: &Event<'_>) -> u64 {
        let recorder = self.recorder.as_ref().filter(|_| !self.closed);
        recorder.map_or(0, |recorder| recorder.record(process, event))
    }
}

/// The driver counts from when it read the request, which is after `invoked`, so this errs early.
fn deadline(invoked: u64, valid_ms: Option<u64>) -> Option<u64> {
    valid_ms.map(|millis| invoked.saturating_add(millis.saturating_mul(1_000_000)))
}
