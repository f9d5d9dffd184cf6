//! Finds the call that most likely left a key taken, for the evidence of a stuck or leaked key.

use foldhash::HashMap;

use crate::causes::Span;
use crate::evidence::{Exhibit, WAS_CANCELLED};
use crate::history::{ClientNote, Completion, EventRef, Function, Key, KeyTable, Refusal};
use crate::replay::{Fact, Response};

/// When a key was last taken, as far as the history shows.
#[derive(Clone, Copy)]
pub(super) struct Taken {
    pub(super) span: Span,
    /// The error or cancel that ended the call, unless it was granted.
    ending: Option<(EventRef, Ending)>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Ending {
    Cancelled,
    Unknown,
}

impl Taken {
    pub(super) fn ended_in_error(&self) -> bool {
        self.ending.is_some_and(|(_, ending)| ending == Ending::Unknown)
    }

    pub(super) fn cite(&self) -> Option<Exhibit> {
        self.ending.map(|(at, ending)| match ending {
            Ending::Cancelled => at.cite(WAS_CANCELLED),
            Ending::Unknown => at.cite("never learnt what became of its acquire"),
        })
    }
}

/// What has happened to a key since its last grant.
#[derive(Default)]
struct SinceGrant {
    granted: u64,
    /// When it was first seen to be taken although nobody held it. Later calls are not to blame.
    refused: Option<u64>,
    abandoned: Option<Taken>,
}

#[derive(Default)]
pub(super) struct LastUse {
    /// Each key's last hold, from the invocation of its acquire to its end.
    holds: KeyTable<Span>,
    since_grant: HashMap<Key, SinceGrant>,
}

impl LastUse {
    pub(super) fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Acquired { key, grant, outer: None, .. } => {
                *self.holds.get_mut(key) = Span::new(grant.invoked, grant.granted);
                // An acquire that was abandoned while this one waited may still be on its way.
                let abandoned = self.since_grant.remove(key).and_then(|it| it.abandoned);
                if abandoned.is_some_and(|it| it.span.to >= grant.invoked) {
                    let since = SinceGrant { granted: grant.granted, refused: None, abandoned };
                    self.since_grant.insert(key.clone(), since);
                }
            }
            Fact::HoldBegan(hold) => self.holds.get_mut(&hold.key).to = u64::MAX,
            Fact::HoldEnded(hold, time) => self.holds.get_mut(&hold.key).to = time,
            Fact::Noted { note: ClientNote::Cancel, key, at, .. } => {
                self.abandon(key, at.time, at, Ending::Cancelled)
            }
            Fact::Completed(&Response { call, at, completion, refusal, .. })
                if call.function == Function::Acquire =>
            {
                for key in &call.keys {
                    if completion == Completion::Info {
                        self.abandon(key, call.at.time, at, Ending::Unknown);
                    } else if refusal == Some(Refusal::Busy)
                        && self.holds.get(key).to <= call.at.time
                    {
                        self.since_grant
                            .entry(key.clone())
                            .or_default()
                            .refused
                            .get_or_insert(at.time);
                    }
                }
            }
            _ => {}
        }
    }

    fn abandon(&mut self, key: &Key, from: u64, at: EventRef, ending: Ending) {
        let since = self.since_grant.entry(key.clone()).or_default();
        let is_first = since.abandoned.is_none_or(|it| it.span.to < since.granted);
        if is_first && since.refused.is_none_or(|refused| from < refused) {
            since.abandoned =
                Some(Taken { span: Span::new(from, at.time), ending: Some((at, ending)) });
        }
    }

    pub(super) fn taken(&self, key: &Key) -> Option<Taken> {
        let span = self.holds.get(key);
        let hold = (span.to > 0).then_some(Taken { span, ending: None });
        self.since_grant.get(key).and_then(|it| it.abandoned).or(hold)
    }
}
