//! Checks a server's version, role and eviction policy when a client connects.

use std::collections::HashMap;

use redis::{InfoDict, Pipeline, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::net::{Deployment, Router};

const MIN_MAJOR_VERSION: u32 = 7;

/// Refuses a server that cannot serve these locks. Returns its run id, if the ACL allows `INFO`.
pub(crate) async fn handshake(router: &Router) -> Result<Option<String>> {
    let node = router.any_primary()?;
    let address = node.address();
    // `HELLO` is used because no ACL can forbid it.
    let (hello,): (HashMap<String, Value>,) = node.query(Pipeline::new().cmd("HELLO")).await?;
    let field = |name: &str| {
        hello
            .get(name)
            .and_then(|value| redis::from_redis_value_ref::<String>(value).ok())
            .unwrap_or_default()
    };
    let version = field("version");
    if version
        .split('.')
        .next()
        .and_then(|major| major.parse().ok())
        .is_some_and(|major: u32| major < MIN_MAJOR_VERSION)
    {
        let message = format!(
            "{address} runs Redis {version}; use Redis {MIN_MAJOR_VERSION} or later, or Valkey"
        );
        return Err(Error::new(ErrorKind::Refused, message));
    }
    let mismatch = match (field("mode").as_str(), field("role").as_str()) {
        _ if *router.deployment() != Deployment::Server => None,
        ("cluster", _) => Some("a member of a Cluster; connect with ClientBuilder::cluster"),
        ("sentinel", _) => Some("a Sentinel; connect with ClientBuilder::sentinel"),
        (_, "replica") => Some("a replica; connect to its primary"),
        _ => None,
    };
    if let Some(mismatch) = mismatch {
        return Err(Error::invalid(format!("{address} is {mismatch}")));
    }

    let Ok((info,)) = node.query::<(InfoDict,)>(Pipeline::new().cmd("INFO")).await else {
        return Ok(None);
    };
    let policy: String = info.get("maxmemory_policy").unwrap_or_default();
    if info.get::<u64>("maxmemory").is_some_and(|limit| limit > 0) && policy != "noeviction" {
        tracing::warn!(
            server = address,
            policy,
            "Redis may evict held locks; set maxmemory-policy noeviction"
        );
    }
    Ok(info.get("run_id"))
}
