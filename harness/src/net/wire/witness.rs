//! Says which nodes answered a worker about a key while an operation was open.
//!
//! Its memory follows the open operations and the locks' names. Nothing stays of a data object.

use foldhash::HashMap;
use lockstorm_protocol::EventType;
use lockstorm_protocol::history::{ClientNote, Event};

use super::command::{Command, Exchange};
use super::names::Names;
use crate::store::name_of;

/// A set of nodes, with one bit for each.
pub type Nodes = u64;
/// Orders what the witness sees. Zero is before everything.
type Tick = u64;

#[derive(Default)]
pub struct Witness {
    pub names: Names,
    /// Whether the driver was seen to take a lock with commands that do not have its name.
    pub hides_names: bool,
    has_found_a_name: bool,
    longest_name: usize,
    now: Tick,
    workers: Vec<WorkerView>,
    /// When each process invoked its open operation.
    open: HashMap<u64, Tick>,
}

#[derive(Default)]
struct WorkerView {
    keys: HashMap<Box<[u8]>, KeyView>,
    /// Whether it has sent a command that could concern a key.
    uses_servers: bool,
    /// The latest reply that may have been to this worker, and about any key.
    unread: Tick,
}

#[derive(Default)]
struct KeyView {
    open: usize,
    /// Each node's latest answer.
    answers: Vec<(usize, Tick)>,
    error: Tick,
    /// The latest answer to a peer that could not be identified.
    unattributed: Tick,
    /// The worker's processes that hold it, once for each entry.
    holders: Vec<u64>,
    granted_by: Nodes,
    handover: Handover,
}

/// Whether the worker may pass its lock from one client to the next without asking Redis.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
enum Handover {
    #[default]
    No,
    /// The last holder's release is open.
    Perhaps,
    /// That release succeeded, and no node had a part in it.
    Kept,
}

impl Witness {
    pub fn new(workers: usize) -> Self {
        Self { workers: (0..workers).map(|_| WorkerView::default()).collect(), ..Self::default() }
    }

    /// A `worker` of `None` could be any of them.
    fn views(workers: &mut [WorkerView], worker: Option<usize>) -> &mut [WorkerView] {
        let range = worker.map_or(0..workers.len(), |worker| worker..worker + 1);
        workers.get_mut(range).unwrap_or_default()
    }

    pub fn see_unread_reply(&mut self, worker: Option<usize>) {
        self.now += 1;
        for view in Self::views(&mut self.workers, worker) {
            (view.uses_servers, view.unread) = (true, self.now);
        }
    }

    pub fn see_exchange(&mut self, worker: Option<usize>, node: usize, exchange: &Exchange) {
        let Exchange { command: command @ Command { is_cut, .. }, succeeded, .. } = exchange;
        if *is_cut {
            return self.see_unread_reply(worker);
        }
        if command.arguments().next().is_none() {
            return;
        }
        self.now += 1;
        for view in Self::views(&mut self.workers, worker) {
            view.uses_servers = true;
            self.names.find(command, self.longest_name, |name| {
                let Some(key) = view.keys.get_mut(name) else { return };
                self.has_found_a_name = true;
                match (worker, succeeded) {
                    (None, _) => key.unattributed = self.now,
                    (_, false) => key.error = self.now,
                    _ => {
                        key.answers.retain(|(known, _)| *known != node);
                        key.answers.push((node, self.now));
                    }
                }
            });
        }
    }

    /// Follows a client's event. For a completion it returns the nodes, if it can tell.
    pub fn see_event(&mut self, worker: usize, process: u64, event: &Event<'_>) -> Option<Nodes> {
        let (kind, view) = (EventType::parse(&event.kind)?, self.workers.get_mut(worker)?);
        let keys = event.key.iter().chain(event.keys.iter().flatten());
        let names = keys.map(|key| name_of(&key.0).as_bytes());
        match kind {
            EventType::Invoke => {
                self.open.insert(process, self.now);
                for name in names {
                    self.longest_name = self.longest_name.max(name.len());
                    view.invoke(name, process, &event.f);
                }
                None
            }
            EventType::Note => {
                for name in names.filter(|_| event.f == ClientNote::Lost.as_str()) {
                    view.keys.get_mut(name)?.holders.retain(|holder| *holder != process);
                }
                None
            }
            _ => {
                let since = self.open.remove(&process)?;
                // Every key is visited, also after one of which nothing can be told.
                let (mut all, mut is_known) = (0, view.unread <= since);
                for name in names {
                    let nodes = view.complete(name, process, (kind, &event.f), since);
                    (all, is_known) = (all | nodes.unwrap_or(0), is_known && nodes.is_some());
                }
                let is_nameless = self.hides_names || !self.has_found_a_name;
                (is_known && !(is_nameless && view.uses_servers)).then_some(all)
            }
        }
    }
}

impl WorkerView {
    fn invoke(&mut self, name: &[u8], process: u64, f: &str) {
        let key = match self.keys.get_mut(name) {
            Some(key) => key,
            None => self.keys.entry(name.into()).or_default(),
        };
        key.open += 1;
        if f == "release"
            && let Some(entry) = key.holders.iter().position(|holder| *holder == process)
        {
            key.holders.swap_remove(entry);
            if key.holders.is_empty() {
                key.handover = Handover::Perhaps;
            }
        }
    }

