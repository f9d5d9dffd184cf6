//! Guards an SQL row with a fencing token: `cargo run --example fenced_row -- redis://localhost`
//!
//! Refusing writes below the highest token is not enough. Two holders could both read and then
//! write in token order, losing an update, and after a failover two could have the same token. So
//! the *read* registers the token, a new reader needs a strictly higher one, and a write needs
//! exactly the registered one.

use std::error::Error;
use std::time::Duration;

use lockstorm_locks::{Client, Guard};
use rusqlite::{Connection, OptionalExtension};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Proof that the row admitted this token. Of two holders with one token, only the first gets it.
struct Admission {
    token: i64,
    balance: i64,
}

fn read(database: &Connection, guard: &Guard) -> Result<Option<Admission>> {
    let token = i64::try_from(guard.token().ok_or("the lock is not fenced")?)?;
    let sql = "UPDATE account SET token = ?1 WHERE id = 1 AND token < ?1 RETURNING balance";
    let balance = database.query_row(sql, [token], |row| row.get(0)).optional()?;
    Ok(balance.map(|balance| Admission { token, balance }))
}

/// Returns false if a later holder has read the row since.
fn deposit(database: &Connection, admission: Admission, amount: i64) -> Result<bool> {
    let sql = "UPDATE account SET balance = ?1 WHERE id = 1 AND token = ?2";
    Ok(database.execute(sql, [admission.balance + amount, admission.token])? == 1)
}

/// Returns whether the late and the prompt deposit were accepted, and the balance.
async fn race(url: &str) -> Result<(bool, bool, i64)> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(
        "CREATE TABLE account (id INTEGER PRIMARY KEY, balance INTEGER, token INTEGER);
         INSERT INTO account VALUES (1, 100, 0);",
    )?;
    let client = Client::connect(url).await?;
    let lock = client.lock("example:account:1").fenced();

    // This holder reads, then stalls until its lease is over and another has read too.
    let slow = lock.clone().fixed_lease(Duration::from_secs(1)).acquire().await?;
    let stale = read(&database, &slow)?.ok_or("refused")?;
    let prompt = lock.acquire().await?;
    let fresh = read(&database, &prompt)?.ok_or("refused")?;

    let accepted = (deposit(&database, stale, 10)?, deposit(&database, fresh, 25)?);
    prompt.release().await?;
    let balance = database.query_row("SELECT balance FROM account", [], |row| row.get(0))?;
    Ok((accepted.0, accepted.1, balance))
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).ok_or("give a Redis URL, such as redis://localhost")?;
    let (late, prompt, balance) = race(&url).await?;
    println!(
        "late deposit accepted: {late}; prompt deposit accepted: {prompt}; balance: {balance}"
    );
    Ok(())
}

#[tokio::test]
async fn the_row_refuses_the_holder_that_overran() {
    let server = lockstorm_testbed::Server::start();
    assert_eq!(race(&server.url()).await.unwrap(), (false, true, 125));
}
