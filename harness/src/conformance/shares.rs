//! What a driver must do for a lock that several clients can hold at once.

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstorm_protocol::driver::{Call, Operation};
use lockstorm_protocol::{EventType, Mode, Share};
use serde_json::json;

use super::driver_process::DriverProcess;
use super::rivals::busy;
use super::{Fixture, LONG_LEASE};

const READ: Share = Share { mode: Some(Mode::Read), permits: None };

pub(super) async fn admits_readers(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    let write = std::mem::replace(&mut driver.share, READ);
    for reader in [0, 1] {
        let id = driver.begin_acquire(reader, &key, Duration::from_secs(1)).await;
        driver.grant(id).await?;
    }
    driver.share = write;
    for reader in [0, 1] {
        busy(&driver.acquire(2, &key, Duration::ZERO).await?, "a writer beside a reader")?;
        driver.free(reader, &key).await?;
    }
    driver.take(2, &key).await?;
    driver.share = READ;
    busy(&driver.acquire(0, &key, Duration::ZERO).await?, "a reader beside a writer")
}

pub(super) async fn downgrades(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let answer = driver.ask(json!({"op": "downgrade", "process": 0, "key": key})).await?;
    ensure!(answer.kind == EventType::Ok, "it answered {}", answer.line);
    busy(&driver.acquire(1, &key, Duration::ZERO).await?, "a writer after the downgrade")?;
    let write = std::mem::replace(&mut driver.share, READ);
    driver.take(1, &key).await?;
    for reader in [0, 1] {
        driver.free(reader, &key).await?;
    }
    driver.share = write;
    driver.take(2, &key).await.map(drop)
}

pub(super) async fn counts_permits(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    let size = u64::from(driver.share.permits.replace(1).unwrap_or_default());
    for holder in 0..size {
        expect_available(&mut driver, &key, size - holder).await?;
        driver.take(holder, &key).await?;
    }
    busy(&driver.acquire(size, &key, Duration::ZERO).await?, "one client too many")?;
    driver.free(0, &key).await?;
    expect_available(&mut driver, &key, 1).await
}

async fn expect_available(driver: &mut DriverProcess, key: &str, free: u64) -> Result<()> {
    let answer = driver.ask(json!(Operation::Call(Call::new("available", key, ())))).await?;
    ensure!(answer.value == free, "with {free} free, it answered `available` with {}", answer.line);
    Ok(())
}
