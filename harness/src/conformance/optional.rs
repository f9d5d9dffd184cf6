//! What a driver must do for each capability that it declares.

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstorm_protocol::driver::Capability;
use lockstorm_protocol::{BUSY, EventType};
use serde_json::json;

use super::driver_process::{DriverProcess, TIMEOUT};
use super::{Fixture, LONG_LEASE};

const LONG_WAIT: Duration = Duration::from_secs(30);

pub(super) async fn reenters(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    let (outer, inner) = (driver.take(0, &key).await?, driver.take(0, &key).await?);
    ensure!(inner.keyed.tokens() >= outer.keyed.tokens(), "{} follows {}", inner.line, outer.line);
    driver.free(0, &key).await?;
    let answer = driver.acquire(1, &key, Duration::ZERO).await?;
    ensure!(answer.is_refusal(BUSY), "after one of two releases, it told another {}", answer.line);
    driver.free(0, &key).await?;
    driver.take(1, &key).await.map(drop)
}

pub(super) async fn takes_several(fixture: &mut Fixture<'_>) -> Result<()> {
    let mut driver = fixture.start(LONG_LEASE, true).await?;
    let keys = [fixture.key(), format!("other{}", fixture.key())];
    let grant =
        driver.ask(json!({"op": "acquire", "process": 0, "keys": keys, "wait_ms": 1000})).await?;
    ensure!(grant.kind == EventType::Ok, "it answered {}", grant.line);
    grant
        .validate_grant(keys.len(), fixture.declared.declares(Capability::Tokens), false)
        .map_err(anyhow::Error::msg)?;
    for key in &keys {
        let answer = driver.acquire(1, key, Duration::ZERO).await?;
        ensure!(answer.is_refusal(BUSY), "for one of them, it told another {}", answer.line);
    }
    let answer = driver.ask(json!({"op": "release", "process": 0, "keys": keys})).await?;
    ensure!(answer.kind == EventType::Ok, "it answered their release with {}", answer.line);
    Ok(())
}

pub(super) async fn counts(fixture: &mut Fixture<'_>) -> Result<()> {
    let (key, mut grants) = (fixture.key(), Vec::new());
    for process in 0..3 {
        let mut driver = fixture.start(LONG_LEASE, true).await?;
        grants.push(driver.take(process, &key).await?);
        driver.free(process, &key).await?;
    }
    for (earlier, later) in grants.iter().zip(&grants[1..]) {
        let rises = later.keyed.tokens() > earlier.keyed.tokens();
        ensure!(rises, "one worker answered {}, and the next {}", earlier.line, later.line);
    }
    Ok(())
}

pub(super) async fn cancels(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    let grant = driver.take(0, &key).await?.id;
    let waiter = driver.begin_acquire(1, &key, LONG_WAIT).await;
    driver.idle(Duration::from_millis(250)).await?;
    for target in [waiter, grant] {
        let answer = driver.ask(json!({"op": "cancel", "target": target})).await?;
        ensure!(answer.kind == EventType::Ok, "it answered the `cancel` with {}", answer.line);
    }
    let answer = driver.answer(waiter, TIMEOUT).await?;
    ensure!(answer.kind != EventType::Ok, "it answered the waiter with {}", answer.line);
    // A cancel that comes after its grant changes nothing.
    driver.free(0, &key).await
}

pub(super) async fn queues(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let mut waiters = Vec::new();
    for process in 1..4 {
        let id = driver.begin_acquire(process, &key, LONG_WAIT).await;
        let is_queued = |driver: &DriverProcess| {
            driver.notes.iter().any(|note| note.id == id && note.f.as_deref() == Some("queued"))
        };
        driver.listen(TIMEOUT, is_queued).await?;
        ensure!(is_queued(&driver), "it sent no `queued` note for a waiter");
        waiters.push(id);
    }
    for (holder, next) in (0..).zip(waiters) {
        driver.free(holder, &key).await?;
        driver.grant(next).await?;
    }
    Ok(())
}
