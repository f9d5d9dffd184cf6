//! An exploration for people and for programs: its folders, its JSON, its page and its JUnit.

mod folder;
mod page;
mod steps;
mod text;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use folder::ScheduleFile;
use serde_json::{Value, json};

use super::diagnosis::{Diagnosis, Severity};
use super::lane::Played;
use super::results::{Ending, Exploration};
use super::schedule::Schedule;
use crate::outcome::Outcome;
use crate::report::junit::{self, Ending as Case};
use crate::report::{Rerun, Story};
use crate::scenario::ScenarioFile;
use crate::store::{EXPLORATION, EXPLORATION_VERSION, Environment, files, own};
use crate::text::{Name, count, plain};

/// An exploration whose files have been written.
pub struct Published<'a> {
    exploration: &'a Exploration,
    home: &'a Path,
    findings: Vec<Exhibit<'a>>,
    failures: Vec<Exhibit<'a>>,
}

/// One schedule that has a folder: for a finding, or because the driver failed in it.
struct Exhibit<'a> {
    diagnosis: Option<&'a Diagnosis>,
    schedule: &'a Schedule,
    /// What went wrong, in one sentence.
    title: String,
    name: String,
    story: Story,
    /// The command that plays it again.
    replay: String,
    is_repeated: bool,
}

/// `home` is a new folder.
pub fn publish<'a>(
    exploration: &'a Exploration,
    home: &'a Path,
    environment: Environment,
    rerun: &Rerun,
) -> Result<Published<'a>> {
    let (scenario, scripts) = (
        ScenarioFile::new(exploration.subject.scenario.clone(), environment),
        &exploration.scripts,
    );
    let exhibit = |name: String,
                   schedule: &'a Schedule,
                   diagnosis: Option<&'a Diagnosis>,
                   title: &str,
                   played: &Played,
                   is_repeated| {
        let folder = ScheduleFile::new(schedule, diagnosis).store(
            &home.join(&name),
            &scenario,
            played,
            scripts,
        )?;
        let story =
            steps::story(&played.trace, schedule, diagnosis, scenario.scenario.layout(), scripts);
        let replay = rerun.line(&["replay", &folder.path().to_string_lossy()]);
        let exhibit = Exhibit {
            diagnosis,
            schedule,
            title: title.to_owned(),
            name,
            story,
            replay,
            is_repeated,
        };
        own::write(&folder.report(), &page::of_exhibit(exploration, &exhibit)).map(|()| exhibit)
    };
    let findings = (1..).zip(&exploration.findings).map(|(number, it)| {
        let name = format!("{number:02}-{}", Name(it.diagnosis.kind));
        exhibit(
            name,
            &it.schedule,
            Some(&it.diagnosis),
            &it.diagnosis.title,
            &it.played,
            it.is_repeated,
        )
    });
    let failures = (1..).zip(&exploration.failures).map(|(number, (index, played))| {
        let entry = &exploration.entries[*index];
        let error = if let Ending::Failed(error) = &entry.ending { error } else { "" };
        exhibit(format!("failure-{number:02}"), &entry.schedule, None, error, played, false)
    });
    let (findings, failures) = (findings.collect::<Result<_>>()?, failures.collect::<Result<_>>()?);
    let published = Published { exploration, home, findings, failures };
    own::write(&published.index(), &page::of_exploration(&published))?;
    own::write(&home.join("junit.xml"), &published.junit())?;
    files::write_json(&home.join(EXPLORATION), &published.json()).map(|()| published)
}

