//! The protocol loop: reads requests, and hands each to a task of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use lockstorm_protocol::EventType;
use lockstorm_protocol::driver::{
    Call, Init, Introduction, LONGEST_LINE, Message, Operation, Request, VERSION,
};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::task::TaskTracker;

use super::client_state::{AcquireRequest, ClientState, Order};
use super::output::send;
use super::{Acquire, Driver, Error};

pub(super) fn run(connect: impl AsyncFn(&Init) -> Result<Connected, Error>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(Worker::default().serve(connect));
    // The thread that reads standard input cannot be interrupted.
    runtime.shutdown_background();
    result
}

/// A driver of any type, so that one program can choose among several when it gets `init`.
pub(super) struct Connected(Arc<dyn AnyDriver>);

impl Connected {
    pub(super) async fn to<D: Driver>(init: &Init) -> Result<Self, Error> {
        Ok(Self(Arc::new(D::connect(init).await?)))
    }
}

trait AnyDriver: Send + Sync {
    fn introduction(&self) -> Introduction;
    fn acquire(
        self: Arc<Self>,
        acquire: Acquire,
        request: AcquireRequest,
        tasks: &TaskTracker,
    ) -> ClientState;
    fn call(self: Arc<Self>, id: u64, call: Call) -> BoxFuture<'static, ()>;
    fn shutdown(&self) -> BoxFuture<'_, ()>;
}

impl<D: Driver> AnyDriver for D {
    fn introduction(&self) -> Introduction {
        Driver::introduction(self)
    }

    fn acquire(
        self: Arc<Self>,
        acquire: Acquire,
        request: AcquireRequest,
        tasks: &TaskTracker,
    ) -> ClientState {
        ClientState::start(
            Box::pin(async move { Driver::acquire(&*self, acquire).await }),
            request,
            tasks,
        )
    }

    fn call(self: Arc<Self>, id: u64, call: Call) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            send(&match Driver::call(&*self, call).await {
                Ok(value) => Message { value, ..Message::ok(id) },
                Err(error) => error.answer(id),
            });
        })
    }

    fn shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(Driver::shutdown(self))
    }
}

#[derive(Default)]
struct Worker {
    driver: Option<Arc<dyn AnyDriver>>,
    /// They are found by process, and then by sorted keys.
    clients: HashMap<u64, HashMap<Vec<String>, ClientState>>,
    tasks: TaskTracker,
}

impl Worker {
    async fn serve(
        mut self,
        connect: impl AsyncFn(&Init) -> Result<Connected, Error>,
    ) -> Result<()> {
        let result = self.read_requests(connect).await;
        self.clients.clear();
        self.tasks.close();
        self.tasks.wait().await;
        if let Some(driver) = self.driver {
            driver.shutdown().await;
        }
        result
    }

    async fn read_requests(
        &mut self,
        connect: impl AsyncFn(&Init) -> Result<Connected, Error>,
    ) -> Result<()> {
        let mut lines =
            FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(LONGEST_LINE));
        while let Some(line) = lines.next().await.transpose().context("cannot read a request")? {
            if line.trim().is_empty() {
                continue;
            }
            let read_at = Instant::now();
            let unreadable = || format!("not a request: {line:.200?}");
            let value: serde_json::Value = serde_json::from_str(&line).with_context(unreadable)?;
            let id = value["id"].as_u64().with_context(unreadable)?;
            let handled = match serde_json::from_value(value) {
                Ok(Request { operation: Operation::Init(init), .. }) => {
                    self.init(id, &init, &connect).await
                }
                Ok(Request { operation, .. }) => self.handle(id, read_at, operation),
                Err(error) => Err(Error::failed(error)),
            };
            handled.unwrap_or_else(|error| send(&error.answer(id)));
        }
        Ok(())
    }

    async fn init(
        &mut self,
        id: u64,
        init: &Init,
        connect: &impl AsyncFn(&Init) -> Result<Connected, Error>,
    ) -> Result<(), Error> {
        let connected = match () {
            () if self.driver.is_some() => Err(Error::failed("init was sent twice")),
            () if init.version != VERSION => Err(Error::Unsupported),
            () if init.nodes.is_empty() => Err(Error::failed("`nodes` is empty")),
            () => connect(init).await,
        };
        send(&match connected {
            Ok(Connected(driver)) => Message {
                introduction: self.driver.insert(driver).introduction(),
                ..Message::ok(id)
            },
            // A failed connection leaves no outcome in doubt.
            Err(error) => Message { kind: EventType::Fail, ..error.answer(id) },
        });
        Ok(())
    }

    /// Unless it returns an error, the request has been answered or some task will answer it.
    fn handle(&mut self, id: u64, read_at: Instant, operation: Operation) -> Result<(), Error> {
        match operation {
            Operation::Acquire { process, keyed, wait_ms, share } => {
                let request = AcquireRequest { id, read_at, keys: keyed.keys() };
                if self.order(process, &request.keys, Order::Reenter(request.clone())).is_err() {
                    let acquire = Acquire {
                        keys: keyed.keys(),
                        wait: Duration::from_millis(wait_ms),
                        share,
                        id,
                    };
                    self.start(process, acquire, request)?;
                }
            }
            Operation::Release { process, keyed } => {
                self.order(process, &keyed.keys(), Order::Release(id))?
            }
            Operation::Extend { process, key, lease_ms } => {
                let request = AcquireRequest { id, read_at, keys: vec![key] };
                let order = Order::Extend(request.clone(), Duration::from_millis(lease_ms));
                self.order(process, &request.keys, order)?
            }
            Operation::Downgrade { process, key } => {
                self.order(process, &[key], Order::Downgrade(id))?
            }
            Operation::Call(call) => _ = self.tasks.spawn(self.driver()?.call(id, call)),
            Operation::Cancel { target } => {
                self.clients
                    .values()
                    .flat_map(HashMap::values)
                    .for_each(|client| client.cancel(target));
                send(&Message::ok(id));
            }
            Operation::Retire { process } => {
                self.clients.remove(&process);
                send(&Message::ok(id));
            }
            // A release uses up its `Hold`, and no `Hold` is tied to a process.
            Operation::ReleaseAgain { .. }
            | Operation::SetAside { .. }
            | Operation::ReleaseStale { .. }
            | Operation::Init(_)
            | Operation::Unknown => return Err(Error::Unsupported),
        }
        Ok(())
    }

    fn driver(&self) -> Result<Arc<dyn AnyDriver>, Error> {
        self.driver.clone().ok_or_else(|| Error::failed("send init first"))
    }

    fn start(
        &mut self,
        process: u64,
        acquire: Acquire,
        request: AcquireRequest,
    ) -> Result<(), Error> {
        let (driver, keys) = (self.driver()?, sorted(&acquire.keys));
        if keys.is_empty() {
            return Err(Error::failed("give `key` or `keys`"));
        }
        let locks = self.clients.entry(process).or_default();
        locks.retain(|_, client| client.is_active());
        locks.insert(keys, driver.acquire(acquire, request, &self.tasks));
        Ok(())
    }

    fn order(&self, process: u64, keys: &[String], order: Order) -> Result<(), Error> {
        let client = self.clients.get(&process).and_then(|locks| locks.get(&sorted(keys)));
        if client.is_some_and(|client| client.send(order)) { Ok(()) } else { Err(Error::NotOwner) }
    }
}

fn sorted(keys: &[String]) -> Vec<String> {
    let mut keys = keys.to_vec();
    keys.sort();
    keys
}
