//! Makes a ready driver ready to run, or says what this machine or this project lacks for it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

use super::install;
use crate::outcome::Failure;
use crate::poll::within;
use crate::process::die_with_harness;
use crate::secrets;
use crate::setup::ReadyDriver;
use crate::text::plain;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Returns the manifest's command, with its placeholders filled in.
pub(super) async fn command(
    ready: &ReadyDriver,
    options: &BTreeMap<String, String>,
) -> Result<Vec<OsString>, Failure> {
    require_runtime(ready).await?;
    let words = filled_in(ready, options).await?;
    if ready.project_library.is_some() {
        library_version(ready, &words).await?;
    }
    Ok(words)
}

/// Says which library the driver would run. It downloads nothing.
pub async fn readiness(ready: &ReadyDriver) -> Result<String, Failure> {
    require_runtime(ready).await?;
    let options = BTreeMap::new();
    if ready.project_library.is_some() {
        return library_version(ready, &filled_in(ready, &options).await?).await;
    }
    Ok(match ready.requirements(&options).first() {
        Some(package) => format!("pip installs {package} on first use"),
        None => "its library is built in".to_owned(),
    })
}

async fn require_runtime(ready: &ReadyDriver) -> Result<(), Failure> {
    let Some(language) = ready.language() else { return Ok(()) };
    let (name, runtime, install) = (&ready.name, &language.runtime, &language.install);
    let lack = |_| anyhow!("{name} needs {runtime}; on Debian, run: {install}");
    output_of(&language.probe).await.map(drop).map_err(lack).map_err(Failure::BadInput)
}

async fn filled_in(
    ready: &ReadyDriver,
    options: &BTreeMap<String, String>,
) -> Result<Vec<OsString>, Failure> {
    let mut words = Vec::new();
    for word in &ready.command {
        words.push(match word.strip_prefix("{dir}") {
            Some(rest) => install::files(&ready.files())?.join(rest.trim_start_matches('/')).into(),
            None if word == "{python}" => {
                install::python(&ready.requirements(options)).await?.into()
            }
            None if word == "{classpath}" => compiled(ready, options).await?,
            None => word.into(),
        });
    }
    Ok(words)
}

/// Compiles the driver against the project's class path, and returns that with the driver on it.
async fn compiled(
    ready: &ReadyDriver,
    options: &BTreeMap<String, String>,
) -> Result<OsString, Failure> {
    let given = options.get("classpath").map(OsString::from);
    let project = given.or_else(|| std::env::var_os("CLASSPATH")).filter(|it| !it.is_empty());
    let project = project.ok_or_else(|| lacks_library(ready, &anyhow!("no class path is set")))?;
    let files = ready.files();
    let (sources, classes) = (install::files(&files)?, install::classes(&files, &project).await?);
    if !classes.is_complete() {
        let mut javac = Vec::from(["javac", "-proc:none", "-nowarn", "-cp"].map(OsString::from));
        javac.extend([project.clone(), "-d".into(), classes.folder.clone().into()]);
        javac.extend(files.keys().map(|name| sources.join(name).into()));
        let without_folder =
            |cause| format!("{cause}").replace(&format!("{}/", sources.display()), "");
        output_of(&javac).await.map_err(|it| lacks_library(ready, &anyhow!(without_folder(it))))?;
        classes.mark_complete()?;
    }
    Ok([classes.folder.as_os_str(), &project].join(OsStr::new(":")))
}

async fn library_version(ready: &ReadyDriver, words: &[OsString]) -> Result<String, Failure> {
    let asked = [words, &["--version".into()]].concat();
    output_of(&asked).await.map_err(|cause| lacks_library(ready, &cause))
}

fn lacks_library(ready: &ReadyDriver, cause: &anyhow::Error) -> Failure {
    let (name, library) = (&ready.name, ready.project_library.as_deref().unwrap_or_default());
    let cause = plain(&secrets::hide(&format!("{cause:#}")));
    Failure::BadInput(anyhow!("{name} cannot load its library ({cause:.300}). It needs {library}"))
}

/// Returns the last line that the command prints. Its error is the first line of its complaint.
async fn output_of(words: &[impl AsRef<OsStr>]) -> Result<String> {
    let (program, arguments) = words.split_first().context("a manifest has an empty command")?;
    let mut command = Command::new(program);
    die_with_harness(command.args(arguments).stdin(Stdio::null()).kill_on_drop(true));
    let output = within(TIME_LIMIT, command.output()).await.context("it did not finish")??;
    let [printed, complaint] =
        [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    // A JVM begins by repeating the options that it finds in the environment.
    let mut reasons = complaint.lines().chain(printed.lines());
    let reason = reasons.find(|line| !line.is_empty() && !line.contains("Picked up "));
    ensure!(output.status.success(), "{}", reason.unwrap_or("it failed in silence"));
    Ok(printed.lines().last().unwrap_or_default().to_owned())
}
