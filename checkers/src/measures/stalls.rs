//! The times at which the harness itself stood still, and so measured nothing.

use std::time::Duration;

use crate::causes::Span;
use crate::history::{HarnessNote, Note};

/// Shorter stalls are left out of the figures without a word.
const SHORTEST_NAMED: u64 = 1_000_000_000;

/// Disjoint intervals, in order.
#[derive(Default)]
pub(crate) struct Stalls(Vec<Span>);

impl Stalls {
    pub(crate) fn observe(&mut self, note: &HarnessNote) {
        if let Some(Note::Stall { duration }) = note.parsed {
            let earliest = self.0.last().map_or(0, |last| last.to);
            self.0.push(Span::new(note.time.saturating_sub(duration).max(earliest), note.time));
        }
    }

    /// How much of `span` the harness stood still for.
    pub(crate) fn within(&self, span: Span) -> u64 {
        let later = &self.0[self.0.partition_point(|stall| stall.to <= span.from)..];
        later.iter().take_while(|stall| stall.from < span.to).map(|it| it.overlap(span)).sum()
    }

    pub(crate) fn total(&self) -> Duration {
        Duration::from_nanos(self.within(Span::new(0, u64::MAX)))
    }

    pub(crate) fn warning(&self) -> Option<String> {
        self.0.iter().any(|stall| stall.length() >= SHORTEST_NAMED).then(|| {
            format!(
                "the harness stood still for {:.1?}, which is left out of the figures",
                self.total()
            )
        })
    }

    pub(crate) fn doubt(&self, duration: Duration) -> Option<String> {
        let stalled = self.total();
        (stalled > duration / 2).then(|| {
            format!("the harness stood still for {stalled:.1?} of the run's {duration:.1?}")
        })
    }
}
