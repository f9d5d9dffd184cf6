//! A promise that the user makes, in place of the one that follows from the scenario.

use std::fmt;
use std::str::FromStr;

use lockstorm_checkers::Property;
use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Serialize};

use crate::text::Name;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strength {
    MustHold,
    MayBreak,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Override {
    pub property: Property,
    #[serde(rename = "promise")]
    pub strength: Strength,
    pub reason: String,
}

pub fn property_named(name: &str) -> Result<Property, String> {
    Property::deserialize(name.trim().to_lowercase().into_deserializer())
        .map_err(|error: Error| error.to_string().replace("variant", "property"))
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = "write PROPERTY=must-hold, or PROPERTY=may-break:REASON";
        let (property, rest) = text.split_once('=').ok_or(usage)?;
        let (strength, reason) = rest.split_once(':').unwrap_or((rest, ""));
        let (strength, reason) = match (strength.trim().to_lowercase().as_str(), reason.trim()) {
            ("must-hold", "") => (Strength::MustHold, "it was asked for"),
            ("must-hold", reason) => (Strength::MustHold, reason),
            ("may-break", reason) if !reason.is_empty() => (Strength::MayBreak, reason),
            _ => return Err(usage.to_owned()),
        };
        Ok(Self { property: property_named(property)?, strength, reason: reason.to_owned() })
    }
}

impl fmt::Display for Override {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}:{}", self.property, Name(self.strength), self.reason)
    }
}
