//! Counts the operations that ended in an error, and finds the commonest text.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use crate::history::Completion;
use crate::replay::Fact;

/// Texts can name keys or ports, so only so many different ones are counted at a time.
const MOST_TEXTS: usize = 1024;
const LONGEST_TEXT: usize = 200;

/// The operations that ended in an error. A refusal (`busy`, `not-owner`) or a cancel is none.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Errors {
    /// How many there were.
    pub count: u64,
    /// The commonest text, cut to 200 characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commonest: Option<String>,
    /// How many had that text. It can be low if there were over a thousand different texts.
    pub commonest_count: u64,
}

#[derive(Default)]
pub(crate) struct ErrorCounter {
    count: u64,
    texts: HashMap<String, u64>,
}

impl ErrorCounter {
    pub(crate) fn observe(&mut self, fact: &Fact<'_>) {
        let text = match *fact {
            Fact::Completed(response) if response.is_error() => response.error,
            Fact::ObjectOp(op) if op.completion != Completion::Ok && op.error.is_some() => {
                op.error.as_deref()
            }
            _ => return,
        };
        self.count += 1;
        let Some(text) = text else { return };
        *self.texts.entry(text.chars().take(LONGEST_TEXT).collect()).or_default() += 1;
        if self.texts.len() > MOST_TEXTS {
            self.texts = self.take_commonest(MOST_TEXTS / 2).collect();
        }
    }

    fn take_commonest(&mut self, count: usize) -> impl Iterator<Item = (String, u64)> + use<> {
        let mut texts = Vec::from_iter(self.texts.drain().map(|(text, it)| (Reverse(it), text)));
        texts.sort_unstable();
        texts.into_iter().take(count).map(|(Reverse(it), text)| (text, it))
    }

    pub(crate) fn finish(mut self) -> Errors {
        let (commonest, commonest_count) = self.take_commonest(1).next().unzip();
        Errors { count: self.count, commonest, commonest_count: commonest_count.unwrap_or(0) }
    }
}
