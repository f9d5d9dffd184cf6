//! What a fault can do. There is no default, so that a nemesis has to answer every question.

use lockstorm_protocol::history;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Effects {
    /// It can make a replica take over, where there is one.
    pub promotes_a_replica: bool,
    /// It can make Redis forget a lock before its lease has ended.
    pub loses_leases: Option<Loss>,
    /// It can make Redis forget token counters and other data that has no lease.
    pub loses_data: Option<Loss>,
    /// It can kill a primary that has not handed over to a replica.
    pub crashes_a_primary: bool,
    pub moves_a_server_clock: bool,
    pub moves_a_client_clock: bool,
    /// It can keep a live holder from renewing for as long as a lease.
    pub can_outlast_a_lease: bool,
    /// It stops a worker's process, which then cannot even see that a reply is late.
    pub freezes_a_client: bool,
    /// When it is aimed, it hits a server, and so every worker, and not only the target's worker.
    pub is_aimed_at_a_server: bool,
}

/// How a server forgets.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Loss {
    EmptyRestart,
    /// It restarts from files that lack its last writes.
    UnsyncedRestart,
    Eviction,
}

impl Effects {
    /// Returns the effects of a server that is full under this `maxmemory-policy`.
    pub fn of_eviction(policy: &str) -> Self {
        let evicts_any_key = policy.starts_with("allkeys");
        Self {
            promotes_a_replica: false,
            loses_leases: (evicts_any_key || policy.starts_with("volatile"))
                .then_some(Loss::Eviction),
            loses_data: evicts_any_key.then_some(Loss::Eviction),
            crashes_a_primary: false,
            moves_a_server_clock: false,
            moves_a_client_clock: false,
            can_outlast_a_lease: true,
            freezes_a_client: false,
            is_aimed_at_a_server: true,
        }
    }
}

impl From<Effects> for history::Effects {
    fn from(effects: Effects) -> Self {
        let recorded = |loss| match loss {
            Loss::EmptyRestart | Loss::UnsyncedRestart => history::Loss::Restart,
            Loss::Eviction => history::Loss::Eviction,
        };
        Self {
            promotes_replica: effects.promotes_a_replica,
            loses_leases: effects.loses_leases.map(recorded),
            loses_data: effects.loses_data.map(recorded),
            moves_server_clock: effects.moves_a_server_clock,
            moves_client_clock: effects.moves_a_client_clock,
            outlasts_lease: effects.can_outlast_a_lease,
            freezes_client: effects.freezes_a_client,
        }
    }
}
