//! A hold that outlived its key, as a few numbered steps.

use std::time::Duration;

use super::Account;
use crate::judge::Summary;
use crate::report::steps::{Act, Change, Sources, Step, Story, call, role_step};
use crate::store::{AppHold, Ending, RunFolder};
use crate::text::human;

const MOST_ROLE_STEPS: usize = 2;

/// Such as `Copy w1 used "job" 1.50 s after the key expired`.
pub(in crate::report) fn headline(hold: &AppHold) -> String {
    let AppHold { key, taking, ended, used_until, rival, .. } = hold;
    let span = |from: u64, to: u64| human(Duration::from_nanos(to.saturating_sub(from)));
    match rival.as_ref().filter(|_| hold.was_granted_twice()) {
        Some(rival) => format!(
            "Copy {} held {key:?} on {} while copy {} took it on {}",
            taking.copy, taking.node, rival.copy, rival.node
        ),
        None => format!(
            "Copy {} used {key:?} {} after {}",
            taking.copy,
            span(*ended, used_until.unwrap_or(*ended)),
            fate(hold)
        ),
    }
}

fn fate(AppHold { ending, deleted_by, .. }: &AppHold) -> String {
    match (ending, deleted_by) {
        (Ending::Deleted, Some(copy)) => format!("copy {copy} deleted the key"),
        (Ending::Expired, _) => "the key expired".to_owned(),
        (Ending::Evicted, _) => "the key was evicted".to_owned(),
        _ => "its server lost the key".to_owned(),
    }
}

/// Returns one for each hold that the account shows.
pub(in crate::report) fn stories(summary: &Summary, account: &Account) -> Vec<Story> {
    let sources = Sources::of_commands(&RunFolder::at(summary.source.path()), account.excerpt());
    let story = |hold| Story {
        problem: sources.problem.clone(),
        ..Story::from(steps(summary, hold, &sources))
    };
    account.shown.iter().map(story).collect()
}

fn steps(summary: &Summary, hold: &AppHold, sources: &Sources) -> Vec<Step> {
    let event = |time, actor, sentence| Step {
        time: Some(time),
        actor,
        act: Act::Event { sentence, is_a_hold: false },
    };
    // The monitor shows a command just after the proxy has passed it on.
    let command = |copy: &String, owner: &String, (after, time): (u64, u64), remark: &str| {
        let own = sources.commands.iter().filter(|it| {
            let is_in_time = it.sent <= time && it.time() >= after;
            it.worker.as_ref() == Some(copy) && is_in_time && it.keys.contains(&hold.key)
        });
        let actor = format!("copy {copy}");
        match own.max_by_key(|it| (it.command.contains(owner), it.sent)) {
            Some(found) => Step {
                time: Some(time),
                actor: Some(actor),
                act: Act::Command(call(found, &sources.header.scripts, Some(remark))),
            },
            None => event(time, Some(actor.clone()), format!("{actor} sent a command, {remark}")),
        }
    };
    let AppHold { taking: first, ended, .. } = hold;
    let mut steps =
        vec![command(&first.copy, &first.owner, (0, first.taken), "which takes the lock")];
    steps.extend(match (hold.ending, &hold.deleted_by) {
        (Ending::Released, _) => {
            Some(command(&first.copy, &first.owner, (first.taken, *ended), "which releases it"))
        }
        (Ending::Deleted, Some(copy)) => Some(command(
            copy,
            &String::new(),
            (first.taken, *ended),
            "which deletes another's lock",
        )),
        (Ending::Moved | Ending::Permanent | Ending::Killed | Ending::Open, _) => None,
        _ => Some(event(*ended, None, fate(hold))),
    });
    steps.extend(
        hold.rival
            .iter()
            .map(|it| command(&it.copy, &it.owner, (0, it.taken), "which takes it too")),
    );
    steps.extend(hold.used_until.map(|time| {
        command(&first.copy, &first.owner, (*ended, time), "as if it still held the lock")
    }));
    let last = hold.used_until.unwrap_or(*ended);
    if let Some(fault) = summary
        .timeline
        .fault_before(last)
        .filter(|it| it.stop.is_none_or(|stop| stop > first.taken))
    {
        steps.push(event(
            fault.start,
            None,
            format!("the {} {}", fault.note.fault, fault.note.description),
        ));
        let changes =
            summary.timeline.role_changes().filter(|(time, _)| (fault.start..=last).contains(time));
        steps.extend(changes.take(MOST_ROLE_STEPS).map(|note| role_step(&Change::noted(note))));
    }
    steps.sort_by_key(|step| step.time);
    steps
}
