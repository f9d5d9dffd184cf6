//! Servers and three workers, which play one schedule at a time. Lanes share nothing, so they run
//! side by side.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context as _, Error, Result, anyhow, ensure};
use futures_util::future::{select_all, try_join_all};
use lockstorm_protocol::Share;
use lockstorm_protocol::driver::Introduction;
use lockstorm_protocol::history::Note;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::capacity::cores;
use super::injector::{Injector, NoteTaker};
use super::life::Life;
use super::play::{Stage, Stop, TOO_SLOW, play};
use super::schedule::Schedule;
use super::subject::Subject;
use super::trace::{FIRST, Flags, Names, RIVAL, Trace, WORKERS};
use crate::db::Db;
use crate::net::{Lockstep, Network};
use crate::poll::within;
use crate::process::Supervisor;
use crate::process::run_queue::RunQueueWaits;
use crate::run::{Context, header};
use crate::scenario::Scenario;
use crate::setup::worker_name;
use crate::store::{Recorder, RunFolder};
use crate::worker::{Launcher, Limits, Worker, progress_limit};

const TICK: Duration = Duration::from_millis(20);
const MOST_LOG_BYTES: usize = 64 << 10;

/// Starting a worker takes more of the processor than a whole schedule. With every lane at it, the
/// others' leases would run out, and so would the time for an answer to `init`.
static STARTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

pub struct Lane<'a> {
    context: &'a Context<'a>,
    folder: RunFolder,
    /// It has the servers and the proxy.
    supervisor: Supervisor,
    network: Arc<Network>,
    db: Arc<Db>,
    flags: Arc<Mutex<HashMap<String, Flags>>>,
    workers: [Option<Hosted>; WORKERS],
    plays: u64,
    processes: u64,
}

/// A worker has a supervisor of its own, so that its crash ends only its schedule.
struct Hosted {
    worker: Arc<Worker>,
    supervisor: Supervisor,
    lease: Duration,
    is_warm: bool,
}

/// What one play of a schedule left.
#[derive(Default)]
pub struct Played {
    pub trace: Trace,
    pub history: Vec<u8>,
    pub origin: String,
    /// The end of each worker's log.
    pub logs: Vec<Vec<u8>>,
    pub unmet: Option<&'static str>,
    pub was_cut_short: bool,
    /// How the driver failed.
    pub failure: Option<Error>,
}

impl Played {
    /// What a finding's folder keeps.
    pub fn evidence(&self) -> Self {
        let Self { trace, history, origin, logs, .. } = self;
        let (trace, history, origin, logs) =
            (trace.clone(), history.clone(), origin.clone(), logs.clone());
        Self { trace, history, origin, logs, ..Self::default() }
    }
}

impl<'a> Lane<'a> {
    /// The caller stops `supervisor` in the end, whatever becomes of the lane.
    pub async fn start(
        context: &'a Context<'a>,
        scenario: &Scenario,
        home: &Path,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let (folder, network) =
            (RunFolder::at(home).initialise()?, Network::new(supervisor.clone(), WORKERS));
        network.lockstep.get_or_init(Lockstep::default);
        let hosts = context.backend.hosts(supervisor).await?;
        let db = Arc::new(Db::start(scenario, Default::default(), hosts, &folder, &network).await?);
        let (flags, workers, plays, processes) = Default::default();
        let supervisor = supervisor.clone();
        Ok(Self { context, folder, supervisor, network, db, flags, workers, plays, processes })
    }

    pub fn lockstep(&self) -> &Lockstep {
        self.network.lockstep.get_or_init(Lockstep::default)
    }

    /// With these loaded, a schedule meets the same commands in every lane.
    pub async fn load_scripts(&self, life: &Life) {
        for node in &self.db.nodes {
            for text in life.scripts.values() {
                node.load_script(text).await;
            }
        }
    }

    /// The memory that its workers and local servers take, in bytes.
    pub fn memory(&self) -> u64 {
        let workers = self.workers.iter().flatten().map(|it| it.worker.session().process_group());
        let servers = (0..self.db.nodes.len()).filter_map(|node| self.db.process_group(node));
        let groups = crate::process::run_queue::groups();
        let processes = workers.chain(servers).flat_map(|group| groups.get(&group)).flatten();
        let pages = |&id| Some(procfs::process::Process::new(id).ok()?.statm().ok()?.resident);
        processes.filter_map(pages).sum::<u64>() * procfs::page_size()
    }

