//! Of the proofs that began after some time, which was the first to be complete?

use crate::deeds::Deed;

/// By the time at which a proof began; each with the first operation to end one from there on.
pub(super) struct Sequels<'a>(Vec<(u64, &'a Deed)>);

impl<'a> Sequels<'a> {
    /// A proof is the operation that begins it, and the one that ends it.
    pub(super) fn new(proofs: impl IntoIterator<Item = (&'a Deed, &'a Deed)>) -> Self {
        let mut proofs =
            Vec::from_iter(proofs.into_iter().map(|(first, last)| (first.invoked.time, last)));
        proofs.sort_by_key(|(began, last)| (*began, last.completed.line));
        for index in (1..proofs.len()).rev() {
            if proofs[index].1.completed.time < proofs[index - 1].1.completed.time {
                proofs[index - 1].1 = proofs[index].1;
            }
        }
        Self(proofs)
    }

    /// With no `deed`, the first of all.
    pub(super) fn after(&self, deed: Option<&Deed>) -> Option<&'a Deed> {
        let ended = deed.map(|deed| deed.completed.time);
        let later = self.0.partition_point(|(began, _)| Some(*began) <= ended);
        self.0.get(later).map(|(_, last)| *last)
    }
}
