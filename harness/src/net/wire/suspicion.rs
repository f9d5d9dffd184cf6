//! Guesses, while a run goes on, when two clients hold a lock.
//!
//! It decides only which commands a long run keeps. Verdicts come from the checkers.

use foldhash::{HashMap, HashSet};
use lockstorm_protocol::history::{Event, Process};

#[derive(Default)]
pub struct Suspicion {
    /// Each held key's latest holder, and its deadline.
    holders: HashMap<String, (u64, u64)>,
    /// The name of the latest note that started or stopped a fault.
    phase: String,
    suspected: HashSet<String>,
}

impl Suspicion {
    /// Returns true for the first overlap before any fault, and during or after each kind of
    /// fault, since those are likely to differ in their causes.
    pub fn is_roused_by(&mut self, event: &Event<'_>) -> bool {
        let Process::Client(process) = event.process else {
            if event.f.starts_with("start-") || event.f.starts_with("stop-") {
                self.phase = event.f.to_string();
            }
            return false;
        };
        let (deadline, mut overlaps) = (event.valid_until.unwrap_or(u64::MAX), false);
        for key in event.key.iter().chain(event.keys.iter().flatten()).map(|key| &*key.0) {
            match (&*event.kind, &*event.f) {
                ("ok", "acquire") | ("note", "renew") => match self.holders.get_mut(key) {
                    Some(holder) => {
                        overlaps |= holder.0 != process && event.time < holder.1;
                        *holder = (process, deadline);
                    }
                    None => _ = self.holders.insert(key.to_owned(), (process, deadline)),
                },
                ("invoke", "release") | ("note", "lost") => {
                    if let Some(holder) = self.holders.get_mut(key).filter(|it| it.0 == process) {
                        holder.1 = 0;
                    }
                }
                _ => {}
            }
        }
        overlaps && self.suspected.insert(self.phase.clone())
    }
}

#[cfg(test)]
mod tests {
    use lockstorm_protocol::EventType::{Invoke, Ok};
    use lockstorm_protocol::history::Note;

    use super::*;

    #[test]
    fn only_the_first_overlap_of_a_phase_rouses_it() {
        let (keys, mut suspicion) = (["a".to_owned()], Suspicion::default());
        let event = |process, kind, f| Event::new(process, kind, f).with_keys(&keys, &[]);
        let events = [
            event(0, Ok, "acquire"),
            event(0, Invoke, "release"),
            event(1, Ok, "acquire"),
            event(2, Ok, "acquire"),
            event(3, Ok, "acquire"),
            Event::harness_note(&Note::Stop { fault: "any".into() }),
            event(4, Ok, "acquire"),
        ];
        let roused = events.map(|event| suspicion.is_roused_by(&event));
        assert_eq!(roused, [false, false, false, true, false, false, true]);
    }
}
