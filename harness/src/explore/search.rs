//! Watches the lock's life, deals the schedules out to lanes, and confirms what they show.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures_util::future::{OptionFuture, try_join_all};
use parking_lot::Mutex;

use super::diagnosis::{Diagnosis, Kind, Proof, Severity, diagnose};
use super::lane::{Lane, Played};
use super::life::Life;
use super::results::{Ending, Exploration, Finding};
use super::schedule::{Phase, Schedule};
use super::subject::Subject;
use super::{capacity, plan};
use crate::outcome::{Failure, explain};
use crate::process::Supervisor;
use crate::run::Context;
use crate::scenario::Scenario;
use crate::terminal::Progress;
use crate::text::{Name, count};
use crate::worker::Unsupported;

/// A schedule whose condition is unmet is played this often before it is skipped.
const ATTEMPTS: usize = 3;
const MOST_FAILURES_KEPT: usize = 20;

pub enum Task<'a> {
    Explore,
    Replay { schedule: &'a Schedule, times: usize },
}

type Turn = Arc<tokio::sync::Mutex<()>>;

struct Search<'a> {
    context: &'a Context<'a>,
    subject: Subject,
    scratch: &'a Path,
    supervisor: &'a Supervisor,
    exploration: Mutex<Exploration>,
    confirming: Mutex<HashMap<(Kind, String), Turn>>,
}

/// Explores the first of the `candidates` that the driver supports. It returns what it has when
/// the `budget` ends, or the user interrupts it. The lanes keep their files in `scratch`.
pub async fn search(
    context: &Context<'_>,
    candidates: &[Scenario],
    task: Task<'_>,
    budget: Duration,
    scratch: &Path,
) -> Result<Exploration, Failure> {
    let (began, supervisor) = (Instant::now(), Supervisor::default());
    let searched = async {
        let chosen = context.interrupt.run_until_cancelled(choose(
            context,
            candidates,
            scratch,
            &supervisor,
        ));
        let (lane, subject) = chosen.await.ok_or(Failure::Interrupted)??;
        let progress = Progress::start(&subject.scenario.title(), Duration::ZERO, 1, Some(1));
        subject
            .driver
            .unknown_capabilities()
            .iter()
            .for_each(|it| progress.remark(&format!("Warning: {it}")));
        let exploration = Mutex::new(Exploration::new(subject.clone()));
        let search = Search {
            context,
            subject,
            scratch,
            supervisor: &supervisor,
            exploration,
            confirming: Mutex::default(),
        };
        let ended = tokio::select! {
            biased;
            () = context.interrupt.cancelled() => Ok(()),
            _ = tokio::time::timeout(budget.saturating_sub(began.elapsed()), search.show(&progress)) => Ok(()),
            ended = search.run(lane, task) => ended,
        };
        let mut exploration = search.exploration.into_inner();
        (exploration.error, exploration.duration) =
            (ended.err().map(|it| explain(&it)), began.elapsed());
        exploration.merge();
        Ok(exploration)
    };
    let searched = searched.await;
    supervisor.stop().await;
    context.cleanup.remove_own().await?;
    searched
}

async fn choose<'a>(
    context: &'a Context<'a>,
    candidates: &[Scenario],
    scratch: &Path,
    supervisor: &Supervisor,
) -> Result<(Lane<'a>, Subject), Failure> {
    for (number, scenario) in candidates.iter().enumerate() {
        let own = supervisor.child();
        let mut lane =
            Lane::start(context, scenario, &scratch.join(format!("first-{number}")), &own).await?;
        match lane.introduce(scenario).await {
            Err(error) if error.is::<Unsupported>() => own.stop().await,
            introduced => return Ok((lane, Subject::new(scenario, &introduced?))),
        }
    }
    let offered = candidates.iter().map(|it| format!("{} on {}", it.lock, Name(it.topology)));
    Err(Failure::BadInput(anyhow!(
        "the driver has none of {}; choose a --lock and a --topology for which it answers `init` with ok",
        crate::text::listing(offered)
    )))
}

