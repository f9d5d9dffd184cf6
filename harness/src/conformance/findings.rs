//! The ends of a check that are no failure of the driver's. Any other error is one.

use std::fmt;

use anyhow::Error;

#[derive(Debug)]
pub(super) enum Finding {
    /// The rule does not apply to this kind of lock.
    Skip(String),
    /// The driver has reported, by the rules, something that no lock may do.
    LockBug(String),
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Skip(text) | Self::LockBug(text)) = self;
        formatter.write_str(text)
    }
}

impl std::error::Error for Finding {}

pub(super) fn skip(reason: impl Into<String>) -> Error {
    Finding::Skip(reason.into()).into()
}

pub(super) fn lock_bug(what: impl Into<String>) -> Error {
    Finding::LockBug(what.into()).into()
}
