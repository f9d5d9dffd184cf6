//! A virtual environment in the user's cache for each set of requirements, made on first use.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::Program;
use crate::report;
use crate::site::binary::{await_turn, cache};
use crate::supervisor::{die_with_harness, log_tail, open_log};

const SHARED: [(&str, &str); 2] = [
    ("serve.py", include_str!("../../drivers/serve.py")),
    ("clients.py", include_str!("../../drivers/clients.py")),
];

pub(super) async fn install(requirements: &[String], source: &str) -> Result<Program> {
    let home = cache()?.join("drivers").join(requirements.join("+").replace("==", "-"));
    let unwritable = || format!("cannot write to {}; set XDG_CACHE_HOME", home.display());
    fs::create_dir_all(&home).with_context(unwritable)?;
    let _turn = await_turn(&home).await.with_context(unwritable)?;

    let (environment, done) = (home.join("venv"), home.join("installed"));
    let python = environment.join("bin/python");
    // The link to the interpreter dangles once that is upgraded away.
    if !done.exists() || !python.exists() {
        let (wanted, log) = (requirements.join(" and "), home.join("install.log"));
        report::remark(format_args!("Installing Python's {wanted} into {}", home.display()));
        _ = (fs::remove_file(&done), fs::remove_file(&log));
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment), &log)
            .await
            .context("this driver needs python3 with its venv module (python3-venv on Debian)")?;
        let pip = ["-I", "-m", "pip", "install", "--disable-pip-version-check"];
        run(Command::new(&python).args(pip).args(requirements), &log)
            .await
            .with_context(|| format!("pip could not install {wanted}"))?;
        fs::write(done, "").with_context(unwritable)?;
    }

    // Named after its contents, so that two releases of Lockstorm can share the cache.
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((SHARED, source));
    let scripts = home.join(format!("{hash:016x}"));
    fs::create_dir_all(&scripts).with_context(unwritable)?;
    for (name, text) in SHARED.into_iter().chain([("driver.py", source)]) {
        if !fs::read(scripts.join(name)).is_ok_and(|found| found == text.as_bytes()) {
            fs::write(scripts.join(name), text).with_context(unwritable)?;
        }
    }
    // PYTHONPATH could put another version of the library first.
    Ok(Program::Other(python.into(), vec!["-E".into(), scripts.join("driver.py").into()]))
}

async fn run(command: &mut Command, log: &Path) -> Result<()> {
    command.stdin(Stdio::null()).stdout(open_log(log)?).stderr(open_log(log)?).kill_on_drop(true);
    die_with_harness(command);
    ensure!(command.status().await?.success(), "{}", log_tail(log));
    Ok(())
}
