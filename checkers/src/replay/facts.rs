//! What checkers see, in order of time: a history's events, with its holds worked out.

use super::ObjectOp;
use crate::evidence::Grant;
use crate::history::{
    ClientNote, Completion, EventRef, Function, HarnessNote, Key, Keys, Operation, Refusal, Share,
};

pub(crate) enum Fact<'a> {
    Invoked(&'a Call),
    /// One key of an `ok` acquire. It comes before that call's `Completed`.
    Acquired {
        key: &'a Key,
        grant: Grant,
        reentry: bool,
    },
    Completed(&'a Response<'a>),
    /// A hold that is not empty. Every hold that ended by its start has been announced as ended.
    HoldBegan(&'a Hold),
    HoldEnded(&'a Hold, u64),
    /// A reentry by a process whose hold has ended. It starts no hold, so `exclusion` misses it.
    LateReentry(EventRef),
    /// The process's depth on this key is back to zero.
    Released {
        key: &'a Key,
        process: u64,
    },
    /// One key of a client's note.
    Noted {
        note: ClientNote,
        key: &'a Key,
        token: Option<u64>,
        at: EventRef,
        status: HoldStatus,
    },
    /// An operation on a data object has ended, or the history has.
    ObjectOp(&'a ObjectOp),
    /// No later operation names this data object.
    Sealed(&'a Key),
    Harness(&'a HarnessNote),
    /// The history ends at this time. The deadlines of holds that remain follow as `HoldEnded`.
    HistoryEnded(u64),
}

pub(crate) struct Call {
    pub(crate) at: EventRef,
    pub(crate) function: Function,
    pub(crate) keys: Keys,
    pub(crate) wait: Option<u64>,
    /// When it should have been invoked. Only its latency counts from then.
    pub(crate) due: u64,
    pub(crate) share: Share,
    /// Whether, on every key, it is a reentry or a release that leaves the depth above zero.
    pub(crate) nested: bool,
}

pub(crate) struct Response<'a> {
    pub(crate) call: &'a Call,
    pub(crate) at: EventRef,
    pub(crate) completion: Completion,
    pub(crate) refusal: Option<Refusal>,
    /// For a refusal, the caller's grants of those keys that had not expired or been lost.
    pub(crate) valid_grants: &'a [Grant],
}

pub(crate) struct Hold {
    pub(crate) id: u64,
    pub(crate) key: Key,
    pub(crate) grant: Grant,
    pub(crate) deadline: Option<u64>,
    /// A downgrade does not change this.
    pub(crate) share: Share,
}

/// Whether a process holds a key at some moment.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum HoldStatus {
    Outside,
    /// Its hold runs, and has this deadline.
    Holding(Option<u64>),
}

impl Call {
    pub(crate) fn operation(&self) -> Operation {
        match (self.function, self.nested) {
            (Function::Acquire, false) => Operation::Acquire,
            (Function::Acquire, true) => Operation::Reentry,
            (Function::Release, false) => Operation::Release,
            (Function::Release, true) => Operation::InnerRelease,
            (Function::Downgrade, _) => Operation::Downgrade,
        }
    }

    /// An acquire that asks for a new hold.
    pub(crate) fn is_waiter(&self) -> bool {
        self.function == Function::Acquire && !self.nested
    }
}
