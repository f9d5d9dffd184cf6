//! EDN as Clojure prints it, read as JSON values so that both of Jepsen's notations compare alike.
//!
//! Keywords, symbols and characters become strings, and so do numbers that JSON cannot hold.
//! Lists and sets become arrays, and tags are dropped.

use serde_json::{Map, Number, Value};

const DEEPEST: usize = 128;
/// A map's key becomes a string, and nested keys double their escapes, so their size is limited.
const LONGEST_KEY: usize = 1 << 14;

/// Why no value could be read, and at which byte.
pub(crate) struct SyntaxError {
    pub(crate) offset: usize,
    pub(crate) cause: String,
    /// More text might have made it whole.
    pub(crate) is_unfinished: bool,
}

pub(crate) struct Cursor<'a> {
    pub(crate) text: &'a str,
    pub(crate) offset: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, offset: 0 }
    }

    pub(crate) fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Passes whitespace, commas and comments, and returns the byte after them.
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.offset)? {
                b';' => self.offset += self.rest().find('\n').unwrap_or(self.rest().len()),
                byte if byte == b',' || byte.is_ascii_whitespace() => self.offset += 1,
                byte => return Some(byte),
            }
        }
    }

    pub(crate) fn value(&mut self) -> Result<Value, SyntaxError> {
        self.nested(0)
    }

    pub(crate) fn error(&self, cause: impl Into<String>) -> SyntaxError {
        SyntaxError {
            offset: self.offset,
            cause: cause.into(),
            is_unfinished: self.rest().is_empty(),
        }
    }

    fn nested(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        if depth > DEEPEST {
            return Err(self.error(format!("values nest deeper than the limit of {DEEPEST}")));
        }
        match self.peek() {
            None => Err(self.error("the text ends where a value should be")),
            Some(b'[') => self.items(b']', depth).map(Value::Array),
            Some(b'(') => self.items(b')', depth).map(Value::Array),
            Some(b'{') => self.map(depth),
            Some(b'"') => self.string().map(Value::String),
            Some(b'#') => self.dispatch(depth),
            Some(byte @ (b']' | b')' | b'}')) => {
                Err(self.error(format!("`{}` closes nothing that is open", char::from(byte))))
            }
            Some(_) => Ok(atom(self.word())),
        }
    }

    fn items(&mut self, close: u8, depth: usize) -> Result<Vec<Value>, SyntaxError> {
        self.offset += 1;
        let mut items = Vec::new();
        loop {
            match self.peek() {
                None => return Err(self.error(format!("`{}` is missing", char::from(close)))),
                Some(byte) if byte == close => {
                    self.offset += 1;
                    return Ok(items);
                }
                Some(_) if self.discard(depth)? => {}
                Some(_) => items.push(self.nested(depth + 1)?),
            }
        }
    }

    /// Passes a value that `#_` comments out, if one is next.
    pub(crate) fn discard(&mut self, depth: usize) -> Result<bool, SyntaxError> {
        let is_next = self.rest().starts_with("#_");
        if is_next {
            self.offset += 2;
            self.nested(depth + 1)?;
        }
        Ok(is_next)
    }

    fn map(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let offset = self.offset;
        let mut items = self.items(b'}', depth)?.into_iter();
        let mut map = Map::new();
        while let Some(key) = items.next() {
            let error =
                |cause: &str| SyntaxError { offset, cause: cause.into(), is_unfinished: false };
            let value = items.next().ok_or_else(|| error("a map has a key without a value"))?;
            let name = name(&key);
            if name.len() > LONGEST_KEY {
                return Err(error("a map's key passes the limit of 16 KiB"));
            }
            map.insert(name, value);
        }
        Ok(Value::Object(map))
    }

    fn dispatch(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        if self.discard(depth)? {
            return self.nested(depth + 1);
        }
        self.offset += 1;
        match self.rest().as_bytes().first() {
            Some(b'{') => {
                let mut members = self.items(b'}', depth)?;
                members.sort_by_cached_key(Value::to_string);
                Ok(Value::Array(members))
            }
            Some(b'"') => self.string().map(Value::String),
            Some(b'#' | b'\'') => Ok(self.word().into()),
            Some(byte) if byte.is_ascii_alphabetic() || *byte == b':' => {
                self.word();
                self.nested(depth + 1)
            }
            _ => Err(self.error("`#` must begin a tag or a set")),
        }
    }

    fn string(&mut self) -> Result<String, SyntaxError> {
        let (start, mut string) = (self.offset, String::new());
        let unclosed = || SyntaxError {
            offset: start,
            cause: "a string is never closed".into(),
            is_unfinished: true,
        };
        let mut characters = self.rest()[1..].chars();
        loop {
            match characters.next().ok_or_else(unclosed)? {
                '"' => break,
                '\\' => match characters.next().ok_or_else(unclosed)? {
                    'n' => string.push('\n'),
                    't' => string.push('\t'),
                    'r' => string.push('\r'),
                    'b' => string.push('\u{8}'),
                    'f' => string.push('\u{c}'),
                    plain @ ('"' | '\\') => string.push(plain),
                    'u' if code_point(characters.as_str()).is_some() => {
                        string.extend(code_point(characters.as_str()));
                        characters.nth(3);
                    }
                    // Regular expressions and surrogate halves stay as they were written.
                    other => string.extend(['\\', other]),
                },
                '\r' if characters.as_str().starts_with('\n') => {}
                plain => string.push(plain),
            }
        }
        self.offset = self.text.len() - characters.as_str().len();
        Ok(string)
    }

    /// Takes at least one character, and after a backslash at least two.
    fn word(&mut self) -> &'a str {
        let rest = self.rest();
        let least = if rest.starts_with('\\') { 2 } else { 1 };
        let ends_word = |c: char| c.is_ascii_whitespace() || ",;\"()[]{}".contains(c);
        let end = rest.char_indices().skip(least).find(|&(_, c)| ends_word(c));
        let word = &rest[..end.map_or(rest.len(), |(length, _)| length)];
        self.offset += word.len();
        word
    }
}

