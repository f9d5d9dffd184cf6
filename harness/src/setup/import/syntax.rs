//! The syntax of Redis's configuration files. No message quotes a value: it may be a secret.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_NAME: usize = 64;

pub(super) struct Directive {
    pub(super) line: usize,
    /// It is in lower case, with `replica` in place of `slave`.
    pub(super) name: String,
    /// There is at least one.
    pub(super) words: Vec<String>,
}

pub(super) fn read(path: &Path) -> Result<Vec<Directive>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .context("cannot read it")?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is over the limit of 16 MiB");
    ensure!(!bytes.contains(&0), "it is not UTF-8 text; save it as that");
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim());
    let mut directives = Vec::new();
    for (line, text) in (1..).zip(lines).filter(|(_, it)| !it.is_empty() && !it.starts_with('#')) {
        let mut words =
            split(text).with_context(|| format!("line {line} has an unclosed quote"))?;
        ensure!(words.len() >= 2, "line {line} is not a setting and its value");
        directives.push(Directive { line, name: name(&words.remove(0), line)?, words });
    }
    Ok(directives)
}

pub(super) fn name(word: &str, line: usize) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    ensure!(
        (1..=LONGEST_NAME).contains(&word.len()) && word.chars().all(is_plain),
        "line {line} does not begin with a setting's name; write `NAME VALUE`, as in redis.conf"
    );
    Ok(word.to_ascii_lowercase().replace("slave", "replica"))
}

/// Redis's quoting is not a shell's: outside quotes, a backslash or `#` is like any character.
fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' | '\'' => {
                let word = word.get_or_insert_default();
                loop {
                    match characters.next()? {
                        end if end == character => break,
                        '\\' if character == '"' || characters.peek() == Some(&'\'') => {
                            word.push(characters.next()?)
                        }
                        inside => word.push(inside),
                    }
                }
            }
            _ if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    Some(words)
}
