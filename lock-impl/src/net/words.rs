//! The keys or the arguments of a call, in one buffer.

use std::ops::Index;

use smallvec::SmallVec;

/// This holds a plain lock's keys or arguments, unless its name is long.
const FIRST_CAPACITY: usize = 192;

#[derive(Clone)]
pub(super) struct Words {
    bytes: Vec<u8>,
    /// The offset at which each word ends.
    ends: SmallVec<[usize; 4]>,
}

impl Words {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn push(&mut self, word: &[u8]) {
        self.bytes.extend_from_slice(word);
        self.ends.push(self.bytes.len());
    }

    pub(super) fn push_joined(&mut self, pieces: &[&str]) {
        pieces.iter().for_each(|piece| self.bytes.extend_from_slice(piece.as_bytes()));
        self.ends.push(self.bytes.len());
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }
}

impl Default for Words {
    fn default() -> Self {
        Self { bytes: Vec::with_capacity(FIRST_CAPACITY), ends: SmallVec::new() }
    }
}

impl Index<usize> for Words {
    type Output = [u8];

    fn index(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }
}

impl<W: AsRef<[u8]>> Extend<W> for Words {
    fn extend<I: IntoIterator<Item = W>>(&mut self, words: I) {
        words.into_iter().for_each(|word| self.push(word.as_ref()));
    }
}

impl<W: AsRef<[u8]>> FromIterator<W> for Words {
    fn from_iter<I: IntoIterator<Item = W>>(words: I) -> Self {
        let mut all = Self::default();
        all.extend(words);
        all
    }
}
