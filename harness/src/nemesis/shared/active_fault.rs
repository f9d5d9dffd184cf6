//! One fault under way: what it acts on, how it keeps in step with the director, and its proof.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::history::{FaultNote, Note};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Fault, Shape, grudge};
use crate::app::AppCopy;
use crate::db::Db;
use crate::net::{Network, Rules};
use crate::secrets::hide;
use crate::setup::{Setup, worker_name};
use crate::store::Recorder;
use crate::worker::Worker;
use crate::workload::Workload;

/// The system under test, and the recorder of its history.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub setup: &'a Setup,
    pub workload: Workload,
    pub db: &'a Db,
    pub network: &'a Network,
    /// A run has either these, or an app's `copies`.
    pub workers: &'a [Arc<Worker>],
    pub copies: &'a [AppCopy],
    pub recorder: &'a Arc<Recorder>,
}

/// The fault and the director advance through these in turn. Each implies those before it.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Phase {
    Preparing,
    /// The fault waits for the client that it is aimed at.
    Ready,
    /// That client is in its place.
    Inject,
    /// The fault has had its effect.
    InEffect,
    /// The fault is to heal.
    Heal,
    Healed,
}

pub struct ActiveFault<'a> {
    pub system: System<'a>,
    pub plan: &'a Fault,
    /// The primaries of the key that the fault is aimed at.
    pub primaries: Vec<usize>,
    /// The least time for which the fault is to last.
    pub duration: Duration,
    /// How many replicas an aimed fault leaves with the primary, for a lock that waits for some.
    pub spared_replicas: usize,
    /// The network's rules, as it last set them.
    pub(super) rules: Mutex<Rules>,
    /// The one server that it hits, if it hits only one.
    pub(super) victim: OnceLock<usize>,
    /// It fires once the fault's start is in the history.
    pub announced: CancellationToken,
    phase: watch::Sender<Phase>,
    proofs: Mutex<Vec<Result<String, String>>>,
}

impl<'a> ActiveFault<'a> {
    pub fn new(
        system: System<'a>,
        plan: &'a Fault,
        primaries: Vec<usize>,
        duration: Duration,
    ) -> Self {
        let phase = watch::Sender::new(Phase::Preparing);
        let (rules, victim, announced, proofs) = Default::default();
        let spared_replicas = plan.spared_replicas;
        Self {
            system,
            plan,
            primaries,
            duration,
            spared_replicas,
            rules,
            victim,
            announced,
            phase,
            proofs,
        }
    }

    /// Returns once the fault is healed.
    pub async fn run(&self) -> Result<()> {
        self.plan.nemesis.inject(self).await?;
        self.system.network.heal().await
    }

    pub fn advance(&self, phase: Phase) {
        self.phase.send_modify(|latest| *latest = phase.max(*latest));
    }

    pub fn has_reached(&self, phase: Phase) -> bool {
        *self.phase.borrow() >= phase
    }

    pub async fn reached(&self, phase: Phase) {
        _ = self.phase.subscribe().wait_for(|latest| *latest >= phase).await;
    }

    /// Records that the lock was not put to the test, which makes the run inconclusive.
    pub fn miss(&self, reason: impl ToString) {
        self.proofs.lock().push(Err(reason.to_string()));
    }

    /// The proof that the fault landed, or the first reason why it did not.
    pub fn landing(&self) -> Result<String, String> {
        let proofs = self.proofs.lock().iter().cloned().collect::<Result<Vec<_>, _>>()?;
        (!proofs.is_empty()).then(|| proofs.join("; ")).ok_or_else(|| "nothing came of it".into())
    }

    pub fn record_proof(&self, proof: Result<String>) {
        self.proofs.lock().push(proof.map_err(|reason| format!("{reason:#}")));
    }

    pub fn prove(&self, landed: bool, proof: impl ToString, otherwise: impl ToString) {
        self.proofs.lock().push(if landed {
            Ok(proof.to_string())
        } else {
            Err(otherwise.to_string())
        });
    }

    /// `description` completes the sentence "the fault that ...".
    pub fn announce(&self, description: String) {
        self.announce_cuts(description, &Rules::default());
    }

    pub fn announce_cuts(&self, description: String, rules: &Rules) {
        let (nemesis, setup) = (self.plan.nemesis, self.system.setup);
        let workers = self.only_affected_workers();
        // An app's keys may have a value of its `env` in them.
        let description = if setup.app.is_some() { hide(&description) } else { description };
        self.system.recorder.note(&Note::Start(FaultNote {
            fault: nemesis.to_string(),
            shape: self.plan.shape_name(),
            description,
            cuts: grudge::by_name(rules, setup.layout()),
            strands: (!nemesis.can_strand_a_key(self.plan.is_aimed())).then_some(false),
            effects: Some(nemesis.effects(setup).into()),
            nodes: self.victim.get().map(|&node| vec![setup.layout().node_name(node)]),
            workers: workers.map(|workers| workers.iter().copied().map(worker_name).collect()),
            survivable: setup.lock.takes_a_majority() || nemesis.is_cured_by_reconnecting(),
        }));
        self.announced.cancel();
    }

    /// Every order that injects or undoes a fault goes through here.
    pub async fn act(&self, order: impl Future<Output = Result<()>>) -> Result<()> {
        if self.system.setup.knobs.placebo { Ok(()) } else { order.await }
    }

    /// Notes when `step` makes servers forget or moves their clock. If a fault does this for any
    /// step, it must for all, since the checkers then excuse nothing at other times.
    pub async fn apply<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let since = self.system.recorder.now();
        step.await.inspect(|_| self.system.recorder.note(&Note::Applied { since }))
    }

    pub async fn act_now(&self, order: impl FnOnce()) -> Result<()> {
        self.act(async {
            order();
            Ok(())
        })
        .await
    }

    pub async fn impose(&self, rules: Rules) -> Result<()> {
        self.rules.lock().clone_from(&rules);
        self.act(self.system.network.impose(rules)).await
    }

    /// Rules that met no traffic have tested nothing.
    pub fn prove_traffic(&self, effect: &str) {
        let links = self.system.network.touched();
        self.prove(
            links > 0,
            format!("traffic was {effect} on {links} links"),
            "nothing was sent on its links",
        );
    }

    /// Returns once the client that the fault is aimed at is in its place.
    pub async fn await_target(&self) {
        self.advance(Phase::Ready);
        self.reached(Phase::Inject).await;
    }

    /// Tells the director that the fault is in effect, and returns when it is to heal.
    pub async fn await_heal(&self) {
        self.advance(Phase::InEffect);
        self.reached(Phase::Heal).await;
    }

    /// Waits for one `period`, and returns whether the fault is to go on.
    pub async fn stays_for(&self, period: Duration) -> bool {
        timeout(period, self.await_heal()).await.is_err()
    }

    pub fn key(&self) -> Option<&'a str> {
        match &self.plan.shape {
            Shape::Aimed { key, .. } => Some(key),
            _ => None,
        }
    }
}
