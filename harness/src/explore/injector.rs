//! Sees each command of one schedule, notes what it did in Redis, and springs the fault.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use lockstorm_protocol::history::{ClientNote, Event, Process};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::schedule::{Code, Fault, Phase, Point, family};
use super::subject::Subject;
use super::trace::{Change, FIRST, Flags, Names, Sent, Trace};
use crate::db::{Contents, Db};
use crate::net::{Command, Interceptor, Turn, Verb};
use crate::process::Supervisor;
use crate::store::{Observer, Recorder};

/// A client that spins would otherwise fill the memory. Later commands still run.
const MOST_COMMANDS: usize = 20_000;
/// A client need not wait for its subscription, so a later command on another connection can
/// reach the proxy first. It waits this long for one that is aimed at.
const OVERTAKING: Duration = Duration::from_millis(30);

pub struct Injector {
    pub state: watch::Sender<State>,
    subject: Subject,
    /// The shapes of the commands that only a renewal sends.
    renewals: HashSet<String>,
    db: Arc<Db>,
    recorder: Arc<Recorder>,
    supervisor: Supervisor,
    /// Each server's keys as they were last read. Whoever has the lock may run a command there.
    servers: Vec<tokio::sync::Mutex<Contents>>,
    flags: Arc<Mutex<HashMap<String, Flags>>>,
}

#[derive(Default)]
pub struct State {
    pub trace: Trace,
    /// It is taken away when the fault heals.
    pub aim: Option<(Point, Fault)>,
    /// How many commands of the kind that is aimed at each server has had.
    counts: HashMap<usize, usize>,
    /// Whether the first worker's other commands are held back.
    pub stalls: bool,
    /// Whether no command runs any more. Nothing of a killed worker's does, either.
    pub has_ended: bool,
    pub is_first_dead: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Aimed(Fault),
    /// The command that is aimed at, on a server that the fault spares.
    Spared,
    /// A later command, on a server where a fault lasts.
    Caught(Fault),
    Other,
}

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

fn name_of(command: &Command) -> String {
    format!("{:.30}", String::from_utf8_lossy(command.words().next().unwrap_or_default()))
        .to_uppercase()
}

impl Injector {
    pub async fn new(
        subject: &Subject,
        names: Names,
        renewals: HashSet<String>,
        db: &Arc<Db>,
        flags: &Arc<Mutex<HashMap<String, Flags>>>,
        recorder: &Arc<Recorder>,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let trace = Trace { names, ..Trace::default() };
        let injector = Self {
            state: watch::Sender::new(State { trace, ..State::default() }),
            subject: subject.clone(),
            renewals,
            db: Arc::clone(db),
            recorder: Arc::clone(recorder),
            supervisor: supervisor.clone(),
            servers: db.nodes.iter().map(|_| Default::default()).collect(),
            flags: Arc::clone(flags),
        };
        injector.read_servers().await.map(|_| injector)
    }

    /// Returns each server's keys. What has changed in them is no command's doing.
    pub async fn read_servers(&self) -> Result<Vec<Contents>> {
        self.delete(|_| false).await
    }

    /// Deletes the keys that `is_doomed`, and returns the others.
    pub async fn delete(&self, is_doomed: impl Fn(&str) -> bool) -> Result<Vec<Contents>> {
        let mut all = Vec::new();
        for (node, known) in self.db.nodes.iter().zip(&self.servers) {
            let mut known = known.lock().await;
            *known = node.contents().await?;
            for key in Vec::from_iter(known.keys.keys().filter(|key| is_doomed(key)).cloned()) {
                node.delete(&key).await?;
                known.keys.remove(&key);
            }
            all.push(known.clone());
        }
        Ok(all)
    }

    pub async fn until(&self, condition: impl Fn(&State) -> bool) {
        _ = self.state.subscribe().wait_for(|state| state.has_ended || condition(state)).await;
    }

