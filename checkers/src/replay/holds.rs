//! Turns events into holds, once for every checker.
//!
//! Per process and key, depth counts calls: an `ok` acquire raises it and invoking a release
//! lowers it. An `ok` acquire at depth zero starts a hold, which ends at the first of the
//! invocation that brings depth to zero, a `lost` note, and its deadline. Holds are half-open.
//! One that ends no later than it starts is empty, so a hold is announced only once time has
//! moved past its start.

use std::collections::BTreeSet;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Call, Fact, Hold, Holder, Response};
use crate::evidence::Grant;
use crate::history::{
    Action, ClientNote, Completion, Event, EventRef, Function, Header, HistoryError, Key, Schema,
    Share, never_invoked, still_open,
};

/// One process's acquires of one key that it has not yet released.
struct Ownership {
    depth: u64,
    hold: u64,
    share: Share,
    /// The hold as it was granted or, once it has ended, as it ended.
    holder: Holder,
}

struct OpenCall {
    call: Call,
    /// The holds that this release ended, except those reported as lost since.
    ended: SmallVec<[Hold; 1]>,
    was_cancelled: bool,
}

#[derive(Default)]
pub(super) struct Holds {
    validates_shares: bool,
    now: u64,
    next_id: u64,
    /// Holds from this id on began at `now`, and have not been announced.
    first_unannounced: u64,
    open: HashMap<u64, OpenCall>,
    ownerships: HashMap<(u64, Key), Ownership>,
    running: HashMap<u64, Hold>,
    deadlines: BTreeSet<(u64, u64)>,
}

impl Holds {
    pub(super) fn new(header: &Header, schema: Schema) -> Self {
        let validates_shares = !header.is_recorded() && !matches!(schema, Schema::Exclusive);
        Self { validates_shares, ..Self::default() }
    }

    pub(super) fn advance(&mut self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        if time > self.now {
            self.announce(emit);
            self.expire(time, emit);
            self.now = time;
        }
    }

