//! One run: start the servers and workers, play the steps, stop everything, and judge the history.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use lockstorm_protocol::driver::{Introduction, LIVENESS_BOUND};
use lockstorm_protocol::history::{Header, Note, Params};

use super::director::Director;
use super::overload::OverloadMeter;
use super::rehearsal::learn_key_names;
use super::warm_up::warm_up;
use super::{Context, Refusal};
use crate::db::{self, Db, Extras};
use crate::judge::{Source, Summary, check_history};
use crate::nemesis::{Need, System};
use crate::net::{Network, Wire};
use crate::process::{Clock, Supervisor};
use crate::report::{self, Rerun};
use crate::scenario::{Scenario, ScenarioFile, Step};
use crate::setup::{in_common, worker_name};
use crate::store::{Recorder, RunFolder};
use crate::terminal::Progress;
use crate::worker::{Launcher, Limits, Unsupported, Worker};
use crate::workload::Clients;

/// A dead child often shows first as a broken connection; its own report is the better one.
const EXIT_REPORT_LIMIT: Duration = Duration::from_millis(500);

/// Returns the scenario that these drivers can play, and remarks on what changed.
pub type Fit<'a> =
    &'a dyn Fn(&Scenario, &[Introduction]) -> Result<(Scenario, Vec<String>), Refusal>;

pub(super) struct Run<'a> {
    pub(super) asked: ScenarioFile,
    /// What was asked for, as the driver can play it.
    fitted: OnceLock<ScenarioFile>,
    fit: Fit<'a>,
    pub(super) context: &'a Context<'a>,
    pub(super) folder: &'a RunFolder,
    pub(super) progress: Progress,
    pub(super) supervisor: Supervisor,
    recorder: OnceLock<Arc<Recorder>>,
    workers: OnceLock<Vec<Arc<Worker>>>,
    wire: OnceLock<Arc<Wire>>,
    traces: bool,
}

pub async fn play_one(
    asked: ScenarioFile,
    fit: Fit<'_>,
    context: &Context<'_>,
    folder: &RunFolder,
    progress: Progress,
    traces: bool,
) -> Result<Summary, Refusal> {
    let (fitted, supervisor, recorder, workers, wire) = Default::default();
    let run = Run {
        asked,
        fitted,
        fit,
        context,
        folder,
        progress,
        supervisor,
        recorder,
        workers,
        wire,
        traces,
    };
    let (played, removed) = (run.play_out().await, context.cleanup.remove_own().await);
    let mut result = match played.and_then(|refusal| removed.map(|()| refusal)) {
        Ok(Some(refusal)) => return Err(refusal),
        other => other.map(drop),
    };

    // An app's data, and so perhaps its secrets, must not stay in a folder that gets shared.
    let layout = run.asked.scenario.layout();
    let homes = (0..layout.data_nodes()).map(|node| folder.node_home(&layout.node_name(node)));
    for home in homes.filter(|home| run.asked.scenario.app.is_some() && home.exists()) {
        result = result.and(RunFolder::wipe(&home));
    }
    run.progress.end_with("checking the history");
    let file = run.fitted.into_inner().unwrap_or(run.asked);
    let mut summary = Summary::blank(Source::Dir(folder.path().display().to_string()), Some(file));
    if folder.history().exists() {
        match check_history(&folder.history(), summary.scenario.as_ref()) {
            Ok(report) => {
                result = result.and(folder.write_histograms(&report.latencies));
                summary = summary.with_report(report);
            }
            Err(error) => result = result.and(Err(error)),
        }
    }
    if let Some(wire) = run.wire.get() {
        result = result.and(wire.store(report::excerpt(&summary)));
    }
    if let Err(error) = result {
        summary = summary.with_error(&error);
    }
    summary.interrupted = context.interrupt.is_cancelled() && !summary.timeline.has_ended;
    Ok(conclude(summary, folder, &context.rerun))
}

