//! Leases and deadlines. A driver that overstates one would be blamed for two holders.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lockstorm_protocol::driver::Capability;
use lockstorm_protocol::history::Leftover;
use lockstorm_protocol::{EventType, NOT_OWNER};
use serde_json::json;
use tokio::time::Instant;

use super::driver_process::{DriverProcess, Reply};
use super::findings::{lock_bug, skip};
use super::rivals::{busy, no_grant};
use super::{Fixture, LONG_LEASE};
use crate::poll::eventually;

/// It is in whole seconds, since some libraries can count nothing finer.
const SHORT_LEASE: Duration = Duration::from_secs(3);
/// This allows for rounding, and for the drift between two clocks.
const TOLERANCE: Duration = Duration::from_millis(20);
const NO_KEY: &str = "no key in database 0 of `nodes` has the lock's name in it";
const NO_EXPIRY: &str = "the lock has no key that expires";

/// When the key ends at the latest, or else why that cannot be known.
async fn expiry(fixture: &Fixture<'_>, key: &str) -> Result<Result<Instant, &'static str>> {
    if !fixture.db.knows_the_keys() {
        return Ok(Err(NO_KEY));
    }
    if !fixture.scenario.workload.has_lock_keys() {
        return Ok(Err(NO_EXPIRY));
    }
    let millis = fixture.db.lease_of(key).await;
    let millis = millis.ok_or_else(|| lock_bug("the lock is held, but its key is gone"))?;
    let left = u64::try_from(millis).map(Duration::from_millis).map_err(|_| NO_EXPIRY);
    Ok(left.map(|left| Instant::now() + left + TOLERANCE))
}

pub(super) async fn stores(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, false).await?, fixture.key());
    let asked = Instant::now();
    driver.take(0, &key).await?;
    fixture.db.learn_naming(&key, &fixture.declared.permanent_keys, Vec::new()).await?;
    let expiry = expiry(fixture, &key).await?.map_err(skip)?;
    let lease = expiry - asked;
    // One that tells its deadline may keep a shorter lease, and any may keep a second more.
    let is_short = lease < LONG_LEASE && !fixture.declared.declares(Capability::Deadline);
    let is_long = expiry > Instant::now() + LONG_LEASE + Duration::from_secs(1);
    ensure!(!is_short && !is_long, "`lease_ms` was {LONG_LEASE:?}, and its key lasts {lease:.1?}");
    Ok(())
}

