//! Faults. Each begins, proves that it landed, and heals; none knows of the workload.
//!
//! A proof is something observed, never the fact that an order was given. Under `--placebo`, which
//! withholds the orders, every proof must therefore fail.

mod cancel;
mod clock;
mod cuts;
mod evict;
mod failover;
mod kill;
mod latency;
mod partition;
mod pause;
mod reset;
mod script_flush;
mod strike;
mod traps;
mod victims;

use anyhow::Result;

pub use strike::{Cue, Rig, Strike};

use crate::scenario::Nemesis;

impl Strike<'_> {
    /// Returns once the fault is healed. An error is the harness's own; a miss is none.
    pub async fn run(&self) -> Result<()> {
        match self.fault.nemesis {
            Nemesis::Partition => partition::any(self).await,
            Nemesis::PartitionClient => partition::of_clients(self).await,
            Nemesis::Reset => reset::connections(self).await,
            Nemesis::Latency => latency::delay(self).await,
            Nemesis::PauseClient => pause::client(self).await,
            Nemesis::PauseServer => pause::server(self).await,
            Nemesis::KillHolder => kill::holder(self).await,
            Nemesis::KillWaiter => kill::waiter(self).await,
            Nemesis::KillServerEmpty | Nemesis::KillServerAof | Nemesis::KillServerDelayed => {
                kill::server(self).await
            }
            Nemesis::Failover => failover::order(self).await,
            Nemesis::ClockServer => clock::server(self).await,
            Nemesis::ClockClient => clock::client(self).await,
            Nemesis::DropReply => traps::drop_reply(self).await,
            Nemesis::DelaySubscribe => traps::delay_subscribe(self).await,
            Nemesis::Cancel => cancel::acquires(self).await,
            Nemesis::ScriptFlush => script_flush::flush(self).await,
            Nemesis::Evict | Nemesis::EvictAllkeys => evict::fill(self).await,
        }?;
        self.rig.network.heal().await
    }
}
