//! Logs and metrics. Their collectors are global, so this test has a process to itself.

use std::fs::{self, File};
use std::time::Duration;

use lockstorm_locks::{ClientBuilder, RedLock};
use lockstorm_testbed::{Server, eventually, soon};
use metrics_util::debugging::DebuggingRecorder;

#[tokio::test]
async fn warnings_spans_and_metrics_are_emitted_without_secrets() {
    let (mut server, other) =
        (Server::with(|_| "maxmemory 1gb\nmaxmemory-policy allkeys-lru".into()), Server::start());
    server.require_password("hunter2");
    let log = server.home().join("client.log");
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(File::create(&log).unwrap())
        .init();
    let recorder = DebuggingRecorder::new();
    let snapshotter = recorder.snapshotter();
    recorder.install().unwrap();

    let builder = ClientBuilder::server(server.url()).credentials("default", "hunter2");
    RedLock::connect([builder.clone(), other.url().into()]).await.unwrap();
    let client = builder.long_hold_warning(Duration::from_millis(1)).connect().await.unwrap();
    let lock = client.lock("a").lease(Duration::from_secs(3));
    let guard = lock.acquire().await.unwrap();
    lock.try_acquire().await.unwrap_err();
    soon(guard.renewed_past(guard.valid_until())).await.unwrap();
    let hour = Duration::from_secs(3600);
    let (fixed, slow) = (client.lock("b").fixed_lease(hour), client.lock("c").lease(hour));
    let _long = tokio::try_join!(fixed.acquire(), slow.acquire()).unwrap();
    let warnings = || fs::read_to_string(&log).unwrap().matches("held for a long time").count();
    eventually("each hold warns while it lasts", || warnings() == 3).await;
    server.run("CONFIG SET min-replicas-to-write 1");
    soon(guard.lost()).await;
    guard.release().await.unwrap_err();

    let text = fs::read_to_string(&log).unwrap();
    for phrase in ["noeviction", "even number", "acquire{lock=\"a\"}", "lock lost", "NOREPLICAS"] {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
    assert_eq!((warnings(), text.contains("hunter2")), (3, false));

    let describe = |key: &metrics::Key| {
        format!(
            "{}{}",
            key.name(),
            String::from_iter(key.labels().map(|label| format!(" {}", label.value())))
        )
    };
    let mut metrics: Vec<String> =
        snapshotter.snapshot().into_vec().iter().map(|(key, ..)| describe(key.key())).collect();
    metrics.sort();
    let expected = [
        "lockstorm_acquire_seconds busy",
        "lockstorm_acquire_seconds granted",
        "lockstorm_hold_seconds",
        "lockstorm_losses_total expired",
        "lockstorm_renewal_failures_total under-replicated",
    ];
    assert_eq!(metrics, expected);
}
