//! A history's holds and timings one by one, for charts.

use std::io::BufRead;

use super::{Completion, Operation};
use crate::evidence::Grant;
use crate::facts::Fact;
use crate::history::{HistoryError, Reader};
use crate::holds;

/// Something to plot. Times are the history's nanoseconds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Sample<'a> {
    /// A hold that lasted for some time.
    #[non_exhaustive]
    Hold {
        /// What was held.
        key: &'a str,
        /// Who held it, from when to when.
        grant: Grant,
    },
    /// An operation that completed.
    #[non_exhaustive]
    Timing {
        /// Its key, or the first of them.
        key: &'a str,
        /// Its client.
        process: u64,
        /// What it was.
        operation: Operation,
        /// How it ended.
        completion: Completion,
        /// When it should have started, from which its latency counts.
        due: u64,
        /// Its start.
        invoked: u64,
        /// Its end.
        completed: u64,
    },
}

/// Passes each sample to `take` as it ends. A hold that never ends is left out.
///
/// # Errors
/// As for [`check`](crate::check).
pub fn samples(
    history: impl BufRead,
    mut take: impl FnMut(Sample<'_>),
) -> Result<(), HistoryError> {
    holds::replay(&mut Reader::open(history)?, |fact| match *fact {
        Fact::Ended(hold, time) => {
            take(Sample::Hold { key: &hold.key, grant: Grant { ended: Some(time), ..hold.grant } });
        }
        Fact::Completed(answer) => take(Sample::Timing {
            key: &answer.call.keys[0],
            process: answer.at.process,
            operation: answer.call.operation(),
            completion: answer.completion,
            due: answer.call.due,
            invoked: answer.call.at.time,
            completed: answer.at.time,
        }),
        Fact::Did(deed) => take(Sample::Timing {
            key: &deed.key,
            process: deed.invoked.process,
            operation: deed.operation(),
            completion: deed.completion,
            due: deed.due,
            invoked: deed.invoked.time,
            completed: deed.completed.time,
        }),
        _ => {}
    })
}
