//! What a run creates that its death would not take with it: things in Docker and Toxiproxy, and
//! the children of drivers.

use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use tokio::process::Child;

use super::{Engine, strays};
use crate::cli::{BackendChoice, ToxiproxyArgument};
use crate::network::Toxiproxy;
use crate::owner::Owner;
use crate::supervisor::this_program;

pub struct Outside {
    pub engine: Result<Engine>,
    pub toxiproxy: Option<Toxiproxy>,
}

/// A process that outlives a killed harness, to remove what that created.
pub struct Janitor(Option<Child>);

impl Outside {
    pub async fn connect(backend: BackendChoice, toxiproxy: &ToxiproxyArgument) -> Result<Self> {
        let toxiproxy = match toxiproxy.address {
            Some(address) => Some(Toxiproxy::connect(address).await?),
            None => None,
        };
        let engine = match backend {
            BackendChoice::Local => Err(anyhow!("the backend is local")),
            _ => Engine::connect().await,
        };
        Ok(Self { engine, toxiproxy })
    }

    /// The engine, if its networks can be used from here.
    pub async fn usable_engine(&self) -> Result<Engine> {
        let engine = self.engine.as_ref().map_err(|cause| anyhow!("{cause:#}"))?;
        engine.try_a_network().await?;
        Ok(engine.clone())
    }

    /// What those owners that `chosen` accepts have here.
    pub async fn list(&self, chosen: impl Fn(&Owner) -> bool) -> Result<Vec<String>> {
        let mut titles = strays::list(&chosen);
        if let Ok(engine) = &self.engine {
            titles.extend(engine.list(&chosen).await?.into_iter().map(|object| object.title));
        }
        if let Some(toxiproxy) = &self.toxiproxy {
            titles
                .extend(toxiproxy.list(&chosen).await?.iter().map(|name| format!("proxy {name}")));
        }
        Ok(titles)
    }

    /// A failure in one service does not spare the other.
    pub async fn remove(&self, chosen: impl Fn(&Owner) -> bool) -> Result<()> {
        let mut result = strays::remove(&chosen).await;
        if let Ok(engine) = &self.engine {
            result = result.and(engine.remove(&chosen).await);
        }
        if let Some(toxiproxy) = &self.toxiproxy {
            result = result.and(toxiproxy.remove(&chosen).await);
        }
        result
    }

    pub async fn remove_own(&self) -> Result<()> {
        let removed = self.remove(|owner| *owner == Owner::this_process()).await;
        removed.context("something is left behind; run `lockstorm clean`")
    }

    pub fn hire_janitor(&self, toxiproxy: &ToxiproxyArgument, has_driver: bool) -> Result<Janitor> {
        if self.engine.is_err() && self.toxiproxy.is_none() && !has_driver {
            return Ok(Janitor(None));
        }
        let mut command = this_program("clean");
        command.arg("--after").arg(Owner::this_process().to_string()).args(toxiproxy.flags());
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
