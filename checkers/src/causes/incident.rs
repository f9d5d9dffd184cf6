//! What the rules need to know about one violation.

use std::rc::Rc;

use crate::evidence::Grant;
use crate::replay::Holder;

/// A closed interval of the history's time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    pub(crate) from: u64,
    pub(crate) to: u64,
}

impl Span {
    pub(crate) fn new(from: u64, to: u64) -> Self {
        Self { from, to }
    }

    pub(crate) fn length(self) -> u64 {
        self.to.saturating_sub(self.from)
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    /// How long both intervals last.
    pub(crate) fn overlap(self, other: Self) -> u64 {
        Self::new(self.from.max(other.from), self.to.min(other.to)).length()
    }
}

pub(crate) struct Incident {
    pub(crate) key: Rc<str>,
    /// From the invocation of the earliest operation concerned to the completion of the latest.
    pub(crate) span: Span,
    pub(crate) what: What,
}

pub(crate) enum What {
    /// Two holds overlapped. They are in the order of their grants.
    TwoHolders(Holder, Holder),
    /// A token was repeated or went back. The earlier grant may have been forgotten.
    Token(Option<Grant>, Grant),
    /// A hold began after a hold with a higher token.
    TokenOrder(Grant, Holder),
    /// A holder wrote after its hold had ended. `rival` is when the other writer was granted.
    LateWrite { holder: Holder, rival: u64 },
    /// A valid holder's call was refused, or failed.
    Refused { holder: Holder, call: Span },
    /// A reader was refused although another reader held the lock.
    ReaderRefused,
    /// A worker kept getting errors, the quickest of them from this call.
    Errors { worker: Option<u64>, quickest: Span },
    /// Something did not happen in time. A delay of `explained_by` in the span would explain it.
    Delay { worker: Option<u64>, explained_by: u64 },
    /// Clients waited for a free key. It was last taken during `taken`, perhaps by a call that
    /// ended in an error.
    Stuck { explained_by: u64, taken: Option<Span>, after_error: bool },
    /// A key was left behind. It was last taken during `taken`.
    Residue { taken: Option<Span> },
    /// An object's contents are wrong. `is_timed` says that it relies on the server's clock, and
    /// `explained_by` is the delay that could explain the violation, if any could.
    Contents { is_timed: bool, explained_by: Option<u64> },
    /// The server's clock decides it, and nothing else.
    Timing,
    /// Nothing that happens to Redis could explain it.
    Unexplainable,
}

impl Incident {
    pub(crate) fn new(key: &Rc<str>, span: Span, what: What) -> Self {
        Self { key: Rc::clone(key), span, what }
    }

    pub(crate) fn two_holders(key: &Rc<str>, one: Holder, other: Holder, time: u64) -> Self {
        let span = Span::new(one.grant.invoked.min(other.grant.invoked), time);
        let is_first = one.grant.line < other.grant.line;
        let (first, second) = if is_first { (one, other) } else { (other, one) };
        Self::new(key, span, What::TwoHolders(first, second))
    }

    pub(crate) fn token(key: &Rc<str>, earlier: Option<Grant>, later: Grant, time: u64) -> Self {
        let from = earlier.map_or(0, |earlier| earlier.invoked.min(later.invoked));
        Self::new(key, Span::new(from, time), What::Token(earlier, later))
    }

    /// A holder's call, invoked at `invoked`, failed at `time`.
    pub(crate) fn refused(key: &Rc<str>, holder: Holder, invoked: u64, time: u64) -> Self {
        let what = What::Refused { holder, call: Span::new(invoked, time) };
        Self::new(key, Span::new(holder.grant.invoked, time), what)
    }
}