    pub(super) fn apply(
        &mut self,
        event: Event,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), HistoryError> {
        let at = event.at;
        if self.validates_shares {
            self.validate_share(&event).map_err(|cause| HistoryError::new(at.line, cause))?;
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
    fn validate_share(&mut self, event: &Event) -> Result<(), String> {
        let open = self.open.get(&event.at.process).map(|open| &open.call.keys);
        for key in open.unwrap_or(&event.keys) {
            let Some(ownership) = self.ownerships.get_mut(&(event.at.process, key.clone())) else {
                continue;
            };
            let differs = match event.action {
                Action::Invoke(Function::Acquire) => {
                    event.share != ownership.share || matches!(event.share, Share::Permits(_))
                }
                Action::Invoke(Function::Release) => {
                    event.names_share && event.share != ownership.share
                }
                Action::Complete(Function::Downgrade, Completion::Ok) => {
                    ownership.share = Share::Read;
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

    pub(super) fn finish(mut self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        self.announce(emit);
        self.expire(time, emit);
        emit(&Fact::HistoryEnded(time));
        self.expire(u64::MAX, emit);
    }

    fn invoke(
        &mut self,
        Event { keys, wait, due, share, .. }: Event,
        at: EventRef,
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
            match (function, self.ownerships.get_mut(&place)) {
                (_, None) => nested = false,
                (Function::Acquire | Function::Downgrade, Some(_)) => {}
                (Function::Release, Some(ownership)) if ownership.depth > 1 => ownership.depth -= 1,
                (Function::Release, Some(&mut Ownership { hold, .. })) => {
                    nested = false;
                    self.ownerships.remove(&place);
                    ended.extend(self.end(hold, at.time, emit));
                    emit(&Fact::Released { key, at });
                }
            }
        }
        let call = Call { at, function, keys, wait, due, share, nested };
        emit(&Fact::Invoked(&call));
        self.open.insert(process, OpenCall { call, ended, was_cancelled: false });
        Ok(())
    }

    fn complete(
        &mut self,
        event: &Event,
        at: EventRef,
        function: Function,
        completion: Completion,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), String> {
        let EventRef { line, time, process } = at;
        let OpenCall { call, ended, was_cancelled } =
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
                let servers = event.servers.unwrap_or_default();
                let grant =
                    Grant { process, line, invoked, granted: time, ended: None, token, servers };
                let outer = self.enter(key, grant, event.valid_until, call.share);
                let (outer, valid_until) = (outer.as_ref(), event.valid_until);
                emit(&Fact::Acquired { key, grant, outer, valid_until });
            }
        }
        let mut valid_holds = Vec::new();
        if completion == Completion::Fail {
            let held = keys.iter().filter_map(|key| self.hold_of(process, key));
            let in_time = |hold: &&Hold| hold.deadline.is_none_or(|deadline| time < deadline);
            valid_holds.extend(held.chain(&ended).filter(in_time).map(Hold::holder));
        }
        emit(&Fact::Completed(&Response {
            call: &call,
            at,
            completion,
            refusal: event.refusal.filter(|_| completion == Completion::Fail),
            valid_holds: &valid_holds,
            error: event.error.as_deref(),
            was_cancelled,
            servers: event.servers,
        }));
        Ok(())
    }

    fn note(
        &mut self,
        event: &Event,
        at: EventRef,
        note: ClientNote,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), String> {
        for (key, token) in with_tokens(&event.keys, event)? {
            let ownership = self.ownerships.get(&(at.process, key.clone()));
            let hold = ownership.and_then(|it| self.running.get(&it.hold));
            let holder = hold.map(Hold::holder).or(ownership.map(|it| it.holder));
            match (note, hold.map(|hold| hold.id)) {
                (ClientNote::Cancel, _) => {
                    self.open.entry(at.process).and_modify(|open| open.was_cancelled = true);
                }
                (ClientNote::Renew, Some(id)) => self.extend(id, event.valid_until),
                (ClientNote::Lost, Some(id)) => _ = self.end(id, at.time, emit),
                (ClientNote::Lost, None) => {
                    if let Some(open) = self.open.get_mut(&at.process) {
                        open.ended.retain(|hold| hold.key != *key);
                    }
                }
                _ => {}
            }
            let (holder, valid_until) = (holder.as_ref(), event.valid_until);
            emit(&Fact::Noted { note, key, token, at, valid_until, holder });
        }
        Ok(())
    }

    fn hold_of(&self, process: u64, key: &Key) -> Option<&Hold> {
        self.running.get(&self.ownerships.get(&(process, key.clone()))?.hold)
    }

    /// For a reentry, it returns the hold that was reentered.
    fn enter(
        &mut self,
        key: &Key,
        grant: Grant,
        deadline: Option<u64>,
        share: Share,
    ) -> Option<Holder> {
        let place = (grant.process, key.clone());
        if let Some(ownership) = self.ownerships.get_mut(&place) {
            ownership.depth += 1;
            let (hold, holder) = (ownership.hold, ownership.holder);
            self.extend(hold, deadline);
            return Some(holder);
        }
        let id = self.next_id;
        self.next_id += 1;
        let is_empty = deadline.is_some_and(|deadline| deadline <= grant.granted);
        let ended = is_empty.then_some(grant.granted);
        let holder = Holder { grant: Grant { ended, ..grant }, deadline };
        self.ownerships.insert(place, Ownership { depth: 1, hold: id, share, holder });
        if !is_empty {
            self.running.insert(id, Hold { id, key: key.clone(), grant, deadline, share });
            self.deadlines.extend(deadline.map(|deadline| (deadline, id)));
        }
        None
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
        if let Some(ownership) = self.ownerships.get_mut(&(hold.grant.process, hold.key.clone())) {
            let grant = Grant { ended: Some(time), ..hold.grant };
            ownership.holder = Holder { grant, deadline: hold.deadline };
        }
        if id < self.first_unannounced {
            emit(&Fact::HoldEnded(&hold, time));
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
            .for_each(|hold| emit(&Fact::HoldBegan(hold)));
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
