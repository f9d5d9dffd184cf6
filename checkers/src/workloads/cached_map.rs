//! A map's near cache, whose reads may be stale for no longer than the header's `staleness`.

use std::collections::BTreeMap;

use super::Workload;
use super::common::first_after::FirstAfter;
use super::common::per_key::{KeyHistory, PerKey};
use super::common::writes::Writes;
use crate::evidence::Kind;
use crate::history::Shape::{Nothing, Number, NumberOrNull};
use crate::history::{Completion, Header, Schema, Signature};
use crate::replay::ObjectOp;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "cached-map",
    schema: Schema::Data(&[
        Signature::read("read", NumberOrNull),
        Signature::write("write", Number, Nothing),
        Signature::write("silent-write", Number, Nothing),
    ]),
    validate,
    checkers: |header| {
        let bound = header.params.staleness.unwrap_or(0);
        Box::new((Property::CachedMap, PerKey::new(move |object| _ = check(object, bound))))
    },
};

fn validate(header: &Header) -> Result<(), &'static str> {
    let lack = r#"a cache's history needs its bound, as in "params":{"staleness":500000000}"#;
    header.params.staleness.map(drop).ok_or(lack)
}

/// A value counts as replaced once a write that began after its confirmation is confirmed too.
fn check(object: &mut KeyHistory<'_>, bound: u64) -> Option<()> {
    const WRITES: &[&str] = &["write", "silent-write"];
    object.tolerated_delay = Some(bound / 2);
    let (writes, reads) = (Writes::of(object, WRITES)?, object.succeeded(&["read"]));
    let confirmed =
        writes.confirmations(reads.clone().filter_map(|read| Some((read.result.as_i64()?, read))));
    let successors =
        FirstAfter::new(object.all(WRITES).filter_map(|write| match write.element() {
            _ if write.completion == Completion::Fail => None,
            Some(value) => Some((write, *confirmed.get(&value)?)),
            None => write.is_ok().then_some((write, write)),
        }));
    let (mut stale, mut last_reads) = (0, BTreeMap::new());
    for read in reads {
        let value = read.result.as_i64();
        if value.is_some_and(|value| writes.trace(object, value, read).is_none()) {
            continue;
        }
        let origin = value.and_then(|value| confirmed.get(&value).copied());
        let successor = successors.after(origin).filter(|successor| successor.precedes(read));
        stale += u64::from(successor.is_some());
        match successor.filter(|successor| read.invoked.time - successor.completed.time > bound) {
            Some(successor) => {
                object.report(Kind::StaleRead, origin.into_iter().chain([successor, read]))
            }
            None => last_reads.extend(origin.map(|origin| (origin.completed.line, (origin, read)))),
        }
    }
    check_concurrent_values(object, last_reads.into_values(), bound);
    *object.tally.figures.entry("stale_reads").or_default() += stale;
    Some(())
}

/// A value is current from its confirmation until `bound` before its last read. Two values can
/// never be current at once, even if their writes overlapped.
/// `periods` come in order of confirmation.
fn check_concurrent_values<'a>(
    object: &mut KeyHistory<'_>,
    periods: impl Iterator<Item = (&'a ObjectOp, &'a ObjectOp)>,
    bound: u64,
) {
    let outlasts = |read: &ObjectOp, origin: &ObjectOp| {
        read.invoked.time > origin.completed.time.saturating_add(bound)
    };
    let mut longest: Option<(&ObjectOp, &ObjectOp)> = None;
    for (origin, read) in periods.filter(|(origin, read)| outlasts(read, origin)) {
        if let Some((rival, its_read)) = longest.filter(|(_, its_read)| outlasts(its_read, origin))
        {
            object.report(Kind::StaleRead, [rival, origin, its_read, read]);
        }
        longest = longest.into_iter().chain([(origin, read)]).max_by_key(|(_, it)| it.invoked.time);
    }
}
