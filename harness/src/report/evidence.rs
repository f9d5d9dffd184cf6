//! One violation in words.

use std::time::Duration;

use lockstorm_checkers::{Kind, Property, Violation};

use super::steps::{self, Sources};
use crate::judge::Summary;
use crate::text::human;

pub(super) fn headline(property: Property, violation: &Violation) -> String {
    let span = |nanos: Option<u64>| human(Duration::from_nanos(nanos.unwrap_or(0)));
    let event = match (violation.kind, violation.earlier.zip(violation.later)) {
        (Kind::RepeatedToken, Some((_, later))) => {
            format!("gave out token {} twice", later.token.unwrap_or(0))
        }
        (Kind::TokenWentBack, Some((earlier, later))) => format!(
            "gave token {} after token {}",
            later.token.unwrap_or(0),
            earlier.token.unwrap_or(0)
        ),
        (kind, Some((earlier, later))) if property == Property::Exclusion => {
            let holders = match kind {
                Kind::NoDeadline => "two holders, the first with no known deadline,",
                _ => "two valid holders",
            };
            match earlier.ended.or(later.ended) {
                None => {
                    format!("had {}, and neither hold ever ended", holders.trim_end_matches(','))
                }
                Some(_) => format!("had {holders} for {}", span(violation.overlap)),
            }
        }
        (Kind::RepeatedToken, None) => "gave out a token again, long after its first use".into(),
        (Kind::TwoLeases, _) => "lost an update while two leases were valid".into(),
        (Kind::Overran, _) => "lost an update to a holder that worked on after its lease".into(),
        (Kind::NoDeadline, _) => "lost an update between two holders".into(),
        (Kind::ReentryRefused, _) => "refused its own holder a reentry".into(),
        (Kind::ReleaseRefused, _) => "refused its own holder's release".into(),
        (Kind::Overtaken, _) => "went to a newcomer ahead of a waiter".into(),
        (Kind::Stuck, _) => {
            format!("was free, yet kept clients waiting for {}", span(violation.waited))
        }
        (Kind::Residue, _) => "was still in Redis a lease after its last use".into(),
        (Kind::Impossible, _) => "has an impossible operation".into(),
        (Kind::LostAdd, _) => "lost an acknowledged add".into(),
        (Kind::Unexpected, _) => "has an element that nobody added".into(),
        (Kind::WriterOverlaps, _) => "had a writer and another holder at once".into(),
        (Kind::ReaderRefused, _) => "refused a reader while only readers held or wanted it".into(),
        (Kind::DowngradeRefused, _) => "refused its own writer a downgrade".into(),
        (Kind::TooManyHolders, _) => "had more permits held than it has".into(),
        (Kind::PermitMinted, _) => "gained permits that nobody added".into(),
        (Kind::PermitLost, _) => {
            "lost permits that no holder or unknown outcome accounts for".into()
        }
        (Kind::StaleRead, _) => "gave a value for too long after it was gone".into(),
        (Kind::Diverged, _) => "gave two reads that disagree".into(),
        (Kind::Duplicate, _) => "gave one element twice".into(),
        (Kind::Reordered, _) => "passed over an earlier element".into(),
        (Kind::Early, _) => "delivered an item before its delay was over".into(),
        (kind, _) => format!("shows {kind}"),
    };
    match violation.key.as_str() {
        "" => format!("the history {event}"),
        key => format!("key {key:?} {event}"),
    }
}

/// The numbered steps, as lines for the terminal.
pub(super) fn proof(summary: &Summary, violation: &Violation) -> Vec<String> {
    steps::terminal_lines(&Sources::read(summary, &[violation]).story(summary, violation))
}
