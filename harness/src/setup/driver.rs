//! A program that hosts somebody else's lock.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use lockstorm_protocol::driver::Introduction;
use serde::{Deserialize, Serialize};

use super::ReadyDriver;
use crate::secrets::{REDACTED, redact, redact_option};
use crate::text::plain;

/// Its public fields have no secret in them, so they may be shown and stored.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(from = "Stored")]
pub struct Driver {
    /// A ready driver's name, or a command, as the user wrote it.
    pub name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    /// It is absent until the driver has answered `init`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<Introduction>,
    /// The driver was seen to read its time where no shift reaches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_fixed_clock: bool,
    #[serde(skip)]
    given: Given,
}

/// The name and the options, with their secrets.
#[derive(Clone, PartialEq)]
struct Given {
    name: String,
    options: BTreeMap<String, String>,
}

impl fmt::Debug for Given {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(REDACTED)
    }
}

/// A file that an earlier release or a person wrote may still have secrets in it.
#[derive(Deserialize)]
struct Stored {
    name: String,
    #[serde(default)]
    options: BTreeMap<String, String>,
    declared: Option<Introduction>,
    #[serde(default)]
    has_fixed_clock: bool,
}

impl From<Stored> for Driver {
    fn from(Stored { name, options, declared, has_fixed_clock }: Stored) -> Self {
        Self { declared, has_fixed_clock, ..Self::new(&name, &Vec::from_iter(options)) }
    }
}

impl Driver {
    pub fn new(name: &str, options: &[(String, String)]) -> Self {
        let shown = |(key, value): &(String, String)| (key.clone(), redact_option(key, value));
        Self {
            name: redact(name),
            options: options.iter().map(shown).collect(),
            declared: None,
            has_fixed_clock: false,
            given: Given { name: name.to_owned(), options: options.iter().cloned().collect() },
        }
    }

    /// Returns this driver with another command, if one is given, and with these options on top.
    pub fn amended(&self, name: Option<&str>, options: &[(String, String)]) -> Self {
        let options = [&Vec::from_iter(self.given.options.clone()), options].concat();
        let (name, declared) = (name.unwrap_or(&self.given.name), self.declared.clone());
        Self { declared, ..Self::new(name, &options) }
    }

    /// What to call it in a heading or a table. A command is called by the library that it ran.
    pub fn label(&self) -> &str {
        let library = self.declared.as_ref().and_then(|it| it.library_version.as_deref());
        let is_better = |it: &&str| !it.is_empty() && ReadyDriver::named(&self.name).is_none();
        library.filter(is_better).unwrap_or(&self.name)
    }

    pub fn command_with_secrets(&self) -> &str {
        &self.given.name
    }

    pub fn options_with_secrets(&self) -> &BTreeMap<String, String> {
        &self.given.options
    }

    /// Refuses settings that come from a stored run or a rerun line, and still lack a secret.
    pub fn require_secrets(&self) -> Result<()> {
        let lacking = self.given.options.iter().filter(|(_, value)| value.contains(REDACTED));
        let flags = lacking.map(|(key, _)| format!("--driver-option {key}=VALUE"));
        let command = self.given.name.contains(REDACTED).then(|| "--driver COMMAND".to_owned());
        let flags = Vec::from_iter(command.into_iter().chain(flags));
        ensure!(
            flags.is_empty(),
            "the driver's settings have {REDACTED} in place of a secret, since none is ever \
             stored; give it again, with {}",
            plain(&flags.join(" and "))
        );
        Ok(())
    }
}
