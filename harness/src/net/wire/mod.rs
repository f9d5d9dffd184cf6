//! The workers' connections as commands and replies, for any client library.

mod command;
mod conversation;
mod frames;
mod lockstep;
mod monitor;
mod names;
mod recording;
mod spool;
mod suspicion;
mod transcript;
mod witness;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;
pub use command::{Command, Exchange, Verb};
pub use conversation::Conversation;
use frames::Items;
pub use lockstep::{Interceptor, Lockstep, Turn};

use lockstorm_protocol::history::{Event, Process};
pub use monitor::{Monitor, Sighting};
use parking_lot::Mutex;
use recording::{Recording, Reply};
use witness::Witness;

use super::{Endpoint, Link};
use crate::setup::Setup;
use crate::store::{Excerpt, Observer, Recorder, RunFolder};

/// What all connections of a run have shown. It sees nothing until it is told what to watch.
#[derive(Default)]
pub struct Wire {
    watched: OnceLock<Watched>,
    state: Mutex<State>,
}

struct Watched {
    setup: Setup,
    /// The data nodes' names. The Sentinels come after them, and are not watched.
    nodes: Vec<String>,
}

#[derive(Default)]
struct State {
    witness: Witness,
    recording: Recording,
    /// The lock that the driver is taking to show its naming.
    rehearsed: Option<String>,
}

impl Wire {
    /// Call this before the workers start.
    pub fn watch(&self, setup: &Setup) {
        let layout = setup.layout();
        let nodes = (0..layout.data_nodes()).map(|node| layout.node_name(node)).collect();
        self.state.lock().witness = Witness::new(setup.knobs.workers);
        _ = self.watched.set(Watched { setup: setup.clone(), nodes });
    }

    /// Learns the driver's naming from `acquire`, which takes the lock `name`.
    pub async fn rehearse<T>(&self, name: &str, acquire: impl Future<Output = T>) -> T {
        {
            let mut state = self.state.lock();
            (state.rehearsed, state.witness.hides_names) = (Some(name.to_owned()), true);
        }
        let answer = acquire.await;
        self.state.lock().rehearsed = None;
        answer
    }

    /// From now on, the completions in the history get their `servers`, and commands are gathered.
    /// If it `traces`, all of them will be stored.
    pub fn record_to(
        self: &Arc<Self>,
        recorder: &Recorder,
        folder: &RunFolder,
        traces: bool,
    ) -> Result<()> {
        recorder.show_to(Arc::clone(self) as _);
        self.state.lock().recording.start(folder, recorder.origin(), traces)
    }

    /// Keeps the commands around this moment, however long the run goes on.
    pub fn pin(&self) {
        self.state.lock().recording.pin();
    }

    /// Stores the commands that `excerpt` picks, once every connection has ended.
    pub fn store(&self, excerpt: Excerpt) -> Result<()> {
        let Some(Watched { setup, .. }) = self.watched.get() else { return Ok(()) };
        let State { witness, recording, .. } = std::mem::take(&mut *self.state.lock());
        recording.store(excerpt, setup, &witness.names)
    }

    /// Returns the worker, if it is known, and the node of a link that is watched.
    fn ends(&self, link: Link) -> Option<(Option<usize>, usize)> {
        let (worker, node) = match link {
            (Endpoint::Worker(worker), Endpoint::Node(node)) => (Some(worker), node),
            (Endpoint::Unknown, Endpoint::Node(node)) => (None, node),
            _ => return None,
        };
        (node < self.watched.get()?.nodes.len()).then_some((worker, node))
    }

    /// Call this before the worker can read the reply, so that it precedes the completion.
    pub(super) fn see(&self, link: Link, exchanges: &[Exchange], arrived: Instant, dropped: bool) {
        let Some((worker, node)) = self.ends(link).filter(|_| !exchanges.is_empty()) else {
            return;
        };
        let State { witness, recording, rehearsed } = &mut *self.state.lock();
        for exchange in exchanges {
            if let Some(name) = rehearsed {
                witness.hides_names &= !witness.names.learn(&exchange.command, name.as_bytes());
            }
            if !dropped && self.watched.get().is_some_and(|it| it.setup.app.is_none()) {
                witness.see_exchange(worker, node, exchange);
            }
            let (items, failed) = (Items(&exchange.reply), !exchange.succeeded);
            let reply = Reply { items, arrived, failed, dropped };
            recording.add((worker, node), &exchange.command, Some(reply));
        }
    }

    /// The same, for bytes from a node that could not be paired with a command.
    pub(super) fn see_unread(&self, link: Link) {
        if let Some((worker, _)) = self.ends(link) {
            self.state.lock().witness.see_unread_reply(worker);
        }
    }

    /// Call this when a connection ends.
    pub(super) fn see_end(&self, link: Link, conversation: &Conversation) {
        if let Some(ends) = self.ends(link) {
            let recording = &mut self.state.lock().recording;
            conversation.unanswered().for_each(|command| recording.add(ends, command, None));
        }
    }
}

impl Observer for Wire {
    fn observe<'a>(&'a self, event: &mut Event<'a>) {
        let State { witness, recording, .. } = &mut *self.state.lock();
        recording.see_event(event);
        let (Some(Watched { setup, nodes }), Process::Client(process)) =
            (self.watched.get(), event.process)
        else {
            return;
        };
        let found = witness.see_event(setup.worker_of(process), process, event);
        event.servers = found.map(|found| {
            let members = nodes.iter().enumerate().filter(|(node, _)| found >> node & 1 == 1);
            members.map(|(_, name)| name.into()).collect()
        });
    }
}
