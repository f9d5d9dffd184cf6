//! What a driver must do for each capability that it declares.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::dialogue::{Dialogue, PATIENCE};
use super::{Bench, LONG_LEASE};
use crate::worker::protocol::{BUSY, Capability, Kind};

const LONG_WAIT: Duration = Duration::from_secs(30);

pub(super) async fn reenters(bench: &mut Bench<'_>) -> Result<()> {
    let (mut driver, key) = (bench.start(LONG_LEASE, true).await?, bench.key());
    let (outer, inner) = (driver.take(0, &key).await?, driver.take(0, &key).await?);
    ensure!(inner.keyed.tokens() >= outer.keyed.tokens(), "{} follows {}", inner.line, outer.line);
    driver.free(0, &key).await?;
    let answer = driver.acquire(1, &key, Duration::ZERO).await?;
    ensure!(answer.is_refusal(BUSY), "after one of two releases, it told another {}", answer.line);
    driver.free(0, &key).await?;
    driver.take(1, &key).await.map(drop)
}

pub(super) async fn takes_several(bench: &mut Bench<'_>) -> Result<()> {
    let mut driver = bench.start(LONG_LEASE, true).await?;
    let keys = [bench.key(), format!("other{}", bench.key())];
    let grant =
        driver.ask(json!({"op": "acquire", "process": 0, "keys": keys, "wait_ms": 1000})).await?;
    ensure!(grant.kind == Kind::Ok, "it answered {}", grant.line);
    grant.vet_grant(keys.len(), bench.declared.declares(Capability::Tokens), false)?;
    for key in &keys {
        let answer = driver.acquire(1, key, Duration::ZERO).await?;
        ensure!(answer.is_refusal(BUSY), "for one of them, it told another {}", answer.line);
    }
    let answer = driver.ask(json!({"op": "release", "process": 0, "keys": keys})).await?;
    ensure!(answer.kind == Kind::Ok, "it answered their release with {}", answer.line);
    Ok(())
}

pub(super) async fn counts(bench: &mut Bench<'_>) -> Result<()> {
    let (key, mut grants) = (bench.key(), Vec::new());
    for process in 0..3 {
        let mut driver = bench.start(LONG_LEASE, true).await?;
        grants.push(driver.take(process, &key).await?);
        driver.free(process, &key).await?;
    }
    for (earlier, later) in grants.iter().zip(&grants[1..]) {
        let rises = later.keyed.tokens() > earlier.keyed.tokens();
        ensure!(rises, "one worker answered {}, and the next {}", earlier.line, later.line);
    }
    Ok(())
}

pub(super) async fn cancels(bench: &mut Bench<'_>) -> Result<()> {
    let (mut driver, key) = (bench.start(LONG_LEASE, true).await?, bench.key());
    let grant = driver.take(0, &key).await?.id;
    let waiter = driver.begin_acquire(1, &key, LONG_WAIT).await;
    driver.idle(Duration::from_millis(250)).await?;
    for target in [waiter, grant] {
        let answer = driver.ask(json!({"op": "cancel", "target": target})).await?;
        ensure!(answer.kind == Kind::Ok, "it answered the `cancel` with {}", answer.line);
    }
    let answer = driver.answer(waiter, PATIENCE).await?;
    ensure!(answer.kind != Kind::Ok, "it answered the waiter with {}", answer.line);
    // A cancel that comes after its grant changes nothing.
    driver.free(0, &key).await
}

pub(super) async fn queues(bench: &mut Bench<'_>) -> Result<()> {
    let (mut driver, key) = (bench.start(LONG_LEASE, true).await?, bench.key());
    driver.take(0, &key).await?;
    let mut waiters = Vec::new();
    for process in 1..4 {
        let id = driver.begin_acquire(process, &key, LONG_WAIT).await;
        let is_queued = |driver: &Dialogue| {
            driver.notes.iter().any(|note| note.id == id && note.f.as_deref() == Some("queued"))
        };
        driver.listen(PATIENCE, is_queued).await?;
        ensure!(is_queued(&driver), "it sent no `queued` note for a waiter");
        waiters.push(id);
    }
    for (holder, next) in (0..).zip(waiters) {
        driver.free(holder, &key).await?;
        driver.grant(next).await?;
    }
    Ok(())
}
