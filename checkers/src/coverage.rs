//! Decides whether a history without violations proves anything.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use lockstorm_protocol::history::APP;

use crate::history::{Completion, HarnessNote, Header, Key, NodeSet, Note, Schema};
use crate::replay::{Fact, Response};

const FEWEST_GRANTS: u64 = 10;
/// How the doubt of a run without contention begins. Its latencies are sound all the same.
pub const NO_CONTENTION: &str = "no two clients ever wanted the same";

#[derive(Default)]
pub(crate) struct Coverage {
    recorded: bool,
    is_data: bool,
    /// Its grants are not in the history.
    pub(crate) is_an_app: bool,
    planned_faults: Vec<String>,
    acquired: bool,
    lease: u64,
    /// The outermost acquires that succeeded, counted once for each key.
    acquires: u64,
    /// The holds that had less than a hundredth of a lease left when they began.
    brief_holds: u64,
    records_servers: bool,
    used_a_server: bool,
    pub(crate) reached_a_server: bool,
    is_void: bool,
    grants: u64,
    pub(crate) grants_by_process: BTreeMap<u64, u64>,
    /// How many processes wait for or hold each key.
    interest: HashMap<Key, u64>,
    /// The first process to use each data object.
    first_users: HashMap<Rc<str>, u64>,
    contended: bool,
    /// Whether each fault, by name and shape, ever landed; if not, why it last missed.
    faults: BTreeMap<(String, String), Result<(), String>>,
    unhealed: bool,
    ended: bool,
    first_late_reentry: Option<u64>,
    first_reentry_with_new_token: Option<u64>,
}

impl Coverage {
    pub(crate) fn new(header: &Header, schema: Schema) -> Self {
        Self {
            recorded: header.is_recorded(),
            is_data: matches!(schema, Schema::Data(_)),
            is_an_app: header.model.as_deref() == Some(APP),
            lease: header.params.lease.unwrap_or(0),
            planned_faults: header.params.faults.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn observe(&mut self, fact: &Fact<'_>) {
        if let Fact::Completed(response) = fact {
            self.reached_a_server |= response.servers.is_some_and(|it| it != NodeSet::default());
        }
        match *fact {
            Fact::Acquired { outer: None, .. } => {
                (self.acquired, self.acquires) = (true, self.acquires + 1)
            }
            Fact::Acquired { grant, outer: Some(outer), .. } => {
                if !outer.is_running() {
                    self.first_late_reentry.get_or_insert(grant.line);
                } else if grant.token.zip(outer.grant.token).is_some_and(|(new, old)| new != old) {
                    self.first_reentry_with_new_token.get_or_insert(grant.line);
                }
            }
            Fact::HoldBegan(hold) => {
                self.count(hold.grant.process);
                let is_brief =
                    hold.deadline.is_some_and(|it| it - hold.grant.granted < self.lease / 100);
                self.brief_holds += u64::from(is_brief);
            }
            Fact::Completed(&Response {
                call,
                completion: Completion::Ok,
                servers: Some(servers),
                ..
            }) if call.is_waiter() => {
                self.records_servers = true;
                self.used_a_server |= servers != NodeSet::default();
            }
            Fact::ObjectOp(op) if op.is_ok() => {
                self.acquired = true;
                self.count(op.invoked.process);
                if !self.contended {
                    let first_user =
                        *self.first_users.entry(op.key.clone()).or_insert(op.invoked.process);
                    self.contended = first_user != op.invoked.process;
                }
            }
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
            Some(Note::Void { .. }) => self.is_void = true,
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

    /// The successful acquires whose holds ended no later than they began.
    pub(crate) fn empty_holds(&self) -> u64 {
        self.acquires.saturating_sub(self.grants)
    }

    /// The harness releases all that it acquires, and numbers its clients. Other writers may not.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let late = self.first_late_reentry.map(|line| format!(
            "line {line}: an acquire by a process that has not released counts as a reentry, and \
             starts no hold; to have it checked, record a release or use a new process number"
        ));
        let new_token = self.first_reentry_with_new_token.map(|line| {
            format!(
                "line {line}: this reentry has a new token; if two clients share a process number, \
             their overlaps are not seen"
            )
        });
        late.into_iter().chain(new_token).filter(|_| !self.recorded).collect()
    }

    pub(crate) fn doubts(&self) -> Vec<String> {
        if self.is_void && self.is_an_app {
            return vec!["the run failed".to_owned()];
        }
        if self.is_void {
            return vec!["the run failed, so nothing that its driver said from then on is held against the lock".to_owned()];
        }
        let mut doubts = if self.recorded { self.doubts_of_run() } else { self.doubts_of_file() };
        // Such holds can overlap nothing, so they would hide a lock that grants everyone.
        let hidden = self.empty_holds() + self.brief_holds;
        if self.grants > 0 && hidden > self.acquires / 2 {
            doubts.push(format!(
                "{hidden} of {} holds were empty or nearly so; check the deadlines that the lock reports",
                self.acquires
            ));
        }
        if self.records_servers && !self.used_a_server {
            doubts.push("locks were granted, but no client used the servers under test".to_owned());
        }
        doubts
    }

    fn doubts_of_file(&self) -> Vec<String> {
        let doubt = match (self.acquired, self.grants) {
            (false, _) if self.is_data => "no operation succeeded",
            (false, _) => "no acquire succeeded",
            (true, 0) => "every hold was empty; `valid_until` is a time, on the clock of `time`",
            (true, _) => return Vec::new(),
        };
        vec![doubt.to_owned()]
    }

    fn doubts_of_run(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        let (successes, thing) =
            if self.is_data { ("operations", "object") } else { ("grants", "lock") };
        if !self.ended {
            doubts.push("the run did not reach its end".to_owned());
        }
        if self.grants < FEWEST_GRANTS && !self.is_an_app {
            doubts
                .push(format!("only {} {successes}, and {FEWEST_GRANTS} are needed", self.grants));
        }
        if !self.contended && !self.is_an_app {
            doubts.push(format!("{NO_CONTENTION} {thing}"));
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
