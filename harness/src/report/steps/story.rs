//! Puts one violation's events, commands and role changes in order.

use std::collections::BTreeSet;

use lockstorm_checkers::{Exhibit, Grant, Kind, Violation};
use lockstorm_protocol::history::{Role, RoleNote};

use super::operations::{Operation, intrudes};
use super::{Act, Call, Sources, Step, commands, words};
use crate::judge::Summary;
use crate::setup::{Topology, worker_name};
use crate::store::{StoredCommand, names_in};
use crate::text::moment;

const MOST_ROLE_STEPS: usize = 4;

pub struct Story {
    pub(in crate::report) steps: Vec<Step>,
    /// Every role change among the key's nodes, also outside the steps.
    pub(in crate::report) changes: Vec<Change>,
    /// Why the steps lack something.
    pub(in crate::report) problem: Option<String>,
}

impl From<Vec<Step>> for Story {
    fn from(mut steps: Vec<Step>) -> Self {
        words::refer_back_to_scripts(&mut steps);
        Self { steps, changes: Vec::new(), problem: None }
    }
}

/// Roles are polled, so a change is known only to lie between two times.
pub(in crate::report) struct Change {
    pub(in crate::report) node: String,
    pub(in crate::report) is_a_promotion: bool,
    /// Older histories lack it.
    pub(in crate::report) after: Option<u64>,
    pub(in crate::report) by: u64,
}

/// A command that gets a step.
struct Shown<'a> {
    command: &'a StoredCommand,
    time: u64,
    actor: String,
    remark: Option<String>,
}

impl<'a> Shown<'a> {
    fn new(command: &'a StoredCommand, actor: String) -> Self {
        Self { command, time: command.time(), actor, remark: None }
    }
}

struct Teller<'a> {
    summary: &'a Summary,
    violation: &'a Violation,
    sources: &'a Sources,
    /// Those on the violation's key.
    commands: Vec<&'a StoredCommand>,
    operations: Vec<&'a Operation>,
    is_independent: bool,
}

impl Sources {
    pub(in crate::report) fn story(&self, summary: &Summary, violation: &Violation) -> Story {
        let has_key =
            |own: &[String]| names_in(violation).any(|it| own.iter().any(|own| own == it));
        let topology = summary.scenario.as_ref().map(|scenario| scenario.topology);
        let teller = Teller {
            summary,
            violation,
            sources: self,
            commands: self.commands.iter().filter(|it| has_key(&it.keys)).collect(),
            operations: self.operations.iter().filter(|it| has_key(&it.names)).collect(),
            is_independent: topology == Some(Topology::Independent),
        };
        teller.tell()
    }
}

impl<'a> Teller<'a> {
    fn tell(&self) -> Story {
        let mut cited =
            Vec::from_iter(self.violation.events.iter().filter_map(|it| self.behind(it)));
        cited.sort_by_key(|operation| operation.lines);
        cited.dedup_by_key(|operation| operation.lines);
        let shown = self.choose_commands(&cited);
        let events = self.violation.events.iter().map(|event| self.event_step(event));
        let changes = self.changes(&cited);

        let mut steps = self.command_steps(&shown);
        steps.extend(events);
        let times = || steps.iter().filter_map(|step| step.time);
        let span = times().min().unwrap_or(0)..=times().max().unwrap_or(0);
        let within = changes.iter().filter(|change| {
            *span.start() <= change.by && change.after.unwrap_or(change.by) <= *span.end()
        });
        let mut around = Vec::from_iter(within.take(MOST_ROLE_STEPS).map(role_step));
        if self.commands.is_empty() && around.is_empty() {
            steps.extend(self.intruding_release());
        }
        let fault = self.summary.timeline.fault_before(*span.end());
        around.extend(fault.filter(|it| it.start > *span.start()).map(|fault| {
            let sentence = format!("the {} began", fault.note.fault);
            let act = Act::Event { sentence, is_a_hold: false };
            Step { time: Some(fault.start), actor: None, act }
        }));
        // The sort is stable, so a promotion stays ahead of the command that proves it.
        steps.splice(..0, around);
        steps.sort_by_key(|step| step.time);
        words::refer_back_to_scripts(&mut steps);
        Story { steps, changes, problem: self.sources.problem.clone() }
    }

