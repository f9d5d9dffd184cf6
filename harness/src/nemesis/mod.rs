//! The faults. A nemesis is one file here and one line below.
//!
//! Each injects its fault, proves that it landed, and heals it. A proof is something observed,
//! never the fact that an order was given. `--placebo` withholds the orders, so under it every
//! proof must fail.

mod shared;

pub use shared::{
    ActiveFault, Effects, Fault, Host, Loss, Need, Outage, Package, Phase, RandomTargets, Script,
    Selection, Shape, System,
};

use crate::registry::{handle, registry};

// A seed's steps depend on this order, so a new nemesis goes last.
registry! {
    NEMESES: dyn Package =
    partition::Partition,
    partition_client::PartitionClient,
    reset::Reset,
    latency::Latency,
    pause_client::PauseClient,
    pause_server::PauseServer,
    kill_holder::KillHolder,
    kill_waiter::KillWaiter,
    kill_server_empty::KillServerEmpty,
    kill_server_aof::KillServerAof,
    kill_server_delayed::KillServerDelayed,
    failover::Failover,
    clock_server::ClockServer,
    clock_client::ClockClient,
    drop_reply::DropReply,
    delay_subscribe::DelaySubscribe,
    cancel::Cancel,
    script_flush::ScriptFlush,
    evict::Evict,
    evict_allkeys::EvictAllkeys,
    replica_down::ReplicaDown,
    rolling_restart::RollingRestart,
    sentinel_restart::SentinelRestart,
    reshard::Reshard,
    idle_drop::IdleDrop,
}

handle!(Nemesis for dyn Package, in NEMESES, called "nemesis");
