//! A schedule's trace as the few steps that tell its story.

use std::collections::{BTreeMap, HashMap};

use lockstorm_protocol::EventType;
use lockstorm_protocol::history::ClientNote;

use crate::explore::diagnosis::Diagnosis;
use crate::explore::schedule::{Fault, Phase, Schedule};
use crate::explore::trace::{Call, FIRST, Manner, Sent, Symptom, Trace};
use crate::report::{self, Act, Step, Story};
use crate::setup::{Layout, worker_name};
use crate::store::StoredCommand;
use crate::text::human;

const MOST_STEPS: usize = 48;

pub(super) fn stored(sent: &Sent, trace: &Trace, layout: Layout) -> StoredCommand {
    let names = [&trace.names.lock, &trace.names.other];
    StoredCommand {
        sent: sent.arrived,
        answered: sent.answered.or(sent.delivered),
        worker: sent.worker.map(worker_name),
        node: layout.node_name(sent.node),
        keys: names
            .into_iter()
            .filter(|&name| sent.words.iter().any(|it| it.contains(name)))
            .cloned()
            .collect(),
        command: sent.words.clone(),
        reply: sent.reply.clone(),
        failed: sent.failed,
        dropped: sent.reply.is_some() && sent.delivered.is_none(),
    }
}

fn client(worker: usize) -> String {
    format!("client {}", char::from(b'A' + worker as u8))
}

fn event(time: u64, worker: Option<usize>, words: &str) -> Step {
    let actor = worker.map(client);
    let sentence = actor.as_ref().map_or(words.to_owned(), |actor| format!("{actor} {words}"));
    Step { time: Some(time), actor, act: Act::Event { sentence, is_a_hold: false } }
}

/// It ends where the diagnosis had its proof.
pub(super) fn story(
    trace: &Trace,
    schedule: &Schedule,
    diagnosis: Option<&Diagnosis>,
    layout: Layout,
    scripts: &BTreeMap<String, String>,
) -> Story {
    let culprit = diagnosis.and_then(|it| it.culprit.as_ref());
    let is_the_culprit = |sent: &Sent| culprit.is_some_and(|(arrived, _)| *arrived == sent.arrived);
    let proved = diagnosis.map_or(u64::MAX, |it| it.time);
    // The answer to the call that was under way belongs to the story.
    let ends = trace
        .calls
        .iter()
        .filter(|it| it.invoked <= proved)
        .filter_map(|it| Some(it.end.as_ref()?.time));
    let end = ends.filter(|&end| end < proved.saturating_add(50_000_000)).fold(proved, u64::max);
    let is_shown =
        |call: usize| !is_a_repeat(trace, call, end) || trace.of_call(call).any(is_the_culprit);

    let mut steps = Vec::new();
    for (index, call) in trace.calls.iter().enumerate().filter(|(index, _)| is_shown(*index)) {
        let is_struck = trace.of_call(index).any(|it| it.is_aimed_at);
        if is_struck || call.phase == Phase::Wait || call.manner != Manner::Usual {
            steps.push(event(call.invoked, Some(call.worker), invocation(call)));
        }
        steps.extend(
            call.end.as_ref().map(|end| event(end.time, Some(call.worker), &answer(call, trace))),
        );
    }
    let mut repeats = HashMap::new();
    for sent in trace.commands.iter().filter(|it| it.call.is_none_or(is_shown)) {
        let has_healed = sent.ran_after(trace.aimed().and_then(|it| it.ran).unwrap_or(u64::MAX));
        // The polls of one wait may each carry a fresh token or time.
        let is_a_poll =
            sent.changes.is_empty() && sent.call.is_some_and(|it| trace.calls[it].was_refused());
        let words = if is_a_poll { std::slice::from_ref(&sent.shape) } else { &sent.words };
        let count = repeats
            .entry((sent.worker, sent.node, sent.call, words, &sent.reply, has_healed))
            .or_insert(0);
        *count += 1;
        let remark = culprit.filter(|_| is_the_culprit(sent)).map(|(_, remark)| remark.clone());
        let remark = remark.or_else(|| fate(sent, schedule).map(str::to_owned));
        if remark.is_none() && (*count > 1 || sent.reply.is_none()) {
            continue;
        }
        let (time, actor) = (sent.ran.unwrap_or(sent.arrived), sent.worker.map(client));
        if sent.is_aimed_at
            && matches!(schedule.aim(), Some((_, Fault::Delay { .. } | Fault::Interleave)))
            && sent.ran.is_some()
        {
            steps.push(event(
                sent.arrived,
                sent.worker,
                &format!("sends {}, which is held back", sent.label),
            ));
        }
        let call = report::call(&stored(sent, trace, layout), scripts, remark.as_deref());
        steps.push(Step {
            time: Some(time),
            actor: actor.or(Some("a client".to_owned())),
            act: Act::Command(call),
        });
    }
    let worker_of =
        |process| trace.calls.iter().find(|it| it.process == process).map(|it| it.worker);
    for &(time, process, _) in trace.notes.iter().filter(|note| note.2 == ClientNote::Lost) {
        steps.push(event(time, worker_of(process), "no longer counts on its lock"));
    }
    let last_renewal = trace.notes.iter().rfind(|note| {
        note.2 == ClientNote::Renew && note.0 <= end && worker_of(note.1) == Some(FIRST)
    });
    let renewals = last_renewal.map(|note| note.0).into_iter().chain(trace.bare_renewal);
    steps
        .extend(renewals.map(|time| event(time, Some(FIRST), "says that it has renewed the lock")));
    steps.extend(trace.remarks.iter().map(|(time, remark)| event(*time, None, remark)));
    steps.extend(trace.symptoms.iter().map(|(time, it)| event(*time, None, &symptom(*time, it))));
    steps.retain(|step| step.time <= Some(end));
    steps.sort_by_key(|step| step.time);
    shortened(joined(steps)).into()
}

