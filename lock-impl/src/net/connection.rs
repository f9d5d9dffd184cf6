//! One connection to one server, replaced whenever it fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ConnectionInfo, Pipeline, ProtocolVersion, PushInfo, PushKind,
    RedisError, Value,
};
use tokio_util::sync::CancellationToken;

use super::call::{Call, Reply, Route};
use crate::error::{Error, ErrorKind, Result, RetryAction};
use crate::runtime::{self, Tasks};
use crate::settings::Settings;

/// Everything needed to open a connection to one server.
pub(super) struct Endpoint {
    pub(super) address: String,
    pub(super) info: ConnectionInfo,
    pub(super) settings: Arc<Settings>,
    pub(super) tasks: Tasks,
}

impl Endpoint {
    /// Every connection uses RESP3, since only then does the `redis` crate report that an idle
    /// connection was closed.
    pub(super) async fn open(
        self: Arc<Self>,
        on_push: impl Fn(&PushInfo) + Send + Sync + 'static,
    ) -> Result<Session> {
        let closed = CancellationToken::new();
        let on_close = closed.clone();
        let listen = move |push: PushInfo| {
            match push.kind {
                PushKind::Disconnection => on_close.cancel(),
                _ => on_push(&push),
            }
            Ok::<(), Infallible>(())
        };
        let config = AsyncConnectionConfig::new()
            .set_push_sender(listen)
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let login = self.info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let info = self.info.clone().set_redis_settings(login);
        let limit = self.settings.connect_timeout;
        match runtime::timeout(limit, runtime::dial(info, &config)).await {
            Ok(Ok(connection)) => Ok(Session {
                connection,
                endpoint: self,
                closed,
                timed_out: AtomicBool::new(false),
                scripts_sent: AtomicU64::new(0),
            }),
            Ok(Err(error)) => Err(self.dial_error(&error)),
            Err(_) => Err(Error::new(
                ErrorKind::Unreachable,
                format!("no connection to {} within {limit:?}", self.address),
            )),
        }
    }

    fn dial_error(&self, error: &RedisError) -> Error {
        let kind = match (error.kind(), error.code()) {
            (redis::ErrorKind::AuthenticationFailed, _) => ErrorKind::Forbidden,
            (redis::ErrorKind::InvalidClientConfig, _) => ErrorKind::InvalidInput,
            (_, Some(code)) => Error::from_reply(&self.address, code, "").kind(),
            _ => ErrorKind::Unreachable,
        };
        Error::new(kind, format!("cannot connect to {}: {error}", self.address))
    }
}

/// A connection from its opening to its first failure. It never reconnects, so commands sent
/// through one session are known to have shared a socket.
pub(crate) struct Session {
    connection: MultiplexedConnection,
    endpoint: Arc<Endpoint>,
    /// This is cancelled once the session must no longer be used.
    pub(super) closed: CancellationToken,
    timed_out: AtomicBool,
    scripts_sent: AtomicU64,
}

impl Session {
    /// The outer error is the connection's; the inner ones are the server's refusals.
    pub(super) async fn exchange(
        &self,
        pipeline: &Pipeline,
        blocks_for: Duration,
    ) -> Result<Vec<Result<Value>>> {
        let address = &self.endpoint.address;
        let limit = self.endpoint.settings.response_timeout + blocks_for;
        let mut connection = self.connection.clone();
        let sending = connection.send_packed_commands(pipeline, 0, pipeline.len());
        let (message, retry_action) = match runtime::timeout(limit, sending).await {
            Ok(Ok(values)) => {
                return Ok(values.into_iter().map(|value| self.check_reply(value)).collect());
            }
            Ok(Err(error)) => {
                (format!("connection to {address} failed: {error}"), RetryAction::Reconnect)
            }
            Err(_) => {
                self.timed_out.store(true, Ordering::Relaxed);
                (format!("no answer from {address} within {limit:?}"), RetryAction::None)
            }
        };
        self.closed.cancel();
        Err(Error::new(ErrorKind::UnknownOutcome, message).with_retry_action(retry_action))
    }

    pub(super) async fn command(&self, command: Cmd, blocks_for: Duration) -> Result<Value> {
        let mut replies = self.exchange(Pipeline::new().add_command(command), blocks_for).await?;
        replies.pop().unwrap_or(Ok(Value::Nil))
    }