    async fn healed(&self) {
        self.until(|state| state.aim.is_none()).await;
    }

    /// A server that the harness cannot read fails the schedule, and not only this connection.
    fn or_fail<T>(&self, result: Result<T>) -> io::Result<T> {
        result.map_err(|error| {
            self.supervisor.spawn(async { Err(error) });
            reset()
        })
    }

    async fn flags_of(&self, turn: &Turn<'_>, node: usize) -> Result<Flags> {
        let (name, verb) = (name_of(&turn.command), turn.command.verb);
        if let Some(flags) = self.flags.lock().get(&name) {
            return Ok(*flags);
        }
        let mut listed = self.db.nodes[node].flags_of(&name).await?;
        // A command such as PUBSUB leaves its flags to its subcommands.
        if let Some(subcommand) = turn.command.words().nth(1).filter(|_| listed.is_empty()) {
            let name = format!("{name}|{}", String::from_utf8_lossy(subcommand));
            listed = self.db.nodes[node].flags_of(&name).await?;
        }
        let has = |flag: &str| listed.iter().any(|it| it == flag);
        let runs_others = matches!(verb, Verb::Eval | Verb::Call | Verb::Exec);
        let flags = Flags {
            may_block: has("blocking") || verb == Verb::Wait,
            may_write: has("write") || runs_others && !has("readonly"),
            runs_while_loading: has("loading") && !runs_others,
            subscribes: verb == Verb::Subscribe,
        };
        self.flags.lock().insert(name, flags);
        Ok(flags)
    }

    fn describe(&self, worker: Option<usize>, node: usize, turn: &Turn<'_>, flags: Flags) -> Sent {
        let (name, mut words) = (name_of(&turn.command), turn.words());
        let mut label = name.clone();
        if turn.command.verb == Verb::Exec {
            let queued = Vec::from_iter(turn.transaction().map(name_of));
            words = [&["MULTI".to_owned()], &queued[..], &words].concat();
            label = words.join("/");
        }
        let script = words.get(1).filter(|_| matches!(turn.command.verb, Verb::Eval | Verb::Call));
        Sent {
            worker,
            node,
            call: None,
            phase: Phase::Renew,
            shape: script.unwrap_or(&label).to_lowercase(),
            name,
            label,
            words,
            flags,
            is_aimed_at: false,
            arrived: self.recorder.time_of(turn.command.sent),
            ran: None,
            answered: None,
            delivered: None,
            is_over: false,
            reply: None,
            failed: false,
            changes: Vec::new(),
        }
    }

    /// A command belongs to its worker's latest call, unless it can only be a renewal. A call may
    /// end before its last commands come, as on the slowest of several servers.
    fn attribute(&self, trace: &Trace, sent: &mut Sent) {
        let latest =
            trace.calls.iter().rposition(|it| sent.is_by(it.worker) && it.invoked <= sent.arrived);
        let Some(index) = latest.filter(|_| !self.renewals.contains(&sent.shape)) else { return };
        let call = &trace.calls[index];
        let is_late =
            call.end.as_ref().is_some_and(|end| sent.arrived > end.time + self.subject.nanos(10));
        if !(is_late && self.subject.renews()) {
            let is_awake =
                call.phase == Phase::Wait && trace.woken.is_some_and(|it| it <= sent.arrived);
            (sent.call, sent.phase) =
                (Some(index), if is_awake { Phase::Wake } else { call.phase });
        }
    }

