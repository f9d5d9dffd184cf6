//! What checkers see, in order of time: a history's events, with its holds worked out.

use super::ObjectOp;
use crate::evidence::Grant;
use crate::history::{
    ClientNote, Completion, EventRef, Function, HarnessNote, Key, Keys, NodeSet, Operation,
    Refusal, Share,
};

pub(crate) enum Fact<'a> {
    Invoked(&'a Call),
    /// One key of an `ok` acquire. It comes before that call's `Completed`.
    Acquired {
        key: &'a Key,
        grant: Grant,
        /// For a reentry, the grant that it reenters.
        outer: Option<&'a Holder>,
        valid_until: Option<u64>,
    },
    Completed(&'a Response<'a>),
    /// A hold that is not empty. Every hold that ended by its start has been announced as ended.
    HoldBegan(&'a Hold),
    HoldEnded(&'a Hold, u64),
    /// The process's depth on this key is back to zero.
    Released {
        key: &'a Key,
        at: EventRef,
    },
    /// One key of a client's note.
    Noted {
        note: ClientNote,
        key: &'a Key,
        token: Option<u64>,
        at: EventRef,
        valid_until: Option<u64>,
        /// The process's latest hold, if it has not released it.
        holder: Option<&'a Holder>,
    },
    /// An operation on a data object has ended, or the history has.
    ObjectOp(&'a ObjectOp),
    /// No later operation names this data object.
    Sealed(&'a str),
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
    /// For a failure, the caller's holds of those keys that had not expired or been lost.
    pub(crate) valid_holds: &'a [Holder],
    /// The error, unless it is a refusal.
    pub(crate) error: Option<&'a str>,
    pub(crate) was_cancelled: bool,
    pub(crate) servers: Option<NodeSet>,
}

pub(crate) struct Hold {
    pub(crate) id: u64,
    pub(crate) key: Key,
    pub(crate) grant: Grant,
    pub(crate) deadline: Option<u64>,
    /// A downgrade does not change this.
    pub(crate) share: Share,
}

/// What is known of one hold at some moment.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    /// Its `ended` is set once the hold has ended.
    pub(crate) grant: Grant,
    pub(crate) deadline: Option<u64>,
}

impl Fact<'_> {
    /// The history's time, if this fact tells it.
    pub(crate) fn time(&self) -> Option<u64> {
        match *self {
            Self::Completed(&Response { at, .. }) | Self::Noted { at, .. } => Some(at.time),
            Self::ObjectOp(op) => Some(op.completed.time),
            Self::Harness(note) => Some(note.time),
            _ => None,
        }
    }
}

impl Holder {
    pub(crate) fn is_running(&self) -> bool {
        self.grant.ended.is_none()
    }
}

impl Hold {
    pub(crate) fn holder(&self) -> Holder {
        Holder { grant: self.grant, deadline: self.deadline }
    }
}

impl Response<'_> {
    /// Whether it failed for a reason other than a refusal or a cancel.
    pub(crate) fn is_error(&self) -> bool {
        let failed = self.completion == Completion::Fail && self.error.is_some();
        !self.was_cancelled && (failed || self.completion == Completion::Info)
    }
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
