//! A history's holds and timings one by one, for charts.

use std::io::BufRead;

use crate::evidence::Grant;
use crate::history::{Completion, HistoryError, Operation};
use crate::replay::{Fact, replay};
use crate::workloads;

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
    let (mut reader, workload) = workloads::open(history)?;
    replay(&mut reader, workload.schema, |fact| match *fact {
        Fact::HoldEnded(hold, time) => {
            take(Sample::Hold { key: &hold.key, grant: Grant { ended: Some(time), ..hold.grant } });
        }
        Fact::Completed(response) => take(Sample::Timing {
            key: &response.call.keys[0],
            process: response.at.process,
            operation: response.call.operation(),
            completion: response.completion,
            due: response.call.due,
            invoked: response.call.at.time,
            completed: response.at.time,
        }),
        Fact::ObjectOp(op) => take(Sample::Timing {
            key: &op.key,
            process: op.invoked.process,
            operation: op.operation,
            completion: op.completion,
            due: op.due,
            invoked: op.invoked.time,
            completed: op.completed.time,
        }),
        _ => {}
    })
}
