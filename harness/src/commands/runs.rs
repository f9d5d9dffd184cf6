//! From flags to the scenarios that they ask for.

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::cli::{BackendChoice, ReplicaAcks, RunArguments};
use crate::report;
use crate::scenario::{Knobs, LockKind, Name, Nemesis, Scenario, Selection, Topology};

/// The locks to run. Every run is checked before the first one starts.
pub(super) fn locks(arguments: &RunArguments) -> Result<Vec<LockKind>> {
    let mut locks = Vec::new();
    for &lock in &arguments.lock {
        if !locks.contains(&lock) {
            locks.push(lock);
        }
    }
    let mut remarks = Vec::new();
    for &lock in LockKind::LIBRARY.iter().filter(|_| arguments.lock.is_empty()) {
        let topology = topology(arguments, lock);
        match nemeses(arguments, topology).into_iter().find(|nemesis| !nemesis.applies_to(topology))
        {
            Some(nemesis) if arguments.topology.is_none() => remarks.push(format!(
                "Skipping {}: {} does not apply to {}",
                Name(lock),
                Name(nemesis),
                Name(topology)
            )),
            _ if lock.runs_on(topology) => locks.push(lock),
            _ => {}
        }
    }
    for &lock in &locks {
        remarks.extend(remarks_on(arguments, &scenario(arguments, lock, 0)?));
    }
    let replicated = locks.iter().any(|&lock| topology(arguments, lock).replicas() > 0);
    ensure!(
        replicated || matches!(arguments.replica_acks, None | Some(ReplicaAcks::Count(0))),
        "--replica-acks needs replicas; use --topology sentinel or cluster"
    );
    ensure!(
        arguments.site.image.is_none() || arguments.site.backend != BackendChoice::Local,
        "--image needs Docker; use --backend docker, or name a local server with --redis-bin"
    );
    for (index, remark) in remarks.iter().enumerate() {
        if !remarks[..index].contains(remark) {
            report::remark(remark);
        }
    }
    Ok(locks)
}

fn remarks_on(arguments: &RunArguments, scenario: &Scenario) -> Vec<String> {
    let topology = Name(scenario.topology);
    let skipped = Nemesis::value_variants().iter().filter(|nemesis| {
        arguments.nemesis.contains(&Selection::All) && !scenario.nemeses.contains(nemesis)
    });
    let mut remarks =
        Vec::from_iter(skipped.map(|nemesis| {
            format!("Skipping {}, which does not apply to {topology}", Name(nemesis))
        }));
    let seconds = scenario.planned_time().as_secs();
    if seconds > scenario.knobs.time_limit.as_secs() {
        remarks.push(format!(
            "A run on {topology} takes about {seconds} s, so that each fault is aimed once"
        ));
    }
    remarks
}

fn nemeses(arguments: &RunArguments, topology: Topology) -> Vec<Nemesis> {
    arguments.nemesis.iter().flat_map(|selection| selection.nemeses(topology)).collect()
}

fn topology(arguments: &RunArguments, lock: LockKind) -> Topology {
    arguments.topology.unwrap_or(lock.default_topology())
}

pub(super) fn scenario(arguments: &RunArguments, lock: LockKind, seed: u64) -> Result<Scenario> {
    let topology = topology(arguments, lock);
    let default = Knobs::DEFAULT;
    let knobs = Knobs {
        concurrency: arguments.concurrency,
        workers: arguments.workers.unwrap_or(default.workers.min(arguments.concurrency)),
        keys: arguments.keys,
        time_limit: arguments.time_limit.unwrap_or(default.time_limit),
        rate: arguments.rate,
        lease: arguments.lease.unwrap_or(default.lease),
        fixed_lease: arguments.fixed_lease,
        wait: arguments.wait.unwrap_or(default.wait),
        hold: arguments.hold.unwrap_or(default.hold),
        nemesis_interval: arguments.nemesis_interval.unwrap_or(default.nemesis_interval),
        replica_acks: match arguments.replica_acks {
            // In a comparison, the flag is for those of the locks that have replicas.
            Some(ReplicaAcks::Count(count)) if topology.replicas() > 0 => count,
            Some(ReplicaAcks::All) => topology.replicas(),
            _ => 0,
        },
        expect_safe: arguments.expect.is_some(),
        placebo: arguments.placebo,
    };
    Scenario::new(lock, topology, &nemeses(arguments, topology), seed, knobs)
}
