//! A history: one [`Header`] line, then one [`Event`] on each line, in order of time.
//!
//! Times and durations are nanoseconds. Other programs write histories too, so these types read
//! more than Lockstorm writes, and leave it to the checkers to say what is wrong with a line.

mod event;
mod faults;
mod header;
mod notes;

pub use event::{ClientNote, Event, KeyName, Process};
pub use faults::{Effects, FaultNote, Loss};
pub use header::{APP, Deployment, FORMAT, Header, Params, VERSION};
pub use notes::{
    AppNote, CheckNote, Eviction, Hang, Leftover, Note, Overload, Probe, Role, RoleNote,
};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads a field of the wrong type as if it were absent.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    field: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(field)?).unwrap_or_default())
}

fn is_word(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
}