impl Published<'_> {
    fn index(&self) -> PathBuf {
        self.home.join("index.html")
    }

    fn title_of(&self, schedule: &Schedule) -> String {
        schedule.title(self.exploration.subject.scenario.layout())
    }

    /// One sentence on the whole.
    fn conclusion(&self) -> String {
        let exploration = self.exploration;
        let of = |severity| {
            exploration.findings.iter().filter(|it| it.diagnosis.severity == severity).count()
                as u64
        };
        let kinds = [
            (Severity::Safety, "safety bug"),
            (Severity::Liveness, "liveness bug"),
            (Severity::Note, "note"),
        ];
        let found =
            kinds.into_iter().filter(|(it, _)| of(*it) > 0).map(|(it, noun)| count(of(it), noun));
        let failed = exploration.count(|it| matches!(it, Ending::Failed(_))) as u64;
        match exploration.outcome() {
            Outcome::Broken => format!("Found {}", crate::text::listing(found)),
            Outcome::Kept => "Found no safety or liveness bug".to_owned(),
            Outcome::Inconclusive => {
                format!("Inconclusive: {}", exploration.all_doubts().join("; "))
            }
            Outcome::Error => match &exploration.error {
                Some(error) => format!("The exploration failed: {error}"),
                None => format!("The driver failed in {}", count(failed, "schedule")),
            },
        }
    }

    fn extent(&self) -> String {
        let (exploration, seconds) = (self.exploration, self.exploration.duration.as_secs_f64());
        format!(
            "Tried {} of {} in {seconds:.0} s, and skipped {}",
            exploration.tried(),
            count(exploration.entries.len() as u64, "schedule"),
            exploration.skipped()
        )
    }

    pub fn json(&self) -> Value {
        let (exploration, scenario) = (self.exploration, &self.exploration.subject.scenario);
        let describe = |it: &Exhibit<'_>| {
            let mut fields = match it.diagnosis {
                Some(diagnosis) => json!({
                    "kind": diagnosis.kind,
                    "severity": diagnosis.severity,
                    "operation": diagnosis.operation,
                    "command": diagnosis.command,
                    "title": diagnosis.title,
                    "fix": diagnosis.kind.fix(),
                    "schedules": exploration.showing(diagnosis),
                    "repeated": it.is_repeated,
                }),
                None => json!({"error": it.title}),
            };
            fields["fault"] = it.schedule.fault_name().into();
            fields["schedule"] = self.title_of(it.schedule).into();
            fields["dir"] = self.home.join(&it.name).to_string_lossy().into();
            fields
        };
        json!({
            "version": EXPLORATION_VERSION,
            "outcome": exploration.outcome(),
            "conclusion": self.conclusion(),
            "lock": scenario.lock,
            "topology": scenario.topology,
            "driver": scenario.driver.as_ref().map(|it| &it.name),
            "library_version": exploration.subject.driver.library_version,
            "schedules": exploration.entries.len(),
            "tried": exploration.tried(),
            "injected": exploration.injected(),
            "skipped": exploration.skipped(),
            "complete": exploration.is_complete(),
            "duration_s": exploration.duration.as_secs_f64(),
            "doubts": exploration.all_doubts(),
            "findings": Vec::from_iter(self.findings.iter().map(describe)),
            "failures": Vec::from_iter(self.failures.iter().map(describe)),
            "dir": self.home.to_string_lossy(),
        })
    }

    /// A case for each schedule, and one for the whole. A case fails only if the exploration does.
    fn junit(&self) -> String {
        let exploration = self.exploration;
        let case = |ending: &Ending| match ending {
            Ending::Played(shown) => match shown.iter().find(|it| it.severity != Severity::Note) {
                Some(it) => Case::Failure(format!("{}: {}", Name(it.severity), it.title)),
                None => Case::Passed,
            },
            Ending::Failed(error) => Case::Error(error.clone()),
            other => Case::Skipped(in_words(other)),
        };
        let cases =
            exploration.entries.iter().map(|it| (self.title_of(&it.schedule), case(&it.ending)));
        let whole = match exploration.outcome() {
            Outcome::Kept => Case::Passed,
            Outcome::Error => Case::Error(self.conclusion()),
            Outcome::Broken | Outcome::Inconclusive => Case::Failure(self.conclusion()),
        };
        let cases = cases.chain([("the whole exploration".to_owned(), whole)]);
        junit::of_cases("explore", &exploration.subject.scenario.title(), cases.collect())
    }
}

fn in_words(ending: &Ending) -> String {
    plain(&match ending {
        Ending::NotTried => "not tried".to_owned(),
        Ending::Played(shown) if shown.is_empty() => "nothing found".to_owned(),
        Ending::Played(shown) => {
            Vec::from_iter(shown.iter().map(|it| Name(it.kind).to_string())).join(", ")
        }
        Ending::Skipped(reason) => format!("skipped: {reason}"),
        Ending::InDoubt(title) => format!("skipped, as a busy machine could explain this: {title}"),
        Ending::Failed(_) => "the driver failed".to_owned(),
    })
}
