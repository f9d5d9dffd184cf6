//! `lockstorm doctor`: what this machine can run, and how to get the rest.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use lockstorm_servers::binary::Binary;

use crate::backend::{BackendChoice, Cleanup, Docker, binary};
use crate::cli::DoctorArguments;
use crate::net::Toxiproxy;
use crate::outcome::{Failure, Outcome};
use crate::process::Owner;
use crate::setup::ReadyDriver;
use crate::text::plain;
use crate::{terminal, worker};

/// Exits with 4 if no run could start.
pub fn doctor(arguments: &DoctorArguments) -> Result<ExitCode, Failure> {
    super::block_on(async {
        let binary = binary::find(arguments.redis_bin.path.as_deref()).await?;
        let mut cleanup = Cleanup::connect(BackendChoice::Auto, &Default::default()).await?;
        let docker = Docker::prepare(&cleanup, binary.as_ref(), "results".as_ref()).await;
        cleanup.remove_own().await?;
        let can_run = binary.is_some() || docker.is_ok() || binary::installer().is_some();

        let hint = match cleanup.engine() {
            Ok(_) => "",
            Err(_) => "; for containers, start an engine and join its `docker` group",
        };
        let docker = docker
            .map(|Docker { engine, image }| {
                format!("engine {}; runs use it, with {}", engine.version, image.name)
            })
            .map_err(|cause| anyhow!("{cause:#}. Runs use local processes{hint}"));
        let toxiproxy = toxiproxy(arguments, &mut cleanup).await;
        let left = cleanup.list(Owner::is_abandoned).await?.len();
        let tidiness = match left {
            0 => Ok("no killed run has left anything".to_owned()),
            _ => Err(anyhow!("killed runs left {left} things; run `lockstorm clean`")),
        };
        for (topic, finding) in [
            ("Redis", redis(binary)),
            ("Docker", docker),
            ("Toxiproxy", toxiproxy),
            ("Tidy", tidiness),
        ] {
            let (answer, text) =
                finding.map_or_else(|lack| ("no", format!("{lack:#}")), |text| ("yes", text));
            terminal::print(&format!("{topic:<10} {answer:<4} {text}\n"))?;
        }
        terminal::print("\nReady drivers, for the project in this folder:\n")?;
        let drivers = ReadyDriver::all();
        for (ready, finding) in
            drivers.iter().zip(join_all(drivers.iter().map(worker::readiness)).await)
        {
            let (answer, text) =
                finding.map_or_else(|lack| ("no", lack.to_string()), |text| ("yes", text));
            terminal::print(&format!("{:<18} {answer:<4} {}\n", ready.name, plain(&text)))?;
        }
        Ok(if can_run { Outcome::Kept } else { Outcome::Error }.exit_code())
    })
}

fn redis(binary: Option<Binary>) -> Result<String> {
    match (binary, binary::installer()) {
        (Some(Binary { path, version }), _) => {
            Ok(format!("{version} at {}, for every topology and fault", path.display()))
        }
        (None, Some(installer)) => Err(anyhow!("a run that needs it installs it with {installer}")),
        (None, None) => {
            Err(anyhow!("give --redis-bin PATH, or run: {}", binary::install_command()))
        }
    }
}

async fn toxiproxy(arguments: &DoctorArguments, cleanup: &mut Cleanup) -> Result<String> {
    match (arguments.toxiproxy.address, which::which("toxiproxy-server")) {
        (Some(address), _) => {
            let toxiproxy =
                cleanup.toxiproxy.insert(Toxiproxy::connect(address, cleanup.owner).await?);
            Ok(format!("version {} answers at {address}", toxiproxy.version()))
        }
        (None, Ok(path)) => {
            Ok(format!("start {}, and give --toxiproxy http://127.0.0.1:8474", path.display()))
        }
        (None, Err(_)) => Err(anyhow!(
            "only --toxiproxy needs it; get toxiproxy-server from github.com/Shopify/toxiproxy"
        )),
    }
}
