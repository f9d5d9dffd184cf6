//! What every driver must do.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tokio::time::Instant;

use super::{Bench, LONG_LEASE};
use crate::worker::protocol::{BUSY, Init, NOT_OWNER, UNSUPPORTED};

pub(super) async fn grants(bench: &mut Bench<'_>) -> Result<()> {
    let (mut driver, key) = (bench.start(LONG_LEASE, true).await?, bench.key());
    for process in [0, 1] {
        driver.take(process, &key).await?;
        driver.free(process, &key).await?;
    }
    Ok(())
}

pub(super) async fn declares_known(bench: &mut Bench<'_>) -> Result<()> {
    match bench.declared.unknown_capabilities() {
        Some(unknown) => bail!(unknown),
        None => Ok(()),
    }
}

pub(super) async fn refuses(bench: &mut Bench<'_>) -> Result<()> {
    let init = bench.init(LONG_LEASE, true);
    for (what, init) in [
        ("lock", Init { lock: "no-such-lock".to_owned(), ..init.clone() }),
        ("topology", Init { topology: "no-such-topology".to_owned(), ..init }),
    ] {
        let answer = bench.launch()?.init(init).await?;
        ensure!(
            answer.is_refusal(UNSUPPORTED),
            "to an unknown {what}, it answered {}",
            answer.line
        );
    }
    let answer = bench.start(LONG_LEASE, true).await?.ask(json!({"op": "no-such-op"})).await?;
    ensure!(answer.is_refusal(UNSUPPORTED), "to an unknown `op`, it answered {}", answer.line);
    Ok(())
}

pub(super) async fn excludes(bench: &mut Bench<'_>) -> Result<()> {
    let (mut driver, key) = (bench.start(LONG_LEASE, true).await?, bench.key());
    driver.take(0, &key).await?;
    let answer = driver.acquire(1, &key, Duration::ZERO).await?;
    ensure!(answer.is_refusal(BUSY), "to a second process, it answered {}", answer.line);

    let mut other = bench.start(LONG_LEASE, true).await?;
    let (wait, began) = (Duration::from_secs(1), Instant::now());
    let answer = other.acquire(2, &key, wait).await?;
    ensure!(answer.is_refusal(BUSY), "a second worker answered {}", answer.line);
    let waited = began.elapsed();
    ensure!(waited > wait / 2, "it was to wait {wait:?}, and gave up after {waited:.0?}");
    Ok(())
}

pub(super) async fn waits(bench: &mut Bench<'_>) -> Result<()> {
    let (mut driver, key) = (bench.start(LONG_LEASE, true).await?, bench.key());
    driver.take(0, &key).await?;
    let waiter = driver.begin_acquire(1, &key, LONG_LEASE / 4).await;
    driver.take(2, &format!("other{key}")).await?;
    driver.free(0, &key).await?;
    driver.grant(waiter).await?;
    driver.free(1, &key).await
}

pub(super) async fn disowns(bench: &mut Bench<'_>) -> Result<()> {
    let (mut driver, key) = (bench.start(LONG_LEASE, true).await?, bench.key());
    driver.take(0, &key).await?;
    let answer = driver.release(1, &key).await?;
    ensure!(answer.is_refusal(NOT_OWNER), "it answered {}", answer.line);
    driver.free(0, &key).await
}

pub(super) async fn exits(bench: &mut Bench<'_>) -> Result<()> {
    let mut driver = bench.start(LONG_LEASE, true).await?;
    driver.take(0, &bench.key()).await?;
    driver.hang_up().await
}
