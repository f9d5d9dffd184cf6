//! Finds a lock's name in a command's argument.

use glob::Pattern;

pub enum KeyName {
    One(String),
    /// An app's locks have many names.
    Matching(Pattern),
}

impl KeyName {
    /// `name` may have the wildcards of Redis's `KEYS`.
    pub fn new(name: &str) -> Self {
        let pieces = Vec::from_iter(name.split('*').filter(|piece| !piece.is_empty()));
        let anywhere =
            Pattern::new(&[&[""], &pieces[..], &[""]].concat().join("*").replace("[^", "[!"));
        match anywhere {
            Ok(pattern) if name.contains(['*', '?', '[']) => Self::Matching(pattern),
            _ => Self::One(name.to_owned()),
        }
    }

    /// Libraries add prefixes and hash tags to a lock's name.
    pub fn is_in(&self, argument: &[u8]) -> bool {
        match self {
            Self::Matching(pattern) => pattern.matches(&String::from_utf8_lossy(argument)),
            Self::One(name) => (0..argument.len()).any(|start| {
                let after = argument[start..].strip_prefix(name.as_bytes());
                matches!(
                    (argument[..start].last(), after),
                    (None | Some(b':' | b'{'), Some([] | [b'}', ..]))
                )
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_found_in_a_key_and_in_its_channel() {
        let name = KeyName::new("shop:lock:*");
        assert!(name.is_in(b"shop:lock:a/b") && name.is_in(b"channel:{shop:lock:7}"));
        assert!(!name.is_in(b"shop:stock:7"));
        assert!(KeyName::new("*").is_in(b"anything"));
    }
}
