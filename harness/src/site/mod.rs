//! Where Redis runs: the choice of backend and server, made once for all of a command's runs.

pub mod binary;
mod docker;
mod hosts;
mod local;
mod outside;
mod strays;

use anyhow::{Context, Result, anyhow};

pub use docker::Engine;
pub use hosts::{CONFIG, Hosts, Launch, Place};
pub use outside::Outside;

use crate::cli::{BackendChoice, SiteArguments};
use crate::network::Toxiproxy;
use crate::outcome::Failure;
use crate::store::Environment;
use crate::supervisor::Supervisor;
use binary::Binary;
use docker::{Containers, Image};
use local::Processes;

/// Pulled if this machine has no server of its own.
pub const DEFAULT_IMAGE: &str = "redis:8";

enum Backend {
    Local(Binary),
    Docker(Engine, Image),
}

pub struct Site {
    backend: Backend,
    /// Why `auto` did not choose Docker.
    objection: Option<anyhow::Error>,
    named_image: Option<String>,
    pub toxiproxy: Option<Toxiproxy>,
}

impl Site {
    pub async fn choose(arguments: &SiteArguments, outside: &Outside) -> Result<Self, Failure> {
        let local = async |found: Option<Binary>| match found {
            Some(binary) => Ok(Backend::Local(binary)),
            None => Binary::install().await.map(Backend::Local),
        };
        let found = match arguments.image {
            Some(_) => None,
            None => Binary::find(arguments.redis_bin.path.as_deref()).await?,
        };
        let mut objection = None;
        let backend = match (arguments.backend, &arguments.image) {
            (BackendChoice::Local, _) => local(found).await?,
            (_, Some(name)) => {
                let engine = outside.usable_engine().await.context("--image needs Docker")?;
                let image = Image::named(&engine, name).await;
                Backend::Docker(
                    engine,
                    image.with_context(|| format!("cannot use --image {name}"))?,
                )
            }
            (BackendChoice::Docker, None) => docker(outside, found.as_ref())
                .await
                .map_err(|cause| anyhow!("{cause:#}. Put that right, or use --backend local"))?,
            (BackendChoice::Auto, None) => match docker(outside, found.as_ref()).await {
                Ok(backend) => backend,
                Err(cause) => {
                    objection = Some(cause);
                    local(found).await?
                }
            },
        };
        let (named_image, toxiproxy) = (arguments.image.clone(), outside.toxiproxy.clone());
        Ok(Self { backend, objection, named_image, toxiproxy })
    }

    pub fn describe(&self) -> String {
        match (&self.backend, &self.objection) {
            (Backend::Docker(engine, Image { name, version, .. }), _) => {
                format!(
                    "{version} in containers of {name}, since Docker {} answers",
                    engine.version
                )
            }
            (Backend::Local(binary), None) => format!("{} as local processes", binary.version),
            (Backend::Local(binary), Some(cause)) => {
                format!("{} as local processes, since {cause:#}", binary.version)
            }
        }
    }

    pub fn environment(&self) -> Environment {
        let base = match &self.backend {
            Backend::Local(binary) => Environment::new("local", &binary.version),
            Backend::Docker(_, image) => Environment::new("docker", &image.version),
        };
        let toxiproxy = self.toxiproxy.as_ref().map(|toxiproxy| toxiproxy.version.clone());
        Environment { image: self.named_image.clone(), toxiproxy, ..base }
    }

    pub async fn hosts(&self, supervisor: &Supervisor) -> Result<Hosts> {
        let supervisor = supervisor.clone();
        Ok(match &self.backend {
            Backend::Local(binary) => {
                Hosts::Local(Processes::reserve(binary.path.clone(), supervisor)?)
            }
            Backend::Docker(engine, image) => {
                Hosts::Docker(Containers::prepare(engine.clone(), image.clone(), supervisor).await?)
            }
        })
    }
}

/// This machine's own server comes first, so that both backends test the same one.
async fn docker(outside: &Outside, found: Option<&Binary>) -> Result<Backend> {
    let engine = outside.usable_engine().await?;
    let image = match found {
        Some(binary) => Image::of_binary(&engine, binary).await?,
        None => match Image::named(&engine, DEFAULT_IMAGE).await {
            Ok(image) => image,
            Err(_) => Image::of_binary(&engine, &Binary::install().await?).await?,
        },
    };
    Ok(Backend::Docker(engine, image))
}