    /// Notes a command, and returns its number in the trace and what the fault does to it.
    fn admit(
        &self,
        worker: Option<usize>,
        node: usize,
        mut sent: Option<Sent>,
    ) -> (Option<usize>, Role) {
        let (mut index, mut role) = (None, Role::Other);
        self.state.send_modify(|State { trace, aim, counts, stalls, .. }| {
            sent.iter_mut().for_each(|sent| self.attribute(trace, sent));
            if let Some((point, fault)) = aim.as_ref().filter(|_| worker == Some(FIRST)) {
                let is_of_the_kind = |sent: &Sent| {
                    sent.phase == point.phase && family(&sent.name) == family(&point.command)
                };
                let count = counts.entry(node).or_default();
                let is_counted = sent.as_ref().is_some_and(is_of_the_kind);
                *count += usize::from(is_counted);
                let lasts = match fault {
                    Fault::Error { code, lasts } => {
                        let is_refused = |it: &Sent| *code != Code::ReadOnly || it.flags.may_write;
                        *lasts && sent.as_ref().is_some_and(is_refused)
                    }
                    other => matches!(other, Fault::ServerDown { .. }),
                };
                role = match (is_counted && *count == point.nth, point.servers.contains(&node)) {
                    (true, true) => Role::Aimed(*fault),
                    (true, false) => Role::Spared,
                    (false, true) if lasts && trace.sprung.is_some() => Role::Caught(*fault),
                    _ => Role::Other,
                };
            }
            if let Role::Aimed(fault) = role {
                *stalls |= matches!(fault, Fault::Kill | Fault::Delay { .. } | Fault::Interleave);
                if !meets_the_reply(fault) {
                    trace.sprung.get_or_insert(self.recorder.now());
                }
            }
            if let Some(sent) = sent.filter(|_| trace.commands.len() < MOST_COMMANDS) {
                index = Some(trace.commands.len());
                trace.commands.push(Sent { is_aimed_at: matches!(role, Role::Aimed(_)), ..sent });
            }
        });
        (index, role)
    }

    fn amend(&self, index: Option<usize>, change: impl FnOnce(&mut Sent)) {
        if let Some(index) = index {
            self.state.send_modify(|state| change(&mut state.trace.commands[index]));
        }
    }

    async fn let_a_subscription_come_first(&self) {
        let is_due = |state: &State| {
            let is_one = |(point, _): &(Point, Fault)| point.command.ends_with("SUBSCRIBE");
            state.trace.sprung.is_none() && state.aim.as_ref().is_some_and(is_one)
        };
        _ = tokio::time::timeout(OVERTAKING, self.until(|state| !is_due(state))).await;
    }

    /// Commands run one at a time on each server, so that every change has one author.
    async fn run(
        &self,
        index: Option<usize>,
        node: usize,
        flags: Flags,
        turn: &mut Turn<'_>,
    ) -> io::Result<()> {
        let blocked = if flags.may_block { Some(turn.run(true).await?) } else { None };
        let mut known = self.servers[node].lock().await;
        let ran = self.recorder.now();
        let (reply, succeeded) = match blocked {
            Some(reply) => reply,
            None => turn.run(false).await?,
        };
        let (answered, mut changes) = (self.recorder.now(), Vec::new());
        if flags.may_write {
            let contents = self.or_fail(self.db.nodes[node].contents().await)?;
            changes = differences(&std::mem::replace(&mut *known, contents), &known);
        }
        self.state.send_modify(|State { trace, aim, counts, .. }| {
            let Some(sent) = index.map(|index| &mut trace.commands[index]) else { return };
            // The client sends that script again, and it is then the same command.
            let is_counted = aim.as_ref().is_some_and(|(point, _)| {
                point.phase == sent.phase && family(&point.command) == sent.name
            });
            if reply.starts_with("NOSCRIPT") && sent.is_by(FIRST) && is_counted && !sent.is_aimed_at
            {
                counts.entry(node).and_modify(|count| *count = count.saturating_sub(1));
            }
            changes.retain(|change| !trace.names.is_foreign(&change.key));
            (sent.ran, sent.answered, sent.changes) = (Some(ran), Some(answered), changes);
            (sent.reply, sent.failed) = (Some(reply), !succeeded);
        });
        Ok(())
    }

