//! Times that the server's clock keeps, seen from the history's.

use super::Case;
use super::elements::Origins;
use crate::deeds::Deed;
use crate::evidence::Kind;

/// The clocks may drift apart by 1%, and the server's counts in whole milliseconds.
fn leeway(span: u64) -> u64 {
    span / 100 + 2_000_000
}

/// The soonest that its time to live, or its delay, can be over.
pub(super) fn earliest_expiry(write: &Deed) -> u64 {
    write.invoked.time.saturating_add(write.span().saturating_sub(leeway(write.span())))
}

/// The latest that its time to live can be over, if it was written by the end of `confirmation`.
pub(super) fn latest_expiry(write: &Deed, confirmation: &Deed) -> u64 {
    confirmation.completed.time.saturating_add(write.span()).saturating_add(leeway(write.span()))
}

/// Whether a value is seen after its time to live.
pub(super) fn finds_outlived(case: &mut Case<'_>) -> Option<bool> {
    case.all(&["write-for"]).next()?;
    let origins = Origins::of(case, &["write", "write-for", "cas"])?;
    let sightings = case.succeeded(&["read", "cas"]).filter_map(|seer| {
        let seen = if seer.result == true { &seer.argument[0] } else { &seer.result };
        Some((seen.as_i64()?, seer))
    });
    let (confirmed, mut found) = (origins.confirmations(sightings.clone()), false);
    for (value, seer) in sightings {
        if let Some(write) = origins.get(value).filter(|write| write.f == "write-for")
            && confirmed.get(&value).is_some_and(|it| seer.invoked.time > latest_expiry(write, it))
        {
            case.accuse(Kind::StaleRead, [write, seer]);
            found = true;
        }
    }
    Some(found)
}
