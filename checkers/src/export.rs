//! A lock history as Jepsen's EDN, for Knossos's `mutex` model.
//!
//! That model knows one lock, and no leases or reentry. So each key gets a history of its own, in
//! which an acquire is `:ok` only if it began a hold, and a release stands at the end of each hold,
//! however it ended. Such a history is linearizable exactly if `exclusion` is valid.

use std::io::BufRead;

use foldhash::HashMap;

use crate::history::{EventRef, Function, HistoryError, Key, Schema};
use crate::replay::{Fact, replay};
use crate::workloads;

#[derive(Clone, Copy, Eq, PartialEq)]
enum Stage {
    Waiting,
    /// Nobody knows yet whether the hold is empty.
    Granted,
    Holding,
}

struct Exporter<W> {
    write: W,
    now: u64,
    stages: HashMap<(u64, Key), Stage>,
    indices: HashMap<Key, u64>,
}

/// Passes each line of EDN to `write`, with the key whose history it belongs to. A history of
/// anything but an exclusive lock gives none.
///
/// # Errors
/// As for [`check`](crate::check).
pub fn export_edn(
    history: impl BufRead,
    write: impl FnMut(&str, &str),
) -> Result<(), HistoryError> {
    let (stages, indices) = Default::default();
    let mut exporter = Exporter { write, now: 0, stages, indices };
    let (mut reader, workload) = workloads::open(history)?;
    if !matches!(workload.schema, Schema::Exclusive) {
        return Ok(());
    }
    replay(&mut reader, workload.schema, |fact| exporter.observe(fact))?;
    let mut unfinished = Vec::from_iter(exporter.stages.drain());
    unfinished.sort_by(|(one, _), (other, _)| one.cmp(other));
    for ((process, key), _) in unfinished.iter().filter(|(_, stage)| *stage != Stage::Holding) {
        exporter.event(key, *process, exporter.now, "fail", "acquire");
    }
    Ok(())
}

impl<W: FnMut(&str, &str)> Exporter<W> {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Invoked(call) if call.function == Function::Acquire => {
                for key in &call.keys {
                    if self.stage(call.at.process, key).is_none() {
                        self.stages.insert((call.at.process, key.clone()), Stage::Waiting);
                        self.event(key, call.at.process, call.at.time, "invoke", "acquire");
                    }
                }
            }
            Fact::Acquired { key, grant, outer: None, .. } => {
                self.stages.insert((grant.process, key.clone()), Stage::Granted);
            }
            Fact::Completed(response) => {
                for key in &response.call.keys {
                    if self.stage(response.at.process, key) == Some(Stage::Waiting) {
                        self.stages.remove(&(response.at.process, key.clone()));
                        self.event(key, response.at.process, response.at.time, "fail", "acquire");
                    }
                }
            }
            Fact::HoldBegan(hold) => {
                self.stages.insert((hold.grant.process, hold.key.clone()), Stage::Holding);
                self.event(&hold.key, hold.grant.process, hold.grant.granted, "ok", "acquire");
            }
            Fact::HoldEnded(hold, time) => {
                for kind in ["invoke", "ok"] {
                    self.event(&hold.key, hold.grant.process, time, kind, "release");
                }
            }
            Fact::Released { key, at: EventRef { process, .. } } => {
                let stage = self.stages.remove(&(process, key.clone()));
                if stage == Some(Stage::Granted) {
                    self.event(key, process, self.now, "fail", "acquire");
                }
            }
            _ => {}
        }
    }

    fn stage(&self, process: u64, key: &Key) -> Option<Stage> {
        self.stages.get(&(process, key.clone())).copied()
    }

    fn event(&mut self, key: &Key, process: u64, time: u64, kind: &str, f: &str) {
        self.now = self.now.max(time);
        let index = self.indices.entry(key.clone()).or_default();
        let line = format!(
            "{{:index {index}, :time {time}, :type :{kind}, :process {process}, :f :{f}, :value nil}}\n"
        );
        *index += 1;
        (self.write)(key, &line);
    }
}
