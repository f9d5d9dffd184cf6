//! JUnit XML: a suite for each fault and a case for each run. A case fails only if its run
//! makes the exit code non-zero.

use maud::{Markup, PreEscaped, html};

use super::causes;
use crate::comparison::{Comparison, Digest, Problem, Run, State};
use crate::outcome::Outcome;
use crate::text::plain;

enum Ending {
    Passed,
    Skipped(String),
    Failure(String),
    Error(String),
}

struct Case<'a> {
    class: &'a str,
    name: String,
    ending: Ending,
    run: Option<&'a Run>,
}

pub(super) fn render(comparison: &Comparison) -> String {
    let problems = comparison.problems();
    let mut suites: Vec<(&str, Vec<Case<'_>>)> = Vec::new();
    for cell in comparison.cells() {
        let cases = cell.runs.iter().enumerate().map(|(index, &run)| {
            let problem =
                problems.iter().find(|it| it.run.is_some_and(|own| std::ptr::eq(own, run)));
            let ending = match (problem, &run.state) {
                (Some(problem), _) => failing(problem),
                (None, State::Finished(_, digest)) if digest.is_conclusive() => Ending::Passed,
                (None, State::Finished(_, digest)) => {
                    Ending::Skipped(format!("inconclusive: {}", digest.cause()))
                }
                (None, _) => Ending::Skipped("not run".to_owned()),
            };
            // Seeds change every night, and a CI server follows a case by its name.
            Case {
                class: &run.variant,
                name: format!("{}, run {}", run.fault, index + 1),
                ending,
                run: Some(run),
            }
        });
        match suites.iter_mut().find(|(fault, _)| *fault == cell.fault()) {
            Some((_, known)) => known.extend(cases),
            None => suites.push((cell.fault(), cases.collect())),
        }
    }
    let gaps = problems.iter().filter(|problem| problem.run.is_none());
    let gaps = Vec::from_iter(gaps.map(|it| Case {
        class: "campaign",
        name: it.subject.clone(),
        ending: failing(it),
        run: None,
    }));
    suites.extend((!gaps.is_empty()).then_some(("campaign", gaps)));
    let xml = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites name="lockstorm" { @for (name, cases) in &suites { "\n" (suite(name, cases)) } }
        "\n"
    };
    xml.into_string()
}

/// A case that passes can still have had two holders, and must say so.
fn what_happened(digest: &Digest) -> Option<String> {
    let (property, first) = digest.worst_violation()?;
    let cause = first.cause.map(|cause| format!(" Cause: {}.", causes::in_words(cause)));
    Some(format!("{}{}\n", causes::what_happened(property, first.kind), cause.unwrap_or_default()))
}

fn failing(Problem { outcome, cause, .. }: &Problem<'_>) -> Ending {
    match outcome {
        Outcome::Error => Ending::Error(cause.clone()),
        Outcome::Inconclusive => Ending::Failure(format!("inconclusive: {cause}")),
        _ => Ending::Failure(cause.clone()),
    }
}

fn suite(name: &str, cases: &[Case<'_>]) -> Markup {
    let count = |is: fn(&Ending) -> bool| cases.iter().filter(|case| is(&case.ending)).count();
    html! {
        testsuite name=(plain(name)) tests=(cases.len())
            failures=(count(|it| matches!(it, Ending::Failure(_))))
            errors=(count(|it| matches!(it, Ending::Error(_))))
            skipped=(count(|it| matches!(it, Ending::Skipped(_)))) {
            @for Case { class, name, ending, run } in cases {
                "\n"
                testcase classname=(plain(class)) name=(plain(name))
                    time=(run.and_then(Run::digest).map_or(0.0, |digest| digest.duration_s)) {
                    @match ending {
                        Ending::Passed => {},
                        Ending::Skipped(cause) => skipped message=(plain(cause)) {},
                        Ending::Failure(cause) => failure message=(plain(cause)) {},
                        Ending::Error(cause) => error message=(plain(cause)) {},
                    }
                    @if let Some((run, folder)) = run.and_then(|run| Some((run, run.folder()?))) {
                        system-out { (run.digest().and_then(what_happened).unwrap_or_default()) "seed " (run.seed) ", in " (plain(&folder.path().to_string_lossy())) }
                    }
                }
            }
        }
    }
}
