//! Where Redis runs: the choice of backend and server, made once for all of a command's runs.

pub mod binary;
mod cleanup;
mod docker;
mod hosts;
mod local;
mod options;
mod orphans;

use std::path::Path;

use anyhow::{Context, Error, Result, bail};
pub use cleanup::Cleanup;
use docker::{Containers, Engine, Image};
pub use hosts::{Hosts, NodeSpec, Placement};
use local::Processes;
use lockstorm_servers::binary::Binary;
pub use options::{BackendChoice, BackendOptions, ServerOption, ToxiproxyOption};

use crate::net::Toxiproxy;
use crate::outcome::Failure;
use crate::process::Supervisor;
use crate::store::Environment;
use crate::terminal;

/// It is pulled if this machine has no server of its own.
const DEFAULT_IMAGE: &str = "redis:8";

pub struct Docker {
    pub engine: Engine,
    pub image: Image,
}

enum Servers {
    Local(Binary),
    Docker(Docker),
}

pub struct Backend {
    servers: Servers,
    /// Why `auto` did not choose Docker.
    objection: Option<Error>,
    named_image: Option<String>,
    pub toxiproxy: Option<Toxiproxy>,
}

impl Backend {
    /// `out` is where the runs will have their folders.
    pub async fn choose(
        options: &BackendOptions,
        cleanup: &Cleanup,
        out: &Path,
    ) -> Result<Self, Failure> {
        let (servers, objection) = match &options.image {
            Some(name) => {
                let engine = cleanup.engine().context("--image needs Docker")?;
                let docker =
                    async { Docker::probed(engine, Image::named(engine, name).await?, out).await };
                let docker = docker.await.with_context(|| format!("cannot use --image {name}"))?;
                (Servers::Docker(docker), None)
            }
            None => {
                let found = binary::find(options.redis_bin.path.as_deref()).await?;
                Servers::choose(options.backend, found, cleanup, out).await?
            }
        };
        let (named_image, toxiproxy) = (options.image.clone(), cleanup.toxiproxy.clone());
        Ok(Self { servers, objection, named_image, toxiproxy })
    }

    pub fn describe(&self) -> String {
        match (&self.servers, &self.objection) {
            (Servers::Docker(Docker { engine, image: Image { name, version, .. } }), _) => {
                format!(
                    "{version} in containers of {name}, since Docker {} answers",
                    engine.version
                )
            }
            (Servers::Local(binary), None) => format!("{} as local processes", binary.version),
            (Servers::Local(binary), Some(cause)) => {
                format!("{} as local processes, since {cause:#}", binary.version)
            }
        }
    }

    pub fn environment(&self) -> Environment {
        let base = match &self.servers {
            Servers::Local(binary) => Environment::new("local", &binary.version),
            Servers::Docker(docker) => Environment::new("docker", &docker.image.version),
        };
        let toxiproxy = self.toxiproxy.as_ref().map(|toxiproxy| toxiproxy.version().to_owned());
        Environment { image: self.named_image.clone(), toxiproxy, ..base }
    }

    pub async fn hosts(&self, supervisor: &Supervisor) -> Result<Hosts> {
        let supervisor = supervisor.clone();
        Ok(match &self.servers {
            Servers::Local(binary) => {
                Hosts::Local(Processes::reserve(binary.path.clone(), supervisor)?)
            }
            Servers::Docker(Docker { engine, image }) => {
                let containers = Containers::prepare(engine.clone(), image.clone(), supervisor);
                Hosts::Docker(containers.await?.into())
            }
        })
    }
}

impl Servers {
    /// Also returns why `auto` did not choose Docker.
    async fn choose(
        choice: BackendChoice,
        mut found: Option<Binary>,
        cleanup: &Cleanup,
        out: &Path,
    ) -> Result<(Self, Option<Error>)> {
        let mut docker = Docker::prepare(cleanup, found.as_ref(), out).await;
        // The image may be all that was lacking, and one can be made of an installed server.
        if let (None, Ok(_), Err(cause)) = (&found, cleanup.engine(), &docker) {
            terminal::remark(format_args!("Not using {DEFAULT_IMAGE}: {cause:#}"));
            found = Some(binary::install().await?);
            docker = Docker::prepare(cleanup, found.as_ref(), out).await;
        }
        let objection = match (docker, choice) {
            (Ok(docker), _) => return Ok((Self::Docker(docker), None)),
            (Err(cause), BackendChoice::Docker) => {
                bail!("{cause:#}. Put that right, or use --backend local")
            }
            (Err(cause), BackendChoice::Auto) => Some(cause),
            (Err(_), BackendChoice::Local) => None,
        };
        let binary = match found {
            Some(binary) => binary,
            None => binary::install().await?,
        };
        Ok((Self::Local(binary), objection))
    }
}

impl Docker {
    /// This machine's own server comes first, so that both backends test the same one.
    pub async fn prepare(cleanup: &Cleanup, found: Option<&Binary>, out: &Path) -> Result<Self> {
        let engine = cleanup.engine()?;
        let image = match found {
            Some(binary) => Image::of_binary(engine, binary).await?,
            None => Image::named(engine, DEFAULT_IMAGE).await?,
        };
        Self::probed(engine, image, out).await
    }

    async fn probed(engine: &Engine, image: Image, out: &Path) -> Result<Self> {
        docker::probe(engine, &image, out).await?;
        Ok(Self { engine: engine.clone(), image })
    }
}
