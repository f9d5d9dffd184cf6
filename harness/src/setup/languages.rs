//! The languages that drivers are written in. Each is a folder in `drivers/`, with a protocol loop
//! and a `language.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::driver_files::{files_in, manifests};

static LANGUAGES: LazyLock<Vec<Language>> = LazyLock::new(|| {
    manifests("language.toml").map(|(name, language)| Language { name, ..language }).collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Language {
    #[serde(skip)]
    pub name: String,
    /// A command that succeeds if the runtime is there.
    pub probe: Vec<String>,
    pub runtime: String,
    /// The command that installs the runtime on Debian.
    pub install: String,
    /// What to type in a copy of its folder. It is empty if the folder has no sample.
    #[serde(default)]
    pub try_the_sample: Vec<String>,
}

impl Language {
    pub fn named(name: &str) -> Option<&'static Self> {
        LANGUAGES.iter().find(|language| language.name.eq_ignore_ascii_case(name))
    }

    pub fn with_a_sample() -> impl Iterator<Item = &'static Self> {
        LANGUAGES.iter().filter(|language| !language.try_the_sample.is_empty())
    }

    pub fn files(&self) -> BTreeMap<String, &'static [u8]> {
        files_in(&self.name).collect()
    }
}