/// The summary is written last, since it marks the run as finished.
pub fn conclude(mut summary: Summary, folder: &RunFolder, rerun: &Rerun) -> Summary {
    let unless_failed = |summary: Summary, written| match written {
        Err(error) if summary.error.is_none() => summary.with_error(&error),
        _ => summary,
    };
    let written = report::write_run_report(&summary, folder, rerun);
    summary = unless_failed(summary, written);
    // They are on disk by now, and a command may keep thousands of summaries.
    summary.histograms = Default::default();
    let written = folder.write_summary(&summary);
    unless_failed(summary, written)
}

pub fn progress(scenario: &Scenario, run: usize, runs: Option<u64>) -> Progress {
    let title = format!("{}, seed {}", scenario.title(), scenario.seed);
    Progress::start(&title, scenario.planned_time(), run, runs)
}

fn extras(scenario: &Scenario) -> Extras {
    let needs = |need| scenario.nemeses.iter().any(|it| it.needs().contains(&need));
    Extras {
        append_only_file: needs(Need::AppendOnlyFile),
        sentinel_epochs: needs(Need::SentinelEpochs),
        movable_clocks: scenario.has_effect(|effects| effects.moves_a_server_clock),
    }
}

pub fn header(scenario: &Scenario, drivers: &[Introduction]) -> Header {
    let nanos = |duration: Duration| duration.as_nanos() as u64;
    let params = Params {
        faults: scenario.nemeses.iter().map(ToString::to_string).collect(),
        lease: Some(nanos(scenario.knobs.lease)),
        renew: Some(!scenario.has_a_fixed_lease()),
        liveness_bound: Some(nanos(LIVENESS_BOUND)),
        waiter_timeout: drivers.iter().map(Introduction::waiter_timeout).max().map_or(0, nanos),
        permits: scenario.workload.permits(),
        promotion_wait: scenario.promotion_wait().map(nanos),
        staleness: scenario.workload.staleness().map(nanos),
    };
    let mut header =
        Header::recorded(scenario.workload.to_string(), params, in_common(drivers).capabilities);
    header.deployment = Some(scenario.deployment());
    header
}

