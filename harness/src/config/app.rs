//! An app's file: how to start, load and check a service, and the settings of its run.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::settings::choice;
use super::source::{self, Item, Value};
use crate::app::remember_values;
use crate::run::RunOptions;
use crate::setup::{App, AppCommands, DAY, Lock, Topology};
use crate::text::parse_duration;

const VERSION: &str = "1";
const USUAL_COPIES: usize = 3;
const MOST_COPIES: usize = 64;
const USUAL_CHECK_TIMEOUT: Duration = Duration::from_secs(60);
const OWN_KEYS: [&str; 10] = [
    "version",
    "setup",
    "start",
    "copies",
    "load",
    "check",
    "check-timeout",
    "keys",
    "lease",
    "env",
];
const ONLY_FLAGS: [&str; 4] = ["out", "folder", "json", "dry-run"];

fn settings() -> impl Iterator<Item = &'static str> {
    let flags = RunOptions::flags().filter_map(|flag| flag.get_long());
    flags.filter(|key| App::takes(key) && !ONLY_FLAGS.contains(key))
}

fn key_of(flag: &str) -> &str {
    flag.trim_start_matches("--").split('=').next().unwrap_or_default()
}

pub struct AppFile {
    pub app: App,
    pub lease: Duration,
    copies: usize,
    /// Each with its line.
    flags: Vec<(usize, String)>,
}

/// Returns the options of the app's runs. Each of the `given` flags replaces the file's setting.
pub fn options(path: &Path, given: &[String]) -> Result<RunOptions> {
    AppFile::read(path)?.options(given).with_context(|| path.display().to_string())
}

impl AppFile {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&source::parse(&source::read(path)?)?, &path.canonicalize()?);
        read().with_context(|| path.display().to_string())
    }

    fn parse(items: &[Item], path: &Path) -> Result<Self> {
        let find = |key: &str| items.iter().find(|item| item.key == key);
        find("version").iter().try_for_each(|item| item.require_version(VERSION))?;
        let mut flags = Vec::new();
        for item in items.iter().filter(|item| !OWN_KEYS.contains(&item.key.as_str())) {
            let own = flags_of(item, path.parent().unwrap_or(path))?;
            flags.extend(own.into_iter().map(|flag| (item.line, flag)));
        }
        let required = |key, example| {
            find(key)
                .with_context(|| format!("it has no `{key}`; add one, as in `{key} = {example}`"))
        };
        required("version", VERSION)?;
        let commands = AppCommands {
            setup: find("setup").map(text).transpose()?,
            start: text(required("start", "\"python3 shop.py serve\"")?)?,
            load: find("load").map(text).transpose()?,
            check: text(required("check", "\"python3 no_oversell.py\"")?)?,
            check_timeout: find("check-timeout").map_or(Ok(USUAL_CHECK_TIMEOUT), duration)?,
            keys: text(required("keys", "\"shop:lock:*\"")?)?,
            env: find("env").map(env).transpose()?.unwrap_or_default(),
        };
        remember_values(&commands.env);
        Ok(Self {
            app: App { file: path.to_owned(), habits: None, commands: Arc::new(commands) },
            lease: duration(required("lease", "\"2s\"")?)?,
            copies: find("copies").map_or(Ok(USUAL_COPIES), copies)?,
            flags,
        })
    }

    fn options(self, given: &[String]) -> Result<RunOptions> {
        if let Some(flag) = given.iter().find(|flag| !App::takes(key_of(flag))) {
            bail!("--{} does not apply to an app; leave it out", key_of(flag));
        }
        let has = |flags: &[String], key: &str| flags.iter().any(|flag| key_of(flag) == key);
        let own = self.flags.iter().filter(|(_, flag)| !has(given, key_of(flag)));
        let flags = Vec::from_iter(own.clone().map(|(_, flag)| flag).chain(given).cloned());
        ensure!(has(&flags, "nemesis"), "it names no fault; add one, as in `nemesis = \"all\"`");
        let on_its_line = |error: anyhow::Error| {
            let text = error.to_string();
            let blamed =
                own.clone().find(|(_, flag)| text.contains(&format!("'--{} ", key_of(flag))));
            blamed.map_or(error, |(line, _)| anyhow!("line {line}: {text}"))
        };
        let mut options = RunOptions::parse(&flags).map_err(on_its_line)?;
        let usual =
            if options.sentinel_conf.is_some() { Topology::Sentinel } else { Topology::Standalone };
        let topology = *options.topology.get_or_insert(usual);
        options.lock =
            vec![if topology == Topology::Independent { Lock::REDLOCK } else { Lock::REENTRANT }];
        (options.concurrency, options.workers, options.keys) = (self.copies, Some(self.copies), 1);
        // Shorter faults leave room for more aims. Each still lasts as long as it needs to.
        let interval = self.lease.clamp(Duration::from_secs(1), Duration::from_secs(5));
        options.nemesis_interval.get_or_insert(interval);
        options.time_limit.get_or_insert((self.lease * 15).clamp(Duration::from_secs(30), DAY));
        (options.lease, options.app) = (Some(self.lease), Some(self.app));
        Ok(options)
    }
}

fn flags_of(item: &Item, home: &Path) -> Result<Vec<String>> {
    if !App::takes(&item.key) {
        return Err(
            item.error("is a setting of Lockstorm's own clients, and an app has none; remove it")
        );
    }
    if !settings().any(|key| key == item.key) {
        return Err(item.unknown(settings().chain(OWN_KEYS)));
    }
    Ok(choice(item, &item.value, home)?.flags)
}

fn text(item: &Item) -> Result<String> {
    let text = item.text()?;
    ensure!(!text.is_empty() && !text.contains('\0'), item.error("is empty, or has a NUL in it"));
    // A file that was saved with CRLF has that in its multi-line strings too.
    Ok(text.replace("\r\n", "\n"))
}

fn duration(item: &Item) -> Result<Duration> {
    let parsed = parse_duration(item.text()?)
        .ok()
        .filter(|it| (Duration::from_millis(100)..=DAY).contains(it));
    parsed.ok_or_else(|| item.error("takes a duration from 100ms to a day, such as \"2s\""))
}

fn copies(item: &Item) -> Result<usize> {
    let parsed = item.text()?.parse().ok().filter(|count| (2..=MOST_COPIES).contains(count));
    parsed.ok_or_else(|| item.error(format_args!("takes a number from 2 to {MOST_COPIES}")))
}

/// No error quotes a value, since it may be a secret.
fn env(table: &Item) -> Result<Vec<(String, String)>> {
    let Value::Table(items) = &table.value else {
        return Err(
            table.error("is a table; write [env] on a line of its own, below the other keys")
        );
    };
    let entry = |Item { written: name, line, value, key }: &Item| {
        let is_a_setting =
            name == key && OWN_KEYS.into_iter().chain(settings()).any(|it| it == key);
        ensure!(
            !is_a_setting,
            "line {line}: `{name}` is below [env], so it would be a variable; move it above"
        );
        let value = match value {
            Value::Text(text) => text.clone(),
            Value::Switch(on) => on.to_string(),
            _ => bail!("line {line}: the variable {name:.80?} takes text in quotes"),
        };
        ensure!(
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'),
            "line {line}: {name:.80?} cannot be a variable; take the `=` or the NUL out"
        );
        Ok((name.clone(), value))
    };
    items.iter().map(entry).collect()
}
