//! All access to time, randomness, tasks and sockets goes through this module, so that a
//! deterministic simulator has only one module to replace.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionInfo, RedisResult};
use tokio::runtime::Handle;
use tokio::task::JoinError;
pub(crate) use tokio::task::yield_now;
pub(crate) use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::error::{Error, ErrorKind, Result};

/// The UUID has version 8 where Redisson's have 4, so that a fair lock can tell the two apart.
pub(crate) fn client_id() -> String {
    uuid::Builder::from_custom_bytes(random_bytes()).into_uuid().to_string()
}

pub(crate) fn random_bytes<const COUNT: usize>() -> [u8; COUNT] {
    std::array::from_fn(|_| rand::random())
}

pub(crate) fn shuffle<T>(items: &mut [T]) {
    rand::seq::SliceRandom::shuffle(items, &mut rand::rng());
}

/// A pause that doubles with each retry up to `longest`, less up to half of it at random.
pub(crate) fn backoff(first: Duration, longest: Duration, retry: u32) -> Duration {
    let pause = first.saturating_mul(1 << retry.min(20)).min(longest);
    pause.mul_f64(rand::random_range(0.5..=1.0))
}

/// Runs `future` until `deadline`, if there is one.
pub(crate) async fn until<F: Future>(deadline: Option<Instant>, future: F) -> Option<F::Output> {
    match deadline {
        Some(deadline) => timeout_at(deadline, future).await.ok(),
        None => Some(future.await),
    }
}

pub(crate) async fn dial(
    info: ConnectionInfo,
    config: &AsyncConnectionConfig,
) -> RedisResult<MultiplexedConnection> {
    redis::Client::open(info)?.get_multiplexed_async_connection_with_config(config).await
}

/// One client's background work. It remembers its runtime, so a guard can be dropped anywhere.
#[derive(Clone)]
pub(crate) struct Tasks(Arc<Work>);

struct Work {
    runtime: Handle,
    tracked: TaskTracker,
    stopped: CancellationToken,
    /// This task never ends, unless its runtime does.
    canary: AbortOnDropHandle<()>,
}

impl Tasks {
    pub(crate) fn on(runtime: Handle) -> Self {
        let canary = AbortOnDropHandle::new(runtime.spawn(std::future::pending()));
        let (tracked, stopped) = (TaskTracker::new(), CancellationToken::new());
        Self(Arc::new(Work { runtime, tracked, stopped, canary }))
    }

    /// Without its runtime, a client could grant a lock but would never renew or release it.
    pub(crate) fn check_runtime(&self) -> Result<()> {
        if self.0.canary.is_finished() {
            Err(runtime_error(ErrorKind::Closed, "has ended"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_current_runtime(&self) -> bool {
        Handle::try_current().is_ok_and(|current| current.id() == self.0.runtime.id())
    }

    /// Runs `work` on the client's runtime, and not on the caller's, which may end sooner.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let task = AbortOnDropHandle::new(self.0.runtime.spawn(work));
        let failed = |error: JoinError| match error.is_cancelled() {
            true => Err(runtime_error(ErrorKind::Closed, "has ended")),
            false => Err(Error::new(ErrorKind::Unreachable, "a task panicked").with_source(error)),
        };
        task.map(move |output| output.unwrap_or_else(failed)).boxed()
    }

    /// Starts work that ends with the client.
    pub(crate) fn spawn_service(&self, service: impl Future<Output: Send> + Send + 'static) {
        self.0.runtime.spawn(self.0.stopped.clone().run_until_cancelled_owned(service));
    }

    /// Starts work that a shutdown waits for.
    pub(crate) fn spawn_tracked(&self, work: impl Future<Output: Send> + Send + 'static) {
        self.0.tracked.spawn_on(work, &self.0.runtime);
    }

    /// Keeps a shutdown waiting for as long as the token lives.
    pub(crate) fn delay_shutdown(&self) -> TaskTrackerToken {
        self.0.tracked.token()
    }

    /// Wraps `work` so that it runs to its end even if the caller stops waiting.
    pub(crate) fn run_to_completion<T: Send>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> RunToCompletion<T> {
        RunToCompletion { work: Some(work.boxed()), tasks: self.clone() }
    }

    pub(crate) async fn drain(&self) {
        self.0.tracked.close();
        self.0.tracked.wait().await;
    }

    pub(crate) fn stop_services(&self) {
        self.0.stopped.cancel();
    }
}

pub(crate) fn runtime_error(kind: ErrorKind, state: &str) -> Error {
    let message = format!(
        "the Tokio runtime that this client connected on {state}; \
         connect on a runtime that runs for as long as the client is used"
    );
    Error::new(kind, message)
}

/// A future that runs in its caller's task, and moves to a task of its own when dropped early.
pub(crate) struct RunToCompletion<T: Send + 'static> {
    work: Option<BoxFuture<'static, T>>,
    tasks: Tasks,
}

impl<T: Send> Future for RunToCompletion<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let Some(work) = &mut self.work else { return Poll::Pending };
        let output = ready!(work.poll_unpin(context));
        self.work = None;
        Poll::Ready(output)
    }
}

impl<T: Send> Drop for RunToCompletion<T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.tasks.spawn_tracked(work);
        }
    }
}
