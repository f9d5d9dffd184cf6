//! The command that starts a worker, and the `init` that it is sent.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tokio::process::Command;

use super::Ready;
use super::protocol::{self, Init};
use crate::cluster::{Cluster, MASTER_NAME};
use crate::outcome::Failure;
use crate::owner::Owner;
use crate::scenario::{Driver, Name, Scenario, Topology};
use crate::supervisor::this_program;

const SHELL_WORDS: [&str; 8] = ["&&", "||", "|", ";", "&", ">", "<", "2>"];

#[derive(Clone)]
pub enum Program {
    /// `lockstorm worker`, with these arguments.
    Own(&'static [&'static str]),
    Other(OsString, Vec<OsString>),
}

impl Program {
    /// Installs a ready driver, if this is its first use.
    pub async fn prepare(driver: Option<&Driver>) -> Result<Self, Failure> {
        let Some(driver) = driver else { return Ok(Self::Own(&[])) };
        if let Some(ready) = Ready::named(&driver.name) {
            return Ok(ready.install(&driver.options).await?);
        }
        let mut words = words(&driver.name).map_err(Failure::BadInput)?.into_iter();
        let program = words.next().unwrap_or_default();
        which::which(&program).map_err(|_| {
            anyhow!(
                "cannot start the driver: {program:?} is no executable file. Give a command, such as \
                 \"python3 driver.py\" or ./driver, or one of {}",
                Ready::names()
            )
        })?;
        Ok(Self::Other(program.into(), words.map(OsString::from).collect()))
    }

    pub fn command(&self) -> Command {
        let (mut command, arguments): (_, Vec<OsString>) = match self {
            Self::Own(arguments) => {
                (this_program("worker"), arguments.iter().map(Into::into).collect())
            }
            Self::Other(program, arguments) => (Command::new(program), arguments.clone()),
        };
        command.args(arguments).env(Owner::VARIABLE, Owner::this_process().to_string());
        command
    }
}

/// Split as a shell would, but never given to one.
fn words(command: &str) -> Result<Vec<String>> {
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

impl Init {
    pub fn new(scenario: &Scenario, cluster: &Cluster) -> Self {
        let Scenario { lock, topology, knobs, driver, .. } = scenario;
        let options = driver.iter().flat_map(|driver| driver.options.clone());
        let replica_acks = (knobs.replica_acks > 0)
            .then(|| ("replica_acks".to_owned(), knobs.replica_acks.into()));
        Self {
            workload: scenario.workload,
            version: protocol::VERSION,
            lock: Name(lock).to_string(),
            topology: Name(topology).to_string(),
            nodes: cluster.entry_points(),
            master_name: (*topology == Topology::Sentinel).then(|| MASTER_NAME.to_owned()),
            lease_ms: knobs.lease.as_millis() as u64,
            renew: !knobs.fixed_lease,
            options: options
                .map(|(key, text)| (key, Value::from(text)))
                .chain(replica_acks)
                .collect(),
        }
    }
}
