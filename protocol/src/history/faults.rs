//! What a fault's start note says about the fault.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lenient;

/// The details of a fault's start.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct FaultNote {
    /// The fault's name.
    #[serde(deserialize_with = "lenient")]
    pub fault: String,
    /// Which of the fault's variants this is.
    #[serde(deserialize_with = "lenient")]
    pub shape: String,
    /// What is done, for people to read.
    #[serde(deserialize_with = "lenient")]
    pub description: String,
    /// For each node and worker, the nodes that it cannot reach.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "BTreeMap::is_empty")]
    pub cuts: BTreeMap<String, Vec<String>>,
    /// `false` if the fault cannot leave a key in Redis with no holder.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub strands: Option<bool>,
    /// What it can do to a correct lock. A fault without them explains only a late write.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub effects: Option<Effects>,
    /// The nodes that it restarts, makes evict, or moves the clock of, named as in `role` notes.
    /// `None` stands for all of them.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<String>>,
    /// Every worker whose calls it can delay or fail, named by [`Deployment::worker_of`]. `None`
    /// stands for all of them, as it must for a fault that stops or cuts off a server.
    ///
    /// [`Deployment::worker_of`]: super::Deployment::worker_of
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub workers: Option<Vec<String>>,
    /// Whether the lock claims to keep granting during it. A [`Probe`](super::Probe) that meets a
    /// fault is judged only if this is set.
    #[serde(deserialize_with = "lenient", skip_serializing_if = "is_false")]
    pub survivable: bool,
}

/// What a fault can do to a correct lock, in the deployment under test.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default)]
pub struct Effects {
    /// It can get a replica promoted. A promotion outside such a fault is unplanned.
    #[serde(skip_serializing_if = "is_false")]
    pub promotes_replica: bool,
    /// It can remove a key whose lease is still running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loses_leases: Option<Loss>,
    /// It can remove keys that have no lease: token counters and data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loses_data: Option<Loss>,
    /// It makes a server's wall clock jump, at its start or at its stop.
    #[serde(skip_serializing_if = "is_false")]
    pub moves_server_clock: bool,
    /// It makes a worker's wall clock jump. That explains no violation.
    #[serde(skip_serializing_if = "is_false")]
    pub moves_client_clock: bool,
    /// It can keep a holder from renewing for a lease.
    #[serde(skip_serializing_if = "is_false")]
    pub outlasts_lease: bool,
    /// It stops a worker's process, so that the worker cannot even see that a reply is late.
    #[serde(skip_serializing_if = "is_false")]
    pub freezes_client: bool,
}

/// How a server loses keys.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// It restarts without all of its data.
    Restart,
    /// It evicts them.
    Eviction,
}

fn is_false(flag: &bool) -> bool {
    !flag
}
