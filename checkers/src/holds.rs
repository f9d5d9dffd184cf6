//! Turns events into holds, once for every checker.
//!
//! Per process and key, depth counts calls: an `ok` acquire raises it and invoking a release
//! lowers it. An `ok` acquire at depth zero starts a hold, which ends at the first of the
//! invocation that brings depth to zero, a `lost` note, and its deadline. Holds are half-open.
//! One that ends no later than it starts is empty, so a hold is announced only once time has
//! moved past its start.

use std::collections::{BTreeSet, HashMap};

use crate::history::{Action, Event, Function, HarnessNote, HistoryError, Key};
use crate::measures::Completion;
use crate::report::Grant;

/// What checkers see, in order of time.
pub(crate) enum Fact<'a> {
    Invoked(&'a Call),
    /// One key of an `ok` acquire. It comes before that call's `Completed`.
    Acquired {
        key: &'a Key,
        grant: Grant,
        reentry: bool,
    },
    Completed {
        call: &'a Call,
        time: u64,
        completion: Completion,
        busy: bool,
    },
    /// A hold that is not empty. Every hold that ended by its start has been announced as ended.
    Began(&'a Hold),
    Ended(&'a Hold, u64),
    /// The process's depth on this key is back to zero.
    Left {
        key: &'a Key,
        process: u64,
    },
    Harness(&'a HarnessNote),
    /// The history ends at this time. The deadlines of holds that remain follow as `Ended`.
    Closed(u64),
}

pub(crate) struct Call {
    pub(crate) process: u64,
    pub(crate) function: Function,
    pub(crate) keys: Vec<Key>,
    pub(crate) time: u64,
    /// A reentry, or a release that leaves the depth above zero, on every key.
    pub(crate) nested: bool,
    line: u64,
}

pub(crate) struct Hold {
    pub(crate) id: u64,
    pub(crate) key: Key,
    pub(crate) grant: Grant,
    deadline: Option<u64>,
    announced: bool,
}

struct Seat {
    depth: u64,
    hold: u64,
}

#[derive(Default)]
pub(crate) struct Holds {
    now: u64,
    next_id: u64,
    open: HashMap<u64, Call>,
    seats: HashMap<(u64, Key), Seat>,
    running: HashMap<u64, Hold>,
    deadlines: BTreeSet<(u64, u64)>,
    started_now: Vec<u64>,
}

impl Holds {
    pub(crate) fn apply(
        &mut self,
        event: Event,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), HistoryError> {
        if event.time > self.now {
            self.announce(emit);
            self.expire(event.time, emit);
            self.now = event.time;
        }
        let line = event.line;
        match event.action {
            Action::Invoke(function) => self.invoke(event, function, emit),
            Action::Complete(function, completion) => {
                self.complete(&event, function, completion, emit)
            }
            Action::Renew | Action::Lost => {
                for key in &event.keys {
                    let Some(&Seat { hold, .. }) = self.seats.get(&(event.process, key.clone()))
                    else {
                        continue;
                    };
                    match event.action {
                        Action::Lost => self.end(hold, event.time, emit),
                        _ => self.extend(hold, event.valid_until),
                    }
                }
                Ok(())
            }
        }
        .map_err(|cause| HistoryError::new(line, cause))
    }

    pub(crate) fn finish(mut self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        self.announce(emit);
        self.expire(time, emit);
        emit(&Fact::Closed(time));
        self.expire(u64::MAX, emit);
    }

    fn invoke(
        &mut self,
        event: Event,
        function: Function,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), String> {
        let Event { process, keys, time, line, .. } = event;
        if let Some(open) = self.open.get(&process) {
            return Err(format!(
                "process {process} still has the operation of line {} open; complete it with ok, fail \
                 or info, or go on under a new process number",
                open.line
            ));
        }
        let mut nested = true;
        for key in &keys {
            let place = (process, key.clone());
            match (function, self.seats.get_mut(&place)) {
                (_, None) => nested = false,
                (Function::Acquire, Some(_)) => {}
                (Function::Release, Some(seat)) if seat.depth > 1 => seat.depth -= 1,
                (Function::Release, Some(&mut Seat { hold, .. })) => {
                    nested = false;
                    self.seats.remove(&place);
                    self.end(hold, time, emit);
                    emit(&Fact::Left { key, process });
                }
            }
        }
        let call = Call { process, function, keys, time, nested, line };
        emit(&Fact::Invoked(&call));
        self.open.insert(process, call);
        Ok(())
    }

    fn complete(
        &mut self,
        event: &Event,
        function: Function,
        completion: Completion,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), String> {
        let process = event.process;
        let call = self.open.remove(&process).ok_or_else(|| {
            format!("process {process} completes an operation that it never invoked; write its invoke event first")
        })?;
        let keys = if event.keys.is_empty() { &call.keys } else { &event.keys };
        let same_keys =
            *keys == call.keys || BTreeSet::from_iter(keys) == BTreeSet::from_iter(&call.keys);
        if function != call.function || !same_keys {
            return Err(format!(
                "this completion's `f` or keys differ from its invocation's on line {}",
                call.line
            ));
        }
        if (function, completion) == (Function::Acquire, Completion::Ok) {
            if !event.tokens.is_empty() && event.tokens.len() != keys.len() {
                return Err(format!(
                    "{} keys need as many `tokens`, in the same order",
                    keys.len()
                ));
            }
            for (index, key) in keys.iter().enumerate() {
                let token = event.tokens.get(index).copied().flatten();
                let grant = Grant {
                    process,
                    line: event.line,
                    invoked: call.time,
                    granted: event.time,
                    ended: None,
                    token,
                };
                let reentry = self.enter(key, grant, event.valid_until);
                emit(&Fact::Acquired { key, grant, reentry });
            }
        }
        emit(&Fact::Completed { call: &call, time: event.time, completion, busy: event.busy });
        Ok(())
    }

    /// Returns whether this was a reentry.
    fn enter(&mut self, key: &Key, grant: Grant, deadline: Option<u64>) -> bool {
        let place = (grant.process, key.clone());
        if let Some(seat) = self.seats.get_mut(&place) {
            seat.depth += 1;
            let hold = seat.hold;
            self.extend(hold, deadline);
            return true;
        }
        let id = self.next_id;
        self.next_id += 1;
        self.seats.insert(place, Seat { depth: 1, hold: id });
        if deadline.is_none_or(|deadline| deadline > grant.granted) {
            self.running
                .insert(id, Hold { id, key: key.clone(), grant, deadline, announced: false });
            self.deadlines.extend(deadline.map(|deadline| (deadline, id)));
            self.started_now.push(id);
        }
        false
    }

    /// A hold whose deadline has passed is no longer running, so nothing can revive it.
    fn extend(&mut self, id: u64, valid_until: Option<u64>) {
        if let Some(Hold { deadline: Some(deadline), .. }) = self.running.get_mut(&id)
            && let Some(later) = valid_until.filter(|until| until > deadline)
        {
            self.deadlines.remove(&(*deadline, id));
            self.deadlines.insert((later, id));
            *deadline = later;
        }
    }

    fn end(&mut self, id: u64, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        let Some(hold) = self.running.remove(&id) else { return };
        if let Some(deadline) = hold.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        if hold.announced {
            emit(&Fact::Ended(&hold, time));
        }
    }

    fn expire(&mut self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        while let Some(&(deadline, id)) =
            self.deadlines.first().filter(|(deadline, _)| *deadline <= time)
        {
            self.end(id, deadline, emit);
        }
    }

    fn announce(&mut self, emit: &mut impl FnMut(&Fact<'_>)) {
        for id in self.started_now.drain(..) {
            if let Some(hold) = self.running.get_mut(&id) {
                hold.announced = true;
                emit(&Fact::Began(hold));
            }
        }
    }
}
