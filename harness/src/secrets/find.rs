//! Tells a secret by the name that it is given under, or by its place in a URL.

use std::ops::Range;

/// A word of a name that has one of these in it marks a secret.
const STEMS: [&str; 7] =
    ["password", "passwd", "passphrase", "secret", "token", "credential", "authoriz"];
/// So does a word that ends in one of these, as `requirepass` and `apikey` do.
const ENDINGS: [&str; 8] = ["pass", "pwd", "pw", "auth", "key", "creds", "bearer", "jwt"];
const ORDINARY_WORDS: [&str; 3] = ["bypass", "compass", "valkey"];
/// A name that ends in one of these says something about a secret or a Redis key, and holds none.
const ATTRIBUTES: [&str; 14] = [
    "count", "dir", "env", "file", "length", "mode", "ms", "name", "path", "prefix", "suffix",
    "timeout", "ttl", "type",
];
const SWITCHES: [&str; 8] = ["", "true", "false", "yes", "no", "on", "off", "none"];

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    is_secret_name(name) && !SWITCHES.iter().any(|it| it.eq_ignore_ascii_case(value))
}

fn is_secret_name(name: &str) -> bool {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for character in name.chars() {
        if character.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    let words =
        Vec::from_iter(spaced.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty()));
    let is_marked = |word: &&str| {
        STEMS.iter().any(|stem| word.contains(stem))
            || ENDINGS.iter().any(|end| word.ends_with(end)) && !ORDINARY_WORDS.contains(word)
    };
    words.iter().any(is_marked) && words.last().is_some_and(|last| !ATTRIBUTES.contains(last))
}

/// Returns where the secrets are, ordered by their starts. They may overlap.
pub(super) fn secrets_in(text: &str) -> Vec<Range<usize>> {
    let is_in_a_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let mut spans =
        Vec::from_iter(text.match_indices("://").filter_map(|(at, _)| login(text, at + 3)));
    let mut start = 0;
    for piece in text.split_inclusive(|c| !is_in_a_name(c)) {
        let name = start..start + piece.trim_end_matches(|c| !is_in_a_name(c)).len();
        if is_secret_name(&text[name.clone()]) {
            spans.extend(value_of(text, name));
        }
        start += piece.len();
    }
    spans.sort_by_key(|span| span.start);
    spans
}

/// Finds what stands before the `@` of a URL. A password may have a `/` or an `@` of its own.
fn login(text: &str, start: usize) -> Option<Range<usize>> {
    let url = text[start..].split(char::is_whitespace).next()?.split("://").next()?;
    let login = &url[..url.rfind('@')?];
    let is_a_path = login.split_once('/').is_some_and(|(host, _)| !host.contains(':'));
    (!login.is_empty() && !is_a_path).then_some(start..start + login.len())
}

/// Finds the value in `name=value`, `--name value` or `"name": "value"`.
fn value_of(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let (before, after) = (&text[..name.start], &text[name.end..]);
    let unquoted = after.trim_start_matches(['\\', '"', '\'']);
    let (rest, is_json) = match (after.strip_prefix('='), unquoted.strip_prefix(':')) {
        (Some(rest), _) => (rest, false),
        (_, Some(rest)) if unquoted.len() < after.len() => (rest.trim_start(), true),
        _ if text[name.clone()].starts_with('-') && unquoted.starts_with(char::is_whitespace) => {
            (Some(unquoted.trim_start()).filter(|rest| !rest.starts_with("--"))?, false)
        }
        _ => return None,
    };
    let start = text.len() - rest.len();
    let quote = open_quote(&text[..start]);
    let is_a_script = quote.is_some_and(|(at, _)| {
        text[..at].trim_end().ends_with('c') && {
            text[..at]
                .split_whitespace()
                .next_back()
                .is_some_and(|flag| flag.starts_with('-') && !flag.starts_with("--"))
        }
    });
    let length = match quote {
        // The whole of `'--name=two words'` is one argument.
        Some((at, mark)) if at + 1 == name.start && !is_a_script && after.starts_with('=') => {
            rest.find(mark).unwrap_or(rest.len())
        }
        _ => word_length(rest, quote.map(|(_, mark)| mark), is_json),
    };
    let value = match before.ends_with(['?', '&']) {
        true => rest[..length].split('&').next()?,
        false => &rest[..length],
    };
    // A shell fills in a variable, so its name gives nothing away.
    let is_a_variable = is_a_script
        && value.trim_matches(['\\', '"']).strip_prefix('$').is_some_and(|name| {
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || "_{}".contains(c))
        });
    (is_secret(&text[name], value) && !is_a_variable).then_some(start..start + value.len())
}

/// Returns the quotation mark that is still open at the end of `text`, and where it is.
fn open_quote(text: &str) -> Option<(usize, char)> {
    let (mut open, mut characters) = (None, text.char_indices());
    while let Some((at, character)) = characters.next() {
        match (character, open) {
            ('\\', None | Some((_, '"'))) => _ = characters.next(),
            ('"' | '\'', None) => open = Some((at, character)),
            (_, Some((_, mark))) if mark == character => open = None,
            _ => {}
        }
    }
    open
}

/// Measures the first word, as a shell would, of text that the mark `outer` encloses.
fn word_length(text: &str, outer: Option<char>, is_json: bool) -> usize {
    let (mut inner, mut characters) = (None, text.char_indices());
    while let Some((at, mut character)) = characters.next() {
        if character == '\\' && inner != Some('\'') {
            // Within double quotes, an escaped one is a quotation mark of the inner command.
            match characters.next() {
                Some((_, '"')) if outer == Some('"') => character = '"',
                _ => continue,
            }
        } else if Some(character) == outer {
            return at;
        }
        match (character, inner) {
            ('"' | '\'', None) => inner = Some(character),
            (_, Some(mark)) if mark == character => inner = None,
            (',' | '}', None) if is_json => return at,
            (_, None) if character.is_whitespace() => return at,
            _ => {}
        }
    }
    text.len()
}
