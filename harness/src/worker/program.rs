//! The command that starts a worker.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use lockstorm_protocol::driver::Introduction;
use tokio::process::Command;

use super::prerequisites;
use crate::outcome::Failure;
use crate::process::{Executable, Owner};
use crate::setup::{Driver, ReadyDriver};
use crate::{relay, secrets};

const SHELL_WORDS: [&str; 8] = ["&&", "||", "|", ";", "&", ">", "<", "2>"];
const LOCKSTORM: &str = "{lockstorm}";

#[derive(Clone)]
pub struct Program {
    /// There is at least one.
    words: Vec<OsString>,
    lockstorm: Executable,
    owner: Owner,
    is_relayed: Arc<AtomicBool>,
}

impl Program {
    /// Installs a ready driver, if this is its first use.
    pub async fn prepare(
        driver: Option<&Driver>,
        lockstorm: &Executable,
        owner: Owner,
    ) -> Result<Self, Failure> {
        let words = match driver.map(|driver| (driver, ReadyDriver::named(&driver.name))) {
            None => vec![LOCKSTORM.into(), "worker".into()],
            Some((driver, Some(ready))) => prerequisites::command(ready, &driver.options).await?,
            Some((driver, None)) => {
                let words = split(driver.command_with_secrets()).map_err(Failure::BadInput)?;
                which::which(&words[0]).map_err(|_| {
                    anyhow!(
                        "cannot start the driver: {:?} is no executable file. Give a command, such as \
                         \"python3 driver.py\" or ./driver, or one of {}",
secrets::hide(&words[0]),
ReadyDriver::names(&words[0])
                    )
                })?;
                words.into_iter().map(OsString::from).collect()
            }
        };
        let program =
            Self { words, lockstorm: lockstorm.clone(), owner, is_relayed: Arc::default() };
        program.command().map(|_| program).map_err(Failure::BadInput)
    }

    /// From now on, a driver that needs the relay starts behind it.
    pub fn adapt_to(&self, driver: &Introduction) {
        self.is_relayed.fetch_or(relay::is_needed_for(driver), Ordering::Relaxed);
    }

    pub(super) fn is_relayed(&self) -> bool {
        self.is_relayed.load(Ordering::Relaxed)
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = match &self.words[0] {
            first if first == LOCKSTORM => self.lockstorm.command()?,
            first if self.is_relayed() => {
                let mut relay = self.lockstorm.command()?;
                relay.args(["relay", "--"]).arg(first);
                relay
            }
            first => Command::new(first),
        };
        command.args(&self.words[1..]).env(Owner::VARIABLE, self.owner.to_string());
        Ok(command)
    }
}

/// Splits a command as a shell would. It is never given to one.
fn split(command: &str) -> Result<Vec<String>> {
    if command.contains('/') && Path::new(command).is_file() {
        return Ok(vec![command.to_owned()]);
    }
    let words = shlex::split(command).context("--driver has an unclosed quote")?;
    let first = words.first().context("--driver is empty; give a name or a command")?;
    let sets_a_variable = first.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
    ensure!(
        !sets_a_variable && !words.iter().any(|word| SHELL_WORDS.contains(&word.as_str())),
        "--driver is not run by a shell; write --driver \"sh -c '...'\""
    );
    Ok(words)
}
