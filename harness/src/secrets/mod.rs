//! Keeps the secrets in a driver's command and options out of all that is shown or stored.
//!
//! They are cut out of the settings where those are read. A driver may repeat one in its log or in
//! an error, so each is also remembered, and hidden in whatever a driver says.

mod find;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use lockstorm_protocol::driver::{Message, UNSUPPORTED};
use lockstorm_protocol::{BUSY, NOT_OWNER};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;

/// It stands where a secret was.
pub const REDACTED: &str = "<redacted>";
/// A part of a secret that is shorter than this would match ordinary text.
pub const SHORTEST_PART: usize = 4;

/// A shorter value, such as `true` or `8080`, is hidden only under the name of a secret.
const SHORTEST_VARIABLE: usize = 6;

/// Every spelling of every secret that this process has been given.
static KNOWN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Returns an option's value as it may be shown.
pub fn redact_option(name: &str, value: &str) -> String {
    if find::is_secret(name, value) {
        remember(value);
        return REDACTED.to_owned();
    }
    redact(value)
}

/// Hides a variable of an app's environment from now on, whatever its name.
pub fn remember_variable(name: &str, value: &str) {
    if redact_option(name, value) == value && value.len() >= SHORTEST_VARIABLE {
        remember(value);
    }
}

/// Returns a command, or any other text with settings in it, as it may be shown.
pub fn redact(text: &str) -> String {
    let (mut shown, mut done) = (String::new(), 0);
    for span in find::secrets_in(text) {
        let written = &text[span.clone()];
        remember(written);
        shlex::split(written).iter().flatten().take(1).for_each(|unquoted| remember(unquoted));
        if span.start >= done {
            shown = shown + &text[done..span.start] + REDACTED;
        }
        done = done.max(span.end);
    }
    shown + &text[done..]
}

fn remember(secret: &str) {
    // A driver may take apart `user:password`, or a list of settings.
    let parts = [secret.split_once(':').map(|it| it.1), secret.split([',', ';']).next()];
    let parts = parts.into_iter().flatten().filter(|part| part.len() >= SHORTEST_PART);
    let mut known = KNOWN.write();
    for text in parts.chain([secret]).filter(|text| !text.is_empty() && *text != REDACTED) {
        let json = serde_json::Value::from(text).to_string();
        let json = &json[1..json.len() - 1];
        let ascii = json.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        let decoded = percent_decode_str(text).decode_utf8_lossy().into_owned();
        known.extend([text.to_owned(), json.to_owned(), ascii.collect(), decoded]);
    }
}

pub fn are_known() -> bool {
    !KNOWN.read().is_empty()
}

/// Hides every known secret in something that a driver has said.
pub fn hide(text: &str) -> String {
    if !are_known() {
        return text.to_owned();
    }
    String::from_utf8_lossy(&hide_in_stream(text.as_bytes(), true).0).into_owned()
}

/// Parses a driver's line, and hides secrets in its free text. The protocol's own words stay, even
/// if a short secret is a part of one.
pub fn read_message(line: &[u8]) -> Result<Message> {
    let mut message: Message =
        serde_json::from_slice(line).map_err(|error| anyhow!(hide(&error.to_string())))?;
    let is_free_text =
        |text: &&mut String| ![BUSY, NOT_OWNER, UNSUPPORTED, "cancelled"].contains(&text.as_str());
    let error = message.error.iter_mut().filter(is_free_text);
    error.chain(&mut message.introduction.library_version).for_each(|text| *text = hide(text));
    Ok(message)
}

/// Returns what may be written, and how many of the `bytes` that covers. Unless the stream has
/// ended, the start of what may turn out to be a secret is left for later.
pub fn hide_in_stream(bytes: &[u8], has_ended: bool) -> (Vec<u8>, usize) {
    let (known, mut shown, mut done) = (KNOWN.read(), Vec::with_capacity(bytes.len()), 0);
    while let rest @ [first, ..] = &bytes[done..] {
        let secrets = || known.iter().map(String::as_bytes).filter(|it| it.first() == Some(first));
        if !has_ended && secrets().any(|it| it.len() > rest.len() && it.starts_with(rest)) {
            break;
        }
        let found = secrets().filter(|it| rest.starts_with(it)).map(<[u8]>::len).max();
        shown.extend(found.map_or(&rest[..1], |_| REDACTED.as_bytes()));
        done += found.unwrap_or(1);
    }
    (shown, done)
}

#[cfg(test)]
mod tests;
