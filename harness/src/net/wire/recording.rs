//! Gathers a run's commands, and in the end stores those that it keeps.

use std::collections::HashSet;
use std::time::{Instant, SystemTime};

use anyhow::Result;

use lockstorm_protocol::history::Event;

use super::Verb;
use super::command::Command;
use super::frames::Items;
use super::names::Names;
use super::spool::{Record, Spool};
use super::suspicion::Suspicion;
use super::transcript::{Scripts, redacted, reply_text};
use crate::secrets::hide;
use crate::setup::{Setup, worker_name};
use crate::store::{CommandsHeader, Excerpt, RunFolder, StoredCommand, write_commands};

/// What a worker got for a command.
#[derive(Clone, Copy)]
pub struct Reply<'a> {
    pub items: Items<'a>,
    pub arrived: Instant,
    pub failed: bool,
    pub dropped: bool,
}

#[derive(Default)]
pub struct Recording {
    scripts: Scripts,
    has_waited: bool,
    suspicion: Suspicion,
    /// It is absent before the history begins. Scripts are often loaded earlier.
    started: Option<Started>,
}

struct Started {
    folder: RunFolder,
    origin: Instant,
    wall_origin: String,
    traces: bool,
    spool: Spool,
}

impl Recording {
    /// The header is written at once, so that a run that is killed has its origin too.
    pub fn start(&mut self, folder: &RunFolder, origin: Instant, traces: bool) -> Result<()> {
        let wall_origin =
            humantime::format_rfc3339_micros(SystemTime::now() - origin.elapsed()).to_string();
        write_commands(&folder.commands(), &CommandsHeader::new(&wall_origin), std::iter::empty())?;
        let spool = Spool::new(folder.path(), traces);
        self.started = Some(Started { folder: folder.clone(), origin, wall_origin, traces, spool });
        Ok(())
    }

    pub fn add(
        &mut self,
        (worker, node): (Option<usize>, usize),
        command: &Command,
        reply: Option<Reply<'_>>,
    ) {
        self.has_waited |= command.verb == Verb::Wait;
        if let Some(script) = command.script().filter(|_| !command.is_cut) {
            self.scripts.learn(script);
        }
        let Some(Started { origin, spool, .. }) = &mut self.started else { return };
        let time = |moment: Instant| moment.saturating_duration_since(*origin).as_nanos() as u64;
        let items = reply.map(|reply| reply.items).unwrap_or_default();
        let hidden = command.is_secret().then(|| redacted(command, items));
        let (words, answer) = match &hidden {
            Some((words, answer)) => (&words[..], &answer[..]),
            None => (&command.items[..], items.0),
        };
        spool.write(&Record {
            sent: time(command.sent),
            answered: reply.map(|reply| time(reply.arrived)),
            worker,
            node,
            failed: reply.is_some_and(|reply| reply.failed),
            dropped: reply.is_some_and(|reply| reply.dropped),
            command: words,
            reply: answer,
        });
    }

    pub fn see_event(&mut self, event: &Event<'_>) {
        if self.started.is_some() && self.suspicion.is_roused_by(event) {
            self.pin();
        }
    }

    pub fn pin(&mut self) {
        self.started.iter_mut().for_each(|started| started.spool.pin());
    }

    pub fn store(self, mut excerpt: Excerpt, setup: &Setup, names: &Names) -> Result<()> {
        let Some(Started { folder, origin, wall_origin, traces, spool }) = self.started else {
            return Ok(());
        };

        let mut header = CommandsHeader::new(&wall_origin);
        (header.complete, header.wait) = (traces && !spool.has_failed(), Some(self.has_waited));
        if !traces && excerpt.is_empty() {
            return write_commands(&folder.commands(), &header, std::iter::empty());
        }
        header.scripts = self.scripts.by_hash();

        let (locks, layout) = (HashSet::<String>::from_iter(setup.key_names()), setup.layout());
        let stored = |record: Record<Vec<u8>>, excerpt: &Excerpt| {
            let (command, mut keys) = (Command::new(Items(&record.command), false, origin), vec![]);
            let mut add = |name: &[u8]| {
                let name = str::from_utf8(name).unwrap_or_default();
                let is_traced = traces && (locks.contains(name) || name.starts_with('{'));
                if (is_traced || excerpt.wants(name)) && keys.iter().all(|known| known != name) {
                    keys.push(name.to_owned());
                }
            };
            match setup.app {
                // An app's lock goes by its whole key, which is stored with its secrets hidden.
                Some(_) => command
                    .arguments()
                    .for_each(|it| add(hide(&String::from_utf8_lossy(it)).as_bytes())),
                None => names.find(&command, usize::MAX, add),
            }
            (traces || !keys.is_empty()).then(|| StoredCommand {
                sent: record.sent,
                answered: record.answered,
                worker: record.worker.map(worker_name),
                node: layout.node_name(record.node),
                keys,
                command: self.scripts.words(&command),
                reply: record.answered.map(|_| reply_text(Items(&record.reply))),
                failed: record.failed,
                dropped: record.dropped,
            })
        };
        if traces {
            let all = spool.read().filter_map(|it| it.map(|it| stored(it, &excerpt)).transpose());
            return write_commands(&folder.commands(), &header, all.map(|it| Ok(it?)));
        }
        // What can be read back is better than nothing, if the disk has failed.
        for record in spool.read().map_while(Result::ok) {
            stored(record, &excerpt).into_iter().for_each(|command| excerpt.offer(command));
        }
        write_commands(&folder.commands(), &header, excerpt.finish().into_iter().map(Ok))
    }
}
