//! Finds the names of locks and objects in a command, whatever a library has put around them.

use super::command::Command;

const MOST_AFFIXES: usize = 8;

#[derive(Default)]
pub struct Names {
    /// The prefixes and suffixes that a library joins to a name with no separator.
    affixes: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Names {
    /// Learns from a command on the lock `name`. Returns whether the name is in it.
    pub fn learn(&mut self, command: &Command, name: &[u8]) -> bool {
        let mut is_named = false;
        for argument in command.arguments() {
            let Some(start) = argument.windows(name.len()).position(|part| part == name) else {
                continue;
            };
            let mut is_found = false;
            self.find_in(argument, name.len(), &mut |found| is_found |= found == name);
            if !is_found && self.affixes.len() < MOST_AFFIXES {
                let (prefix, suffix) = (&argument[..start], &argument[start + name.len()..]);
                self.affixes.push((prefix.to_vec(), suffix.to_vec()));
            }
            is_named = true;
        }
        is_named
    }

    /// Passes everything that could be a name to `found`, some of it more than once. Words of more
    /// than `longest` bytes may be left out.
    pub fn find(&self, command: &Command, longest: usize, mut found: impl FnMut(&[u8])) {
        for argument in command.arguments() {
            self.find_in(argument, longest, &mut found);
        }
    }

    fn find_in(&self, argument: &[u8], longest: usize, found: &mut impl FnMut(&[u8])) {
        if !self.affixes.is_empty() {
            let names = self.affixes.iter().filter_map(|(prefix, suffix)| {
                argument.strip_prefix(&prefix[..])?.strip_suffix(&suffix[..])
            });
            names.for_each(&mut *found);
        }
        let (mut start, mut is_text) = (0, None);
        while start < argument.len() {
            let end = end_of_word(argument, start);
            // No name is a number, and most arguments are.
            if end - start <= longest && argument[start].is_ascii_alphabetic() {
                // An owner of random bytes would often seem to have a one-letter name in it.
                if !*is_text.get_or_insert_with(|| str::from_utf8(argument).is_ok()) {
                    return;
                }
                found(&argument[start..end]);
                // An object is called `{tag}:N`.
                if let [b'}', b':', b'0'..=b'9', ..] = argument[end..]
                    && let [.., b'{'] = argument[..start]
                    && let last = end_of_word(argument, end + 2)
                    && argument[end + 2..last].iter().all(u8::is_ascii_digit)
                {
                    found(&argument[start - 1..last]);
                }
            }
            start = end + 1;
        }
    }
}

fn end_of_word(text: &[u8], start: usize) -> usize {
    let mut end = start;
    while end < text.len() && text[end].is_ascii_alphanumeric() {
        end += 1;
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::name_of;

    fn has(names: &Names, command: &str, key: &str) -> bool {
        let mut is_found = false;
        names.find(&Command::parse(command), key.len(), |name| {
            is_found |= name == name_of(key).as_bytes()
        });
        is_found
    }

    #[test]
    fn a_name_is_found_among_prefixes_suffixes_and_tags() {
        for (command, key, expected) in [
            ("SET|lock:a|1", "a", true),
            ("SET|app_k27.lock|1", "k27", true),
            ("EVALSHA|3f|0|{\"name\":\"a\"}", "a", true),
            ("DECR|{a}:permits", "a", true),
            ("HSET|app:{a}:17|x|1", "{a}:17/x", true),
            ("GET|{a}:170", "{a}:17", false),
            ("GET|{a}:17fe", "{a}:17fe", false),
            ("SET|k270|1", "k27", false),
            ("EVAL|local a = 1|1|b", "a", false),
            ("CLIENT|SETNAME|a", "a", false),
        ] {
            assert_eq!(has(&Names::default(), command, key), expected, "{command}");
        }
    }

    #[test]
    fn a_prefix_with_no_separator_is_learnt() {
        let mut names = Names::default();
        assert!(!names.learn(&Command::parse("SET|9f86d0|1"), b"trial"));
        assert!(!has(&names, "SET|locka1|1", "a"));
        assert!(names.learn(&Command::parse("SET|locktrial1|1"), b"trial"));
        assert!(has(&names, "SET|locka1|1", "a"));
    }
}
