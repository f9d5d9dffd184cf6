//! One run: set the stage, let the director play, clear the stage, then judge what is on disk.

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;

use super::setting::Setting;
use crate::clock::Clock;
use crate::cluster::{self, Cluster};
use crate::director::Director;
use crate::nemesis::Rig;
use crate::network::Network;
use crate::report::{self, Progress};
use crate::runs::Refusal;
use crate::scenario::{Nemesis, Scenario};
use crate::store::{Manifest, Note, Recorder, RunFolder};
use crate::summary::{Source, Summary, check_history};
use crate::supervisor::Supervisor;
use crate::worker::protocol::{Init, Introduction, Kind};
use crate::worker::{self, Ask, Launcher, Session, Unsupported, Worker};
use crate::workload::Load;

/// A dead child often shows first as a broken connection; its own report is the better one.
const POST_MORTEM_LIMIT: Duration = Duration::from_millis(500);
const REHEARSAL_KEY: &str = "rehearsal";
/// No client of the workload gets this far, and any language can count to it.
const REHEARSAL_PROCESS: u64 = i32::MAX as u64;

/// Gives the scenario that a driver can play, and remarks on what changed.
pub(super) type Fit<'a> =
    &'a dyn Fn(&Scenario, &Introduction) -> Result<(Scenario, Vec<String>), Refusal>;

struct Trial<'a> {
    asked: Manifest,
    /// What was asked for, as the driver can play it.
    fitted: OnceLock<Manifest>,
    fit: Fit<'a>,
    setting: &'a Setting<'a>,
    folder: &'a RunFolder,
    progress: Progress,
    supervisor: Supervisor,
    recorder: OnceLock<Arc<Recorder>>,
}

pub(super) async fn run(
    asked: Manifest,
    fit: Fit<'_>,
    setting: &Setting<'_>,
    folder: &RunFolder,
    progress: Progress,
) -> Result<Summary, Refusal> {
    let (fitted, supervisor, recorder) = Default::default();
    let trial = Trial { asked, fitted, fit, setting, folder, progress, supervisor, recorder };
    let (played, removed) = (trial.play_out().await, setting.outside.remove_own().await);
    let mut result = match played.and_then(|refusal| removed.map(|()| refusal)) {
        Ok(Some(refusal)) => return Err(refusal),
        other => other.map(drop),
    };

    let manifest = trial.fitted.into_inner().unwrap_or(trial.asked);
    let mut summary =
        Summary::blank(Source::Dir(folder.path().display().to_string()), Some(manifest));
    if folder.history().exists() {
        match check_history(&folder.history()) {
            Ok(report) => {
                result = result.and(folder.write_histograms(&report.latencies));
                summary = summary.with_report(report);
            }
            Err(error) => result = result.and(Err(error)),
        }
    }
    if let Err(error) = result {
        summary = summary.with_error(&error);
    }
    summary.interrupted = setting.interrupt.is_cancelled() && !summary.timeline.has_ended;
    Ok(conclude(summary, folder, &setting.rerun))
}

/// The summary is written last, since it marks the run as finished.
pub(super) fn conclude(
    mut summary: Summary,
    folder: &RunFolder,
    rerun: &report::Program,
) -> Summary {
    let unless_failed = |summary: Summary, written| match written {
        Err(error) if summary.error.is_none() => summary.with_error(&error),
        _ => summary,
    };
    let written = report::write_run_report(&summary, folder, rerun);
    summary = unless_failed(summary, written);
    let written = folder.write_summary(&summary);
    unless_failed(summary, written)
}