    /// The operation that `event` is a part of, or for a note the grant that it was made under.
    fn behind(&self, event: &Exhibit) -> Option<&'a Operation> {
        let mut own =
            self.operations.iter().copied().filter(|it| Some(it.process) == event.process);
        let part_of = own.clone().find(|operation| operation.lines.contains(&event.line));
        let began_a_hold = |it: &Operation| it.is_a_grant() && !it.is_a_reentry;
        part_of.or_else(|| own.rfind(|it| began_a_hold(it) && it.lines[1] < event.line))
    }

    fn commands_of(&self, operation: &Operation) -> Vec<&'a StoredCommand> {
        commands::of_operation(operation, &self.commands, &self.operations, self.is_independent)
    }

    fn choose_commands(&self, cited: &[&Operation]) -> Vec<Shown<'a>> {
        let mut shown = Vec::new();
        for operation in cited {
            let actor = words::client(self.summary, operation.process);
            let own = self.commands_of(operation).into_iter();
            shown.extend(own.map(|command| Shown::new(command, actor.clone())));
        }
        let mut others = self.intruders(cited);
        if !cited.iter().any(|operation| operation.is_ok) {
            let start = self.violation.events.first().and_then(|event| event.time).unwrap_or(0);
            let last = commands::last_before(start, &self.commands).into_iter();
            others.extend(last.map(|command| Shown::new(command, self.sender(command))));
        }
        others.retain(|other| !shown.iter().any(|it| std::ptr::eq(it.command, other.command)));
        shown.splice(..0, others);
        shown.sort_by_key(|shown| shown.time);
        shown
    }

    /// The commands by which somebody else seems to have freed the first holder's key.
    fn intruders(&self, cited: &[&Operation]) -> Vec<Shown<'a>> {
        let Violation { overlap, kind, time, .. } = self.violation;
        let applies =
            overlap.is_some() || matches!(kind, Kind::ReleaseRefused | Kind::ReentryRefused);
        let grants = cited.iter().filter(|operation| applies && operation.is_a_grant());
        let Some(holder) = grants.min_by_key(|grant| self.granted_by(grant)) else {
            return Vec::new();
        };
        let rest = cited.iter().filter(|operation| operation.lines != holder.lines);
        let (grant, later) =
            (self.commands_of(holder), Vec::from_iter(rest.flat_map(|it| self.commands_of(it))));
        let end = later.iter().map(|command| command.time()).max().or(*time).unwrap_or(0);
        let start = grant.iter().map(|it| it.time().saturating_add(1)).min().unwrap_or(0);
        let name = words::client(self.summary, holder.process);
        // Replies on two connections can reach the proxy in either order.
        let shown = |command: &'a StoredCommand, actor: String, remark: String| {
            let time = command.time().max(start).min(end);
            Shown { command, time, remark: (actor != name).then_some(remark), actor }
        };
        let held = format!("while {name} held the lock");
        if let Some(deletion) = commands::deletion_after(&grant, end, &self.commands) {
            return vec![shown(deletion, self.sender(deletion), held)];
        }
        if let Some(deletion) = commands::deletion_among(&grant, &later, &self.commands) {
            let remark = format!("about when {name} was granted the lock");
            return vec![shown(deletion, self.sender(deletion), remark)];
        }
        let release = self.operations.iter().find(|it| intrudes(it, self.violation));
        let Some(release) = release else { return Vec::new() };
        let mut found = self.commands_of(release);
        found.retain(|it| it.sent <= end && grant.iter().any(|own| own.node == it.node));
        let actor = words::client(self.summary, release.process);
        found.into_iter().map(|command| shown(command, actor.clone(), held.clone())).collect()
    }

    /// The earliest time by which `grant` is known to have been made.
    fn granted_by(&self, grant: &Operation) -> u64 {
        self.commands_of(grant).iter().map(|it| it.time()).max().unwrap_or(grant.completed)
    }

    /// The same from the history alone.
    fn intruding_release(&self) -> Option<Step> {
        self.violation.overlap?;
        let release = self.operations.iter().find(|it| intrudes(it, self.violation))?;
        let actor = words::client(self.summary, release.process);
        let (key, line) = (&self.violation.key, release.lines[0]);
        let sentence = format!("{actor} released key {key:?}, and was not refused (line {line})");
        let act = Act::Event { sentence, is_a_hold: false };
        Some(Step { time: Some(release.invoked), actor: Some(actor), act })
    }

    /// The client, if only one can have sent it, and else the worker.
    fn sender(&self, command: &StoredCommand) -> String {
        let mut possible = Vec::from_iter(self.operations.iter().filter(|it| it.covers(command)));
        if command.has_deleted() && possible.iter().any(|it| it.f == "release") {
            possible.retain(|operation| operation.f == "release");
        }
        match (&possible[..], &command.worker) {
            ([only], _) => words::client(self.summary, only.process),
            (_, Some(worker)) => format!("worker {worker}"),
            _ => "an unknown worker".to_owned(),
        }
    }

    /// A command that went to several nodes, and had the same reply from each, is one step.
    fn command_steps(&self, shown: &[Shown<'_>]) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for Shown { command, time, actor, remark } in shown {
            let call = words::call(command, &self.sources.header.scripts, remark.as_deref());
            let same = steps.iter_mut().filter(|step| step.actor.as_ref() == Some(actor));
            let same = same.filter(|_| self.is_independent).find_map(|step| match &mut step.act {
                Act::Command(Call { nodes, text, reply, .. })
                    if (&*text, &*reply) == (&call.text, &call.reply)
                        && !nodes.contains(&command.node) =>
                {
                    Some(nodes)
                }
                _ => None,
            });
            if let Some(nodes) = same {
                nodes.push(command.node.clone());
                nodes.sort();
            } else {
                let (time, actor) = (Some(*time), Some(actor.clone()));
                steps.push(Step { time, actor, act: Act::Command(call) });
            }
        }
        steps
    }

    fn event_step(&self, event @ Exhibit { line, time, process, what, .. }: &Exhibit) -> Step {
        let actor = process.map(|process| words::client(self.summary, process));
        let mut grants = self.violation.earlier.iter().chain(&self.violation.later);
        let grant = grants.find(|grant| grant.line == *line);
        let deed = grant.map_or_else(|| what.clone(), |grant| self.hold(grant, self.behind(event)));
        let sentence =
            format!("{} {deed} (line {line})", actor.as_deref().unwrap_or("the harness"));
        let is_a_hold = grant.is_some() && self.violation.overlap.is_some();
        Step { time: *time, actor, act: Act::Event { sentence, is_a_hold } }
    }

    fn hold(&self, grant: &Grant, operation: Option<&Operation>) -> String {
        let mut text = String::new();
        if let Some(scenario) = &self.summary.scenario {
            text += &format!("({}) ", worker_name(scenario.worker_of(grant.process)));
            let nodes = operation.map(|it| self.granting_nodes(it)).unwrap_or_default();
            if !nodes.is_empty() {
                text +=
                    &format!("on {} ", nodes.join(if self.is_independent { ", " } else { " or " }));
            }
        }
        let key = &self.violation.key;
        text += &match (grant.ended, self.violation.overlap) {
            (Some(ended), _) => format!("held key {key:?} until {}", moment(ended)),
            (None, Some(_)) => format!("held key {key:?} from then on"),
            (None, None) => format!("acquired key {key:?}"),
        };
        text + &grant.token.map(|token| format!(", with token {token}")).unwrap_or_default()
    }

    /// From the best source that there is: the commands, the history's `servers`, or the roles.
    fn granting_nodes(&self, grant: &Operation) -> Vec<String> {
        let mut own = self.commands_of(grant);
        own.retain(|command| command.may_have_written() && !command.is_in_doubt());
        // Where only some nodes' scripts answered 0, those are taken to have refused.
        let is_zero = |command: &&StoredCommand| {
            command.reply.as_ref().is_some_and(|reply| reply == "0" || reply.starts_with("[0,"))
        };
        if !own.iter().all(is_zero) {
            own.retain(|command| !is_zero(command));
        }
        let seen =
            Vec::from_iter(BTreeSet::from_iter(own.iter().map(|command| command.node.clone())));
        match &grant.servers {
            Some(servers) if seen.is_empty() => servers.clone(),
            None if seen.is_empty() => {
                let (key, open) = (&self.violation.key, grant.invoked..=grant.completed);
                let possible = self.summary.timeline.granting_nodes(key, &open, &grant.worker);
                possible.into_iter().map(str::to_owned).collect()
            }
            _ => seen,
        }
    }

    /// A node that made a grant was a primary by then, whenever that was noted.
    fn changes(&self, cited: &[&Operation]) -> Vec<Change> {
        let notes =
            names_in(self.violation).flat_map(|it| self.summary.timeline.role_changes_of(it));
        let mut changes = Vec::from_iter(notes.map(Change::noted));
        changes.sort_by_key(|change| change.by);
        changes.dedup_by(|one, other| (one.by, &one.node) == (other.by, &other.node));
        for grant in cited.iter().filter(|operation| operation.is_a_grant()) {
            let [node] = &self.granting_nodes(grant)[..] else { continue };
            let time = self.granted_by(grant);
            let next = changes.iter_mut().find(|change| change.node == *node && change.by >= time);
            if let Some(promotion) = next.filter(|it| it.is_a_promotion && it.after <= Some(time)) {
                promotion.by = time;
            }
        }
        changes
    }
}

impl Change {
    pub(in crate::report) fn noted((time, note): &(u64, RoleNote)) -> Self {
        let (node, is_a_promotion) = (note.node.clone(), note.role == Role::Primary);
        Self { node, is_a_promotion, after: note.since, by: *time }
    }

    pub(in crate::report) fn verb(&self) -> &'static str {
        if self.is_a_promotion { "promoted" } else { "demoted" }
    }

    pub(in crate::report) fn sentence(&self) -> String {
        let when = match self.after {
            Some(after) => format!("between {} and {}", moment(after), moment(self.by)),
            None => format!("by {}", moment(self.by)),
        };
        format!("{} was {} {when}", self.node, self.verb())
    }
}

pub(in crate::report) fn role_step(change: &Change) -> Step {
    let (time, actor) = (Some(change.by), Some(change.node.clone()));
    Step { time, actor, act: Act::Role(change.sentence()) }
}
