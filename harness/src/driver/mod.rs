//! `lockstorm worker`: Lockstorm's own locks and objects, and rslock, behind the driver protocol, through the
//! same door as anyone's.

mod hosted;
mod library;
mod objects;
mod planted;
mod rslock;
mod shared;
mod tenant;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use futures_util::StreamExt;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::task::TaskTracker;

use self::rslock::Rslock;
use crate::scenario::{LockKind, Topology};
use crate::worker::protocol::{self, Init, Kind, Message, Operation, Request, Share, UNSUPPORTED};
use hosted::Locks;
use library::Library;
use objects::Objects;
use planted::Planted;
use tenant::{Order, Tenant, Ticket};

pub fn serve(is_rslock: bool) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(Driver { is_rslock, ..Driver::default() }.serve());
    // The thread that reads standard input cannot be interrupted.
    runtime.shutdown_background();
    result
}

fn say(message: &Message) {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    // If nobody listens any more, the end of input follows.
    _ = io::stdout().lock().write_all(&line);
}

enum Hosted {
    Library(Library),
    Planted(Arc<Planted>),
    Rslock(Rslock),
    Objects(Arc<Objects>),
}

impl Hosted {
    async fn connect(init: &Init, is_rslock: bool) -> Result<Self> {
        let (Ok(kind), Ok(topology)) =
            (LockKind::from_str(&init.lock, true), Topology::from_str(&init.topology, true))
        else {
            bail!(UNSUPPORTED);
        };
        ensure!(init.version == protocol::VERSION && kind.runs_on(topology), UNSUPPORTED);
        ensure!(!init.nodes.is_empty(), "`nodes` is empty");
        Ok(match kind.family() {
            _ if is_rslock => Self::Rslock(Rslock::new(init, kind, topology)?),
            None if !init.workload.is_lock() => {
                Self::Objects(Objects::connect(init, topology).await?)
            }
            None => Self::Library(Library::connect(init, kind, topology).await?),
            Some(family) => Self::Planted(Planted::connect(init, kind, family, topology).await?),
        })
    }
}

#[derive(Default)]
struct Driver {
    is_rslock: bool,
    locks: Option<Hosted>,
    /// By process, then by sorted keys.
    tenants: HashMap<u64, HashMap<Vec<String>, Tenant>>,
    tasks: TaskTracker,
}

impl Driver {
    async fn serve(mut self) -> Result<()> {
        let result = self.read_requests().await;
        self.tenants.clear();
        self.tasks.close();
        self.tasks.wait().await;
        match self.locks {
            Some(Hosted::Library(library)) => library.shutdown().await,
            Some(Hosted::Objects(objects)) => objects.client.shutdown().await,
            _ => {}
        }
        result
    }

    async fn read_requests(&mut self) -> Result<()> {
        let mut lines = FramedRead::new(
            tokio::io::stdin(),
            LinesCodec::new_with_max_length(protocol::LONGEST_LINE),
        );
        while let Some(line) = lines.next().await.transpose().context("cannot read a request")? {
            if line.trim().is_empty() {
                continue;
            }
            let read_at = Instant::now();
            let unreadable = || format!("not a request: {line:.200?}");
            let value: serde_json::Value = serde_json::from_str(&line).with_context(unreadable)?;
            let id = value["id"].as_u64().with_context(unreadable)?;
            match serde_json::from_value(value) {
                Ok(Request { operation, .. }) => self.handle(id, read_at, operation).await,
                Err(error) => say(&Message::error(id, Kind::Fail, error)),
            }
        }
        Ok(())
    }

    async fn handle(&mut self, id: u64, read_at: Instant, operation: Operation) {
        match operation {
            Operation::Init(_) if self.locks.is_some() => {
                say(&Message::error(id, Kind::Fail, "init was sent twice"))
            }
            Operation::Init(init) => match Hosted::connect(&init, self.is_rslock).await {
                Ok(locks) => {
                    let introduction = match self.locks.insert(locks) {
                        Hosted::Library(library) => library.introduction(),
                        Hosted::Planted(planted) => planted.introduction(),
                        Hosted::Rslock(rslock) => rslock.introduction(),
                        Hosted::Objects(objects) => objects.introduction(),
                    };
                    say(&Message { introduction, ..Message::ok(id) });
                }
                Err(error) => say(&Message::error(id, Kind::Fail, format!("{error:#}"))),
            },
            Operation::Acquire { process, keyed, wait_ms, share } => {
                self.acquire(
                    process,
                    Ticket { id, read_at, keys: keyed.keys() },
                    Duration::from_millis(wait_ms),
                    share,
                );
            }
            Operation::Release { process, keyed } => {
                self.order(id, process, &keyed.keys(), Order::Release(id))
            }
            Operation::Downgrade { process, key } => {
                self.order(id, process, &[key], Order::Downgrade(id))
            }
            Operation::Call(call) => match &self.locks {
                Some(Hosted::Objects(objects)) => {
                    _ = self.tasks.spawn(Arc::clone(objects).answer(id, call))
                }
                _ => say(&Message::error(id, Kind::Fail, UNSUPPORTED)),
            },
            Operation::Cancel { target } => {
                self.tenants
                    .values()
                    .flat_map(HashMap::values)
                    .for_each(|tenant| tenant.cancel(target));
                say(&Message::ok(id));
            }
            Operation::Retire { process } => {
                self.tenants.remove(&process);
                say(&Message::ok(id));
            }
            Operation::Unknown => say(&Message::error(id, Kind::Fail, UNSUPPORTED)),
        }
    }

    fn order(&self, id: u64, process: u64, keys: &[String], order: Order) {
        if !self.tenant(process, keys).is_some_and(|tenant| tenant.send(order)) {
            say(&Message::error(id, Kind::Fail, protocol::NOT_OWNER));
        }
    }

    fn acquire(&mut self, process: u64, ticket: Ticket, wait: Duration, share: Share) {
        if self
            .tenant(process, &ticket.keys)
            .is_some_and(|tenant| tenant.send(Order::Reenter(ticket.clone())))
        {
            return;
        }
        let (id, keys) = (ticket.id, sorted(&ticket.keys));
        let tenant = match &self.locks {
            Some(Hosted::Library(library)) => Tenant::admit(library, ticket, wait, &self.tasks),
            Some(Hosted::Planted(planted)) => Tenant::admit(planted, ticket, wait, &self.tasks),
            Some(Hosted::Rslock(rslock)) => Tenant::admit(rslock, ticket, wait, &self.tasks),
            Some(Hosted::Objects(objects)) => objects.admit(ticket, wait, share, &self.tasks),
            None => Err(anyhow!("send init first")),
        };
        match tenant {
            Ok(tenant) => {
                let tenants = self.tenants.entry(process).or_default();
                tenants.retain(|_, tenant| tenant.is_present());
                tenants.insert(keys, tenant);
            }
            Err(error) => say(&Message::error(id, Kind::Fail, error)),
        }
    }

    fn tenant(&self, process: u64, keys: &[String]) -> Option<&Tenant> {
        self.tenants.get(&process)?.get(&sorted(keys))
    }
}

fn sorted(keys: &[String]) -> Vec<String> {
    let mut keys = keys.to_vec();
    keys.sort();
    keys
}
