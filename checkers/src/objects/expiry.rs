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

/// No value is seen after its time to live.
pub(super) fn check(case: &mut Case<'_>) -> Option<()> {
    case.all(&["write-for"]).next()?;
    let origins = Origins::of(case, &["write", "write-for", "cas"])?;
    for seer in case.succeeded(&["read", "cas"]) {
        let seen =
            if seer.result == true { seer.argument[0].as_i64() } else { seer.result.as_i64() };
        let Some(write) = seen
            .and_then(|value| origins.get(value))
            .filter(|it| it.f == "write-for" && it.is_ok())
        else {
            continue;
        };
        if seer.invoked.time
            > write.completed.time.saturating_add(write.span()).saturating_add(leeway(write.span()))
        {
            case.accuse(Kind::StaleRead, [write, seer]);
        }
    }
    Some(())
}
