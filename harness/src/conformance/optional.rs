//! What a driver must do for each capability that it declares.

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstorm_protocol::driver::Capability;
use lockstorm_protocol::{EventType, NOT_OWNER};
use serde_json::json;

use super::driver_process::{DriverProcess, TIMEOUT};
use super::findings::lock_bug;
use super::rivals::{busy, no_grant};
use super::{Fixture, LONG_LEASE};

const LONG_WAIT: Duration = Duration::from_secs(30);

pub(super) async fn reenters(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    let outer = driver.take(0, &key).await?;
    // A refusal here is no bug of the lock: the driver has declared what it lacks.
    let again = driver.begin_acquire(0, &key, Duration::from_secs(1)).await;
    let inner = driver.grant(again).await?;
    if inner.keyed.tokens() < outer.keyed.tokens() {
        return Err(lock_bug(format!(
            "the lock's token fell: {} follows {}",
            inner.line, outer.line
        )));
    }
    driver.free(0, &key).await?;
    let answer = driver.acquire(1, &key, Duration::ZERO).await?;
    busy(&answer, "a second process after one of two releases")?;
    driver.free(0, &key).await?;
    driver.take(1, &key).await.map(drop)
}

/// No release fails here, so there is no handle to release again.
pub(super) async fn releases_again(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    let answer = driver.ask(json!({"op": "release-again", "process": 0, "key": key})).await?;
    ensure!(answer.is_refusal(NOT_OWNER), "it answered a stranger with {}", answer.line);
    Ok(())
}

pub(super) async fn keeps_a_stale_handle(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    // The handle that is set aside here still has the lock, so its release has to free it.
    for op in ["set-aside", "release-stale"] {
        let answer = driver.ask(json!({"op": op, "process": 0, "key": key})).await?;
        ensure!(answer.kind == EventType::Ok, "it answered `{op}` with {}", answer.line);
    }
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
        busy(&answer, "a process that asked for one of them")?;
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
        if later.keyed.tokens() <= earlier.keyed.tokens() {
            return Err(lock_bug(format!(
                "the lock's token did not rise: one worker got {}, and the next {}",
                earlier.line, later.line
            )));
        }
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
    no_grant(&answer, "the waiter")?;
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
        driver.listen(TIMEOUT, |it| is_queued(it) || it.early_answer(id).is_some()).await?;
        driver.early_answer(id).map_or(Ok(()), |answer| no_grant(answer, "a waiter"))?;
        ensure!(is_queued(&driver), "it sent no `queued` note for a waiter");
        waiters.push(id);
    }
    for (holder, &next) in (0..).zip(&waiters) {
        driver.free(holder, &key).await?;
        let is_granted = |driver: &DriverProcess, id| {
            driver.early_answer(id).is_some_and(|answer| answer.kind == EventType::Ok)
        };
        driver.listen(TIMEOUT, |it| waiters.iter().any(|&id| is_granted(it, id))).await?;
        if waiters.iter().any(|&id| id != next && is_granted(&driver, id)) {
            return Err(lock_bug("the lock served a waiter before one that had queued earlier"));
        }
        driver.grant(next).await?;
    }
    Ok(())
}