pub(super) async fn leaves_nothing(fixture: &mut Fixture<'_>) -> Result<()> {
    if !fixture.db.knows_the_keys() {
        return Err(skip(NO_KEY));
    }
    let (mut driver, keys) = (fixture.start(SHORT_LEASE, true).await?, [fixture.key()]);
    driver.take(0, &keys[0]).await?;
    no_grant(&driver.acquire(1, &keys[0], Duration::from_millis(100)).await?, "a second process")?;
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

/// Returns the last refusal, if the lock is still taken after three leases.
async fn stays_taken(driver: &mut DriverProcess, key: &str) -> Result<Option<Reply>> {
    let deadline = Instant::now() + SHORT_LEASE * 3;
    loop {
        let answer = driver.acquire(1, key, Duration::ZERO).await?;
        if answer.kind == EventType::Ok {
            return Ok(None);
        }
        if Instant::now() >= deadline {
            busy(&answer, "a second process after three leases")?;
            return Ok(Some(answer));
        }
    }
}

/// Whether the lock's key would expire if it were left alone. Otherwise, says why not.
async fn has_a_lease(fixture: &Fixture<'_>, key: &str) -> Result<(), &'static str> {
    match fixture.db.lease_of(key).await {
        _ if !fixture.db.knows_the_keys() => Err(NO_KEY),
        Some(-1) => Err(NO_EXPIRY),
        _ => Ok(()),
    }
}

pub(super) async fn expires(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(SHORT_LEASE, false).await?, fixture.key());
    driver.take(0, &key).await?;
    let Some(refusal) = stays_taken(&mut driver, &key).await? else {
        // A late release may fail or succeed, but it must be answered.
        return driver.release(0, &key).await.map(drop);
    };
    let leased = has_a_lease(fixture, &key).await;
    leased.map_err(|reason| skip(format!("it stays held, and {reason}")))?;
    ensure!(
        !outlasts_its_lease(fixture, &key).await,
        "`lease_ms` was {SHORT_LEASE:?}, and three leases later its key still has over one left"
    );
    ensure!(
        fixture.declared.declares(Capability::Renew),
        "three leases after the grant, it answered {}; if the lock always renews, declare `renew`",
        refusal.line
    );
    Err(skip("the lock always renews, even under `\"renew\":false`"))
}

/// A key that is renewed never has much more than one lease left.
async fn outlasts_its_lease(fixture: &Fixture<'_>, key: &str) -> bool {
    let longest = SHORT_LEASE + Duration::from_secs(1);
    fixture.db.lease_of(key).await.is_some_and(|left| left > longest.as_millis() as i64)
}

pub(super) async fn retires(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(SHORT_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let answer = driver.ask(json!({"op": "retire", "process": 0})).await?;
    ensure!(answer.kind == EventType::Ok, "it answered {}", answer.line);
    let Some(refusal) = stays_taken(&mut driver, &key).await? else { return Ok(()) };
    let leased = has_a_lease(fixture, &key).await;
    leased.map_err(|reason| skip(format!("it stays held, and {reason}")))?;
    bail!("three leases after its holder was retired, it answered {}", refusal.line)
}

pub(super) async fn extends(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(LONG_LEASE, true).await?, fixture.key());
    driver.take(0, &key).await?;
    let lease_ms = LONG_LEASE.as_millis() as u64;
    let extend =
        |process| json!({"op": "extend", "process": process, "key": key, "lease_ms": lease_ms});
    let answer = driver.ask(extend(0)).await?;
    ensure!(answer.kind == EventType::Ok, "it answered its holder with {}", answer.line);
    let has_deadline = fixture.declared.declares(Capability::Deadline);
    ensure!(
        answer.valid_ms.is_some() || !has_deadline,
        "it declared `deadline`, so {} needs `valid_ms`",
        answer.line
    );
    let answer = driver.ask(extend(1)).await?;
    ensure!(answer.is_refusal(NOT_OWNER), "it answered a stranger with {}", answer.line);
    Ok(())
}

pub(super) async fn renews(fixture: &mut Fixture<'_>) -> Result<()> {
    let (mut driver, key) = (fixture.start(SHORT_LEASE, true).await?, fixture.key());
    let asked = Instant::now();
    let grant = driver.take(0, &key).await?.id;
    driver.idle(SHORT_LEASE * 5 / 4).await?;
    let answer = driver.acquire(1, &key, Duration::ZERO).await?;
    // With no sign of a renewal, the likely cause is that the driver declares what it lacks.
    let has_renewed = driver.notes.iter().any(|note| note.f.as_deref() == Some("renew"));
    ensure!(
        answer.kind != EventType::Ok || has_renewed || fixture.bugs > 0,
        "a lease after the grant, it told another {}; declare `renew` only if the lock renews",
        answer.line
    );
    busy(&answer, "a second process a lease after the grant")?;
    if fixture.declared.declares(Capability::Deadline) {
        let renewals =
            driver.notes.iter().filter(|it| it.id == grant && it.f.as_deref() == Some("renew"));
        let latest = renewals.max_by_key(|note| note.valid_ms);
        let latest = latest.context("it sent no `renew` note that cites the acquire")?;
        let valid = Duration::from_millis(latest.valid_ms.unwrap_or(0));
        ensure!(
            valid > SHORT_LEASE,
            "`valid_ms` counts from the acquire, so it should be over the lease, yet it sent {}",
            latest.line
        );
        if let Ok(expiry) = expiry(fixture, &key).await? {
            outlasts(expiry - asked, valid, &latest.line)?;
        }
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
    outlasts(expiry(fixture, &key).await?.map_err(skip)? - asked, valid, &grant.line)
}

fn outlasts(lasts: Duration, valid: Duration, line: &str) -> Result<()> {
    let millis = lasts.as_millis();
    ensure!(valid <= lasts, "it sent {line}, but its key ends {millis} ms after the request");
    Ok(())
}
