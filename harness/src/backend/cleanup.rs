//! Removes what survives a killed harness: containers, networks, Toxiproxy's proxies, and the
//! children of drivers.

use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use tokio::process::Child;

use super::{BackendChoice, Engine, ToxiproxyOption, orphans};
use crate::net::Toxiproxy;
use crate::process::{Executable, Owner};

pub struct Cleanup {
    /// It marks what this command or test creates.
    pub owner: Owner,
    engine: Result<Engine>,
    pub toxiproxy: Option<Toxiproxy>,
}

/// A process that outlives a killed harness, to remove what that created.
pub struct Janitor(Option<Child>);

impl Cleanup {
    pub async fn connect(backend: BackendChoice, toxiproxy: &ToxiproxyOption) -> Result<Self> {
        let owner = Owner::next();
        let toxiproxy = match toxiproxy.address {
            Some(address) => Some(Toxiproxy::connect(address, owner).await?),
            None => None,
        };
        let engine = match backend {
            BackendChoice::Local => Err(anyhow!("the backend is local")),
            _ => Engine::connect(owner).await,
        };
        Ok(Self { owner, engine, toxiproxy })
    }

    pub fn engine(&self) -> Result<&Engine> {
        self.engine.as_ref().map_err(|cause| anyhow!("{cause:#}"))
    }

    /// Names what belongs to the owners that `chosen` accepts.
    pub async fn list(&self, chosen: impl Fn(&Owner) -> bool) -> Result<Vec<String>> {
        let mut titles = orphans::list(&chosen);
        if let Ok(engine) = &self.engine {
            titles.extend(engine.list(&chosen).await?.into_iter().map(|object| object.title));
        }
        if let Some(toxiproxy) = &self.toxiproxy {
            titles
                .extend(toxiproxy.list(&chosen).await?.iter().map(|name| format!("proxy {name}")));
        }
        Ok(titles)
    }

    /// It goes on to the next service even if one fails.
    pub async fn remove(&self, chosen: impl Fn(&Owner) -> bool) -> Result<()> {
        let mut result = orphans::remove(&chosen).await;
        if let Ok(engine) = &self.engine {
            result = result.and(engine.remove(&chosen).await);
        }
        if let Some(toxiproxy) = &self.toxiproxy {
            result = result.and(toxiproxy.remove(&chosen).await);
        }
        result
    }

    pub async fn remove_own(&self) -> Result<()> {
        let removed = self.remove(|owner| *owner == self.owner).await;
        removed.context("something is left behind; run `lockstorm clean`")
    }

    /// Without the `lockstorm` command there is no janitor, and `lockstorm clean` has to do its job.
    pub fn start_janitor(
        &self,
        lockstorm: &Executable,
        toxiproxy: &ToxiproxyOption,
    ) -> Result<Janitor> {
        if !lockstorm.exists() {
            return Ok(Janitor(None));
        }
        let mut command = lockstorm.command()?;
        command.args(["clean", "--after", &self.owner.to_string()]).args(toxiproxy.flags());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Janitor(Some(command.spawn().context("cannot start the process that cleans up")?)))
    }
}

impl Janitor {
    pub async fn dismiss(self) {
        if let Some(mut child) = self.0 {
            _ = child.kill().await;
        }
    }
}