fn code_point(hex: &str) -> Option<char> {
    char::from_u32(u32::from_str_radix(hex.get(..4)?, 16).ok()?)
}

fn atom(word: &str) -> Value {
    match word {
        "nil" => Value::Null,
        "true" => true.into(),
        "false" => false.into(),
        _ => match word.strip_prefix([':', '\\']) {
            Some(name) => name.into(),
            None => number(word).map_or_else(|| word.into(), Value::Number),
        },
    }
}

fn number(word: &str) -> Option<Number> {
    let digits = word.strip_prefix('+').unwrap_or(word);
    let digits = digits.strip_suffix(['N', 'M']).unwrap_or(digits);
    let number: Number = digits.parse().ok()?;
    // Two whole numbers beyond 64 bits could round to one float.
    (!number.is_f64() || digits.contains(['.', 'e', 'E'])).then_some(number)
}

/// A value as the name of a key or a register.
pub(crate) fn name(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_reads_what_clojure_prints() {
        let cases = [
            (
                "{:a 1, :b [nil true -2.5] ; why\n 3 (x)}",
                json!({"a": 1, "b": [null, true, -2.5], "3": ["x"]}),
            ),
            ("#jepsen.history.Op{:f :read}", json!({"f": "read"})),
            ("#knossos.op.Op {:f :read}", json!({"f": "read"})),
            (r#"#object[java.lang.Object 0x1f "x"]"#, json!(["java.lang.Object", "0x1f", "x"])),
            ("[3/2 12N 1.5M +7 ##Inf ##NaN]", json!(["3/2", 12, 1.5, 7, "#Inf", "#NaN"])),
            ("99999999999999999999999N", json!("99999999999999999999999N")),
            ("#:a{:b 1}", json!({"b": 1})),
            ("#{3 1 2}", json!([1, 2, 3])),
            (r#"#inst "2020-01-01""#, json!("2020-01-01")),
            (r#""\u00e9\n\"]""#, json!("é\n\"]")),
            (r"[\a \] #_ 2 #_[3]]", json!(["a", "]"])),
        ];
        for (text, expected) in cases {
            let mut cursor = Cursor::new(text);
            assert_eq!(cursor.value().ok(), Some(expected), "{text}");
            assert_eq!(cursor.peek(), None, "{text}");
        }
    }
}