impl Trial<'_> {
    /// However it ends, the history is closed first, and then no child is left.
    async fn play_out(&self) -> Result<Option<Refusal>> {
        let result = tokio::select! {
            biased;
            () = self.setting.interrupt.cancelled() => Ok(None),
            error = self.supervisor.failure() => Err(error),
            result = self.play() => match result {
                Err(error) => Err(tokio::time::timeout(POST_MORTEM_LIMIT, self.supervisor.failure()).await.unwrap_or(error)),
                played => played,
            },
        };
        let closed = self.recorder.get().map_or(Ok(()), |recorder| {
            if result.is_err() && self.asked.scenario.driver.is_some() {
                recorder.note(&Note::Void);
            }
            recorder.close()
        });
        self.supervisor.stop().await;
        result.and_then(|refusal| closed.map(|()| refusal))
    }

    async fn play(&self) -> Result<Option<Refusal>> {
        let Self { asked, setting, folder, supervisor, progress, .. } = self;
        let network = Network::new(supervisor.clone(), asked.scenario.knobs.workers);
        let hosts = setting.site.hosts(supervisor).await?;
        let mut cluster = Cluster::start(&asked.scenario, hosts, folder, &network).await?;
        if let Some(toxiproxy) = &setting.site.toxiproxy {
            network.detour_through(toxiproxy).await?;
        }
        let workers = match self.start_workers(&cluster, &network).await {
            Err(error) if error.is::<Unsupported>() => return Ok(Some(Refusal::Unsupported)),
            started => started?,
        };
        let scenario = match self.fit(&workers[0]) {
            Ok(manifest) => folder.write_manifest(manifest).map(|()| &manifest.scenario)?,
            Err(refusal) => return Ok(Some(refusal)),
        };
        if scenario.driver.is_some() {
            self.rehearse(&workers[0].session(), &mut cluster).await?;
        }

        let cluster = Arc::new(cluster);
        let recorder = Recorder::create(&folder.history(), scenario, &workers[0].introduction)?;
        let recorder = self.recorder.get_or_init(|| recorder);
        supervisor.spawn(Arc::clone(recorder).keep_time());
        cluster::watch_roles(&cluster, recorder, &scenario.key_names(), supervisor).await;
        workers.iter().for_each(|worker| worker.record_to(recorder, scenario));

        let load = Load::start(scenario, &workers, recorder, supervisor);
        let rig =
            Rig { scenario, cluster: &cluster, network: &network, workers: &workers, recorder };
        let director = Director { rig, load: &load, progress };
        tokio::select! {
            result = director.play() => result.map(|()| None),
            never = self.show_progress(&load) => match never {},
        }
    }

    async fn start_workers(
        &self,
        cluster: &Cluster,
        network: &Arc<Network>,
    ) -> Result<Vec<Arc<Worker>>> {
        let Self { asked: Manifest { scenario, .. }, setting, folder, supervisor, .. } = self;
        let start = async |index| {
            let jumps = scenario.nemeses.contains(&Nemesis::ClockClient);
            let clock = jumps.then(|| Clock::install(&folder.node_home(&worker::name(index))));
            let init = Init::new(scenario, cluster);
            let launcher =
                Launcher::new(index, &setting.program, init, folder, network, supervisor);
            launcher.start(clock.transpose()?).await
        };
        // One goes first, so that a driver that will not do is started only once.
        let first = start(0).await?;
        let others = try_join_all((1..scenario.knobs.workers).map(start)).await?;
        Ok([vec![first], others].concat())
    }

    fn fit(&self, worker: &Worker) -> Result<&Manifest, Refusal> {
        let Self { asked, fit, progress, .. } = self;
        let (scenario, remarks) = fit(&asked.scenario, &worker.introduction)?;
        remarks.iter().for_each(|remark| progress.remark(remark));
        progress.replan(&scenario);
        Ok(self.fitted.get_or_init(|| Manifest::new(scenario, asked.environment.clone())))
    }

    /// Has the driver take one lock, off the record, to see what it calls it in Redis.
    async fn rehearse(&self, session: &Session, cluster: &mut Cluster) -> Result<()> {
        let (keys, wait) = ([REHEARSAL_KEY.to_owned()], Duration::from_secs(1));
        let answer = session
            .acquire(REHEARSAL_PROCESS, &keys, Ask { wait, ..Ask::default() }, pending())
            .await?
            .message;
        cluster.learn_naming(REHEARSAL_KEY, self.asked.scenario.key_names()).await?;
        if answer.kind == Kind::Ok {
            session.release(REHEARSAL_PROCESS, &keys, Some(answer.id)).await?;
        } else {
            let cause = answer.error.unwrap_or_default();
            self.progress
                .remark(&format!("Warning: the driver refused a free lock: {cause:.200?}"));
        }
        if !cluster.knows_the_keys() {
            self.progress.remark(
                "Warning: no key in database 0 has the lock's name in it, so leaks go unchecked",
            );
        }
        session.retire(REHEARSAL_PROCESS, None).await
    }

    async fn show_progress(&self, load: &Load) -> Infallible {
        loop {
            self.progress.redraw(load.successes());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
