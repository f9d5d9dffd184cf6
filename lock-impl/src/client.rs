//! A handle on one Redis deployment.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::admission::Admissions;
use crate::builder::ClientBuilder;
use crate::contention_hints::ContentionHints;
use crate::error::Result;
use crate::layout::Layout;
use crate::local_queue::LocalQueues;
use crate::lock::Lock;
use crate::lock_spec::{LockKind, LockSpec};
use crate::net::{Deployment, Router, Timing};
use crate::runtime::{self, Tasks};
use crate::settings::Settings;
use crate::watchdog::Watchdog;
use crate::withdrawals::Withdrawals;

/// Connections to one server, Sentinel group or Cluster. Clones share them.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    id: String,
    owners: AtomicU64,
    settings: Arc<Settings>,
    router: Arc<Router>,
    watchdog: Arc<Watchdog>,
    local_queues: LocalQueues,
    admissions: Admissions,
    contention_hints: ContentionHints,
    withdrawals: Withdrawals,
    #[cfg(feature = "collections")]
    cache_topics: crate::collections::CacheTopics,
    tasks: Tasks,
    closing: CancellationToken,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.tasks.stop_services();
    }
}

impl Client {
    /// Connects to one server with the default settings. [`ClientBuilder`] has the rest.
    ///
    /// # Errors
    /// As [`ClientBuilder::connect`].
    pub async fn connect(url: &str) -> Result<Self> {
        ClientBuilder::server(url).connect().await
    }

    /// The reentrant lock called `name`: Redisson's `RLock`, or `RFencedLock` once fenced.
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        Lock::of(LockSpec::new(name.as_ref(), LockKind::Plain, Arc::new([self.clone()])))
    }

    /// The lock called `name`, granted first come, first served: Redisson's fair lock.
    ///
    /// In Redisson's layout, the locks `q` and `{q}` share one queue, so each delays the other.
    pub fn fair_lock(&self, name: impl AsRef<str>) -> Lock {
        Lock::of(LockSpec::new(name.as_ref(), LockKind::Fair, Arc::new([self.clone()])))
    }

    /// The random UUID with which this client's [owner ids](crate::Holder::owner) begin. Log it at
    /// start, to find the process behind a holder.
    #[must_use]
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Ends every wait, finishes pending releases, and stops renewing.
    ///
    /// Call it before the runtime ends, or the lock of a guard that was just dropped stays taken
    /// for its lease. A guard that is still alive keeps its lock until its deadline, since its
    /// work may still be running.
    pub async fn shutdown(&self) {
        self.0.closing.cancel();
        let limit = self.0.settings.connect_timeout + self.0.settings.response_timeout;
        _ = runtime::timeout(limit, self.0.tasks.drain()).await;
        self.0.tasks.stop_services();
    }

    pub(crate) fn start(settings: Arc<Settings>, router: Arc<Router>, tasks: Tasks) -> Self {
        let watchdog = Arc::<Watchdog>::default();
        tasks.spawn_service(Arc::clone(&watchdog).run(tasks.clone(), settings.renewal_batch_size));
        Self(Arc::new(Shared {
            id: runtime::client_id(),
            owners: AtomicU64::new(1),
            settings,
            router,
            watchdog,
            local_queues: LocalQueues::default(),
            admissions: Admissions::default(),
            contention_hints: ContentionHints::default(),
            withdrawals: Withdrawals::default(),
            #[cfg(feature = "collections")]
            cache_topics: crate::collections::CacheTopics::default(),
            tasks,
            closing: CancellationToken::new(),
        }))
    }

    /// Returns a number that this client has not used before, and the owner id made from it.
    pub(crate) fn next_owner(&self) -> (u64, String) {
        let number = self.0.owners.fetch_add(1, Ordering::Relaxed);
        (number, [&self.0.id, ":", itoa::Buffer::new().format(number)].concat())
    }

    /// Two clients with equal identities map a lock's name to the same key on the same deployment.
    pub(crate) fn identity(&self) -> (&str, &Deployment, i64, &str) {
        let router = self.router();
        (router.label(), router.deployment(), router.database(), &self.0.settings.prefix)
    }

    pub(crate) fn layout(&self, name: &str) -> Result<Layout> {
        Layout::new(
            &self.0.settings.prefix,
            name,
            *self.router().deployment() == Deployment::Cluster,
        )
    }

    /// How long one confirmed grant or renewal is trusted, if that is limited whatever the lease.
    pub(crate) fn longest_confirmation(&self) -> Option<Duration> {
        let settings = self.settings();
        settings.lock_delay.then(|| Timing::for_lease(settings.lease).confirmation)
    }

    pub(crate) fn publish_command(&self) -> &'static str {
        if self.0.settings.sharded_channels { "SPUBLISH" } else { "PUBLISH" }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn router(&self) -> &Arc<Router> {
        &self.0.router
    }

    pub(crate) fn watchdog(&self) -> &Watchdog {
        &self.0.watchdog
    }

    pub(crate) fn contention_hints(&self) -> &ContentionHints {
        &self.0.contention_hints
    }

    pub(crate) fn withdrawals(&self) -> &Withdrawals {
        &self.0.withdrawals
    }

    pub(crate) fn admissions(&self) -> &Admissions {
        &self.0.admissions
    }

    pub(crate) fn local_queues(&self) -> &LocalQueues {
        &self.0.local_queues
    }

    #[cfg(feature = "collections")]
    pub(crate) fn cache_topics(&self) -> &crate::collections::CacheTopics {
        &self.0.cache_topics
    }

    pub(crate) fn tasks(&self) -> &Tasks {
        &self.0.tasks
    }

    pub(crate) fn closing(&self) -> &CancellationToken {
        &self.0.closing
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = formatter.debug_struct("Client");
        client
            .field("id", &self.0.id)
            .field("server", &self.router().label())
            .finish_non_exhaustive()
    }
}
