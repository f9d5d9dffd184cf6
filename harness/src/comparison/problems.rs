//! What keeps a set of runs from passing.

use std::collections::BTreeMap;

use super::{Comparison, State, Trial};
use crate::outcome::Outcome;
use crate::report::count;
use crate::scenario::{Name, Nemesis};

pub struct Problem<'a> {
    pub outcome: Outcome,
    /// The same from one night to the next.
    pub subject: String,
    pub cause: String,
    /// If it is one run's.
    pub trial: Option<&'a Trial>,
}

/// A run without faults counts for the nemesis `none`.
pub(super) fn counted(nemeses: &[Nemesis]) -> impl Iterator<Item = Option<Nemesis>> {
    nemeses.iter().copied().map(Some).chain(nemeses.is_empty().then_some(None))
}

impl Trial {
    /// How it fails the whole, if it does.
    fn problem(&self) -> Option<Problem<'_>> {
        let digest = self.digest()?;
        let is_fine = digest.outcome == Outcome::Kept
            || digest.outcome == Outcome::Inconclusive && self.may_be_inconclusive;
        (!is_fine).then(|| Problem {
            outcome: digest.outcome,
            subject: self.title(),
            cause: digest.cause(),
            trial: Some(self),
        })
    }
}

impl Comparison {
    pub fn outcome(&self) -> Outcome {
        self.problems().first().map_or(Outcome::Kept, |problem| problem.outcome)
    }

    /// The gravest first.
    pub fn problems(&self) -> Vec<Problem<'_>> {
        let mut problems = Vec::from_iter(self.trials.iter().filter_map(Trial::problem));
        let gaps = self.gaps().into_iter();
        problems.extend(gaps.map(|(subject, cause)| Problem {
            outcome: Outcome::Inconclusive,
            subject,
            cause,
            trial: None,
        }));
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.outcome));
        problems
    }

    fn gaps(&self) -> Vec<(String, String)> {
        let mut gaps = Vec::new();
        for shard in &self.missing_shards {
            gaps.push((
                "the shards".to_owned(),
                format!("{shard} is missing; give its folder too"),
            ));
        }
        let left = |is_left: fn(&Trial) -> bool| {
            self.trials.iter().filter(|trial| is_left(trial)).count() as u64
        };
        for (runs, cause) in [
            (
                left(|it| matches!(it.state, State::Unfinished)),
                "did not finish; the same command resumes the campaign",
            ),
            (
                left(|it| matches!(it.state, State::OutOfTime) && !it.may_be_inconclusive),
                "did not fit in the time budget",
            ),
        ] {
            gaps.extend(
                (runs > 0).then(|| {
                    ("the campaign".to_owned(), format!("{} {cause}", count(runs, "run")))
                }),
            );
        }
        // Where runs are lacking, the gaps above are the cause of whatever else is.
        let is_pending =
            |trial: &Trial| matches!(trial.state, State::Unfinished | State::ShardMissing);
        for cell in
            self.cells().iter().filter(|cell| !cell.trials.iter().any(|trial| is_pending(trial)))
        {
            let seeds =
                count(cell.trials.iter().filter_map(|trial| trial.digest()).count() as u64, "seed");
            let unmet = |property| {
                (
                    cell.title(),
                    format!("the control is not met, as {property} did not break in {seeds}"),
                )
            };
            gaps.extend(cell.unmet_controls().map(unmet));
        }
        let mut is_tested = BTreeMap::new();
        for trial in &self.trials {
            // Any other run is a problem by itself.
            let counts = !trial.may_be_inconclusive
                || is_pending(trial)
                || trial.digest().is_some_and(|digest| digest.outcome != Outcome::Inconclusive);
            counted(&trial.nemeses)
                .for_each(|nemesis| *is_tested.entry(nemesis).or_default() |= counts);
        }
        is_tested.retain(|nemesis, is_tested: &mut bool| {
            !*is_tested && !self.shared_nemeses.contains(nemesis)
        });
        for nemesis in is_tested.into_keys() {
            let name = nemesis.map_or("none".to_owned(), |it| Name(it).to_string());
            gaps.push((format!("the nemesis {name}"), "no run of it was conclusive".to_owned()));
        }
        gaps
    }
}
