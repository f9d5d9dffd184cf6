//! The arguments of `lockstorm app`: a file, and those flags of a run that can replace its settings.

use std::path::PathBuf;

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

use crate::run::RunOptions;
use crate::setup::App;

pub struct AppArguments {
    pub file: PathBuf,
    /// Only those that were given, since a flag's default must not replace a setting.
    pub flags: Vec<String>,
}

fn flags() -> impl Iterator<Item = (&'static str, &'static Arg)> {
    RunOptions::flags()
        .filter_map(|flag| Some((flag.get_long()?, flag)))
        .filter(|it| App::takes(it.0))
}

impl Args for AppArguments {
    fn augment_args(command: Command) -> Command {
        let file = Arg::new("file").value_name("FILE").value_parser(value_parser!(PathBuf));
        let adapted = |(key, flag): (&str, &Arg)| match key {
            "nemesis" => {
                flag.clone().required_unless_present(Resettable::Reset).hide_possible_values(true)
            }
            "topology" => flag.clone().help("The Redis deployment [default: standalone]"),
            "time-limit" => flag
                .clone()
                .help("How long the faults go on [default: 15 leases, and 30s at least]"),
            "nemesis-interval" => flag
                .clone()
                .help("How long a fault lasts at least [default: a lease, from 1s to 5s]"),
            _ => flag.clone(),
        };
        command.arg(file.required(true).help("The app's file, in TOML")).args(flags().map(adapted))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for AppArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for (key, flag) in flags() {
            let id = flag.get_id().as_str();
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let values = matches.get_raw(id).into_iter().flatten();
            given.extend(values.map(|value| match flag.get_action().takes_values() {
                true => format!("--{key}={}", value.display()),
                false => format!("--{key}"),
            }));
        }
        Ok(Self { file: matches.get_one("file").cloned().unwrap_or_default(), flags: given })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
