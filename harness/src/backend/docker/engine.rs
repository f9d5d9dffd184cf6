//! The connection to the engine, private networks, and the removal of what Lockstorm created.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, Ipam, IpamConfig, NetworkCreateRequest};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, ListContainersOptions, ListNetworksOptions,
    RemoveContainerOptions,
};
use futures_util::future::join_all;
use futures_util::stream::BoxStream;
use tokio::time::{sleep, timeout};

use crate::process::Owner;

const OWNER_LABEL: &str = "lockstorm.owner";
const GREETING_LIMIT: Duration = Duration::from_secs(10);
const TRIES: usize = 20;

#[derive(Clone)]
pub struct Engine {
    pub(super) api: Docker,
    /// It marks everything that is created through this connection.
    pub(super) owner: Owner,
    pub version: String,
}

pub(super) struct PrivateNetwork {
    pub(super) name: String,
    /// The host's own address on it.
    pub(super) gateway: Ipv4Addr,
}

pub struct Object {
    is_network: bool,
    id: String,
    pub title: String,
}

impl Engine {
    /// Only a Unix socket will do: the containers have to share this machine's files.
    pub async fn connect(owner: Owner) -> Result<Self> {
        let host = std::env::var("DOCKER_HOST").unwrap_or_default();
        ensure!(
            host.is_empty() || host.starts_with("unix://"),
            "DOCKER_HOST is {host}, and Lockstorm needs an engine on this machine's own socket"
        );
        let greeting = async {
            let api = Docker::connect_with_unix_defaults()?.negotiate_version().await?;
            let version = api.version().await?.version.unwrap_or_default();
            anyhow::Ok(Self { api, owner, version })
        };
        let greeted = timeout(GREETING_LIMIT, greeting).await.map_err(Into::into).flatten();
        greeted.context("no Docker engine answers")
    }

    pub(super) fn labels(&self) -> Option<HashMap<String, String>> {
        Some(HashMap::from([(OWNER_LABEL.to_owned(), self.owner.to_string())]))
    }

    /// Creates a network with no way out. A container keeps its address over a restart only if the
    /// subnet was asked for by name, so the engine first chooses one, and is then asked for it.
    pub(super) async fn create_network(&self) -> Result<PrivateNetwork> {
        static CREATED: AtomicUsize = AtomicUsize::new(0);
        let serial = CREATED.fetch_add(1, Ordering::Relaxed);
        let name = format!("lockstorm-{}-{serial}", self.owner.short());
        let request = |pool: Option<IpamConfig>| NetworkCreateRequest {
            name: name.clone(),
            internal: Some(true),
            labels: self.labels(),
            ipam: pool.map(|pool| Ipam { config: Some(vec![pool]), ..Ipam::default() }),
            ..NetworkCreateRequest::default()
        };
        let attempt = async || -> Result<Ipv4Addr> {
            let trial = self.api.create_network(request(None)).await?.id;
            let pools =
                self.api.inspect_network(&trial, None).await?.ipam.and_then(|ipam| ipam.config);
            self.api.remove_network(&trial).await?;
            let first_host = |subnet: String| {
                let base: Ipv4Addr = subnet.split_once('/')?.0.parse().ok()?;
                Some((subnet, Ipv4Addr::from_bits(base.to_bits() + 1)))
            };
            let chosen = pools.into_iter().flatten().find_map(|pool| first_host(pool.subnet?));
            let (subnet, gateway) = chosen.context("it has no IPv4 subnet")?;
            let pool = IpamConfig {
                subnet: Some(subnet),
                gateway: Some(gateway.to_string()),
                ..IpamConfig::default()
            };
            self.api.create_network(request(Some(pool))).await?;
            Ok(gateway)
        };
        // Another run can take the subnet in between.
        let gateway = retry(attempt).await.context("Docker cannot create a network")?;
        TcpListener::bind((gateway, 0)).context(
            "Docker's networks are out of this process's reach, as with a rootless or Desktop engine",
        )?;
        Ok(PrivateNetwork { name, gateway })
    }

    /// Starts a container, first creating it if `description` is given. Returns its output, which
    /// ends when it does.
    pub(super) async fn run(
        &self,
        name: &str,
        description: Option<ContainerCreateBody>,
    ) -> Result<BoxStream<'static, Result<LogOutput, Error>>> {
        if let Some(description) = description {
            let options =
                CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
            self.api.create_container(Some(options), description).await?;
        }
        let streams = AttachContainerOptions {
            stream: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let attached = self.api.attach_container(name, Some(streams)).await?;
        self.api.start_container(name, None).await?;
        Ok(attached.output)
    }

    /// Lists the containers, and then the networks, of those owners that `chosen` accepts.
    pub async fn list(&self, chosen: impl Fn(&Owner) -> bool) -> Result<Vec<Object>> {
        let filters = || Some(HashMap::from([("label".to_owned(), vec![OWNER_LABEL.to_owned()])]));
        let is_chosen = |labels: &Option<HashMap<String, String>>| {
            let owner = labels.as_ref().and_then(|labels| labels.get(OWNER_LABEL)?.parse().ok());
            owner.is_some_and(|owner| chosen(&owner))
        };
        let all = ListContainersOptions { all: true, filters: filters(), ..Default::default() };
        let containers = self.api.list_containers(Some(all)).await?.into_iter();
        let containers = containers.filter(|it| is_chosen(&it.labels)).map(|it| Object {
            is_network: false,
            id: it.id.unwrap_or_default(),
            title: format!(
                "container {}",
                it.names.unwrap_or_default().concat().trim_start_matches('/')
            ),
        });
        let networks =
            self.api.list_networks(Some(ListNetworksOptions { filters: filters() })).await?;
        let networks = networks.into_iter().filter(|it| is_chosen(&it.labels)).map(|it| Object {
            is_network: true,
            id: it.id.unwrap_or_default(),
            title: format!("network {}", it.name.unwrap_or_default()),
        });
        Ok(containers.chain(networks).collect())
    }

    /// Removes what [`Self::list`] lists.
    pub async fn remove(&self, chosen: impl Fn(&Owner) -> bool) -> Result<()> {
        let objects = self.list(chosen).await?;
        for kind in objects.chunk_by(|one, next| one.is_network == next.is_network) {
            let removals = kind.iter().map(async |object| {
                // Someone else may be removing it too.
                let removed = retry(async || self.remove_one(object).await).await;
                removed.with_context(|| format!("Docker cannot remove the {}", object.title))
            });
            join_all(removals).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    async fn remove_one(&self, Object { is_network, id, .. }: &Object) -> Result<()> {
        match is_network {
            true => unless_gone(self.api.remove_network(id).await),
            false => self.remove_container(id).await,
        }
    }

    pub(super) async fn remove_container(&self, name: &str) -> Result<()> {
        let forced = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        unless_gone(self.api.remove_container(name, Some(forced)).await)
    }
}

fn unless_gone(removal: Result<(), Error>) -> Result<()> {
    match removal {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(()),
        removed => Ok(removed?),
    }
}

async fn retry<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    for _ in 1..TRIES {
        if let Ok(value) = attempt().await {
            return Ok(value);
        }
        sleep(Duration::from_millis(rand::random_range(50..500))).await;
    }
    attempt().await
}
