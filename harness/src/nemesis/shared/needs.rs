//! Where a fault applies. Each method returns why it does not, if it does not.

use lockstorm_protocol::driver::Capability;

use super::clocks;
use crate::nemesis::Nemesis;
use crate::setup::{Habits, Setup, Topology};
use crate::text::Name;
use crate::workload::Workload;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Need {
    Replicas,
    /// A replica that is allowed to take over.
    Promotion,
    /// Sentinels. They are started with an epoch above 0, so that it can go back.
    SentinelEpochs,
    /// A Cluster.
    Slots,
    /// The servers are started with one, so this rules nothing out.
    AppendOnlyFile,
    /// A workload whose clients acquire.
    Acquires,
    /// A workload in which a dead client's hold comes free.
    Leases,
    /// A workload whose keys have a time to live.
    LockKeys,
    /// A driver that can cancel an acquire.
    Cancel,
    /// A driver that subscribes.
    Subscriptions,
    /// A driver that runs Lua.
    Scripts,
    /// A driver that reads the time through the C library.
    MovableClock,
    /// Clients that ask for a lock which is held.
    Waiters,
}

impl Nemesis {
    pub fn ruled_out_by_workload(self, workload: Workload) -> Option<&'static str> {
        self.needs().iter().find_map(|need| match need {
            Need::Acquires if workload.is_data() => Some("it is aimed at an acquire"),
            Need::Leases if !workload.survives_dead_clients() => {
                Some("a dead client's permits never return")
            }
            Need::LockKeys if !workload.has_lock_keys() => {
                Some("it evicts only keys that have a lease")
            }
            _ => None,
        })
    }

    /// Its answer completes the sentence "the fault needs ...".
    pub fn ruled_out_by_servers(self, setup: &Setup) -> Option<String> {
        self.needs().iter().find_map(|need| match need {
            Need::Replicas | Need::Promotion if setup.layout().replicas == 0 => Some(format!(
                "replicas, and --topology {} has none here; use sentinel or cluster",
                Name(setup.topology)
            )),
            Need::Promotion if !setup.can_fail_over() => {
                Some("replicas, and the imported settings let none take over".to_owned())
            }
            Need::SentinelEpochs if setup.topology != Topology::Sentinel => {
                Some("Sentinels; use --topology sentinel".to_owned())
            }
            Need::Cancel if setup.app.is_some() => {
                Some("a driver, since nothing can cancel an app's acquire".to_owned())
            }
            Need::Slots if setup.topology != Topology::Cluster => {
                Some("slots to migrate; use --topology cluster".to_owned())
            }
            _ => None,
        })
    }

    /// Nothing is ruled out until the driver has answered `init`. A fault can be aimed at any
    /// worker, so it has to suit every driver.
    pub fn ruled_out_by_driver(self, setup: &Setup) -> Option<&'static str> {
        if let Some(habits) = setup.app.as_ref().and_then(|app| app.habits) {
            return self.ruled_out_by(habits);
        }
        self.needs().iter().find_map(|need| match need {
            Need::Cancel if setup.lacks(Capability::Cancel) => {
                Some("the driver cannot cancel an acquire")
            }
            Need::Subscriptions if setup.has(Capability::NoSubscribe) => {
                Some("the driver's lock never subscribes")
            }
            Need::Scripts if setup.has(Capability::NoScripts) => {
                Some("the driver's lock uses no scripts")
            }
            Need::MovableClock if setup.drivers().any(|it| it.has_fixed_clock) => {
                Some(clocks::OUT_OF_REACH)
            }
            _ => None,
        })
    }

    /// Whether it can be ruled out once an app has been watched.
    pub fn depends_on_habits(self) -> bool {
        self.ruled_out_by(Habits { has_fixed_clock: true, ..Habits::default() }).is_some()
    }

    fn ruled_out_by(self, habits: Habits) -> Option<&'static str> {
        self.needs().iter().find_map(|need| match need {
            Need::Subscriptions if !habits.subscribes => {
                Some("the app was not seen to subscribe to a lock")
            }
            Need::Scripts if !habits.runs_scripts => Some("the app was not seen to run a script"),
            Need::Waiters if !habits.waits => Some("no copy was seen to wait for a lock"),
            Need::MovableClock if habits.has_fixed_clock => {
                Some("the app reads no time through a shared C library")
            }
            _ => None,
        })
    }
}
