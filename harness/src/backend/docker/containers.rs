//! One run's nodes, as containers on a network of their own.

use std::collections::HashMap;
use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, EndpointSettings, HostConfig, Mount, MountType,
    NetworkingConfig,
};
use futures_util::StreamExt;
use lockstorm_servers::launch;
use parking_lot::Mutex;
use rustix::process::{getgid, getuid};
use tokio_util::sync::CancellationToken;

use super::engine::PrivateNetwork;
use super::{Engine, Image};
use crate::backend::{NodeSpec, Placement};
use crate::process::{Clock, Supervisor, log_tail, open_log};

const HOME: &str = "/data";
const PORTS: [u16; 2] = [6379, 16379];

pub struct Containers {
    engine: Engine,
    image: Image,
    network: PrivateNetwork,
    supervisor: Supervisor,
    /// Each container's token is cancelled before it is killed on purpose.
    to_be_killed: Mutex<HashMap<String, CancellationToken>>,
}

impl Containers {
    pub async fn prepare(engine: Engine, image: Image, supervisor: Supervisor) -> Result<Self> {
        let creator = engine.clone();
        let network = supervisor.complete(async move { creator.create_network().await }).await?;
        Ok(Self { engine, image, network, supervisor, to_be_killed: Mutex::default() })
    }

    /// Containers cannot reach the host's loopback, so the proxy listens on the gateway.
    pub fn place(&self, node: usize) -> Placement {
        let front = self.network.gateway;
        Placement {
            ip: Ipv4Addr::from_bits(front.to_bits() + 1 + node as u32),
            ports: PORTS,
            front,
        }
    }

    fn name(&self, spec: &NodeSpec) -> String {
        format!("{}-{}", self.network.name, spec.name)
    }

    pub async fn start(&self, spec: &NodeSpec) -> Result<()> {
        let (container, to_be_killed) = (self.name(spec), CancellationToken::new());
        let is_new =
            self.to_be_killed.lock().insert(container.clone(), to_be_killed.clone()).is_none();
        let description = is_new.then(|| self.describe(spec)).transpose()?;
        let engine = self.engine.clone();
        let started =
            self.supervisor.complete(async move { engine.run(&container, description).await });
        let (name, log) = (spec.name.clone(), spec.log.clone());
        let mut output =
            started.await.with_context(|| format!("Docker cannot start server {name}"))?;
        let mut file = open_log(&log)?;
        self.supervisor.spawn(async move {
            while let Some(Ok(chunk)) = output.next().await {
                file.write_all(chunk.as_ref())?;
            }
            if !to_be_killed.is_cancelled() {
                bail!("server {name} ended unexpectedly. {}", log_tail(&log));
            }
            Ok(())
        });
        Ok(())
    }

    pub async fn kill(&self, spec: &NodeSpec) -> Result<()> {
        let container = self.name(spec);
        self.to_be_killed.lock().get(&container).context("a server was never started")?.cancel();
        let killed = self.engine.api.kill_container(&container, None).await;
        killed.with_context(|| format!("Docker cannot kill {container}"))?;
        // The exit status of a killed container comes as an error.
        _ = self.engine.api.wait_container(&container, None).next().await;
        Ok(())
    }

    pub async fn set_paused(&self, spec: &NodeSpec, paused: bool) -> Result<()> {
        let (api, container) = (&self.engine.api, self.name(spec));
        let changed = match paused {
            true => api.pause_container(&container).await,
            false => api.unpause_container(&container).await,
        };
        changed.with_context(|| format!("Docker cannot pause or resume {container}"))
    }

    /// It runs as the user, so that the files in the run folder stay theirs.
    fn describe(&self, spec: &NodeSpec) -> Result<ContainerCreateBody> {
        let source = spec.home.canonicalize()?.into_os_string().into_string().ok();
        let home = Mount {
            typ: Some(MountType::BIND),
            source: Some(source.context("Docker needs an --out folder whose name is UTF-8")?),
            target: Some(HOME.to_owned()),
            ..Mount::default()
        };
        let address =
            EndpointIpamConfig { ipv4_address: Some(spec.ip.to_string()), ..Default::default() };
        let endpoint = EndpointSettings { ipam_config: Some(address), ..Default::default() };
        let variables = spec.clock.iter().flat_map(|_| Clock::variables_under(HOME));
        let mut body = self.image.command(&self.engine, launch::arguments(spec.is_sentinel));
        body.user = Some(format!("{}:{}", getuid().as_raw(), getgid().as_raw()));
        body.working_dir = Some(HOME.to_owned());
        body.env = Some(variables.map(|(name, value)| format!("{name}={value}")).collect());
        body.networking_config = Some(NetworkingConfig {
            endpoints_config: Some(HashMap::from([(self.network.name.clone(), endpoint)])),
        });
        body.host_config = Some(HostConfig {
            network_mode: Some(self.network.name.clone()),
            mounts: Some(vec![home]),
            // SELinux and remapped users would each keep the server out of its folder.
            security_opt: Some(vec!["label=disable".to_owned()]),
            userns_mode: Some("host".to_owned()),
            ..HostConfig::default()
        });
        Ok(body)
    }
}