impl<'a> Search<'a> {
    async fn show(&self, progress: &Progress) {
        let began = Instant::now();
        loop {
            {
                let exploration = self.exploration.lock();
                let (tried, all) = (exploration.tried(), exploration.entries.len());
                let found = count(exploration.findings.len() as u64, "finding");
                match exploration.is_planned {
                    true => progress.count(
                        tried,
                        all,
                        began.elapsed(),
                        &format!("{tried} of {all} schedules, {found}"),
                    ),
                    false => progress.end_with("watching a quiet life"),
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn run(&self, mut first: Lane<'a>, task: Task<'_>) -> Result<()> {
        let is_a_replay = matches!(task, Task::Replay { .. });
        let Some((life, memory)) = self.watch(&mut first, is_a_replay).await? else {
            return Ok(());
        };
        let schedules = match task {
            Task::Explore => plan::schedules(&self.subject, &life),
            Task::Replay { schedule, times } => {
                let round = plan::in_place_of(schedule, &self.subject, &life);
                std::iter::repeat_n(round, times).flatten().collect()
            }
        };
        let queue = {
            let mut exploration = self.exploration.lock();
            if schedules.is_empty() || !is_a_replay && life.commands.is_empty() {
                exploration
                    .doubts
                    .push("the lock sent no command that a fault could meet".to_owned());
            }
            exploration.is_planned = true;
            Mutex::new(VecDeque::from_iter(schedules.into_iter().map(|it| exploration.add(it))))
        };
        let work = async |mut lane: Lane<'a>| {
            lane.load_scripts(&life).await;
            // The queue must not stay locked while a schedule is played.
            let next = || queue.lock().pop_front();
            while let Some(index) = next() {
                if is_a_replay {
                    lane.dismiss_workers().await?;
                }
                self.try_schedule(&mut lane, index, &life, None).await?;
            }
            lane.dismiss_workers().await
        };
        let another = async |number: usize| {
            let (home, supervisor) =
                (self.scratch.join(format!("lane-{number}")), self.supervisor.child());
            work(Lane::start(self.context, &self.subject.scenario, &home, &supervisor).await?).await
        };
        let is_local = self.context.backend.environment().backend == "local";
        let lanes = capacity::lanes(memory, is_local).min(queue.lock().len());
        tokio::try_join!(work(first), try_join_all((1..lanes).map(another))).map(drop)
    }

    /// Also returns the memory that a lane takes. A lock that cannot get through a quiet life has
    /// nothing to explore.
    async fn watch(&self, lane: &mut Lane<'a>, is_a_replay: bool) -> Result<Option<(Life, u64)>> {
        let (mut life, mut watched, mut memory) = (Life::default(), Vec::new(), 0);
        let mut is_alive = true;
        for phase in plan::quiet_phases(&self.subject) {
            let schedule = Schedule::Quiet { phase };
            let mut played = lane.play(&schedule, &self.subject, &life).await?;
            for _ in 1..ATTEMPTS {
                // On a slow machine, a command can seem to belong to the next phase.
                let is_blurred =
                    played.trace.lag > self.subject.lease() / 10 && played.failure.is_none();
                if played.unmet.is_some() || played.history.is_empty() || is_blurred {
                    played = lane.play(&schedule, &self.subject, &life).await?;
                }
            }
            life.learn(phase, &played.trace, &self.subject);
            if phase == Phase::Acquire {
                memory = lane.memory();
            }
            let doubt = played
                .unmet
                .map(|reason| format!("in {} with no fault, {reason}", phase.in_words()));
            self.exploration.lock().doubts.extend(doubt);
            is_alive =
                played.failure.is_none() && !(played.was_cut_short && phase == Phase::Acquire);
            watched.push((schedule, played));
            if !is_alive {
                break;
            }
        }
        for phase in plan::quiet_phases(&self.subject).filter(|_| is_alive) {
            if life.like_a_renewal(phase) > 0 {
                let played = lane.play(&Schedule::Quiet { phase }, &self.subject, &life).await?;
                if played.unmet.is_none() && played.failure.is_none() {
                    life.learn_again(phase, &played.trace, &self.subject);
                }
            }
        }
        life.scripts = lane.lockstep().scripts();
        {
            let mut exploration = self.exploration.lock();
            exploration.scripts.clone_from(&life.scripts);
            exploration.doubts.extend(
                life.is_cut.then(|| "an operation has more commands than are explored".to_owned()),
            );
        }
        for (schedule, played) in watched.into_iter().filter(|_| !is_a_replay || !is_alive) {
            let index = self.exploration.lock().add(schedule);
            self.try_schedule(lane, index, &life, Some(played)).await?;
        }
        Ok(is_alive.then_some((life, memory)))
    }

    /// Plays a schedule, unless that is `done`. What a busy machine could explain is left
    /// out, and its title is returned apart.
    async fn attempt(
        &self,
        lane: &mut Lane<'a>,
        schedule: &Schedule,
        life: &Life,
        done: Option<Played>,
    ) -> Result<(Played, Vec<Diagnosis>, Option<String>)> {
        let subject = self.subject.with_lease(plan::lease(schedule, &self.subject, life));
        let played = match done {
            Some(played) => played,
            None => lane.play(schedule, &subject, life).await?,
        };
        // A driver that failed may have let go of its lock at any time, and said anything.
        let mut shown = if played.failure.is_some() {
            Vec::new()
        } else {
            diagnose(&played, schedule, &subject, life)?
        };
        if shown.iter().any(|it| it.severity != Severity::Note) {
            lane.dismiss_the_first_worker().await?;
        }
        let doubtful =
            shown.extract_if(.., |it| !it.proof.stands(played.trace.lag, subject.lease())).last();
        Ok((played, shown, doubtful.map(|it| it.title)))
    }

    async fn try_schedule(
        &self,
        lane: &mut Lane<'a>,
        index: usize,
        life: &Life,
        mut done: Option<Played>,
    ) -> Result<()> {
        let schedule = self.exploration.lock().entries[index].schedule.clone();
        let mut ending = Ending::NotTried;
        for attempt in 1..=ATTEMPTS {
            let (played, shown, doubtful) =
                self.attempt(lane, &schedule, life, done.take()).await?;
            // A worker that did not even start has not met this schedule.
            if played.history.is_empty() && attempt < ATTEMPTS {
                continue;
            }
            if let Some(error) = &played.failure {
                ending = Ending::Failed(explain(error));
                let failures = &mut self.exploration.lock().failures;
                failures.extend((failures.len() < MOST_FAILURES_KEPT).then_some((index, played)));
                break;
            }
            let is_harmless = shown.iter().all(|it| it.severity == Severity::Note);
            match (doubtful, played.unmet) {
                (Some(title), _) if is_harmless => ending = Ending::InDoubt(title),
                (_, Some(reason)) if is_harmless => {
                    if !matches!(ending, Ending::InDoubt(_)) {
                        ending = Ending::Skipped(reason);
                    }
                }
                _ => {
                    ending = self.confirm(lane, &schedule, life, played, shown).await?;
                    break;
                }
            }
        }
        let mut exploration = self.exploration.lock();
        exploration.scripts.extend(lane.lockstep().scripts());
        exploration.entries[index].ending = ending;
        Ok(())
    }

    /// Each new root has to show again in a new worker, as it will have to in a replay.
    async fn confirm(
        &self,
        lane: &mut Lane<'a>,
        schedule: &Schedule,
        life: &Life,
        played: Played,
        shown: Vec<Diagnosis>,
    ) -> Result<Ending> {
        let keep = |diagnosis: &Diagnosis, played: &Played, is_repeated| {
            let (diagnosis, schedule, played) =
                (diagnosis.clone(), schedule.clone(), played.evidence());
            self.exploration.lock().keep(Finding { diagnosis, schedule, played, is_repeated });
        };
        let is_new = |diagnosis: &&Diagnosis| !self.exploration.lock().has_repeated(diagnosis);
        shown
            .iter()
            .filter(|it| it.proof == Proof::Certain)
            .for_each(|it| keep(it, &played, false));
        // Lanes that have found one root leave it to the first of them.
        let root = shown.iter().find(is_new).map(|it| (it.kind, it.place.clone()));
        let turn = root.map(|root| Arc::clone(self.confirming.lock().entry(root).or_default()));
        let _turn = OptionFuture::from(turn.map(|turn| turn.lock_owned())).await;
        let is_a_bug = |it: &Diagnosis| it.severity != Severity::Note;
        let (mut is_refuted, mut has_gone_wrong_again) = (false, false);
        for _ in 0..ATTEMPTS {
            if !shown.iter().any(|it| is_new(&it)) {
                break;
            }
            lane.dismiss_the_first_worker().await?;
            let (again, repeated, doubtful) = self.attempt(lane, schedule, life, None).await?;
            for diagnosis in
                repeated.iter().filter(|it| shown.iter().any(|first| first.has_the_root_of(it)))
            {
                keep(diagnosis, &again, true);
            }
            has_gone_wrong_again |= repeated.iter().any(is_a_bug);
            is_refuted |= doubtful.is_none() && again.unmet.is_none() && again.failure.is_none();
        }
        // A bug that has another look each time is a bug all the same.
        let has_none = !shown.iter().any(|it| is_a_bug(it) && !is_new(&it));
        let stands = |it: &Diagnosis| {
            it.proof == Proof::Certain || is_a_bug(it) && has_none && has_gone_wrong_again
        };
        let (kept, dropped): (Vec<_>, Vec<_>) =
            shown.into_iter().partition(|it| stands(it) || !is_new(&it));
        kept.iter().filter(is_new).for_each(|it| keep(it, &played, false));
        Ok(match dropped.into_iter().find(is_a_bug) {
            Some(open) if !is_refuted && !kept.iter().any(is_a_bug) => Ending::InDoubt(open.title),
            _ => Ending::Played(kept),
        })
    }
}