/// Of the tries in a row that one client is refused, the last one stands for all.
fn is_a_repeat(trace: &Trace, index: usize, end: u64) -> bool {
    let call = &trace.calls[index];
    let next =
        trace.calls.get(index + 1).filter(|it| it.end.as_ref().is_some_and(|it| it.time <= end));
    call.was_refused()
        && next.is_some_and(|next| next.worker == call.worker && next.was_refused())
        && !trace.of_call(index).any(|it| it.is_aimed_at)
}

fn invocation(call: &Call) -> &'static str {
    match (call.manner, call.phase) {
        (Manner::Again, _) => "calls release again",
        (Manner::Stale, _) => "calls release on its old handle",
        (_, Phase::Extend) => "calls extend",
        (_, Phase::Reenter) => "asks for the lock again",
        (_, phase) if phase.releases() => "calls release",
        _ => "asks for the lock",
    }
}

fn answer(call: &Call, trace: &Trace) -> String {
    let (Some(end), operation) = (&call.end, call.phase.operation()) else { return String::new() };
    let lock = if call.key == trace.names.lock { "the lock" } else { "another lock" };
    let error = end.error.as_deref().unwrap_or_default();
    match end.kind {
        EventType::Ok if call.phase.acquires() => format!("is granted {lock}"),
        EventType::Ok => format!("is told that its {operation} succeeded"),
        _ if end.is_busy() => format!("is refused {lock}"),
        EventType::Fail => format!("is told that its {operation} failed: {error:.100}"),
        _ => format!("gets an error from its {operation}: {error:.100}"),
    }
}

fn fate(sent: &Sent, schedule: &Schedule) -> Option<&'static str> {
    Some(match schedule.aim().filter(|_| sent.is_aimed_at)?.1 {
        Fault::Kill => "as it is never sent",
        Fault::Delay { .. } | Fault::Interleave if sent.ran.is_none() => "as it is held back",
        Fault::Delay { .. } | Fault::Interleave => "delivered only now",
        Fault::Reset => "but a reset comes in place of that reply",
        Fault::DropReply => "but that reply is dropped",
        Fault::LateReply | Fault::Cancel => "but that reply is held back",
        Fault::Error { .. } => "from the harness",
        Fault::ServerDown { .. } => "as that server is down",
    })
}

fn symptom(time: u64, symptom: &Symptom) -> String {
    match symptom {
        Symptom::Stuck { since, .. } => {
            format!(
                "The lock has now been refused for {}",
                human(std::time::Duration::from_nanos(time - since))
            )
        }
        Symptom::Leak { key, .. } => format!("The key {key} is still there, with no expiry"),
        Symptom::NoProgress | Symptom::NoRecovery => {
            "Client A has still not been granted the lock".to_owned()
        }
        Symptom::Hung { .. } => "The harness gives up on that call".to_owned(),
        Symptom::Overslept => "The lock is free, and client A still waits".to_owned(),
    }
}

/// One command to several servers is one step.
fn joined(steps: Vec<Step>) -> Vec<Step> {
    let mut kept = Vec::<Step>::new();
    for step in steps {
        let mut run = kept.iter_mut().rev().map_while(|it| match (&mut it.act, &step.act) {
            (Act::Command(known), Act::Command(call)) if it.actor == step.actor => {
                Some((known, call))
            }
            _ => None,
        });
        let twin = run.find(|(known, call)| {
            (&known.text, &known.reply, &known.remark) == (&call.text, &call.reply, &call.remark)
                && !known.nodes.contains(&call.nodes[0])
        });
        if let Some((known, call)) = twin {
            known.nodes.extend(call.nodes.clone());
            known.nodes.sort();
            continue;
        }
        let is_said = |last: &Step| matches!((&last.act, &step.act), (Act::Event { sentence: one, .. }, Act::Event { sentence: other, .. }) if one == other);
        if !kept.last().is_some_and(is_said) {
            kept.push(step);
        }
    }
    kept
}

fn shortened(mut steps: Vec<Step>) -> Vec<Step> {
    if let Some(excess @ 2..) = steps.len().checked_sub(MOST_STEPS) {
        let start = MOST_STEPS / 2;
        let gap = event(
            steps[start].time.unwrap_or(0),
            None,
            &format!("{excess} steps are left out; commands.jsonl has them"),
        );
        steps.splice(start..start + excess, [gap]);
    }
    steps
}
