//! Starts an app's commands, each with its variables and its log.

use std::fs;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::AppCopy;
use super::environment::{self, DIR, NAMES, PORTS, Variables};
use crate::db::Db;
use crate::poll::within;
use crate::process::{Owner, Process, Supervisor, log_tail, open_driver_log};
use crate::setup::App;
use crate::store::RunFolder;
use crate::text::typed;
use crate::worker::output::watch_log;

/// Servers that set their process title wipe the owner's mark. If the harness is killed, this
/// subshell still has that mark, and leads the clean-up to their process group. If the command
/// ends first, the subshell kills that group itself.
const IN_A_SUBSHELL: &str = r#"(sh -c "$0"; code=$?; { kill -0 $$ && kill -0 $PPID; } 2>&- || kill -KILL 0; exit $code); exit"#;

#[derive(Clone)]
pub struct Shell {
    pub(super) app: App,
    pub(super) folder: RunFolder,
    pub(super) supervisor: Supervisor,
    owner: Owner,
    variables: Variables,
}

/// A command that is no copy: the setup, the load or the check.
pub struct Job {
    pub process: Process,
    pub log: PathBuf,
}

impl Shell {
    pub fn new(
        app: &App,
        db: &Db,
        folder: &RunFolder,
        supervisor: &Supervisor,
        owner: Owner,
    ) -> Result<Self> {
        let home = std::path::absolute(folder.app_home())?;
        fs::create_dir(&home).with_context(|| format!("cannot create {}", home.display()))?;
        let mut variables = environment::of_servers(db);
        variables
            .push((DIR, home.to_str().context("choose an --out whose path is UTF-8")?.to_owned()));
        Ok(Self {
            app: app.clone(),
            folder: folder.clone(),
            supervisor: supervisor.clone(),
            owner,
            variables,
        })
    }

    /// `name` is that of its log.
    pub(super) fn command(&self, name: &str, line: &str, own: Variables) -> Result<Command> {
        let (variables, mut command) = ([&self.variables[..], &own].concat(), Command::new("sh"));
        command.args(["-c", IN_A_SUBSHELL, line]).current_dir(self.app.folder());
        NAMES.iter().for_each(|name| _ = command.env_remove(name));
        let mapped = environment::expand(&self.app.commands.env, &variables);
        command.envs(variables).envs(mapped).env(Owner::VARIABLE, self.owner.to_string());
        let log = open_driver_log(&self.folder.log(name))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// With `copies`, it is told their ports.
    pub fn start(&self, name: &str, line: &str, copies: &[AppCopy]) -> Result<Job> {
        let ports = Vec::from_iter(copies.iter().map(|copy| copy.port.to_string())).join(",");
        let own = Vec::from_iter((!copies.is_empty()).then_some((PORTS, ports)));
        let process =
            self.supervisor.start_job(format!("`{name}`"), self.command(name, line, own)?)?;
        self.supervisor.spawn(watch_log(format!("`{name}`"), self.folder.log(name)));
        Ok(Job { process, log: self.folder.log(name) })
    }
}

impl Job {
    /// Returns its exit code, if it has one, and how it ended in words.
    pub async fn finish(&self, limit: Duration) -> (Option<i32>, String) {
        let status = within(limit, self.process.exit()).await.flatten();
        self.process.kill().await;
        let ending =
            status.map_or_else(|| format!("did not end within {}", typed(limit)), Self::ending);
        (status.and_then(|status| status.code()), ending)
    }

    pub fn ending(status: ExitStatus) -> String {
        status
            .code()
            .map_or_else(|| format!("died ({status})"), |code| format!("exited with {code}"))
    }

    pub fn tail(&self) -> String {
        log_tail(&self.log)
    }
}
