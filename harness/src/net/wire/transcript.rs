//! Turns commands and replies into the text that a run folder keeps.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::command::Command;
use super::frames::{BULK, Items, NULL, children, push_item};
use crate::secrets::{hide, hide_in_stream};

const MOST_SCRIPT_BYTES: usize = 1 << 20;
const MOST_SCRIPTS: usize = 1024;
const MOST_WORDS: usize = 32;
/// In characters, for a word or a reply.
const LONGEST_TEXT: usize = 200;
const HIDDEN: &[u8] = b"(hidden)";

/// The scripts that were sent, so that a call by hash can be shown by its text.
#[derive(Default)]
pub struct Scripts {
    hashes: HashMap<Vec<u8>, String>,
    size: usize,
}

impl Scripts {
    pub fn learn(&mut self, text: &[u8]) {
        let has_room =
            self.hashes.len() < MOST_SCRIPTS && self.size + text.len() <= MOST_SCRIPT_BYTES;
        if has_room && !self.hashes.contains_key(text) {
            self.hashes.insert(text.to_vec(), sha1_smol::Sha1::from(text).digest().to_string());
            self.size += text.len();
        }
    }

    pub fn by_hash(&self) -> BTreeMap<String, String> {
        let entry = |(text, hash): (&Vec<u8>, &String)| (hash.clone(), readable(text));
        self.hashes.iter().map(entry).collect()
    }

    pub fn words(&self, command: &Command) -> Vec<String> {
        let script = command.script();
        let text = |word: &[u8]| match self.hashes.get(word).filter(|_| script == Some(word)) {
            Some(hash) => hash.clone(),
            None => shortened(readable(word)),
        };
        let mut words = command.words();
        let kept = Vec::from_iter(words.by_ref().take(MOST_WORDS).map(text));
        [kept, Vec::from_iter(words.next().map(|_| "...".to_owned()))].concat()
    }
}

/// Returns the items that stand for a command that may have a password, and for its reply.
pub fn redacted(command: &Command, reply: Items<'_>) -> (Vec<u8>, Vec<u8>) {
    let (mut words, mut answer) = (Vec::new(), Vec::new());
    for word in command.words().take(1).chain([HIDDEN]) {
        push_item(&mut words, BULK, word);
    }
    match reply.into_iter().next() {
        // An error's text can quote the arguments.
        Some((b'-', text)) => {
            push_item(&mut answer, b'-', text.split(|byte| *byte == b' ').next().unwrap_or(HIDDEN));
        }
        Some(_) => push_item(&mut answer, b'+', HIDDEN),
        None => {}
    }
    (words, answer)
}

/// Writes a reply such as `OK`, `nil`, `"text"` or `[0, 5998]`.
pub fn reply_text(reply: Items<'_>) -> String {
    // Each aggregate that is open, by the number of elements that it still lacks.
    let (mut text, mut open) = (String::new(), Vec::<u64>::new());
    for (kind, content) in reply {
        if let Some(lacking) = open.last_mut() {
            *lacking -= 1;
            text += if text.ends_with('[') { "" } else { ", " };
        }
        match kind {
            b'*' | b'~' | b'>' | b'%' => {
                open.push(children(kind, content).unwrap_or(0));
                text += "[";
            }
            NULL => text += "nil",
            BULK | b'=' => text += &format!("\"{}\"", readable(content)),
            _ => text += &readable(content),
        }
        while open.pop_if(|lacking| *lacking == 0).is_some() {
            text += "]";
        }
    }
    // The end of a long reply was not kept.
    if text.is_empty() || !open.is_empty() {
        text += "...";
    }
    shortened(text)
}

fn readable(bytes: &[u8]) -> String {
    str::from_utf8(bytes)
        .map_or_else(|_| hide_in_stream(bytes, true).0.escape_ascii().to_string(), hide)
}

fn shortened(text: String) -> String {
    match text.char_indices().nth(LONGEST_TEXT) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::super::frames::Framer;
    use super::*;

    #[test]
    fn a_reply_reads_as_one_line() {
        for (reply, expected) in [
            (&b"*3\r\n:0\r\n*0\r\n%1\r\n+k\r\n$-1\r\n"[..], "[0, [], [k, nil]]"),
            (b"$2\r\n\xff\n\r\n", r#""\xff\n""#),
            (b"-NOSCRIPT No matching script\r\n", "NOSCRIPT No matching script"),
        ] {
            let mut framer = Framer::of_replies(99);
            framer.feed(reply).unwrap();
            assert_eq!(reply_text(framer.items()), expected);
        }
    }

    #[test]
    fn a_script_has_the_hash_that_redis_gives_it() {
        let (mut scripts, server) = (Scripts::default(), lockstorm_testbed::Server::start());
        let command = Command::parse("eval|return 1|0");
        scripts.learn(command.script().unwrap());
        let hash: String = server.try_ask(&["SCRIPT", "LOAD", "return 1"]).unwrap();
        assert_eq!(scripts.words(&command), ["eval", &hash, "0"]);
        assert_eq!(scripts.by_hash()[&hash], "return 1");
    }

    #[test]
    fn no_password_survives_in_a_command_or_its_error() {
        let mut error = Vec::new();
        push_item(&mut error, b'-', b"ERR unknown argument 'hunter2'");
        for line in ["auth|hunter2", "CONFIG|SET|requirepass|hunter2", "MIGRATE|h|1|AUTH|hunter2"] {
            let command = Command::parse(line);
            let (words, reply) = redacted(&command, Items(&error));
            assert!(command.is_secret() && !readable(&[words, reply].concat()).contains("hunter2"));
        }
    }
}
