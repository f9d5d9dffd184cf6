//! What is new, fixed and slower since earlier runs. It informs, and changes no exit code.

use std::collections::HashMap;

use super::cell::{Figure, Score};
use super::{Cell, Comparison};
use crate::text::micros;

/// Runs of one setup differ by about a fifth.
const SLOWER_BY: f64 = 1.25;

#[derive(Default)]
pub struct Changes {
    pub new: Vec<String>,
    pub fixed: Vec<String>,
    pub slower: Vec<String>,
    /// Cells with a conclusive run on one side only.
    pub unmatched: Vec<String>,
}

impl Comparison {
    pub fn set_against(&mut self, baseline: &Self) {
        let (earlier, mut changes) = (baseline.cells(), Changes::default());
        let is_telling = |cell: &&Cell<'_>| cell.conclusive().next().is_some();
        let mut unseen: HashMap<String, &Cell<'_>> =
            earlier.iter().filter(is_telling).map(|it| (it.title(), it)).collect();
        for now in self.cells().iter().filter(is_telling) {
            match unseen.remove(&now.title()) {
                Some(then) => changes.compare(then, now),
                None => {
                    changes.unmatched.push(format!("{}: not tested in the baseline", now.title()))
                }
            }
        }
        let gone = earlier.iter().map(Cell::title).filter(|title| unseen.contains_key(title));
        changes.unmatched.extend(gone.map(|title| format!("{title}: tested in the baseline only")));
        self.changes = Some(changes);
    }
}

impl Changes {
    fn compare(&mut self, then: &Cell<'_>, now: &Cell<'_>) {
        let title = now.title();
        for &property in then.violated().symmetric_difference(&now.violated()) {
            let (Some(before), Some(after)) = (then.score(property), now.score(property)) else {
                continue;
            };
            let share = |Score { violated, judged, .. }: &Score| format!("{violated} of {judged}");
            let list = if after.violated > 0 { &mut self.new } else { &mut self.fixed };
            list.push(format!(
                "{title}: {property} broke in {} runs, and in {} before",
                share(&after),
                share(&before)
            ));
        }
        if let Some((before, after)) = rise(then, now, Cell::P99) {
            self.slower.push(format!(
                "{title}: p99 rose from {} to {}",
                micros(before),
                micros(after)
            ));
        }
        if let Some((after, before)) = rise(now, then, Cell::THROUGHPUT) {
            self.slower
                .push(format!("{title}: throughput fell from {before:.0} to {after:.0} a second"));
        }
    }
}

/// Both medians, if the second is well above the first and no two runs say otherwise.
fn rise(low: &Cell<'_>, high: &Cell<'_>, figure: Figure) -> Option<(f64, f64)> {
    let are_apart = low.figures(figure).last()? < high.figures(figure).first()?;
    low.median(figure)
        .zip(high.median(figure))
        .filter(|(low, high)| are_apart && *high > low * SLOWER_BY)
}