    fn complete(
        &mut self,
        name: &[u8],
        process: u64,
        completion: (EventType, &str),
        since: Tick,
    ) -> Option<Nodes> {
        let key = self.keys.get_mut(name)?;
        key.open = key.open.saturating_sub(1);
        let answers = key.answers.iter().filter(|(_, tick)| *tick > since);
        let mut nodes = answers.fold(0, |nodes: Nodes, (node, _)| nodes | 1 << node);
        let mut is_known = key.unattributed <= since;
        match completion {
            (EventType::Ok, "acquire") => {
                nodes = key.grant(process, nodes);
                // Unless it asked and got only errors, it may have had the lock from earlier.
                is_known &= nodes != 0 || !self.uses_servers || key.error > since;
            }
            (kind, "release") if key.handover == Handover::Perhaps => {
                let is_kept = kind == EventType::Ok && nodes == 0 && key.error <= since;
                key.handover = if is_kept { Handover::Kept } else { Handover::No };
            }
            _ => {}
        }
        if key.open == 0 && key.granted_by == 0 && key.holders.is_empty() {
            self.keys.remove(name);
        }
        is_known.then_some(nodes)
    }
}

impl KeyView {
    /// Adds the nodes behind a lock that the worker had already.
    fn grant(&mut self, process: u64, answered: Nodes) -> Nodes {
        let had_it = match std::mem::take(&mut self.handover) {
            Handover::Kept => true,
            Handover::Perhaps => answered == 0,
            Handover::No => answered == 0 && !self.holders.is_empty(),
        };
        let earlier = if had_it { self.granted_by } else { 0 };
        if !self.holders.contains(&process) {
            self.granted_by = if answered == 0 { earlier } else { answered };
        }
        self.holders.push(process);
        answered | earlier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays lines such as "0 invoke acquire a", in which a process of worker 0 acts, and
    /// "w0 n1 + SET|a", in which a node answers. Returns the nodes of each completion.
    fn play(witness: &mut Witness, lines: &str) -> Vec<Option<Nodes>> {
        let mut found = Vec::new();
        for line in lines.split("; ") {
            let [who, second, third, last] = Vec::from_iter(line.split(' '))[..] else { panic!() };
            if let Ok(process) = who.parse() {
                let (kind, keys) = (EventType::parse(second).unwrap(), [last.to_owned()]);
                let event = Event::new(process, kind, third).with_keys(&keys, &[]);
                let nodes = witness.see_event(0, process, &event);
                found.extend((kind != EventType::Invoke).then_some(nodes));
            } else {
                let (command, succeeded) = (Command::parse(last), third == "+");
                let exchange = Exchange { command, reply: Vec::new(), succeeded };
                witness.see_exchange(
                    who[1..].parse().ok(),
                    second[1..].parse().unwrap(),
                    &exchange,
                );
            }
        }
        found
    }

    fn nodes(lines: &str) -> Vec<Option<Nodes>> {
        play(&mut Witness::new(2), lines)
    }

    const GRANT: &str = "0 invoke acquire a; w0 n0 + SET|a; 0 ok acquire a";

    #[test]
    fn only_answers_to_that_worker_on_that_key_in_that_time_count() {
        let lines = "w0 n0 + GET|a; 1 invoke acquire a; w0 n1 - SET|a; w1 n2 + SET|a; \
                     w0 n3 + SET|b; w0 n4 + SET|a; 1 ok acquire a";
        assert_eq!(nodes(&format!("{GRANT}; {lines}")), [Some(1), Some(1 << 4)]);
    }

    #[test]
    fn a_lock_that_stays_in_the_worker_keeps_the_node_that_granted_it() {
        let reentry = "0 invoke acquire a; 0 ok acquire a";
        assert_eq!(nodes(&format!("{GRANT}; {reentry}")), [Some(1), Some(1)]);
        let handed_on = "0 invoke release a; 0 ok release a; 1 invoke acquire a; w0 n1 + GET|a; \
                         1 ok acquire a";
        assert_eq!(nodes(&format!("{GRANT}; {handed_on}")), [Some(1), Some(0), Some(3)]);
    }

    #[test]
    fn a_grant_has_no_node_only_if_none_can_have_made_it() {
        assert_eq!(nodes("0 invoke acquire a; w0 n0 + PING; 0 ok acquire a"), [Some(0)]);
        assert_eq!(nodes("0 invoke acquire a; w0 n0 - SET|a; 0 ok acquire a"), [Some(0)]);
        assert_eq!(nodes("0 invoke acquire a; w0 n0 + SET|0cc175; 0 ok acquire a"), [None]);
        let unidentified = "0 invoke acquire a; w0 n0 + GET|a; w? n1 + SET|a; 0 ok acquire a";
        assert_eq!(nodes(unidentified), [None]);
        let unasked = "0 invoke release a; w0 n0 + DEL|a; 0 ok release a; 1 invoke acquire a; \
                       1 ok acquire a";
        assert_eq!(nodes(&format!("{GRANT}; {unasked}")), [Some(1), Some(1), None]);
    }

    #[test]
    fn a_reply_that_cannot_be_read_leaves_only_the_open_operations_unknown() {
        let witness = &mut Witness::new(1);
        play(witness, "1 invoke acquire a; w0 n0 + SET|a");
        witness.see_unread_reply(Some(0));
        assert_eq!(play(witness, &format!("1 fail acquire a; {GRANT}")), [None, Some(1)]);
    }

    #[test]
    fn nothing_stays_of_an_object() {
        let witness = &mut Witness::new(1);
        let lines = "0 invoke read {a}:1/x; w0 n2 + HGET|{a}:1|x; 0 ok read {a}:1/x";
        assert_eq!(play(witness, lines), [Some(4)]);
        assert!(witness.open.is_empty() && witness.workers[0].keys.is_empty());
    }
}
