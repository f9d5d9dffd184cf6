//! Decides whether a history without violations proves anything.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::history::{HarnessNote, Header, Key, Note, Schema};
use crate::replay::Fact;

const FEWEST_GRANTS: u64 = 10;

#[derive(Default)]
pub(crate) struct Coverage {
    recorded: bool,
    is_data: bool,
    planned_faults: Vec<String>,
    acquired: bool,
    grants: u64,
    pub(crate) grants_by_process: BTreeMap<u64, u64>,
    /// How many processes wait for or hold each key; or, for a data object, its first user.
    interest: HashMap<Key, u64>,
    contended: bool,
    /// Whether each fault, by name and shape, ever landed; if not, why it last missed.
    faults: BTreeMap<(String, String), Result<(), String>>,
    unhealed: bool,
    ended: bool,
    first_late_reentry: Option<u64>,
}

impl Coverage {
    pub(crate) fn new(header: &Header, schema: Schema) -> Self {
        Self {
            recorded: header.is_recorded(),
            is_data: matches!(schema, Schema::Data(_)),
            planned_faults: header.params.faults.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Acquired { .. } => self.acquired = true,
            Fact::HoldBegan(hold) => self.count(hold.grant.process),
            Fact::ObjectOp(op) if op.is_ok() => {
                self.acquired = true;
                self.count(op.invoked.process);
                if !self.contended {
                    let first_user =
                        *self.interest.entry(op.key.clone()).or_insert(op.invoked.process);
                    self.contended = first_user != op.invoked.process;
                }
            }
            Fact::LateReentry(at) => _ = self.first_late_reentry.get_or_insert(at.line),
            Fact::Harness(note) => self.note(note),
            _ => {}
        }
        if !self.contended {
            self.look_for_contention(fact);
        }
    }

    fn count(&mut self, process: u64) {
        self.grants += 1;
        // Others' histories may use a new process for every acquire.
        if self.recorded {
            *self.grants_by_process.entry(process).or_default() += 1;
        }
    }

    fn look_for_contention(&mut self, fact: &Fact<'_>) {
        let (arriving, leaving): (&[Key], &[Key]) = match *fact {
            Fact::Invoked(call) if call.is_waiter() => (&call.keys, &[]),
            Fact::Completed(response) if response.call.is_waiter() => (&[], &response.call.keys),
            Fact::HoldBegan(hold) => (std::slice::from_ref(&hold.key), &[]),
            Fact::HoldEnded(hold, _) => (&[], std::slice::from_ref(&hold.key)),
            _ => return,
        };
        for key in arriving {
            let interest = self.interest.entry(key.clone()).or_default();
            *interest += 1;
            self.contended |= *interest > 1;
        }
        for key in leaving {
            self.interest.remove(key);
        }
    }

    fn note(&mut self, note: &HarnessNote) {
        match note.parsed.clone() {
            Some(Note::Landed { fault, shape, .. }) => {
                _ = self.faults.insert((fault, shape), Ok(()))
            }
            Some(Note::NotLanded { fault, shape, reason }) => {
                self.record_miss((fault, shape), reason)
            }
            // Jepsen's plain `start` names no fault that could be said to land.
            Some(Note::Start(start)) if note.name != "start" => {
                self.record_miss((start.fault, start.shape), String::new());
            }
            Some(Note::NotHealed { .. }) => self.unhealed = true,
            Some(Note::End) => self.ended = true,
            _ => {}
        }
    }

    fn record_miss(&mut self, fault: (String, String), reason: String) {
        if self.faults.get(&fault) != Some(&Ok(())) {
            self.faults.insert(fault, Err(reason));
        }
    }

    pub(crate) fn grants(&self) -> u64 {
        self.grants
    }

    /// The harness releases all that it acquires; other writers may let a lease run out.
    pub(crate) fn warning(&self) -> Option<String> {
        let line = self.first_late_reentry.filter(|_| !self.recorded)?;
        Some(format!(
            "line {line}: an acquire by a process that has not released counts as a reentry, and \
             starts no hold; to have it checked, record a release or use a new process number"
        ))
    }

    pub(crate) fn doubts(&self) -> Vec<String> {
        if !self.recorded {
            let doubt = match (self.acquired, self.grants) {
                (false, _) if self.is_data => "no operation succeeded",
                (false, _) => "no acquire succeeded",
                (true, 0) => {
                    "every hold was empty; `valid_until` is a time, on the clock of `time`"
                }
                (true, _) => return Vec::new(),
            };
            return vec![doubt.to_owned()];
        }
        let mut doubts = Vec::new();
        let (successes, thing) =
            if self.is_data { ("operations", "object") } else { ("grants", "lock") };
        if !self.ended {
            doubts.push("the run did not reach its end".to_owned());
        }
        if self.grants < FEWEST_GRANTS {
            doubts
                .push(format!("only {} {successes}, and {FEWEST_GRANTS} are needed", self.grants));
        }
        if !self.contended {
            doubts.push(format!("no two clients ever wanted the same {thing}"));
        }
        for planned in &self.planned_faults {
            if !self.faults.keys().any(|(fault, _)| fault == planned) {
                doubts.push(format!("no {} was started", planned.escape_debug()));
            }
        }
        for ((fault, shape), landing) in &self.faults {
            let Err(reason) = landing else { continue };
            let name = if shape.is_empty() { fault.clone() } else { format!("{fault} ({shape})") };
            let why = if reason.is_empty() { String::new() } else { format!(": {reason}") };
            let why = why.replace(char::is_control, " ");
            doubts.push(format!("the {} never landed{why}", name.escape_debug()));
        }
        if self.unhealed {
            doubts.push("Redis did not recover from a fault".to_owned());
        }
        doubts
    }
}
