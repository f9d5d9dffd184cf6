//! The image that the nodes run: a named one, or one made from a server on this machine.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bollard::models::{ContainerCreateBody, HostConfig};
use bollard::query_parameters::CreateImageOptions;
use futures_util::TryStreamExt;
use lockstorm_servers::binary::{Binary, PROGRAMS, version_in};
use tokio::process::Command;

use super::Engine;
use crate::terminal;

const REPOSITORY: &str = "lockstorm-redis";

#[derive(Clone)]
pub struct Image {
    pub name: String,
    program: &'static str,
    /// Such as "Redis 7.0.15".
    pub version: String,
}

impl Image {
    /// Pulls it if the engine does not have it.
    pub async fn named(engine: &Engine, name: &str) -> Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        ensure!(
            name.starts_with(char::is_alphanumeric)
                && name.chars().all(is_plain)
                && !name.contains(".."),
            "write an image's name, such as redis:8"
        );
        if engine.api.inspect_image(name).await.is_err() {
            terminal::remark(format_args!("Pulling {name}"));
            // With no tag, the engine would pull every one.
            let is_tagged = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
            let from_image =
                Some(if is_tagged { name.to_owned() } else { format!("{name}:latest") });
            let options = CreateImageOptions { from_image, ..Default::default() };
            let pulled = engine.api.create_image(Some(options), None, None).try_collect::<Vec<_>>();
            // The engine has no credentials: `docker login` keeps them for the `docker` command.
            pulled.await.map_err(|cause| {
                anyhow!(
                    "the engine cannot pull {name}: {cause}. Run `docker pull {name}`, which uses \
                     your `docker login`, and try again"
                )
            })?;
        }
        Self::inspect(engine, name).await
    }

    /// Needs no registry. The image is kept, under a tag that follows from its contents.
    pub async fn of_binary(engine: &Engine, binary: &Binary) -> Result<Self> {
        let build = async {
            let files = archive(&binary.path).await?;
            let mut hasher = DefaultHasher::new();
            hasher.write(&files);
            let name = format!("{REPOSITORY}:{:016x}", hasher.finish());
            if engine.api.inspect_image(&name).await.is_err() {
                let changes = ["ENV PATH=/bin LD_LIBRARY_PATH=/lib", "LABEL lockstorm.image=1"];
                let options = CreateImageOptions {
                    from_src: Some("-".to_owned()),
                    repo: Some(name.clone()),
                    changes: changes.map(str::to_owned).to_vec(),
                    ..Default::default()
                };
                let body = Some(bollard::body_full(files.into()));
                engine.api.create_image(Some(options), body, None).try_collect::<Vec<_>>().await?;
            }
            Self::inspect(engine, &name).await
        };
        build.await.with_context(|| format!("cannot make an image of {}", binary.path.display()))
    }

    async fn inspect(engine: &Engine, name: &str) -> Result<Self> {
        let mut causes = Vec::new();
        for program in PROGRAMS {
            let image = Self { name: name.to_owned(), program, version: String::new() };
            let mut body = image.command(engine, vec!["--version".to_owned()]);
            body.host_config =
                Some(HostConfig { network_mode: Some("none".to_owned()), ..Default::default() });
            let container =
                format!("lockstorm-{}-{:08x}", engine.owner.short(), rand::random::<u32>());
            match engine.run(&container, Some(body)).await {
                Ok(output) => {
                    let banner: String =
                        output.map_ok(|chunk| chunk.to_string()).try_collect().await?;
                    engine.remove_container(&container).await?;
                    return Ok(Self { version: version_in(&banner)?, ..image });
                }
                Err(error) => causes.push(error),
            }
        }
        Err(anyhow!("it runs neither {}: {:#}", PROGRAMS.join(" nor "), causes[0]))
    }

    /// The image's own entry point is left out: it may change users, or load modules.
    pub(super) fn command(&self, engine: &Engine, arguments: Vec<String>) -> ContainerCreateBody {
        ContainerCreateBody {
            image: Some(self.name.clone()),
            entrypoint: Some(vec![self.program.to_owned()]),
            cmd: Some(arguments),
            labels: engine.labels(),
            ..ContainerCreateBody::default()
        }
    }
}

/// Returns a root file system with the program, its loader and its libraries.
async fn archive(program: &Path) -> Result<Vec<u8>> {
    let listing = Command::new("ldd")
        .arg(program.canonicalize()?)
        .output()
        .await
        .context("cannot run ldd")?;
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_path_with_name(program, format!("bin/{}", PROGRAMS[0]))?;
    for line in String::from_utf8_lossy(&listing.stdout).lines() {
        let Some((entry, _address)) = line.trim().rsplit_once(" (") else { continue };
        let (name, path) = entry.split_once(" => ").unwrap_or((entry, entry));
        if path.starts_with('/') {
            let inside =
                name.strip_prefix('/').map_or_else(|| format!("lib/{name}"), str::to_owned);
            archive.append_path_with_name(path, inside)?;
        }
    }
    Ok(archive.into_inner()?)
}
