//! One fault under way: what it acts on, how it keeps in step with the director, and its proof.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::cuts;
use crate::cluster::Cluster;
use crate::network::{Network, Rules};
use crate::scenario::{Fault, Name, Scenario, Shape};
use crate::store::{FaultNote, Note, Recorder};
use crate::worker::Worker;

const IN_AN_OBJECTS_TERMS: [(&str, &str); 4] = [
    ("held a lock", "used an object"),
    ("held key", "used objects tagged"),
    ("acquired key", "used objects tagged"),
    ("acquire of key", "operation on an object tagged"),
];

#[derive(Clone, Copy)]
pub struct Rig<'a> {
    pub scenario: &'a Scenario,
    pub cluster: &'a Cluster,
    pub network: &'a Network,
    pub workers: &'a [Arc<Worker>],
    pub recorder: &'a Arc<Recorder>,
}

/// The fault and the director give these in turn. Each implies those before it.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Cue {
    Preparing,
    /// The fault waits for the client that it is aimed at.
    Ready,
    /// That client is in its place.
    Go,
    /// The fault has had its effect.
    Ripe,
    /// The fault is to heal.
    Over,
    Healed,
}

pub struct Strike<'a> {
    pub(super) rig: Rig<'a>,
    pub fault: &'a Fault,
    /// Of the key that the fault is aimed at.
    pub(super) primaries: Vec<usize>,
    /// The least time for which the fault is to last.
    pub(super) duration: Duration,
    cue: watch::Sender<Cue>,
    findings: Mutex<Vec<Result<String, String>>>,
}

impl<'a> Strike<'a> {
    pub fn new(rig: Rig<'a>, fault: &'a Fault, primaries: Vec<usize>, duration: Duration) -> Self {
        let cue = watch::Sender::new(Cue::Preparing);
        Self { rig, fault, primaries, duration, cue, findings: Mutex::default() }
    }

    pub fn give(&self, cue: Cue) {
        self.cue.send_modify(|latest| *latest = cue.max(*latest));
    }

    pub fn has_reached(&self, cue: Cue) -> bool {
        *self.cue.borrow() >= cue
    }

    pub async fn reached(&self, cue: Cue) {
        _ = self.cue.subscribe().wait_for(|latest| *latest >= cue).await;
    }

    /// The lock was not put to the test, so it must not pass it.
    pub fn miss(&self, reason: impl ToString) {
        self.findings.lock().push(Err(reason.to_string()));
    }

    /// The proof that the fault landed, or the first reason why it did not.
    pub fn landing(&self) -> Result<String, String> {
        let proofs = self.findings.lock().iter().cloned().collect::<Result<Vec<_>, _>>()?;
        (!proofs.is_empty()).then(|| proofs.join("; ")).ok_or_else(|| "nothing came of it".into())
    }

    pub(super) fn find(&self, finding: Result<String>) {
        self.findings.lock().push(finding.map_err(|reason| format!("{reason:#}")));
    }

    pub(super) fn prove(&self, landed: bool, proof: impl ToString, otherwise: impl ToString) {
        self.findings.lock().push(if landed {
            Ok(self.in_the_workloads_terms(proof.to_string()))
        } else {
            Err(self.in_the_workloads_terms(otherwise.to_string()))
        });
    }

    /// Faults describe themselves in a lock's terms.
    fn in_the_workloads_terms(&self, text: String) -> String {
        IN_AN_OBJECTS_TERMS
            .iter()
            .filter(|_| self.rig.scenario.workload.is_data())
            .fold(text, |text, (lock, object)| text.replace(lock, object))
    }

    /// `description` completes the sentence "the fault that ...".
    pub(super) fn announce(&self, description: String) {
        self.announce_cuts(description, &Rules::default());
    }

    pub(super) fn announce_cuts(&self, description: String, rules: &Rules) {
        self.rig.recorder.note(&Note::Start(&FaultNote {
            fault: Name(self.fault.nemesis).to_string(),
            shape: self.fault.shape.name(),
            description: self.in_the_workloads_terms(description),
            cuts: cuts::by_name(rules, self.rig.scenario.layout()),
            strands: self.fault.is_harmless().then_some(false),
        }));
    }

    /// Every order that injects or undoes a fault goes through here.
    pub(super) async fn act(&self, order: impl Future<Output = Result<()>>) -> Result<()> {
        if self.rig.scenario.knobs.placebo { Ok(()) } else { order.await }
    }

    pub(super) async fn act_now(&self, order: impl FnOnce()) -> Result<()> {
        self.act(async {
            order();
            Ok(())
        })
        .await
    }

    pub(super) async fn impose(&self, rules: Rules) -> Result<()> {
        self.act(self.rig.network.impose(rules)).await
    }

    /// Rules that met no traffic have tested nothing.
    pub(super) fn prove_traffic(&self, fate: &str) {
        let links = self.rig.network.touched();
        self.prove(
            links > 0,
            format!("traffic was {fate} on {links} links"),
            "nothing was sent on its links",
        );
    }

    pub(super) async fn await_go(&self) {
        self.give(Cue::Ready);
        self.reached(Cue::Go).await;
    }

    pub(super) async fn linger(&self) {
        self.give(Cue::Ripe);
        self.reached(Cue::Over).await;
    }

    /// Lingers for one `period`, and returns whether the fault is to go on.
    pub(super) async fn linger_for(&self, period: Duration) -> bool {
        timeout(period, self.linger()).await.is_err()
    }

    pub(super) fn key(&self) -> Option<&'a str> {
        match &self.fault.shape {
            Shape::Aimed { key, .. } => Some(key),
            _ => None,
        }
    }
}
