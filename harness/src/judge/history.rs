//! Has the checkers read a run's history.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};
use lockstorm_checkers::{Report, Setup};

use super::known_limits::effects_of_low_memory;
use crate::scenario::Scenario;

pub fn open_history(path: &Path) -> Result<BufReader<File>> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    Ok(BufReader::with_capacity(1 << 16, file))
}

pub fn check_history(path: &Path, scenario: Option<&Scenario>) -> Result<Report> {
    let setup = scenario.map(what_a_history_may_lack).unwrap_or_default();
    lockstorm_checkers::check_with(open_history(path)?, &setup)
        .with_context(|| path.display().to_string())
}

/// A history need not say what its faults can do. Its scenario always does.
fn what_a_history_may_lack(scenario: &Scenario) -> Setup {
    let mut setup = Setup::default();
    setup.deployment = Some(scenario.deployment());
    let effects = scenario.nemeses.iter().map(|it| (it.to_string(), it.effects(scenario).into()));
    setup.effects = effects.collect();
    setup.background = effects_of_low_memory(scenario).map(Into::into).unwrap_or_default();
    setup
}