    pub async fn introduce(&mut self, scenario: &Scenario) -> Result<Introduction> {
        let hosted = self.launch(FIRST, scenario).await?;
        Ok(self.workers[FIRST].insert(hosted).worker.introduction.clone())
    }

    async fn launch(&self, index: usize, scenario: &Scenario) -> Result<Hosted> {
        let _turn = STARTS.acquire().await?;
        let (supervisor, init) = (self.supervisor.child(), scenario.init(&self.db, index));
        _ = fs::remove_file(self.folder.log(&worker_name(index)));
        let launcher = Launcher::new(
            index,
            self.context.program(index),
            init,
            &self.folder,
            &self.network,
            &supervisor,
        );
        let started = tokio::select! {
            started = launcher.start(None) => started,
            error = supervisor.failure() => Err(error),
        };
        if started.is_err() {
            supervisor.stop().await;
        }
        Ok(Hosted { worker: started?, supervisor, lease: scenario.knobs.lease, is_warm: false })
    }

    /// The next schedule gets new workers, and empty servers.
    pub async fn dismiss_workers(&mut self) -> Result<()> {
        for hosted in self.workers.iter_mut().filter_map(Option::take) {
            hosted.supervisor.stop().await;
        }
        try_join_all(self.db.nodes.iter().map(|node| node.ask::<()>("FLUSHALL"))).await.map(drop)
    }

    /// The rivals met no fault, so they stay unless they are in the middle of something.
    pub async fn dismiss_the_first_worker(&mut self) -> Result<()> {
        if self.workers[RIVAL..].iter().flatten().any(|it| !it.worker.session().is_idle()) {
            return self.dismiss_workers().await;
        }
        if let Some(hosted) = self.workers[FIRST].take() {
            hosted.supervisor.stop().await;
        }
        Ok(())
    }

    /// A new worker first takes a lock of its own, so that it has connected before any schedule.
    async fn staff(&mut self, subject: &Subject, names: &Names) -> Result<()> {
        if self.workers.iter().flatten().any(|it| it.lease != subject.lease()) {
            self.dismiss_workers().await?;
        }
        let vacant = Vec::from_iter((0..WORKERS).filter(|&index| self.workers[index].is_none()));
        let launched =
            try_join_all(vacant.iter().map(|&index| self.launch(index, &subject.scenario))).await?;
        vacant
            .into_iter()
            .zip(launched)
            .for_each(|(index, hosted)| self.workers[index] = Some(hosted));
        let warm_up = async |(index, hosted): (usize, &mut Hosted)| {
            if !std::mem::replace(&mut hosted.is_warm, true) {
                let (session, keys) =
                    (hosted.worker.session(), [format!("{}{index}", names.warm_up)]);
                let used = session.acquire_and_release(&keys, Share::default(), subject.wait());
                tokio::select! {
                    _ = within(progress_limit(&subject.scenario), used) => {}
                    error = hosted.supervisor.failure() => return Err(error),
                }
            }
            Ok(())
        };
        try_join_all(self.workers.iter_mut().flatten().enumerate().map(warm_up)).await.map(drop)
    }

    /// An error is the lane's own, such as a server that has died.
    pub async fn play(
        &mut self,
        schedule: &Schedule,
        subject: &Subject,
        life: &Life,
    ) -> Result<Played> {
        self.plays += 1;
        let (names, own) = (Names::numbered(self.plays), self.supervisor.clone());
        let played = async {
            match self.staff(subject, &names).await {
                Ok(()) => self.record(schedule, subject, life, names).await,
                Err(error) => {
                    Ok(Played { failure: Some(error), was_cut_short: true, ..Played::default() })
                }
            }
        };
        let mut played = tokio::select! {
            biased;
            error = own.failure() => return Err(error),
            played = played => played?,
        };
        ensure!(
            !self.lockstep().has_lost_track(),
            "the proxy cannot pair the lock's commands with their replies; `explore` needs plain \
             RESP2 or RESP3, with no CLIENT REPLY or MONITOR"
        );
        played.logs = Vec::from_iter((0..WORKERS).map(|index| {
            let log = fs::read(self.folder.log(&worker_name(index))).unwrap_or_default();
            log[log.len().saturating_sub(MOST_LOG_BYTES)..].to_vec()
        }));
        if played.failure.is_some() {
            self.dismiss_workers().await?;
        } else if played.was_cut_short
            || self.workers[FIRST].iter().any(|it| it.worker.session().is_killed())
        {
            self.dismiss_the_first_worker().await?;
        }
        Ok(played)
    }