    fn check_reply(&self, value: Value) -> Result<Value> {
        let Value::ServerError(refusal) = value else { return Ok(value) };
        let details = refusal.details().unwrap_or_default();
        let error = Error::from_reply(&self.endpoint.address, refusal.code(), details);
        if error.retry_action == RetryAction::Reconnect {
            // Reconnecting resolves the host name again, and it may by now lead to the new primary.
            self.closed.cancel();
        }
        Err(error)
    }

    /// Runs scripts in one round trip.
    pub(super) async fn evaluate(
        &self,
        calls: &[Call],
        route: Route,
    ) -> Result<Vec<Result<Reply>>> {
        let mut replies = self.evaluate_once(calls, route, false).await?;
        let is_noscript = |error: &Error| error.retry_action == RetryAction::SendSource;
        if replies.iter().any(|reply| reply.as_ref().is_err_and(is_noscript)) {
            replies = Box::pin(self.evaluate_once(calls, route, true)).await?;
        }
        Ok(replies)
    }

    async fn evaluate_once(
        &self,
        calls: &[Call],
        route: Route,
        with_source: bool,
    ) -> Result<Vec<Result<Reply>>> {
        let mut pipeline = Pipeline::with_capacity(calls.len());
        for call in calls {
            if let Some(preamble) = route.preamble() {
                pipeline.cmd(preamble);
            }
            let bit = call.script.bit;
            let is_new = |sent: u64| sent & bit == 0;
            let first_use = is_new(self.scripts_sent.load(Ordering::Relaxed))
                && is_new(self.scripts_sent.fetch_or(bit, Ordering::Relaxed));
            pipeline.add_command(call.command(with_source || first_use, route));
        }
        let preamble = usize::from(route.preamble().is_some());
        let values = self.exchange(&pipeline, Duration::ZERO).await?;
        let values = values.into_iter().skip(preamble).step_by(preamble + 1);
        Ok(values.map(|value| Reply::parse(&self.endpoint.address, value?)).collect())
    }

    pub(super) async fn await_replicas(&self) -> Result<()> {
        let Endpoint { address, settings, .. } = &*self.endpoint;
        let (needed, limit) = (settings.replica_acks, settings.replica_ack_timeout);
        let mut wait = redis::cmd("WAIT");
        wait.arg(needed).arg(limit.as_millis().to_string());
        let count = match self.command(wait, limit).await? {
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

type Dial = Shared<BoxFuture<'static, Result<Arc<Session>>>>;

/// Hands out the current session. Callers that find none share one attempt to connect.
pub(super) struct ManagedConnection {
    endpoint: Arc<Endpoint>,
    latest: Mutex<Option<DialAttempt>>,
}

struct DialAttempt {
    dial: Dial,
    follows_failure: bool,
}

impl DialAttempt {
    fn needs_redial(&self) -> bool {
        self.dial.peek().is_some_and(|dialled| {
            dialled.as_ref().map_or(true, |session| session.closed.is_cancelled())
        })
    }

    /// A connection that was merely closed is not a failure, since servers close idle ones.
    fn is_failure(&self) -> bool {
        match self.dial.peek() {
            Some(Ok(session)) => session.timed_out.load(Ordering::Relaxed),
            Some(Err(_)) => true,
            None => self.follows_failure,
        }
    }
}

impl ManagedConnection {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, latest: Mutex::new(None) }
    }

    pub(super) fn open_session(&self) -> Option<Arc<Session>> {
        let session = self.latest.lock().as_ref()?.dial.peek()?.as_ref().ok().cloned();
        session.filter(|session| !session.closed.is_cancelled())
    }

    pub(super) fn session(&self) -> Dial {
        let mut latest = self.latest.lock();
        if let Some(attempt) = latest.as_ref().filter(|attempt| !attempt.needs_redial()) {
            return attempt.dial.clone();
        }
        let opening = Arc::clone(&self.endpoint).open(|_| {});
        let dial = opening.map(|session| session.map(Arc::new)).boxed().shared();
        let follows_failure = latest.as_ref().is_some_and(DialAttempt::is_failure);
        *latest = Some(DialAttempt { dial: dial.clone(), follows_failure });
        self.endpoint.tasks.spawn_service(dial.clone());
        dial
    }

    /// Whether the latest dial failed or the latest session timed out.
    pub(super) fn is_down(&self) -> bool {
        self.latest.lock().as_ref().is_some_and(DialAttempt::is_failure)
    }
}
