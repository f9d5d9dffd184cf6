//! Leases and deadlines. A driver that overstates one would be blamed for two holders.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lockstorm_protocol::driver::Capability;
use lockstorm_protocol::history::Leftover;
use lockstorm_protocol::{BUSY, EventType};
use serde_json::json;
use tokio::time::Instant;

use super::driver_process::DriverProcess;
use super::{Fixture, LONG_LEASE};
use crate::poll::eventually;

/// It is in whole seconds, since some libraries can count nothing finer.
const SHORT_LEASE: Duration = Duration::from_secs(3);
/// This allows for rounding, and for the drift between two clocks.
const TOLERANCE: Duration = Duration::from_millis(20);

/// When the key ends at the latest, or `None` if it has no lease.
async fn expiry(fixture: &Fixture<'_>, key: &str) -> Result<Option<Instant>> {
    let millis = fixture.db.lease_of(key).await.context("the lock is held, but its key is gone")?;
    let left = u64::try_from(millis).ok().map(Duration::from_millis);
    Ok(left.map(|left| Instant::now() + left + TOLERANCE))
}

pub(super) async fn stores(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, false).await?, fixture.key());
    let asked = Instant::now();
    driver.take(0, &key).await?;
    fixture.db.learn_naming(&key, &fixture.declared.permanent_keys, Vec::new()).await?;
    ensure!(
        fixture.db.knows_the_keys(),
        "no key in database 0 of `nodes` has the lock's name in it"
    );
    let expiry = expiry(fixture, &key).await?.context("its key never expires")?;
    let lease = expiry - asked;
    // One that tells its deadline may keep a shorter lease, and any may keep a second more.
    let is_short = lease < LONG_LEASE && !fixture.declared.declares(Capability::Deadline);
    let is_long = expiry > Instant::now() + LONG_LEASE + Duration::from_secs(1);
    ensure!(!is_short && !is_long, "`lease_ms` was {LONG_LEASE:?}, and its key lasts {lease:.1?}");
    Ok(())
}

pub(super) async fn leaves_nothing(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, keys) = (fixture.start(SHORT_LEASE, true).await?, [fixture.key()]);
    driver.take(0, &keys[0]).await?;
    driver.acquire(1, &keys[0], Duration::from_millis(100)).await?;
    driver.free(0, &keys[0]).await?;
    eventually(SHORT_LEASE * 2, || async {
        let left = fixture.db.residue(&keys, &fixture.declared.permanent_keys).await?;
        let Some(Leftover { what, .. }) = left.first().map(|it| &it.leftover) else {
            return Ok(());
        };
        bail!("Redis still has {what}; list what is meant to stay in the answer to `init`")
    })
    .await
}

async fn comes_free(driver: &mut DriverProcess, key: &str, cause: &str) -> Result<()> {
    let deadline = Instant::now() + SHORT_LEASE * 3;
    loop {
        let answer = driver.acquire(1, key, Duration::ZERO).await?;
        if answer.kind == EventType::Ok {
            return Ok(());
        }
        ensure!(
            Instant::now() < deadline,
            "three leases after {cause}, it answered {}",
            answer.line
        );
    }
}

pub(super) async fn expires(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(SHORT_LEASE, false).await?, fixture.key());
    driver.take(0, &key).await?;
    comes_free(&mut driver, &key, "a grant under `\"renew\":false`").await?;
    // A late release may fail or succeed, but it must be answered.
    driver.release(0, &key).await.map(drop)
}

pub(super) async fn retires(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(SHORT_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let answer = driver.ask(json!({"op": "retire", "process": 0})).await?;
    ensure!(answer.kind == EventType::Ok, "it answered {}", answer.line);
    comes_free(&mut driver, &key, "its holder was retired").await
}

pub(super) async fn renews(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(SHORT_LEASE, true).await?, fixture.key());
    let asked = Instant::now();
    let grant = driver.take(0, &key).await?.id;
    driver.idle(SHORT_LEASE * 5 / 4).await?;
    let answer = driver.acquire(1, &key, Duration::ZERO).await?;
    ensure!(answer.is_refusal(BUSY), "a lease after the grant, it told another {}", answer.line);
    if fixture.declared.declares(Capability::Deadline) {
        let renewals =
            driver.notes.iter().filter(|it| it.id == grant && it.f.as_deref() == Some("renew"));
        let latest = renewals.max_by_key(|note| note.valid_ms);
        let latest = latest.context("it sent no `renew` note that cites the acquire")?;
        let valid = Duration::from_millis(latest.valid_ms.unwrap_or(0));
        ensure!(
            valid > SHORT_LEASE,
            "`valid_ms` counts from the acquire, so it should be over the lease, yet it reply {}",
            latest.line
        );
        outlasts(fixture, &key, asked, valid, &latest.line).await?;
    }
    driver.free(0, &key).await
}

pub(super) async fn deadline_is_early(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, false).await?, fixture.key());
    let asked = Instant::now();
    let grant = driver.take(0, &key).await?;
    let valid = Duration::from_millis(grant.valid_ms.unwrap_or(0));
    ensure!(
        valid > LONG_LEASE / 2,
        "`lease_ms` was {LONG_LEASE:?}, and it answered {}",
        grant.line
    );
    outlasts(fixture, &key, asked, valid, &grant.line).await
}

async fn outlasts(
    fixture: &Fixture<'_>,
    key: &str,
    asked: Instant,
    valid: Duration,
    line: &str,
) -> Result<()> {
    let lasts = expiry(fixture, key).await?.map_or(Duration::MAX, |expiry| expiry - asked);
    ensure!(
        valid <= lasts,
        "it reply {line}, but its key ends {} ms after the request",
        lasts.as_millis()
    );
    Ok(())
}
