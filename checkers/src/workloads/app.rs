//! A user's own service. Its history has no operations, and its own check gives the verdict.

use std::collections::BTreeMap;

use lockstorm_protocol::history::{APP, AppNote, CheckNote};

use super::{Suite, Workload, needs_nothing};
use crate::coverage::NO_CONTENTION;
use crate::evidence::{Exhibit, Kind, Violation};
use crate::history::{Note, Schema};
use crate::replay::Fact;
use crate::report::{Finding, Property, Report, Verdict};
use crate::tally::Tally;

pub(super) const WORKLOAD: Workload = Workload {
    name: APP,
    schema: Schema::Exclusive,
    validate: needs_nothing,
    checkers: |_| Box::new(NoCheckers),
};

struct NoCheckers;

impl Suite for NoCheckers {
    fn observe(&mut self, _: &Fact<'_>) {}

    fn for_each_tally(&mut self, _: &mut dyn FnMut(&mut Tally)) {}

    fn finish(self: Box<Self>) -> Vec<(Property, Tally)> {
        Vec::new()
    }
}

/// Adds the property `invariant` to the report of an app's history.
pub(crate) fn judge(report: &mut Report) {
    let (mut seen, mut check, mut is_healed) = (None, None, true);
    for note in &report.notes {
        match &note.parsed {
            Some(Note::NotHealed { .. }) => is_healed = false,
            Some(Note::App(app)) => seen = Some(app.clone()),
            Some(Note::Check(result)) => check = Some((note.line, note.time, result.clone())),
            _ => {}
        }
    }
    let (mut doubts, mut evidence) = (seen.as_ref().map(doubts_of).unwrap_or_default(), Vec::new());
    let seen = seen.unwrap_or_default();
    match check {
        Some((_, _, CheckNote { code: Some(0), .. })) => {}
        // An app that never took one of its locks here may fail its check for just that reason.
        Some((_, _, CheckNote { code: Some(1), .. })) if seen.holds == 0 => {}
        Some((_, _, CheckNote { code: Some(1), output, .. }))
            if !is_healed || seen.cut_short && seen.outlived == 0 =>
        {
            doubts.push(format!("the check failed with {output:.200?}, but the run did not end cleanly, which may be why"));
        }
        Some((line, time, CheckNote { code: Some(1), output, .. })) => {
            let exhibit = Exhibit { line, time: Some(time), process: None, what: output };
            evidence.push(Violation::new(Kind::CheckFailed, "", [exhibit]));
        }
        Some((_, _, CheckNote { ending, .. })) => doubts.push(format!(
            "the check {ending}; it must exit with 0 if the data is valid, and with 1 if it is not"
        )),
        None if report.doubts.is_empty() => doubts.push("the check never ran".to_owned()),
        None => {}
    }
    report.doubts.splice(..0, doubts);
    let verdict = match (&evidence[..], &report.doubts[..]) {
        ([], []) => Verdict::Valid,
        ([], _) => Verdict::Unknown,
        _ => Verdict::Invalid,
    };
    let finding = Finding {
        verdict,
        violations: evidence.len() as u64,
        causes: BTreeMap::new(),
        reason: report.doubts.first().filter(|_| verdict == Verdict::Unknown).cloned(),
        figures: [("commands", seen.commands), ("outlived", seen.outlived)].into(),
        evidence,
    };
    report.properties.insert(Property::Invariant, finding);
    report.warnings.extend(seen.warnings);
    report.grants = seen.holds;
}

fn doubts_of(seen: &AppNote) -> Vec<String> {
    let doubt = match seen {
        AppNote { commands: 0, .. } => Some(
            "no copy sent a command to the servers under test; have the app read REDIS_URL, \
             REDIS_SENTINELS or REDIS_NODES, or map them to its own names in `env`. If it is slow \
             to start, raise `time-limit`"
                .to_owned(),
        ),
        AppNote { holds: 0, .. } => Some(
            "`keys` matched no key that a copy made; write a pattern that the app's locks match, \
             and have it take one within `time-limit`"
                .to_owned(),
        ),
        AppNote { contended: false, .. } => Some(format!(
            "{NO_CONTENTION} lock; have the load send the same work to several copies"
        )),
        _ => None,
    };
    seen.doubts.iter().cloned().chain(doubt).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{Property, Verdict, check};

    fn verdict(holds: u64, contended: bool, code: Option<Value>) -> Verdict {
        judged(json!({"holds": holds, "contended": contended}), code)
    }

    fn judged(changes: Value, code: Option<Value>) -> Verdict {
        let mut app = json!({
            "commands": 9, "holds": 5, "outlived": 0, "contended": true, "cut_short": false,
            "doubts": [], "warnings": [],
        });
        app.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let result = code.map(|code| ("check", json!({"code": code, "ending": "", "output": "x"})));
        let notes = [("app", app)].into_iter().chain(result).chain([("end", Value::Null)]);
        let lines = notes.map(|(f, value)| {
            json!({"time": 1, "process": "nemesis", "type": "note", "f": f, "value": value})
        });
        let header = json!({"format": "lockstorm-history", "version": 1, "model": "app"});
        let text = String::from_iter([header].into_iter().chain(lines).map(|it| format!("{it}\n")));
        check(text.as_bytes()).unwrap().properties[&Property::Invariant].verdict
    }

    #[test]
    fn only_a_passed_check_of_contended_locks_is_valid() {
        assert_eq!(verdict(5, true, Some(0.into())), Verdict::Valid);
        assert_eq!(verdict(5, false, Some(0.into())), Verdict::Unknown);
        assert_eq!(verdict(0, false, Some(0.into())), Verdict::Unknown);
        assert_eq!(verdict(5, true, Some(2.into())), Verdict::Unknown);
        assert_eq!(verdict(5, true, Some(Value::Null)), Verdict::Unknown);
        assert_eq!(verdict(5, true, None), Verdict::Unknown);
    }

    #[test]
    fn a_failed_check_is_in_doubt_if_only_the_runs_end_explains_it() {
        let failed = |changes| judged(changes, Some(1.into()));
        assert_eq!(failed(json!({"cut_short": true})), Verdict::Unknown);
        assert_eq!(failed(json!({"cut_short": true, "outlived": 1})), Verdict::Invalid);
    }

    #[test]
    fn a_failed_check_is_invalid_if_the_app_took_a_lock() {
        assert_eq!(verdict(1, false, Some(1.into())), Verdict::Invalid);
        assert_eq!(verdict(0, false, Some(1.into())), Verdict::Unknown);
    }
}
