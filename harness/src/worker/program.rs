//! The command that starts a worker.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

use super::install;
use crate::outcome::Failure;
use crate::process::{Executable, Owner};
use crate::secrets;
use crate::setup::{Driver, ReadyDriver};

const SHELL_WORDS: [&str; 8] = ["&&", "||", "|", ";", "&", ">", "<", "2>"];
const LOCKSTORM: &str = "{lockstorm}";

#[derive(Clone)]
pub struct Program {
    /// There is at least one.
    words: Vec<OsString>,
    lockstorm: Executable,
    owner: Owner,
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
            Some((driver, Some(ready))) => installed(ready, driver).await?,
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
        let program = Self { words, lockstorm: lockstorm.clone(), owner };
        program.command().map(|_| program).map_err(Failure::BadInput)
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = match &self.words[0] {
            first if first == LOCKSTORM => self.lockstorm.command()?,
            first => Command::new(first),
        };
        command.args(&self.words[1..]).env(Owner::VARIABLE, self.owner.to_string());
        Ok(command)
    }
}

/// Returns the manifest's command, with its placeholders filled in.
async fn installed(ready: &ReadyDriver, driver: &Driver) -> Result<Vec<OsString>> {
    let mut words = Vec::new();
    for word in &ready.command {
        words.push(match word.strip_prefix("{dir}") {
            Some(rest) => install::files(&ready.files())?.join(rest.trim_start_matches('/')).into(),
            None if word == "{python}" => {
                install::python(&ready.requirements(&driver.options)).await?.into()
            }
            None => word.into(),
        });
    }
    Ok(words)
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
