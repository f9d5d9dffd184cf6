//! Says what one run measured: around its failovers, of its outage, and of its workload.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstorm_checkers::{Cause, FailoverGrants, Property};

use crate::judge::{Summary, can_overlap_in_a_failover};
use crate::scenario::{Scenario, Step};
use crate::text::{human, moment, roughly, typed};

/// A shorter wait is not worth a line.
const LEAST_STRANDED_S: f64 = 0.5;

pub(super) fn lines(summary: &Summary) -> Vec<String> {
    let Some(scenario) = &summary.scenario else { return Vec::new() };
    let mut lines =
        Vec::from_iter(worst_failovers(summary).filter_map(|it| failover(summary, scenario, it)));
    lines.extend(false_cure(summary, scenario));
    lines.extend(stranded(summary, scenario));
    lines.extend(rates(summary, scenario));
    lines.extend(shares(summary));
    lines
}

fn shares(summary: &Summary) -> Option<String> {
    let shares = summary.grants_by_driver.iter();
    let shares =
        shares.map(|it| format!("{} ({}) {}", it.driver, it.workers.join(", "), it.grants));
    let shares = Vec::from_iter(shares).join("; ");
    (!shares.is_empty()).then(|| format!("Grants by driver: {shares}."))
}

/// Returns one failover for each shape of each fault, in order of time.
fn worst_failovers(summary: &Summary) -> impl Iterator<Item = &FailoverGrants> {
    let rank = |it: &FailoverGrants| (!it.holds_overlapped, it.gap().unwrap_or(i128::MAX));
    let mut worst = BTreeMap::new();
    for grants in &summary.failovers {
        let fault = summary.timeline.fault_before(grants.promoted);
        let known = worst.entry(fault.map(|it| (&it.note.fault, &it.note.shape))).or_insert(grants);
        *known = std::cmp::min_by_key(*known, grants, |it| rank(it));
    }
    let mut worst = Vec::from_iter(worst.into_values());
    worst.sort_by_key(|grants| grants.promoted);
    worst.into_iter()
}

fn failover(summary: &Summary, scenario: &Scenario, grants: &FailoverGrants) -> Option<String> {
    let FailoverGrants { old_primary: old, new_primary: new, holds_overlapped, .. } = grants;
    let last = moment(grants.last_by_old?);
    let mut line = match summary.timeline.fault_before(grants.promoted) {
        Some(fault) => format!(
            "Failover after the {} at {} that {}:",
            fault.note.fault,
            moment(fault.start),
            fault.note.description
        ),
        None => format!("Failover at {}:", moment(grants.promoted)),
    };
    // Otherwise the new primary has every grant of the old, and their times decide nothing.
    let can_overlap = *holds_overlapped || can_overlap_in_a_failover(scenario);
    let nanos = |nanos: i128| Duration::from_nanos(nanos.unsigned_abs() as u64);
    line += &match grants.gap().zip(grants.first_by_new.map(moment)) {
        None => format!(" {old} last granted at {last}, and {new} granted nothing."),
        Some((gap @ ..0, first)) => format!(
            " both primaries granted for {}, {new} from {first} and {old} until {last}.{}",
            human(nanos(gap)),
            if can_overlap { " Work of any length can overlap." } else { "" }
        ),
        Some((gap, first)) => format!(
            " {old} last granted at {last}, and {new} first at {first}.{}",
            if can_overlap { work_to_overlap(scenario, nanos(gap)) } else { String::new() }
        ),
    };
    if summary.properties.contains_key(&Property::Exclusion) {
        line += if *holds_overlapped { " Exclusion broke." } else { " Exclusion held." };
    }
    let taken = summary.timeline.fault_before(grants.promoted).map(|it| grants.promoted - it.start);
    if let Some((usual, taken)) = scenario.failover_time().zip(taken.map(Duration::from_nanos))
        && taken > usual * 3 / 2
    {
        line += &format!(
            " This failover took {}, where {} is usual, so expect less of a gap.",
            human(taken),
            roughly(usual)
        );
    }
    Some(line)
}

fn work_to_overlap(scenario: &Scenario, gap: Duration) -> String {
    let against_the_hold = match scenario.knobs.hold_limit() {
        Some(longest) if longest < gap => format!(
            " The longest hold is {}, a margin of {}.",
            typed(longest),
            human(gap - longest)
        ),
        Some(longest) => format!(" The longest hold is {}, so there is no margin.", typed(longest)),
        None => String::new(),
    };
    format!(" Work had to last over {} to overlap.{against_the_hold}", human(gap))
}

fn false_cure(summary: &Summary, scenario: &Scenario) -> Option<String> {
    let exclusion = &summary.properties.get(&Property::Exclusion)?.finding;
    let needed = scenario.production.min_replicas();
    (needed > 0 && exclusion.causes.contains_key(&Cause::Failover)).then(|| {
        format!(
            "Do not rely on min-replicas-to-write {needed}. No grant waits for a replica. A primary \
             that loses its replicas stops only after min-replicas-max-lag, and one that keeps them goes on."
        )
    })
}

fn stranded(summary: &Summary, scenario: &Scenario) -> Option<String> {
    (summary.stranded_s >= LEAST_STRANDED_S).then(|| {
        format!(
            "{:.1} s of the time unavailable came from stranded leases: keys that stayed in Redis with \
             no holder until they expired. A --lease below {} shortens that.",
            summary.stranded_s,
            typed(scenario.knobs.lease)
        )
    })
}

fn rates(summary: &Summary, scenario: &Scenario) -> Option<String> {
    let (offered, costs) = (scenario.knobs.rate, &summary.costs);
    (offered > 0.0 && costs.load_s > 0.0).then(|| {
        let [achieved, failed] =
            [costs.acquires, costs.failed_acquires].map(|count| count as f64 / costs.load_s);
        format!(
            "The rate offered was {offered} a second. {achieved:.1} succeeded, and {failed:.1} failed."
        )
    })
}

/// Says whose holds these runs tested, if that could be mistaken.
pub(super) fn holds(summaries: &[Summary]) -> Option<String> {
    let scenarios = summaries.iter().filter_map(|summary| summary.scenario.as_ref());
    let is_scripted = |step: &Step| step.key().is_some();
    let mut scripted = scenarios.filter(|it| {
        !it.workload.is_data() && it.app.is_none() && it.steps.iter().any(is_scripted)
    });
    let knobs = &scripted.next()?.knobs;
    Some(match knobs.hold_limit() {
        Some(_) => format!(
            "Clients kept to --hold {}, even under aimed faults. Longer work was not tested.",
            knobs.hold_range()
        ),
        None => format!(
            "Some holds were scripted to outlast a fault or a lease, where the others took {}. To test \
             only work as long as yours, give --hold, such as 200ms..10s.",
            typed(knobs.hold)
        ),
    })
}
