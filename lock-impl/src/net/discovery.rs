//! Asks a Sentinel or a Cluster node where the primaries are.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use redis::{InfoDict, Pipeline, Value};

use super::node::Node;
use crate::error::{Error, ErrorKind, Result};

pub(super) const ALL_SLOTS: RangeInclusive<u16> = 0..=16383;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Deployment {
    Server,
    Sentinel { master_name: String },
    Cluster,
}

/// The topology as one Sentinel or Cluster node reports it. A higher epoch is newer.
pub(super) struct Topology {
    pub(super) epoch: u64,
    pub(super) primaries: Vec<(RangeInclusive<u16>, String)>,
    pub(super) replicas: Vec<(RangeInclusive<u16>, String)>,
}

impl Deployment {
    /// A Sentinel is asked for replicas only if they are wanted, since that needs another ACL
    /// permission.
    pub(super) async fn ask(&self, source: &Node, wants_replicas: bool) -> Result<Topology> {
        match self {
            Self::Server => Ok(Topology::of_one(0, source.address().to_owned())),
            Self::Sentinel { master_name } => {
                let mut topology = ask_sentinel(source, master_name).await?;
                if wants_replicas {
                    topology.replicas =
                        live_replicas(source, master_name).await.unwrap_or_default();
                }
                Ok(topology)
            }
            Self::Cluster => ask_cluster_node(source).await,
        }
    }
}

impl Topology {
    fn of_one(epoch: u64, primary: String) -> Self {
        Self { epoch, primaries: vec![(ALL_SLOTS, primary)], replicas: Vec::new() }
    }
}

/// The epoch is read first. If a failover falls between the two reads, the new address gets the old
/// epoch, which is harmless; the reverse would make a stale address look current.
async fn ask_sentinel(sentinel: &Node, master_name: &str) -> Result<Topology> {
    let mut pipeline = Pipeline::new();
    pipeline.cmd("SENTINEL").arg("MASTER").arg(master_name);
    pipeline.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(master_name);
    let (fields, (host, port)): (HashMap<String, String>, (String, u16)) = sentinel
        .query(&pipeline)
        .await
        .map_err(|error| error.context(format_args!("looking up master {master_name:?}")))?;
    let epoch = fields.get("config-epoch").and_then(|epoch| epoch.parse().ok());
    Ok(Topology::of_one(epoch.unwrap_or(0), format!("{host}:{port}")))
}

async fn live_replicas(
    sentinel: &Node,
    master_name: &str,
) -> Result<Vec<(RangeInclusive<u16>, String)>> {
    let mut pipeline = Pipeline::new();
    pipeline.cmd("SENTINEL").arg("REPLICAS").arg(master_name);
    let (replicas,): (Vec<HashMap<String, String>>,) = sentinel.query(&pipeline).await?;
    let live = |fields: &HashMap<String, String>| {
        let address = format!("{}:{}", fields.get("ip")?, fields.get("port")?);
        (fields.get("flags")? == "slave").then_some((ALL_SLOTS, address))
    };
    Ok(replicas.iter().filter_map(live).collect())
}

async fn ask_cluster_node(node: &Node) -> Result<Topology> {
    let mut pipeline = Pipeline::new();
    pipeline.cmd("CLUSTER").arg("INFO").cmd("CLUSTER").arg("SLOTS");
    let (info, rows): (InfoDict, Vec<Value>) = node.query(&pipeline).await?;
    let epoch = info.get("cluster_current_epoch").unwrap_or(0);
    let mut topology = Topology { epoch, primaries: Vec::new(), replicas: Vec::new() };
    for row in &rows {
        let Some([Value::Int(first), Value::Int(last), members @ ..]) = row.as_sequence() else {
            continue;
        };
        let mut addresses = members.iter().map(|member| member_address(member, node.address()));
        if let (Ok(first), Ok(last), Some(Some(primary))) =
            (u16::try_from(*first), u16::try_from(*last), addresses.next())
        {
            topology.primaries.push((first..=last, primary));
            topology.replicas.extend(addresses.flatten().map(|replica| (first..=last, replica)));
        }
    }
    if topology.primaries.is_empty() {
        let message = format!("{} knows of no assigned Cluster slot", node.address());
        return Err(Error::new(ErrorKind::Unreachable, message));
    }
    Ok(topology)
}

fn member_address(member: &Value, source: &str) -> Option<String> {
    let [host, Value::Int(port), ..] = member.as_sequence()? else { return None };
    let host = redis::from_redis_value_ref::<String>(host).unwrap_or_default();
    Some(resolve(&format!("{host}:{port}"), source))
}

/// In a Cluster's replies, an address with no host means the host that was asked.
pub(super) fn resolve(address: &str, source: &str) -> String {
    match (address.rsplit_once(':'), source.rsplit_once(':')) {
        (Some(("", port)), Some((host, _))) => format!("{host}:{port}"),
        _ => address.to_owned(),
    }
}
