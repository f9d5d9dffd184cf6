//! An app's run: its setup, its copies and its load, the faults, and then its own check.

mod beginning;
mod director;
mod ending;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use director::AppDirector;
use lockstorm_protocol::history::{APP, AppNote, CheckNote, Note};

use super::Refusal;
use super::single::{Run, header};
use crate::app::{AppCopy, Job, Shell, Watch};
use crate::db::Db;
use crate::nemesis::System;
use crate::net::Network;
use crate::process::log_start;
use crate::scenario::Scenario;
use crate::setup::{App, AppCommands};
use crate::store::Recorder;

/// A setup may have to install the app.
const SETUP_LIMIT: Duration = Duration::from_secs(15 * 60);
const MOST_OUTPUT_BYTES: u64 = 8 << 10;

/// An app whose copies have started.
struct Started<'a> {
    scenario: &'a Scenario,
    commands: &'a AppCommands,
    db: &'a Db,
    watch: &'a Watch,
    copies: &'a [AppCopy],
    load: Option<Job>,
}

impl Run<'_> {
    pub(super) async fn play_app(
        &self,
        app: &App,
        db: &Arc<Db>,
        network: &Arc<Network>,
    ) -> Result<Option<Refusal>> {
        let (Self { folder, supervisor, progress, .. }, scenario) = (self, &self.asked.scenario);
        let commands = &*app.commands;
        let shell = Shell::new(app, db, folder, supervisor, self.context.cleanup.owner)?;
        progress.end_with("setting the app up");
        set_up(&shell, commands).await?;

        // The history begins before anybody knows which of the faults apply to this app.
        let mut certain = scenario.clone();
        certain.nemeses.retain(|nemesis| !nemesis.depends_on_habits());
        let mut header = header(&certain, &[]);
        header.model = Some(APP.to_owned());
        let recorder = self.begin_history(&header, db, network).await?;
        let watch =
            Watch::start(scenario, &commands.keys, (db, network, recorder), folder, supervisor)
                .await?;
        network.add_delays(scenario);
        let jumps = scenario.has_effect(|effects| effects.moves_a_client_clock);
        let copies =
            AppCopy::start_all(scenario.knobs.workers, jumps, &shell, network, &watch.ledger)?;
        let started =
            Started { scenario, commands, db, watch: &watch, copies: &copies, load: None };
        tokio::select! {
            result = self.load_and_check(started, &shell, network, recorder) => result,
            never = self.show_progress(|| watch.ledger().holds) => match never {},
        }
    }

    async fn load_and_check(
        &self,
        mut app: Started<'_>,
        shell: &Shell,
        network: &Network,
        recorder: &Arc<Recorder>,
    ) -> Result<Option<Refusal>> {
        let Started { scenario, commands, db, watch, copies, .. } = app;
        self.progress.stage("starting the copies", Duration::ZERO);
        if let Some(line) = &commands.load {
            app.await_copies().await;
            app.load = Some(shell.start("load", line, copies)?);
        }
        self.progress.stage("waiting for the app to take a lock", Duration::ZERO);
        let mut note = AppNote::default();
        if app.await_first_hold().await {
            let watched = app.watch_a_moment().await.map_err(Refusal::Unfit);
            let setup = match watched.and_then(|it| self.fit(&it, &[], Vec::new())) {
                Ok(file) => file.write(self.folder).map(|()| &file.scenario)?,
                Err(refusal) => return Ok(Some(refusal)),
            };
            let system = System {
                setup,
                workload: scenario.workload,
                db,
                network,
                workers: &[],
                copies,
                recorder,
            };
            AppDirector::new(system, &app, &self.progress).play(&setup.steps).await?;
        }
        self.progress.stage("stopping the app", Duration::ZERO);
        app.stop(&mut note).await;
        watch.ledger().close();
        watch.store()?;
        recorder.note(&Note::App(app.totals(note)));

        self.progress.stage("running the check", Duration::ZERO);
        let check = shell.start("check", &commands.check, &[])?;
        let (code, ending) = check.finish(commands.check_timeout).await;
        let output = log_start(&check.log, MOST_OUTPUT_BYTES)?.trim().to_owned();
        recorder.note(&Note::Check(CheckNote { code, ending, output }));
        recorder.note(&Note::End);
        Ok(None)
    }
}

/// A check that fails before any copy has run would fail afterwards too, whatever the app did.
async fn set_up(shell: &Shell, commands: &AppCommands) -> Result<()> {
    if let Some(line) = &commands.setup {
        let setup = shell.start("setup", line, &[])?;
        let (code, ending) = setup.finish(SETUP_LIMIT).await;
        ensure!(code == Some(0), "`setup` {ending}. {}", setup.tail());
    }
    let check = shell.start("first-check", &commands.check, &[])?;
    let (code, ending) = check.finish(commands.check_timeout).await;
    ensure!(
        code.is_some(),
        "`check` {ending}, before any copy had started; correct it, or raise `check-timeout`. {}",
        check.tail()
    );
    // The shell has these for a command that it cannot run. With any other, a check may be saying
    // that there is nothing to judge yet.
    ensure!(
        !matches!(code, Some(1 | 126 | 127)),
        "`check` {ending} before any copy had started, so the check itself is broken; it must \
         pass on what `setup` leaves. {}",
        check.tail()
    );
    Ok(())
}