    async fn carry(
        &self,
        (worker, node): (Option<usize>, usize),
        (index, role): (Option<usize>, Role),
        flags: Flags,
        turn: &mut Turn<'_>,
    ) -> io::Result<()> {
        use Fault::*;
        match role {
            Role::Aimed(Error { code, .. }) | Role::Caught(Error { code, .. }) => {
                let reply = turn.refuse(code.reply()).await?;
                self.amend(index, |sent| (sent.reply, sent.failed) = (Some(reply), true));
                return Ok(());
            }
            Role::Aimed(ServerDown { silent: false })
            | Role::Caught(ServerDown { silent: false }) => {
                return Err(reset());
            }
            Role::Aimed(fault) if meets_the_reply(fault) => {}
            Role::Aimed(_) | Role::Caught(_) => self.healed().await,
            Role::Other if worker == Some(FIRST) => {
                if index.is_some() {
                    self.let_a_subscription_come_first().await;
                }
                self.until(|state| !state.stalls).await;
            }
            Role::Spared | Role::Other => {}
        }
        let is_cut_off =
            |state: &State| state.has_ended || state.is_first_dead && worker == Some(FIRST);
        if is_cut_off(&self.state.borrow()) {
            return Err(reset());
        }
        self.run(index, node, flags, turn).await?;
        let Role::Aimed(fault) = role else { return Ok(()) };
        if meets_the_reply(fault) {
            self.state.send_modify(|state| {
                state.trace.sprung.get_or_insert(self.recorder.now());
                state.stalls |= fault == LateReply && state.aim.is_some();
            });
            if fault != Reset {
                self.healed().await;
            }
        }
        if matches!(fault, Reset | DropReply) { Err(reset()) } else { Ok(()) }
    }
}

fn meets_the_reply(fault: Fault) -> bool {
    matches!(fault, Fault::Reset | Fault::DropReply | Fault::LateReply | Fault::Cancel)
}

fn differences(earlier: &Contents, later: &Contents) -> Vec<Change> {
    let keys = BTreeSet::from_iter(earlier.keys.keys().chain(later.keys.keys()));
    let change = |key: &String| {
        let before = earlier.keys.get(key).filter(|it| it.is_alive_at(later.time));
        let after = later.keys.get(key);
        (before != after).then(|| Change {
            key: key.clone(),
            before: before.cloned(),
            after: after.cloned(),
        })
    };
    keys.into_iter().filter_map(change).collect()
}

#[async_trait]
impl Interceptor for Injector {
    async fn intercept(
        &self,
        worker: Option<usize>,
        node: usize,
        turn: &mut Turn<'_>,
    ) -> io::Result<()> {
        let arguments =
            Vec::from_iter(turn.transaction().chain([&turn.command]).flat_map(Command::arguments));
        let arguments = String::from_utf8_lossy(&arguments.join(&b' ')).into_owned();
        if self.state.borrow().trace.names.is_foreign(&arguments) {
            return turn.run(true).await.map(drop);
        }
        let (mut flags, mut sent) = (Flags::default(), None);
        if turn.command.verb != Verb::Housekeeping {
            flags = self.or_fail(self.flags_of(turn, node).await)?;
            sent = Some(self.describe(worker, node, turn, flags));
        }
        let admitted = self.admit(worker, node, sent);
        let carried = self.carry((worker, node), admitted, flags, turn).await;
        let delivered = carried.is_ok().then(|| self.recorder.now());
        self.amend(admitted.0, |sent| (sent.delivered, sent.is_over) = (delivered, true));
        carried
    }
}

/// It is apart from the injector, which has the recorder that has this.
pub struct NoteTaker(pub watch::Sender<State>);

impl Observer for NoteTaker {
    fn observe<'a>(&'a self, event: &mut Event<'a>) {
        if let (Process::Client(process), Some(note)) = (event.process, ClientNote::parse(&event.f))
        {
            self.0.send_modify(|state| state.trace.notes.push((event.time, process, note)));
        }
    }
}