    async fn record(
        &mut self,
        schedule: &Schedule,
        subject: &Subject,
        life: &Life,
        names: Names,
    ) -> Result<Played> {
        let path = self.folder.history();
        _ = fs::remove_file(&path);
        let recorder = Recorder::create(
            &path,
            &header(&subject.scenario, std::slice::from_ref(&subject.driver)),
        )?;
        let origin = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
        let supervisor = self.supervisor.child();
        let injector = Injector::new(
            subject,
            names.clone(),
            life.renewals.clone(),
            &self.db,
            &self.flags,
            &recorder,
            &supervisor,
        );
        let injector = Arc::new(injector.await?);
        recorder.show_to(Arc::new(NoteTaker(injector.state.clone())));
        self.lockstep().intercept_with(Some(Arc::clone(&injector) as _));

        let hosted = Vec::from_iter(self.workers.iter().flatten());
        let sessions = Vec::from_iter(hosted.iter().map(|it| it.worker.session()));
        let longest_fault = subject.patience() + subject.wait() + subject.lease() * 2;
        let limits = Limits::of_a_schedule(&subject.scenario, &subject.driver, longest_fault);
        sessions.iter().for_each(|session| session.record_to(Arc::clone(&recorder), limits));
        let supervisors = hosted.iter().map(|it| &it.supervisor).chain([&supervisor]);
        let failure = select_all(supervisors.map(|it| Box::pin(it.failure())));
        let (groups, mut lag) =
            (Vec::from_iter(sessions.iter().map(|it| it.process_group())), Duration::ZERO);
        let stage = Stage {
            subject,
            life,
            sessions: &sessions,
            injector: &injector,
            recorder: &recorder,
            supervisor: &supervisor,
            processes: &mut self.processes,
        };
        let ended = tokio::select! {
            ended = play(schedule, stage) => ended,
            (error, ..) = failure => Err(Stop::Failed(error)),
            () = measure_lag(&groups, subject.lease() / 2, &mut lag) => Err(Stop::Failed(anyhow!("the clock stopped"))),
        };
        recorder.note(&Note::End);
        recorder.close()?;
        self.lockstep().intercept_with(None);
        let mut trace = Trace::default();
        injector.state.send_modify(|state| (state.has_ended, trace) = (true, state.trace.clone()));
        supervisor.stop().await;
        injector.delete(|key| names.are_in(key) || names.is_foreign(key)).await?;

        (trace.bare_renewal, trace.lag) = (sessions[FIRST].last_bare_renewal(), lag);
        let history = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut played =
            Played { trace, history, origin, was_cut_short: ended.is_err(), ..Played::default() };
        match ended {
            Err(Stop::Unmet(reason)) => played.unmet = Some(reason),
            Err(Stop::Failed(error)) => played.failure = Some(error),
            // Such a pause ends leases by itself, and with them what a fault left behind.
            Ok(()) if lag > subject.lease() / 2 => played.unmet = Some(TOO_SLOW),
            Ok(()) | Err(Stop::Shown) => {}
        }
        Ok(played)
    }
}

/// Keeps in `worst` the longest that the harness, or a thread of a worker, was kept from the
/// processor within one `period`. It never returns.
async fn measure_lag(workers: &[i32], period: Duration, worst: &mut Duration) {
    let mut waits = RunQueueWaits::default();
    waits.longest_since_last(workers);
    loop {
        let began = tokio::time::Instant::now();
        while began.elapsed() < period {
            let before = tokio::time::Instant::now();
            tokio::time::sleep(TICK).await;
            *worst = before.elapsed().saturating_sub(TICK).max(*worst);
        }
        *worst = waits.longest_since_last(workers).max(*worst);
    }
}
