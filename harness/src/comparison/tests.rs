use serde_json::json;

use super::*;
use crate::outcome::Outcome;

/// `verdict` is that of exclusion.
fn run(variant: &str, nemesis: &str, outcome: &str, verdict: &str, p99_us: u64) -> Run {
    let digest = json!({
        "outcome": outcome, "grants": 100, "duration_s": 10, "unavailable_s": 1,
        "error": (outcome == "error").then_some("it crashed"),
        "properties": {"exclusion": {"verdict": verdict, "violations": u8::from(verdict == "invalid")}},
        "latency": {"acquire": {"count": 1, "p50_us": 1, "p99_us": p99_us, "max_us": p99_us}},
    });
    Run {
        variant: variant.into(),
        note: None,
        fault: nemesis.to_string(),
        seed: 1,
        server: String::new(),
        state: State::Finished(RunFolder::at("run"), serde_json::from_value(digest).unwrap()),
        nemeses: vec![Nemesis::named(nemesis).unwrap()],
        must_break: Vec::new(),
        may_be_inconclusive: true,
    }
}

fn of(runs: impl Into<Vec<Run>>) -> Comparison {
    Comparison { runs: runs.into(), ..Comparison::default() }
}

#[test]
fn a_campaign_that_allows_inconclusive_runs_fails_on_four_things_and_on_gaps() {
    let kept = || run("a", "reset", "kept", "valid", 9);
    let unsure = |nemesis| run("b", nemesis, "inconclusive", "unknown", 9);
    let control = |outcome, verdict| Run {
        must_break: vec![Property::Exclusion],
        ..run("c", "reset", outcome, verdict, 9)
    };
    for (index, (other, expected)) in [
        (unsure("reset"), Outcome::Kept),
        (control("kept", "invalid"), Outcome::Kept),
        (Run { state: State::OutOfTime, ..kept() }, Outcome::Kept),
        (run("b", "reset", "broken", "invalid", 9), Outcome::Broken),
        (control("error", "invalid"), Outcome::Error),
        (control("kept", "valid"), Outcome::Inconclusive),
        (unsure("cancel"), Outcome::Inconclusive),
        (Run { state: State::OutOfTime, ..unsure("cancel") }, Outcome::Inconclusive),
        (Run { state: State::Unfinished, ..kept() }, Outcome::Inconclusive),
        (Run { may_be_inconclusive: false, ..unsure("reset") }, Outcome::Inconclusive),
        (
            Run { may_be_inconclusive: false, state: State::OutOfTime, ..kept() },
            Outcome::Inconclusive,
        ),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(of([kept(), other]).outcome(), expected, "case {index}");
    }
}

#[test]
fn a_run_that_proves_nothing_gives_no_figure() {
    let comparison = of([run("idle", "reset", "inconclusive", "unknown", 1)]);
    let cell = &comparison.cells()[0];
    assert!(cell.median(Cell::P99).is_none() && cell.score(Property::Exclusion).is_none());
    assert_eq!(cell.outcome(), Some(Outcome::Inconclusive));
}

#[test]
fn a_baseline_shows_what_is_new_fixed_and_clearly_slower() {
    let kept = |variant, verdict, p99| run(variant, "reset", "kept", verdict, p99);
    let before = of([
        kept("new", "valid", 100),
        kept("fixed", "invalid", 100),
        kept("slow", "valid", 100),
        kept("noisy", "valid", 100),
        kept("noisy", "valid", 300),
        kept("unsure", "invalid", 100),
    ]);
    let mut after = of([
        kept("new", "invalid", 100),
        kept("fixed", "valid", 110),
        kept("slow", "valid", 200),
        kept("noisy", "valid", 290),
        run("unsure", "reset", "inconclusive", "unknown", 1),
    ]);
    after.set_against(&before);
    let Changes { new, fixed, slower, unmatched } = after.changes.unwrap();
    assert_eq!(new, ["new under reset: exclusion broke in 1 of 1 runs, and in 0 of 1 before"]);
    assert_eq!(fixed, ["fixed under reset: exclusion broke in 0 of 1 runs, and in 1 of 1 before"]);
    assert_eq!(slower, ["slow under reset: p99 rose from 100 us to 200 us"]);
    assert_eq!(unmatched, ["unsure under reset: tested in the baseline only"]);
}
