//! Counts violations in bounded memory, so that those after some time can be taken back.

const MOST_BUCKETS: usize = 4096;

/// Buckets of violations, each with the time of its latest and their number.
#[derive(Default)]
pub(super) struct Counts(Vec<(u64, u64)>);

impl Counts {
    pub(super) fn add(&mut self, time: u64) {
        self.0.push((time, 1));
        if self.0.len() > MOST_BUCKETS {
            self.merge();
        }
    }

    /// The first violation keeps a bucket of its own, since a verdict can depend on it.
    fn merge(&mut self) {
        self.0.sort_unstable();
        let size = self.total().div_ceil(MOST_BUCKETS as u64 / 4);
        for (time, count) in self.0.split_off(1) {
            match &mut self.0[..] {
                [_, .., last] if last.1 + count <= size => *last = (time, last.1 + count),
                _ => self.0.push((time, count)),
            }
        }
    }

    /// A bucket that spans `time` goes whole, so a large count can come out slightly low.
    pub(super) fn drop_from(&mut self, time: u64) {
        self.0.retain(|(latest, _)| *latest < time);
    }

    pub(super) fn total(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }
}
