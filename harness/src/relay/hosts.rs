//! The driver's processes, and which client each one hosts.
//!
//! A client keeps its process while it holds a lock or has a request open, and after an error
//! until it is retired. The process then goes to the next client, since starting one is slow.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::Sender;

use anyhow::{Context, Result, bail};
use lockstorm_protocol::driver::{Capability, Message};
use lockstorm_protocol::{BUSY, EventType, NOT_OWNER};
use serde_json::Value;

use super::{Input, forward_lines};

pub(super) struct Hosts {
    command: Vec<OsString>,
    inbox: Sender<Input>,
    init: Value,
    is_one_for_each_client: bool,
    hosts: Vec<Host>,
}

struct Host {
    child: Child,
    /// It is absent once the process has been given up.
    stdin: Option<ChildStdin>,
    /// The request that waits for this process to answer `init`.
    first: Option<Value>,
    client: Option<u64>,
    /// The `op` of each request that it has not answered, by id.
    open: HashMap<u64, String>,
    grants: usize,
    has_failed: bool,
}

impl Hosts {
    pub(super) fn new(command: Vec<OsString>, inbox: Sender<Input>) -> Self {
        Self { command, inbox, init: Value::Null, is_one_for_each_client: false, hosts: Vec::new() }
    }

    /// Sends the request on its way. Returns its answer, if that is the relay's to give.
    pub(super) fn route(&mut self, request: &Value) -> Result<Option<Message>> {
        let id = request["id"].as_u64().context("a request has no id")?;
        let op = request["op"].as_str().context("a request has no op")?;
        if self.hosts.is_empty() {
            self.init = request.clone();
            self.start()?;
        }
        if !self.is_one_for_each_client {
            self.write(0, request);
            return Ok(None);
        }
        let (client, target) = (request["process"].as_u64(), request["target"].as_u64());
        let own = self.hosts.iter().position(|host| {
            client.is_some() && host.client == client
                || target.is_some_and(|target| host.open.contains_key(&target))
        });
        // The process may be blocked in its library, so neither of these waits for it.
        let own_answer = ["retire", "cancel"].contains(&op).then(|| Message::ok(id));
        let index = match own.or_else(|| self.hosts.iter().position(Host::is_free)) {
            _ if own.is_none() && own_answer.is_some() => return Ok(own_answer),
            Some(index) => index,
            None => {
                let index = self.start()?;
                self.write(index, &self.init.clone());
                self.hosts[index].first = Some(request.clone());
                index
            }
        };
        let host = &mut self.hosts[index];
        host.open.insert(id, op.to_owned());
        host.client = host.client.or(client).filter(|_| op != "retire");
        if host.first.is_none() {
            self.write(index, request);
        } else if own_answer.is_some() {
            host.open.remove(&id);
        }
        Ok(own_answer)
    }

    fn start(&mut self) -> Result<usize> {
        let (program, arguments) = self.command.split_first().context("no driver was given")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start another process of the driver")?;
        let (index, output) = (self.hosts.len(), child.stdout.take().context("it has no output")?);
        forward_lines(Some(index), output, self.inbox.clone());
        let (stdin, (first, client, open, grants, has_failed)) =
            (child.stdin.take(), Default::default());
        self.hosts.push(Host { child, stdin, first, client, open, grants, has_failed });
        Ok(index)
    }

    pub(super) fn write(&mut self, index: usize, request: &Value) {
        if let Some(stdin) = &mut self.hosts[index].stdin {
            // If it is gone, the end of its output says so.
            _ = stdin.write_all(format!("{request}\n").as_bytes());
        }
    }

    pub(super) fn is_starting(&self, index: usize) -> bool {
        self.hosts[index].first.is_some()
    }

    /// Takes a later process's answer to `init`, which a fault may have kept from connecting.
    /// Returns the answer to its first request, if that cannot be sent.
    pub(super) fn started(&mut self, index: usize, answer: &Message) -> Option<Message> {
        let first = self.hosts[index].first.take()?;
        if answer.kind == EventType::Ok {
            self.write(index, &first);
            return None;
        }
        let host = &mut self.hosts[index];
        (host.stdin, host.client) = (None, None);
        host.open.clear();
        _ = host.child.kill();
        let cause = format!("no client could start: {}", answer.error.as_deref().unwrap_or(""));
        Some(Message::error(first["id"].as_u64()?, EventType::Fail, cause))
    }

    pub(super) fn is_introduction(&self, message: &Message) -> bool {
        self.init["id"] == message.id
    }

    /// Returns whether the harness is still to get this answer.
    pub(super) fn answered(&mut self, index: usize, answer: &Message) -> bool {
        if self.is_introduction(answer) {
            self.is_one_for_each_client |=
                answer.introduction.declares(Capability::OneClientAtATime);
        }
        let host = &mut self.hosts[index];
        let Some(op) = host.open.remove(&answer.id) else { return true };
        let is_ok = answer.kind == EventType::Ok;
        match op.as_str() {
            "cancel" => return false,
            "retire" => {
                (host.grants, host.has_failed) = (0, false);
                return false;
            }
            "acquire" => host.grants += usize::from(is_ok),
            "release" | "release-stale" => host.grants = host.grants.saturating_sub(1),
            _ => {}
        }
        let is_refusal = answer.is_refusal(BUSY) || answer.is_refusal(NOT_OWNER);
        host.has_failed |= host.client.is_some() && !is_ok && !is_refusal;
        if host.grants == 0 && !host.has_failed && host.open.is_empty() {
            host.client = None;
        }
        true
    }

    /// A process that ends by itself fails the worker, as it would with no relay.
    pub(super) fn closed(&mut self, index: usize) -> Result<()> {
        let host = &mut self.hosts[index];
        _ = host.child.kill();
        let status = host.child.wait()?;
        if host.stdin.is_some() {
            bail!("a process of the driver ended, or closed its standard output ({status})");
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.hosts.iter_mut().for_each(|host| host.stdin = None);
        self.hosts.iter_mut().try_for_each(|host| Ok(host.child.wait().map(drop)?))
    }
}

impl Host {
    fn is_free(&self) -> bool {
        self.stdin.is_some() && self.client.is_none() && self.open.is_empty()
    }
}
