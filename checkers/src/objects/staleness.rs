//! Reads that may be behind: a replica's by any time, and a cache's by a bound.

use std::collections::BTreeMap;

use super::Case;
use super::elements::Origins;
use super::sequels::Sequels;
use crate::deeds::Deed;
use crate::evidence::Kind;
use crate::measures::Completion;

pub(super) fn check_replicas(case: &mut Case<'_>) -> Option<()> {
    case.all(&["replica-read"]).next()?;
    let origins = Origins::of(case, &["write", "locked-write", "cas"])?;
    for read in case.succeeded(&["replica-read"]) {
        read.result.as_i64().and_then(|value| origins.trace(case, value, read));
    }
    Some(())
}

/// A value is replaced once a write is confirmed that began after its own was.
pub(super) fn check_cache(case: &mut Case<'_>, bound: u64) -> Option<()> {
    const WRITES: &[&str] = &["write", "silent-write"];
    let (origins, reads) = (Origins::of(case, WRITES)?, case.succeeded(&["read"]));
    let confirmed =
        origins.confirmations(reads.clone().filter_map(|read| Some((read.result.as_i64()?, read))));
    let successors = Sequels::new(case.all(WRITES).filter_map(|write| match write.element() {
        _ if write.completion == Completion::Fail => None,
        Some(value) => Some((write, *confirmed.get(&value)?)),
        None => write.is_ok().then_some((write, write)),
    }));
    let (mut stale, mut last_reads) = (0, BTreeMap::new());
    for read in reads {
        let value = read.result.as_i64();
        if value.is_some_and(|value| origins.trace(case, value, read).is_none()) {
            continue;
        }
        let origin = value.and_then(|value| confirmed.get(&value).copied());
        let successor = successors.after(origin).filter(|successor| successor.precedes(read));
        stale += u64::from(successor.is_some());
        match successor.filter(|successor| read.invoked.time - successor.completed.time > bound) {
            Some(successor) => {
                case.accuse(Kind::StaleRead, origin.into_iter().chain([successor, read]))
            }
            None => last_reads.extend(origin.map(|origin| (origin.completed.line, (origin, read)))),
        }
    }
    check_rivals(case, last_reads.into_values(), bound);
    *case.tally.figures.entry("stale_reads").or_default() += stale;
    Some(())
}

/// A value is current from its confirmation until `bound` before its last read. Two never are at
/// once, even if their writes overlapped. `reigns` come in order of confirmation.
fn check_rivals<'a>(
    case: &mut Case<'_>,
    reigns: impl Iterator<Item = (&'a Deed, &'a Deed)>,
    bound: u64,
) {
    let outlasts = |read: &Deed, origin: &Deed| {
        read.invoked.time > origin.completed.time.saturating_add(bound)
    };
    let mut longest: Option<(&Deed, &Deed)> = None;
    for (origin, read) in reigns.filter(|(origin, read)| outlasts(read, origin)) {
        if let Some((rival, its_read)) = longest.filter(|(_, its_read)| outlasts(its_read, origin))
        {
            case.accuse(Kind::StaleRead, [rival, origin, its_read, read]);
        }
        longest = longest.into_iter().chain([(origin, read)]).max_by_key(|(_, it)| it.invoked.time);
    }
}
