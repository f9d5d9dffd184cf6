//! An app's run in words: what its check said, which holds outlived their keys, and what to do.

mod story;

use std::collections::{BTreeMap, HashSet};

use lockstorm_checkers::Property;
pub(super) use story::{headline, stories};

use super::terminal_lines;
use crate::judge::Summary;
use crate::store::{AppHold, Ending, Excerpt, RunFolder, read_holds};
use crate::text::count;

const MOST_SHOWN: usize = 10;
const MOST_LINES_IN_A_TERMINAL: usize = 12;

/// What a run's `holds.jsonl` shows.
#[derive(Default)]
pub(super) struct Account {
    /// Some of the holds that outlived their keys. Those that met another come first.
    pub(super) shown: Vec<AppHold>,
    pub(super) outlived: u64,
    pub(super) endings: BTreeMap<Ending, u64>,
    /// Why the file could not be used.
    pub(super) problem: Option<String>,
}

/// Whether another hold began while this one's copy still counted on it.
fn met_a_rival(hold: &AppHold) -> bool {
    hold.rival.as_ref().is_some_and(|it| it.taken < hold.used_until.unwrap_or(hold.ended))
}

impl Account {
    pub(super) fn read(summary: &Summary) -> Self {
        let mut account = Self::default();
        // A check that says "order 17" most likely speaks of the lock whose name ends in 17.
        let is_a_gap = |letter: char| !letter.is_alphanumeric();
        let said =
            HashSet::<&str>::from_iter(complaint(summary).unwrap_or_default().split(is_a_gap));
        let is_named = |hold: &AppHold| {
            hold.key.rsplit(is_a_gap).find(|it| !it.is_empty()).is_some_and(|it| said.contains(it))
        };
        let read = read_holds(&RunFolder::at(summary.source.path()), |hold| {
            *account.endings.entry(hold.ending).or_default() += 1;
            if hold.outlived_its_key() {
                account.outlived += 1;
                account.shown.push(hold);
                account
                    .shown
                    .sort_by_key(|hold| (!met_a_rival(hold), !is_named(hold), hold.taking.taken));
                account.shown.truncate(MOST_SHOWN);
            }
        });
        let read = read.err().filter(|_| summary.grants > 0);
        Self {
            problem: read
                .map(|it| format!("No holds are shown, since holds.jsonl is unusable: {it:#}")),
            ..account
        }
    }

    pub(super) fn excerpt(&self) -> Excerpt {
        let mut excerpt = Excerpt::default();
        for hold in &self.shown {
            let (own, rival) = (Some(&hold.taking.copy), hold.rival.as_ref());
            let moments = [
                (Some(hold.taking.taken), own),
                (Some(hold.ended), hold.deleted_by.as_ref().or(own)),
                (hold.used_until, own),
                (rival.map(|it| it.taken), rival.map(|it| &it.copy)),
            ];
            for (time, copy) in moments {
                time.into_iter()
                    .for_each(|time| excerpt.add_moment(&hold.key, time, copy.cloned()));
            }
        }
        excerpt
    }

    /// Such as "3 of 120 holds outlived their keys".
    pub(super) fn tally(&self, summary: &Summary) -> String {
        let all = count(summary.grants, "hold");
        match self.outlived {
            0 => format!("None of {all} was seen to outlive its key"),
            1 => format!("1 of {all} outlived its key"),
            some => format!("{some} of {all} outlived their keys"),
        }
    }

    /// Returns the likely cause of a failed check, and what would have prevented it.
    pub(super) fn advice(&self) -> [String; 2] {
        const AT_THE_STORE: &str = "have the store refuse the second write, with a conditional \
            update, a unique key or a fencing token";
        let has = |ending| self.endings.contains_key(&ending);
        let (cause, fix) = match self.shown.first() {
            Some(hold) if hold.was_granted_twice() => (
                "after a failover, the old and the new primary both granted the lock",
                format!("{AT_THE_STORE}. Or have each grant wait for every replica"),
            ),
            Some(AppHold { ending: Ending::Expired, .. }) => (
                "a copy worked on after its lease had run out",
                format!(
                    "{AT_THE_STORE}. A longer lease makes this rarer, but a pause can outlast any"
                ),
            ),
            Some(AppHold { ending: Ending::Deleted, .. }) => (
                "one copy deleted another's lock",
                format!(
                    "have a release compare the owner and delete in one step, and {AT_THE_STORE}"
                ),
            ),
            Some(AppHold { ending: Ending::Evicted, .. }) => (
                "Redis evicted a lock that was held",
                format!(
                    "keep locks on a server with maxmemory-policy noeviction, and {AT_THE_STORE}"
                ),
            ),
            Some(_) => (
                "Redis forgot a lock that was held",
                format!("{AT_THE_STORE}. Or keep a server that lost its data away for a lease"),
            ),
            None if has(Ending::Killed) => (
                "a copy was killed in the middle of its work",
                "make the work one transaction, or safe to do again, as with an idempotency key"
                    .to_owned(),
            ),
            None if has(Ending::Expired) || has(Ending::Lost) || has(Ending::Evicted) => (
                "some keys went with no release, perhaps while their copies were at work",
                AT_THE_STORE.to_owned(),
            ),
            None => (
                "the lock kept the copies apart, so the fault is in how the app uses it",
                "look for a read before the acquire, a write after the release, work that goes on \
                 after a failed acquire, or data that Redis alone keeps"
                    .to_owned(),
            ),
        };
        [format!("Likely cause: {cause}."), format!("Fix: {fix}.")]
    }
}

/// What the check printed, if it failed.
pub(super) fn complaint(summary: &Summary) -> Option<&str> {
    let violation = summary.properties.get(&Property::Invariant)?.finding.evidence.first()?;
    let output = violation.events.first()?.what.as_str();
    Some(if output.is_empty() { "(nothing)" } else { output })
}

/// The account for a terminal.
pub(super) fn lines(summary: &Summary) -> Vec<String> {
    let mut account = Account::read(summary);
    let (mut lines, tally) = (Vec::from_iter(account.problem.clone()), account.tally(summary));
    let Some(complaint) = complaint(summary) else {
        lines.extend((summary.grants > 0 && lines.is_empty()).then(|| format!("{tally}.")));
        return lines;
    };
    let mut said = complaint.lines().map(|line| format!("  {}", line.replace('\t', " ")));
    lines.push("The check said:".to_owned());
    lines.extend(said.by_ref().take(MOST_LINES_IN_A_TERMINAL));
    lines.extend(said.next().map(|_| "  (the rest is in logs/check.log)".to_owned()));
    account.shown.truncate(1);
    let example = account.shown.first().map(|hold| format!(" {}:", headline(hold)));
    lines.push(format!("{tally}.{}", example.unwrap_or_default()));
    lines.extend(stories(summary, &account).iter().flat_map(terminal_lines));
    lines.extend(account.advice());
    lines
}
