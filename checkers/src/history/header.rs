//! Validates the first line of a history.

use std::ops::Deref;

use lockstorm_protocol::history::{self, FORMAT, VERSION};

use super::{Names, describe};

/// A history's first line, and the numbering of the names in the rest of it.
#[derive(Default)]
pub(crate) struct Header {
    pub(crate) line: history::Header,
    pub(crate) names: Names,
}

impl Header {
    /// Whether a grant needs the votes of several independent servers.
    pub(crate) fn has_independent_servers(&self) -> bool {
        self.deployment.is_some_and(|it| it.servers > 1)
    }
}

impl Deref for Header {
    type Target = history::Header;

    fn deref(&self) -> &history::Header {
        &self.line
    }
}

pub(super) fn parse(text: &[u8]) -> Result<history::Header, String> {
    let expected = format!(
        r#"a history is JSON Lines in UTF-8, and begins with {{"format":"{FORMAT}","version":{VERSION}}}; one of Jepsen's needs a model (--model)"#
    );
    let header: history::Header = serde_json::from_slice(text)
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
