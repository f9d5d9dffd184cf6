//! Reads that may be behind: a replica's by any time, and a cache's by a bound.

use super::Case;
use super::elements::Origins;
use crate::deeds::Deed;
use crate::evidence::Kind;

pub(super) fn check_replicas(case: &mut Case<'_>) -> Option<()> {
    case.all(&["replica-read"]).next()?;
    let origins = Origins::of(case, &["write", "locked-write", "cas"])?;
    for read in case.succeeded(&["replica-read"]) {
        read.result.as_i64().and_then(|value| origins.trace(case, value, read));
    }
    Some(())
}

/// A value is replaced by the first write to end of those that began after its own had ended.
pub(super) fn check_cache(case: &mut Case<'_>, bound: u64) -> Option<()> {
    const WRITES: &[&str] = &["write", "silent-write"];
    let origins = Origins::of(case, WRITES)?;
    let writes = Vec::from_iter(case.succeeded(WRITES));
    let mut first_to_end: Vec<&Deed> = writes.clone();
    for index in (1..writes.len()).rev() {
        if first_to_end[index].completed.time < writes[index - 1].completed.time {
            first_to_end[index - 1] = first_to_end[index];
        }
    }
    let mut stale = 0;
    for read in case.succeeded(&["read"]) {
        let origin = match read.result.as_i64().map(|value| origins.trace(case, value, read)) {
            Some(None) => continue,
            origin => origin.flatten(),
        };
        let later =
            origin.map_or(0, |origin| writes.partition_point(|write| !origin.precedes(write)));
        let Some(&successor) = first_to_end.get(later).filter(|successor| successor.precedes(read))
        else {
            continue;
        };
        stale += 1;
        if read.invoked.time - successor.completed.time > bound {
            case.accuse(Kind::StaleRead, origin.into_iter().chain([successor, read]));
        }
    }
    *case.tally.figures.entry("stale_reads").or_default() += stale;
    Some(())
}
