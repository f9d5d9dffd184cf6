//! One server: its command connection, its subscriptions, and a pool for acknowledged writes.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{FromRedisValue, Pipeline, Value};
use tokio::sync::{Notify, Semaphore};

use super::call::{Call, Reply, Route};
use super::connection::ManagedConnection;
use super::endpoint::Endpoint;
use super::session::Session;
use super::subscriber::{MessageHandler, Subscriber, Subscription};
use crate::error::{Delivery, Error, ErrorKind, Result, RetryAction};
use crate::runtime;

pub(crate) struct Node {
    endpoint: Arc<Endpoint>,
    commands: ManagedConnection,
    subscriber: Subscriber,
    /// `WAIT` blocks its whole connection, so each acknowledged write borrows one for itself.
    idle_connections: Mutex<Vec<ManagedConnection>>,
    pool_permits: Semaphore,
    demoted: Notify,
}

impl Node {
    pub(super) fn new(endpoint: Endpoint) -> Arc<Self> {
        let pool_permits = Semaphore::new(endpoint.settings.pool_size);
        let endpoint = Arc::new(endpoint);
        Arc::new(Self {
            commands: ManagedConnection::new(Arc::clone(&endpoint)),
            subscriber: Subscriber::new(Arc::clone(&endpoint)),
            idle_connections: Mutex::default(),
            pool_permits,
            demoted: Notify::new(),
            endpoint,
        })
    }

    pub(crate) fn address(&self) -> &str {
        &self.endpoint.address
    }

    /// Identifies the open command connection, so that a caller can detect a reconnect.
    #[cfg(feature = "collections")]
    pub(crate) fn session(&self) -> std::sync::Weak<Session> {
        self.commands.open_session().as_ref().map(Arc::downgrade).unwrap_or_default()
    }

    pub(crate) fn is_down(&self) -> bool {
        self.commands.is_down()
    }

    pub(super) fn is_replica(&self) -> bool {
        self.commands.is_replica()
    }

    pub(crate) fn subscribe(
        &self,
        channel: String,
        handler: Arc<dyn MessageHandler>,
    ) -> Subscription {
        self.subscriber.subscribe(channel, handler)
    }

    /// Sends a command that blocks for up to `limit`, on a connection that it has to itself.
    #[cfg(feature = "collections")]
    pub(crate) async fn block(&self, command: redis::Cmd, limit: Duration) -> Result<()> {
        let connection = self.borrow_connection();
        let session = connection.session().await?;
        let result = session.command(&command, limit).await;
        self.return_connection(connection, &session);
        result.map(drop)
    }

    /// Connects in the background, so that a server that is back stops counting as down.
    #[cfg(feature = "collections")]
    pub(super) fn probe(&self) {
        drop(self.commands.dial());
    }

    fn borrow_connection(&self) -> ManagedConnection {
        self.idle_connections
            .lock()
            .pop()
            .unwrap_or_else(|| ManagedConnection::new(Arc::clone(&self.endpoint)))
    }

    fn return_connection(&self, connection: ManagedConnection, session: &Session) {
        let mut idle = self.idle_connections.lock();
        if session.closed.is_cancelled() {
            // The idle connections are probably dead too, and each would fail one caller.
            idle.clear();
        } else if idle.len() < self.endpoint.settings.pool_size {
            idle.push(connection);
        }
    }

    /// Sends commands that change nothing.
    pub(crate) async fn query<T: FromRedisValue>(&self, pipeline: &Pipeline) -> Result<T> {
        let session = self.commands.session().await?;
        let values = session.exchange(pipeline, Duration::ZERO).await;
        let values = values.map_err(Error::changed_nothing)?;
        let values = values.into_iter().collect::<Result<Vec<Value>>>()?;
        T::from_redis_value(Value::Array(values)).map_err(|error| {
            Error::new(
                ErrorKind::Refused,
                format!("unexpected reply from {}: {error}", self.address()),
            )
        })
    }

    /// Fails the calls that still wait for this server, so that they can try the new primary.
    pub(super) fn mark_demoted(&self) {
        self.demoted.notify_waiters();
    }

    pub(super) async fn run_one(&self, call: &Call, route: Route) -> Result<Reply> {
        let running = pin!(async {
            if self.awaits_replicas(call) {
                let calls = std::slice::from_ref(call);
                return Box::pin(self.run_acknowledged(calls, route)).await?.swap_remove(0);
            }
            self.command_session().await?.evaluate(call, route).await
        });
        self.unless_demoted(running).await
    }

    /// Runs scripts, and returns one result for each.
    pub(super) async fn run(&self, calls: &[Call], route: Route) -> Vec<Result<Reply>> {
        let running = pin!(async {
            if calls.iter().any(|call| self.awaits_replicas(call)) {
                return self.run_acknowledged(calls, route).await;
            }
            Ok(self.command_session().await?.evaluate_all(calls, route).await)
        });
        self.unless_demoted(running).await.unwrap_or_else(|error| vec![Err(error); calls.len()])
    }

    fn awaits_replicas(&self, call: &Call) -> bool {
        call.needs_acks && self.endpoint.settings.replica_acks > 0
    }

    async fn command_session(&self) -> Result<Arc<Session>> {
        match self.commands.open_session() {
            Some(session) => Ok(session),
            None => Box::pin(self.commands.session()).await,
        }
    }

    async fn unless_demoted<T>(
        &self,
        running: Pin<&mut impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            replies = running => replies,
            () = self.demoted.notified() => {
                let message = format!("{} was replaced before it answered", self.address());
                Err(Error::new(ErrorKind::UnknownOutcome, message).with_retry_action(RetryAction::Reconnect))
            }
        }
    }

    async fn run_acknowledged(&self, calls: &[Call], route: Route) -> Result<Vec<Result<Reply>>> {
        let limit = self.endpoint.settings.response_timeout;
        let Ok(Ok(_permit)) = runtime::timeout(limit, self.pool_permits.acquire()).await else {
            let message =
                format!("every connection to {} stayed in use for {limit:?}", self.address());
            return Err(Error::new(ErrorKind::Unreachable, message));
        };
        let connection = self.borrow_connection();
        let session = connection.session().await?;
        let replies = evaluate_and_await_replicas(&session, calls, route).await;
        self.return_connection(connection, &session);
        Ok(replies)
    }
}

async fn evaluate_and_await_replicas(
    session: &Session,
    calls: &[Call],
    route: Route,
) -> Vec<Result<Reply>> {
    let mut replies = session.evaluate_all(calls, route).await;
    let waits = |call: &Call, reply: &Result<Reply>| {
        reply.as_ref().is_ok_and(|reply| reply.yes || call.no_needs_acks)
    };
    if calls.iter().zip(&replies).any(|(call, reply)| waits(call, reply))
        && let Err(error) = session.await_replicas().await
    {
        let kind = match error.kind() {
            ErrorKind::Unreachable => ErrorKind::UnderReplicated,
            // A primary that has just been demoted refuses `WAIT`. Any other refusal will last.
            ErrorKind::Refused if error.to_string().contains("replica instances") => {
                ErrorKind::UnderReplicated
            }
            kind => kind,
        };
        let error = error.with_kind(kind);
        for (_, reply) in calls.iter().zip(&mut replies).filter(|(call, it)| waits(call, it)) {
            let wrote = reply.as_ref().is_ok_and(|reply| reply.yes);
            let delivery = if wrote { Delivery::Ran } else { Delivery::NotRun };
            *reply = Err(error.clone().with_delivery_at_least(delivery));
        }
    }
    replies
}
