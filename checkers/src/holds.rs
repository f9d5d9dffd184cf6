//! Turns events into holds, once for every checker.
//!
//! Per process and key, depth counts calls: an `ok` acquire raises it and invoking a release
//! lowers it. An `ok` acquire at depth zero starts a hold, which ends at the first of the
//! invocation that brings depth to zero, a `lost` note, and its deadline. Holds are half-open.
//! One that ends no later than it starts is empty, so a hold is announced only once time has
//! moved past its start.

use std::collections::BTreeSet;
use std::io::BufRead;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::deeds::Deeds;
use crate::evidence::{Grant, Mark};
use crate::facts::{Answer, Call, Fact, Hold, Standing};
use crate::history::{
    Action, Entry, Event, Function, HistoryError, Key, Note, Reader, Share, Workload,
    never_invoked, still_open,
};
use crate::measures::Completion;

struct Seat {
    depth: u64,
    hold: u64,
    share: Share,
}

struct Open {
    call: Call,
    /// The holds that this release ended, less those reported as lost since.
    ended: SmallVec<[Hold; 1]>,
}

/// Reads a history to its end, and tells `emit` every fact.
pub(crate) fn replay(
    reader: &mut Reader<impl BufRead>,
    mut emit: impl FnMut(&Fact<'_>),
) -> Result<(), HistoryError> {
    let header = reader.header();
    let vets_shares = !header.is_recorded() && header.workload != Workload::Lock;
    let (mut holds, mut deeds) = (Holds { vets_shares, ..Holds::default() }, Deeds::new(header));
    while let Some(entry) = reader.next_entry()? {
        holds.advance(reader.time(), &mut emit);
        match entry {
            Entry::Client(event) => holds.apply(event, &mut emit)?,
            Entry::Object(event) => deeds.apply(event, &mut emit)?,
            Entry::Harness(note) => emit(&Fact::Harness(&note)),
        }
    }
    deeds.finish(reader.time(), &mut emit);
    holds.finish(reader.time(), &mut emit);
    Ok(())
}

#[derive(Default)]
struct Holds {
    vets_shares: bool,
    now: u64,
    next_id: u64,
    /// Holds from this id on began at `now`, and have not been announced.
    first_unannounced: u64,
    open: HashMap<u64, Open>,
    seats: HashMap<(u64, Key), Seat>,
    running: HashMap<u64, Hold>,
    deadlines: BTreeSet<(u64, u64)>,
}

impl Holds {
    fn advance(&mut self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        if time > self.now {
            self.announce(emit);
            self.expire(time, emit);
            self.now = time;
        }
    }

    fn apply(
        &mut self,
        event: Event,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), HistoryError> {
        let at = Mark { line: event.line, time: event.time, process: event.process };
        if self.vets_shares {
            self.vet_share(&event).map_err(|cause| HistoryError::new(at.line, cause))?;
        }
        match event.action {
            Action::Invoke(function) => self.invoke(event, at, function, emit),
            Action::Complete(function, completion) => {
                self.complete(&event, at, function, completion, emit)
            }
            Action::Note(note) => self.note(&event, at, note, emit),
        }
        .map_err(|cause| HistoryError::new(at.line, cause))
    }

    /// A reentry adds nothing to a hold and a release ends all of one, so a history that means
    /// otherwise would be misjudged.
    fn vet_share(&mut self, event: &Event) -> Result<(), String> {
        let open = self.open.get(&event.process).map(|open| &open.call.keys);
        for key in open.unwrap_or(&event.keys) {
            let Some(seat) = self.seats.get_mut(&(event.process, key.clone())) else { continue };
            let differs = match event.action {
                Action::Invoke(Function::Acquire) => {
                    event.share != seat.share || matches!(event.share, Share::Permits(_))
                }
                Action::Invoke(Function::Release) => event.names_share && event.share != seat.share,
                Action::Complete(Function::Downgrade, Completion::Ok) => {
                    seat.share = Share::Read;
                    false
                }
                _ => false,
            };
            if differs {
                return Err("this process holds the key already, and a hold cannot change its `mode` \
                    or `permits`; give each hold a process number of its own, or record a `downgrade`"
                    .to_owned());
            }
        }
        Ok(())
    }

    fn finish(mut self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        self.announce(emit);
        self.expire(time, emit);
        emit(&Fact::Closed(time));
        self.expire(u64::MAX, emit);
    }

    fn invoke(
        &mut self,
        Event { keys, wait, due, share, .. }: Event,
        at: Mark,
        function: Function,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), String> {
        let process = at.process;
        if let Some(open) = self.open.get(&process) {
            return Err(still_open(open.call.at));
        }
        let (mut nested, mut ended) = (true, SmallVec::new());
        for key in &keys {
            let place = (process, key.clone());
            match (function, self.seats.get_mut(&place)) {
                (_, None) => nested = false,
                (Function::Acquire | Function::Downgrade, Some(_)) => {}
                (Function::Release, Some(seat)) if seat.depth > 1 => seat.depth -= 1,
                (Function::Release, Some(&mut Seat { hold, .. })) => {
                    nested = false;
                    self.seats.remove(&place);
                    ended.extend(self.end(hold, at.time, emit));
                    emit(&Fact::Left { key, process });
                }
            }
        }
        let call = Call { at, function, keys, wait, due, share, nested };
        emit(&Fact::Invoked(&call));
        self.open.insert(process, Open { call, ended });
        Ok(())
    }

    fn complete(
        &mut self,
        event: &Event,
        at: Mark,
        function: Function,
        completion: Completion,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), String> {
        let Mark { line, time, process } = at;
        let Open { call, ended } =
            self.open.remove(&process).ok_or_else(|| never_invoked(process))?;
        let keys = if event.keys.is_empty() { &call.keys } else { &event.keys };
        let same_keys =
            *keys == call.keys || BTreeSet::from_iter(keys) == BTreeSet::from_iter(&call.keys);
        if function != call.function || !same_keys {
            return Err(format!(
                "this completion's `f` or keys differ from its invocation's on line {}",
                call.at.line
            ));
        }
        if (function, completion) == (Function::Acquire, Completion::Ok) {
            for (key, token) in with_tokens(keys, event)? {
                let invoked = call.at.time;
                let grant = Grant { process, line, invoked, granted: time, ended: None, token };
                let reentry = self.enter(key, grant, event.valid_until, call.share);
                emit(&Fact::Acquired { key, grant, reentry });
                if reentry && self.hold_of(process, key).is_none() {
                    emit(&Fact::Stray(at));
                }
            }
        }
        let refusal = event.refusal.filter(|_| completion == Completion::Fail);
        let mut valid_grants = Vec::new();
        if refusal.is_some() {
            let held = keys.iter().filter_map(|key| self.hold_of(process, key));
            let in_time = |hold: &&Hold| hold.deadline.is_none_or(|deadline| time < deadline);
            valid_grants.extend(held.chain(&ended).filter(in_time).map(|hold| hold.grant));
        }
        let valid_grants = &valid_grants;
        emit(&Fact::Completed(&Answer { call: &call, at, completion, refusal, valid_grants }));
        Ok(())
    }

    fn note(
        &mut self,
        event: &Event,
        at: Mark,
        note: Note,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), String> {
        for (key, token) in with_tokens(&event.keys, event)? {
            let hold = self.hold_of(at.process, key);
            let standing = hold.map_or(Standing::Outside, |hold| Standing::Holding(hold.deadline));
            match (note, hold.map(|hold| hold.id)) {
                (Note::Renew, Some(id)) => self.extend(id, event.valid_until),
                (Note::Lost, Some(id)) => _ = self.end(id, at.time, emit),
                (Note::Lost, None) => {
                    if let Some(open) = self.open.get_mut(&at.process) {
                        open.ended.retain(|hold| hold.key != *key);
                    }
                }
                _ => {}
            }
            emit(&Fact::Noted { note, key, token, at, standing });
        }
        Ok(())
    }

    fn hold_of(&self, process: u64, key: &Key) -> Option<&Hold> {
        self.running.get(&self.seats.get(&(process, key.clone()))?.hold)
    }

    /// Returns whether this was a reentry.
    fn enter(&mut self, key: &Key, grant: Grant, deadline: Option<u64>, share: Share) -> bool {
        let place = (grant.process, key.clone());
        if let Some(seat) = self.seats.get_mut(&place) {
            seat.depth += 1;
            let hold = seat.hold;
            self.extend(hold, deadline);
            return true;
        }
        let id = self.next_id;
        self.next_id += 1;
        self.seats.insert(place, Seat { depth: 1, hold: id, share });
        if deadline.is_none_or(|deadline| deadline > grant.granted) {
            self.running.insert(id, Hold { id, key: key.clone(), grant, deadline, share });
            self.deadlines.extend(deadline.map(|deadline| (deadline, id)));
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

    fn end(&mut self, id: u64, time: u64, emit: &mut impl FnMut(&Fact<'_>)) -> Option<Hold> {
        let hold = self.running.remove(&id)?;
        if let Some(deadline) = hold.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        if id < self.first_unannounced {
            emit(&Fact::Ended(&hold, time));
        }
        Some(hold)
    }

    fn expire(&mut self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        while let Some(&(deadline, id)) =
            self.deadlines.first().filter(|(deadline, _)| *deadline <= time)
        {
            self.end(id, deadline, emit);
        }
    }

    fn announce(&mut self, emit: &mut impl FnMut(&Fact<'_>)) {
        let started_now = self.first_unannounced..self.next_id;
        self.first_unannounced = self.next_id;
        started_now
            .filter_map(|id| self.running.get(&id))
            .for_each(|hold| emit(&Fact::Began(hold)));
    }
}

fn with_tokens<'a>(
    keys: &'a [Key],
    event: &'a Event,
) -> Result<impl Iterator<Item = (&'a Key, Option<u64>)>, String> {
    if !event.tokens.is_empty() && event.tokens.len() != keys.len() {
        return Err(format!("{} keys need as many `tokens`, in the same order", keys.len()));
    }
    Ok(keys.iter().zip(event.tokens.iter().copied().chain(std::iter::repeat(None))))
}
