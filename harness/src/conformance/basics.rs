//! What every driver must do.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lockstorm_protocol::driver::{Capability, UNSUPPORTED};
use lockstorm_protocol::{EventType, NOT_OWNER};
use serde_json::json;
use tokio::time::Instant;

use super::findings::lock_bug;
use super::rivals::{busy, no_grant};
use super::{Fixture, LONG_LEASE};

pub(super) async fn grants(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    for process in [0, 1] {
        driver.take(process, &key).await?;
        driver.free(process, &key).await?;
    }
    Ok(())
}

pub(super) async fn declares_known(fixture: &mut Fixture<'_>) -> Result<()> {
    match fixture.declared.unknown_capabilities() {
        Some(unknown) => bail!(unknown),
        None => Ok(()),
    }
}

pub(super) async fn refuses(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut lock, mut topology) = (fixture.init(LONG_LEASE, true), fixture.init(LONG_LEASE, true));
    (lock.lock, topology.topology) = ("no-such-lock".to_owned(), "no-such-topology".to_owned());
    lock.workload = None;
    for (what, init) in [("lock", lock), ("topology", topology)] {
        let answer = fixture.launch()?.init(init).await?;
        ensure!(
            answer.is_refusal(UNSUPPORTED),
            "to an unknown {what}, it answered {}",
            answer.line
        );
    }
    let answer = fixture.start(LONG_LEASE, true).await?.ask(json!({"op": "no-such-op"})).await?;
    ensure!(answer.is_refusal(UNSUPPORTED), "to an unknown `op`, it answered {}", answer.line);
    Ok(())
}

pub(super) async fn excludes(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let answer = driver.acquire(1, &key, Duration::ZERO).await?;
    busy(&answer, "a second process")?;

    let mut other = fixture.start(LONG_LEASE, true).await?;
    // A wait in seconds or in tries can end up to a second early.
    let rough = [Capability::WaitsInSeconds, Capability::WaitsInTries];
    let is_rough = rough.into_iter().any(|it| fixture.declared.declares(it));
    let (wait, began) = (Duration::from_secs(if is_rough { 3 } else { 1 }), Instant::now());
    let answer = other.acquire(2, &key, wait).await?;
    busy(&answer, "a second worker")?;
    let waited = began.elapsed();
    ensure!(waited > wait / 2, "it was to wait {wait:?}, and gave up after {waited:.0?}");
    Ok(())
}

pub(super) async fn waits(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let waiter = driver.begin_acquire(1, &key, LONG_LEASE / 4).await;
    driver.take(2, &format!("other{key}")).await?;
    driver.early_answer(waiter).map_or(Ok(()), |answer| no_grant(answer, "the waiter"))?;
    driver.free(0, &key).await?;
    driver.grant(waiter).await?;
    driver.free(1, &key).await
}

pub(super) async fn refuses_a_stranger(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let answer = driver.release(1, &key).await?;
    if answer.kind == EventType::Ok
        && driver.acquire(2, &key, Duration::ZERO).await?.kind == EventType::Ok
    {
        return Err(lock_bug(
            "the lock had two holders: a stranger's release freed it for another",
        ));
    }
    let may_be_ok = fixture.declared.declares(Capability::UnconfirmedRelease);
    ensure!(
        answer.is_refusal(NOT_OWNER) || may_be_ok && answer.kind == EventType::Ok,
        "it answered {}; if the library does not say, declare `unconfirmed-release`",
        answer.line
    );
    driver.free(0, &key).await
}

pub(super) async fn exits(fixture: &mut Fixture<'_>) -> Result<()> {
    let mut driver = fixture.start(LONG_LEASE, true).await?;
    driver.take(0, &fixture.key()).await?;
    driver.close_input().await
}
