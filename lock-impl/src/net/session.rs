//! One open connection: its commands, their timeouts, and the pings that keep it alive.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, Pipeline, RedisResult, Value};
use tokio_util::sync::CancellationToken;

use super::batch::Pending;
use super::endpoint::Endpoint;
use crate::error::{Error, ErrorKind, Result, RetryAction};
use crate::runtime;

/// A connection from its opening to its first failure. It never reconnects, so commands sent
/// through one session are known to have shared a socket.
pub(crate) struct Session {
    connection: MultiplexedConnection,
    pub(super) endpoint: Arc<Endpoint>,
    /// This is cancelled once the session must no longer be used.
    pub(super) closed: CancellationToken,
    timed_out: AtomicBool,
    pub(super) scripts_sent: AtomicU64,
    pub(super) pending: Mutex<Pending>,
    /// Whether the server was a replica when the session began.
    pub(super) is_replica: bool,
    used: AtomicBool,
    in_flight: AtomicUsize,
}

impl Session {
    pub(super) async fn start(
        connection: MultiplexedConnection,
        endpoint: Arc<Endpoint>,
        closed: CancellationToken,
        checks_role: bool,
    ) -> Result<Arc<Self>> {
        let mut session = Self {
            connection,
            endpoint,
            closed,
            timed_out: AtomicBool::new(false),
            scripts_sent: AtomicU64::new(0),
            pending: Mutex::default(),
            is_replica: false,
            used: AtomicBool::new(true),
            in_flight: AtomicUsize::new(0),
        };
        if checks_role {
            // `HELLO` is used in place of `ROLE`, because no ACL can forbid it.
            let hello = session.command(&redis::cmd("HELLO"), Duration::ZERO).await;
            let fields: HashMap<String, Value> =
                redis::from_redis_value(hello.map_err(Error::changed_nothing)?).unwrap_or_default();
            session.is_replica = fields.get("role") == Some(&Value::BulkString("replica".into()));
        }
        let session = Arc::new(session);
        let Endpoint { tasks, settings, .. } = &*session.endpoint;
        tasks.spawn_service(ping_while_idle(Arc::downgrade(&session), settings.ping_interval));
        Ok(session)
    }

    pub(super) fn has_timed_out(&self) -> bool {
        self.timed_out.load(Ordering::Relaxed)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.load(Ordering::Relaxed) == 0
    }

    /// Keeps the session from counting as idle, for as long as the result lives.
    pub(super) fn in_flight(&self) -> InFlight<'_> {
        self.in_flight.fetch_add(1, Ordering::Relaxed);
        InFlight(&self.in_flight)
    }

    /// The outer error is the connection's; the inner ones are the server's refusals.
    pub(super) async fn exchange(
        &self,
        pipeline: &Pipeline,
        blocks_for: Duration,
    ) -> Result<Vec<Result<Value>>> {
        let mut connection = self.connection.clone();
        let sending = connection.send_packed_commands(pipeline, 0, pipeline.len());
        let values = self.await_reply(pin!(sending), blocks_for).await?;
        Ok(values.into_iter().map(|value| self.check_reply(value)).collect())
    }

    pub(super) async fn command(&self, command: &Cmd, blocks_for: Duration) -> Result<Value> {
        let mut connection = self.connection.clone();
        let sending = connection.send_packed_command(command);
        self.check_reply(self.await_reply(pin!(sending), blocks_for).await?)
    }

    async fn await_reply<T>(
        &self,
        sending: Pin<&mut impl Future<Output = RedisResult<T>>>,
        blocks_for: Duration,
    ) -> Result<T> {
        let address = &self.endpoint.address;
        let limit = self.endpoint.settings.response_timeout + blocks_for;
        self.used.store(true, Ordering::Relaxed);
        let _in_flight = self.in_flight();
        let unanswered = |message: String| Error::new(ErrorKind::UnknownOutcome, message);
        let error = match runtime::timeout(limit, sending).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => unanswered(format!("connection to {address} failed: {error}"))
                .with_retry_action(RetryAction::Reconnect)
                .with_source(error),
            Err(_) => {
                self.timed_out.store(true, Ordering::Relaxed);
                unanswered(format!("no answer from {address} within {limit:?}"))
            }
        };
        self.closed.cancel();
        Err(error)
    }

    fn check_reply(&self, value: Value) -> Result<Value> {
        let Value::ServerError(refusal) = value else { return Ok(value) };
        let details = refusal.details().unwrap_or_default();
        let error = Error::from_reply(&self.endpoint.address, refusal.code(), details);
        if error.retry_action == RetryAction::Reconnect {
            // Reconnecting resolves the host name again, and it may by now lead to the new primary.
            self.closed.cancel();
        }
        Err(error.with_source(redis::RedisError::from(refusal)))
    }

    pub(super) async fn await_replicas(&self) -> Result<()> {
        let Endpoint { address, settings, .. } = &*self.endpoint;
        let (needed, limit) = (settings.replica_acks, settings.replica_ack_timeout);
        let mut wait = redis::cmd("WAIT");
        wait.arg(needed).arg(limit.as_millis().to_string());
        let count = match self.command(&wait, limit).await? {
            Value::Int(count) if count >= i64::from(needed) => return Ok(()),
            Value::Int(count) => count,
            _ => 0,
        };
        Err(Error::new(
            ErrorKind::UnderReplicated,
            format!("{count} of {needed} replicas of {address} acknowledged within {limit:?}"),
        ))
    }
}

/// A proxy or a NAT may forget an idle connection without telling either end. A ping prevents that,
/// or else finds it out before a caller does.
async fn ping_while_idle(session: Weak<Session>, interval: Duration) {
    loop {
        runtime::sleep(interval / 2).await;
        let Some(session) = session.upgrade().filter(|it| !it.closed.is_cancelled()) else {
            return;
        };
        let was_used = session.used.swap(false, Ordering::Relaxed);
        if was_used || !session.is_idle() {
            continue;
        }
        session.used.store(true, Ordering::Relaxed);
        let (mut connection, ping) = (session.connection.clone(), redis::cmd("PING"));
        let limit = session.endpoint.settings.response_timeout;
        // Any reply, even a refusal, shows that the connection is alive.
        let reply = runtime::timeout(limit, connection.send_packed_command(&ping)).await;
        if !matches!(reply, Ok(Ok(_))) {
            session.closed.cancel();
        }
    }
}

/// Counts one exchange, or one caller in a batch, for as long as it is awaited.
pub(super) struct InFlight<'a>(&'a AtomicUsize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
