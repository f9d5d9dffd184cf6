//! One run: set the stage, let the director play, clear the stage, then judge what is on disk.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::cluster::{self, Cluster};
use crate::director::Director;
use crate::nemesis::Rig;
use crate::network::Network;
use crate::report::Progress;
use crate::scenario::{Name, Nemesis, Scenario, Topology};
use crate::site::{Outside, Site};
use crate::store::{Manifest, Recorder, RunFolder};
use crate::summary::{Source, Summary, check_history};
use crate::supervisor::Supervisor;
use crate::worker::protocol::{self, Init};
use crate::worker::{self, Launcher};
use crate::workload::Workload;

/// A dead child often shows first as a broken connection; its own report is the better one.
const POST_MORTEM_LIMIT: Duration = Duration::from_millis(500);

struct Trial<'a> {
    scenario: &'a Scenario,
    site: &'a Site,
    folder: &'a RunFolder,
    progress: Progress,
    supervisor: Supervisor,
    recorder: OnceLock<Arc<Recorder>>,
}

pub(super) async fn run(
    manifest: Manifest,
    site: &Site,
    outside: &Outside,
    folder: &RunFolder,
    progress: Progress,
    interrupt: &CancellationToken,
) -> Summary {
    let scenario = &manifest.scenario;
    let trial = Trial {
        scenario,
        site,
        folder,
        progress,
        supervisor: Supervisor::default(),
        recorder: OnceLock::new(),
    };
    let mut result = trial.play_out(interrupt).await.and(outside.remove_own().await);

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
    match folder.write_summary(&summary) {
        Err(error) if summary.error.is_none() => summary.with_error(&error),
        _ => summary,
    }
}

impl Trial<'_> {
    /// However it ends, the history is closed first, and then no child is left.
    async fn play_out(self, interrupt: &CancellationToken) -> Result<()> {
        let result = tokio::select! {
            biased;
            () = interrupt.cancelled() => Ok(()),
            error = self.supervisor.failure() => Err(error),
            result = self.play() => match result {
                Ok(()) => Ok(()),
                Err(error) => Err(tokio::time::timeout(POST_MORTEM_LIMIT, self.supervisor.failure()).await.unwrap_or(error)),
            },
        };
        let closed = self.recorder.get().map_or(Ok(()), |recorder| recorder.close());
        self.supervisor.stop().await;
        result.and(closed)
    }

    async fn play(&self) -> Result<()> {
        let Self { scenario, folder, supervisor, progress, .. } = self;
        let network = Network::new(supervisor.clone(), scenario.knobs.workers);
        let hosts = self.site.hosts(supervisor).await?;
        let cluster = Arc::new(Cluster::start(scenario, hosts, folder, &network).await?);
        if let Some(toxiproxy) = &self.site.toxiproxy {
            network.detour_through(toxiproxy).await?;
        }
        let workers = try_join_all((0..scenario.knobs.workers).map(async |index| {
            let jumps = scenario.nemeses.contains(&Nemesis::ClockClient);
            let clock = jumps.then(|| Clock::install(&folder.node_home(&worker::name(index))));
            let launcher = Launcher::new(index, self.init(&cluster), folder, &network, supervisor);
            launcher.start(clock.transpose()?).await
        }))
        .await?;

        let recorder = Recorder::create(&folder.history(), scenario, &workers[0].introduction)?;
        let recorder = self.recorder.get_or_init(|| recorder);
        supervisor.spawn(Arc::clone(recorder).keep_time());
        cluster::watch_roles(&cluster, recorder, &scenario.key_names(), supervisor).await;
        workers.iter().for_each(|worker| worker.record_to(recorder));

        let workload = Workload::start(scenario, &workers, recorder, supervisor);
        let rig =
            Rig { scenario, cluster: &cluster, network: &network, workers: &workers, recorder };
        let director = Director { rig, workload: &workload, progress };
        tokio::select! {
            result = director.play() => result,
            never = self.show_progress(&workload) => match never {},
        }
    }

    fn init(&self, cluster: &Cluster) -> Init {
        let Scenario { lock, topology, knobs, .. } = self.scenario;
        let replica_acks = (knobs.replica_acks > 0)
            .then(|| ("replica_acks".to_owned(), knobs.replica_acks.into()));
        Init {
            version: protocol::VERSION,
            lock: Name(lock).to_string(),
            topology: Name(topology).to_string(),
            nodes: cluster.entry_points(),
            master_name: (*topology == Topology::Sentinel).then(|| cluster::MASTER_NAME.to_owned()),
            lease_ms: knobs.lease.as_millis() as u64,
            renew: !knobs.fixed_lease,
            options: replica_acks.into_iter().collect(),
        }
    }

    async fn show_progress(&self, workload: &Workload) -> Infallible {
        loop {
            self.progress.redraw(workload.grants());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
