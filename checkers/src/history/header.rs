//! Validates the first line of a history.

use lockstorm_protocol::history::{FORMAT, Header, VERSION};

use super::describe;

pub(super) fn parse(text: &[u8]) -> Result<Header, String> {
    let expected = format!(
        r#"a history is JSON Lines in UTF-8, and begins with {{"format":"{FORMAT}","version":{VERSION}}}; one of Jepsen's needs a model (--model)"#
    );
    let header: Header = serde_json::from_slice(text)
        .map_err(|error| format!("{}; {expected}", describe(&error)))?;
    match header.version {
        _ if !header.format.eq_ignore_ascii_case(FORMAT) => Err(format!("no header; {expected}")),
        Some(VERSION) => match header.requires.first() {
            Some(feature) => Err(format!("this history requires {feature:?}; upgrade Lockstorm")),
            None => Ok(header),
        },
        Some(newer) if newer > VERSION => Err(format!(
            "version {newer} is newer than the {VERSION} known here; upgrade Lockstorm"
        )),
        _ => Err(format!("no valid `version`; {expected}")),
    }
}