impl Run<'_> {
    /// However it ends, the history is closed first, and then no child is left.
    async fn play_out(&self) -> Result<Option<Refusal>> {
        let result = tokio::select! {
            biased;
            () = self.context.interrupt.cancelled() => Ok(None),
            error = self.supervisor.failure() => Err(error),
            result = self.play() => match result {
                Err(error) => Err(tokio::time::timeout(EXIT_REPORT_LIMIT, self.supervisor.failure()).await.unwrap_or(error)),
                played => played,
            },
        };
        let closed = self.recorder.get().map_or(Ok(()), |recorder| {
            if result.is_err() {
                recorder.note(&Note::Void { from: Some(self.trusted_until(recorder)) });
            }
            recorder.close()
        });
        self.supervisor.stop().await;
        result.and_then(|refusal| closed.map(|()| refusal))
    }

    /// Any worker may be the one that failed.
    fn trusted_until(&self, recorder: &Recorder) -> u64 {
        let workers = self.workers.get().into_iter().flatten();
        workers.filter_map(|worker| worker.session().trusted_until()).fold(recorder.now(), u64::min)
    }

    async fn play(&self) -> Result<Option<Refusal>> {
        let Self { asked, context, folder, supervisor, progress, .. } = self;
        let network = Network::new(supervisor.clone(), asked.scenario.knobs.workers);
        self.wire.get_or_init(|| Arc::clone(&network.wire)).watch(&asked.scenario);
        let hosts = context.backend.hosts(supervisor).await?;
        let mut db =
            Db::start(&asked.scenario, extras(&asked.scenario), hosts, folder, &network).await?;
        if let Some(app) = &asked.scenario.app {
            return self.play_app(app, &Arc::new(db), &network).await;
        }
        if let Some(toxiproxy) = &context.backend.toxiproxy {
            network.route_through(toxiproxy).await?;
        }
        let workers = match self.start_workers(&db, &network).await {
            Err(error) if error.is::<Unsupported>() => return Ok(Some(Refusal::Unsupported)),
            started => started?,
        };
        let workers = self.workers.get_or_init(|| workers);
        let first = &workers[..asked.scenario.libraries()];
        let declared = Vec::from_iter(first.iter().map(|it| it.introduction.clone()));
        let (workload, has_a_driver) = (asked.scenario.workload, asked.scenario.driver.is_some());
        let remarks = match workload.is_lock() || has_a_driver && workload.has_lock_keys() {
            true => learn_key_names(&asked.scenario, first, &mut db, &network.wire).await?,
            false => Vec::new(),
        };
        let rehearsed = asked.scenario.with_clocks(first.iter().map(|it| it.clock()));
        let scenario = match self.fit(&rehearsed, &declared, remarks) {
            Ok(file) => file.write(folder).map(|()| &file.scenario)?,
            Err(refusal) => return Ok(Some(refusal)),
        };

        warm_up(scenario, workers).await;
        network.add_delays(scenario);
        let db = Arc::new(db);
        let recorder = self.begin_history(&header(scenario, &declared), &db, &network).await?;
        supervisor.spawn(OverloadMeter::new(&db, workers, recorder).run());

        let faults = scenario.steps.iter().filter(|step| step.fault().is_some());
        let longest_fault = faults.map(Step::duration).max();
        for (index, worker) in workers.iter().enumerate() {
            let own = scenario.of_worker(index);
            worker.record_to(recorder, Limits::new(&own, &worker.introduction, longest_fault));
        }

        let clients = Clients::start(
            scenario.workload.get(),
            scenario,
            scenario.seed,
            workers,
            recorder,
            supervisor,
        );
        let system = System {
            setup: scenario,
            workload: scenario.workload,
            db: &db,
            network: &network,
            workers,
            copies: &[],
            recorder,
        };
        let director = Director { system, steps: &scenario.steps, clients: &clients, progress };
        tokio::select! {
            result = director.play() => result.map(|()| None),
            never = self.show_progress(|| clients.successes()) => match never {},
        }
    }

    pub(super) async fn begin_history(
        &self,
        header: &Header,
        db: &Arc<Db>,
        network: &Network,
    ) -> Result<&Arc<Recorder>> {
        let Self { asked: ScenarioFile { scenario, .. }, folder, supervisor, .. } = self;
        let recorder = Recorder::create(&folder.history(), header)?;
        let recorder = self.recorder.get_or_init(|| recorder);
        network.wire.record_to(recorder, folder, self.traces)?;
        supervisor.spawn(Arc::clone(recorder).flush_and_note_stalls());
        db::watch_roles(db, recorder, &scenario.key_names(), supervisor).await;
        if let Some(policy) = scenario.production.eviction_policy() {
            db::watch_evictions(db, &policy, recorder, supervisor);
        }
        Ok(recorder)
    }

    async fn start_workers(&self, db: &Db, network: &Arc<Network>) -> Result<Vec<Arc<Worker>>> {
        let Self { asked: ScenarioFile { scenario, .. }, context, folder, supervisor, .. } = self;
        let start = async |index| {
            let jumps = scenario.has_effect(|effects| effects.moves_a_client_clock);
            let clock = jumps.then(|| Clock::install(&folder.node_home(&worker_name(index))));
            let init = scenario.init(db, index);
            let launcher =
                Launcher::new(index, context.program(index), init, folder, network, supervisor);
            launcher.start(clock.transpose()?).await
        };
        // One goes first, so that a driver that will not do is started only once.
        let first = start(0).await?;
        let others = try_join_all((1..scenario.knobs.workers).map(start)).await?;
        Ok([vec![first], others].concat())
    }

    pub(super) fn fit(
        &self,
        rehearsed: &Scenario,
        declared: &[Introduction],
        mut remarks: Vec<String>,
    ) -> Result<&ScenarioFile, Refusal> {
        let Self { asked, fit, progress, .. } = self;
        let (scenario, more) = fit(rehearsed, declared)?;
        remarks.extend(more);
        remarks.iter().for_each(|remark| progress.remark(remark));
        progress.replan(scenario.planned_time());
        let mut fitted = asked.clone().warned(&remarks);
        fitted.scenario = scenario;
        Ok(self.fitted.get_or_init(|| fitted))
    }

    pub(super) async fn show_progress(&self, successes: impl Fn() -> u64) -> Infallible {
        loop {
            self.progress.redraw(successes());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
