//! Finds where RESP2 and RESP3 frames end, in bytes that come in pieces of any size.
//!
//! The RESP crates decode a frame only once they have all of it. A proxy has to step over a frame
//! of any size or depth in fixed memory, and still know where the next one begins.

/// Redis accepts no longer inline command.
const LONGEST_LINE: usize = 64 * 1024;
const ITEM_HEADER: usize = 5;

pub const NULL: u8 = b'_';
pub const BULK: u8 = b'$';

/// The bytes are not RESP, so nobody can tell where the next frame begins.
#[derive(Debug, Eq, PartialEq)]
pub struct Malformed;

/// A frame's elements, depth first, each as RESP's type byte and its text. An aggregate's text is
/// its length. In memory, an element is that byte, the text's length in four bytes, and the text.
#[derive(Clone, Copy, Default)]
pub struct Items<'a>(pub &'a [u8]);

impl<'a> Iterator for Items<'a> {
    type Item = (u8, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let &[kind, a, b, c, d, ref rest @ ..] = self.0 else { return None };
        let (text, rest) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
        self.0 = rest;
        Some((kind, text))
    }
}

impl Items<'_> {
    /// Takes the next element, with everything that is nested in it.
    pub fn take_value(&mut self) -> Self {
        let (all, mut owed) = (self.0, 1_u64);
        while owed > 0
            && let Some((kind, text)) = self.next()
        {
            owed = (owed - 1).saturating_add(children(kind, text).unwrap_or(0));
        }
        Self(&all[..all.len() - self.0.len()])
    }
}

pub fn push_item(items: &mut Vec<u8>, kind: u8, text: &[u8]) {
    push_header(items, kind, text.len());
    items.extend_from_slice(text);
}

fn push_header(items: &mut Vec<u8>, kind: u8, length: usize) {
    let [a, b, c, d] = (length as u32).to_le_bytes();
    items.extend_from_slice(&[kind, a, b, c, d]);
}

/// How many elements are directly inside this one. It is `None` for a length that is no number.
pub fn children(kind: u8, text: &[u8]) -> Option<u64> {
    match kind {
        b'*' | b'~' | b'>' => number(text),
        b'%' | b'|' => Some(number(text)? * 2),
        _ => Some(0),
    }
}

fn number(text: &[u8]) -> Option<u64> {
    let digit = |sum: u64, byte: &u8| Some(sum * 10 + u64::from(char::from(*byte).to_digit(10)?));
    (1..=18).contains(&text.len()).then(|| text.iter().try_fold(0, digit))?
}

/// One direction of one connection.
#[derive(Default)]
pub struct Framer {
    reads_commands: bool,
    most_kept: usize,
    items: Vec<u8>,
    is_cut: bool,
    is_inside: bool,
    /// The start of a line whose end has yet to come.
    line: Vec<u8>,
    /// The elements that the frame still lacks, at all depths.
    owed: u64,
    /// Attributes are passed over: nothing is kept until only this many elements are owed.
    hidden_above: Option<u64>,
    /// What is still to come of a bulk string and its line ending, and how much of that is kept.
    bulk: (u64, usize),
}

impl Framer {
    pub fn of_commands(most_kept: usize) -> Self {
        Self { reads_commands: true, most_kept, ..Self::default() }
    }

    pub fn of_replies(most_kept: usize) -> Self {
        Self { most_kept, ..Self::default() }
    }

    /// The start of the frame that has just ended. A command has only its words.
    pub fn items(&self) -> Items<'_> {
        Items(&self.items)
    }

    /// Whether that frame had more than was kept.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Reads up to the end of a frame, and returns how many bytes that took. If no frame ends in
    /// `bytes`, it reads them all.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Option<usize>, Malformed> {
        let mut rest = bytes;
        while !rest.is_empty() {
            rest = if let (left @ 1.., kept) = self.bulk {
                let (part, rest) = rest.split_at(left.min(rest.len() as u64) as usize);
                let copied = kept.min(part.len());
                self.items.extend_from_slice(&part[..copied]);
                self.bulk = (left - part.len() as u64, kept - copied);
                rest
            } else if let Some(rest) = self.read_whole_bulk(rest) {
                rest
            } else if let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
                self.end_line(&rest[..end])?;
                &rest[end + 1..]
            } else {
                self.stash(rest);
                break;
            };
            if self.owed == 0 && self.bulk.0 == 0 {
                self.is_inside = false;
                return Ok(Some(bytes.len() - rest.len()));
            }
        }
        Ok(None)
    }

    /// A short cut for nearly all traffic: a small bulk string inside a frame, with all its bytes at
    /// hand. Returns what follows it.
    fn read_whole_bulk<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let (length, rest) = match *bytes {
            [BULK, ones @ b'0'..=b'9', b'\r', b'\n', ref rest @ ..] => (ones - b'0', rest),
            [BULK, tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ref rest @ ..] => {
                ((tens - b'0') * 10 + (ones - b'0'), rest)
            }
            _ => return None,
        };
        let has_room = self.items.len() + ITEM_HEADER + length as usize <= self.most_kept;
        let is_plain = self.is_inside && !self.is_cut && self.hidden_above.is_none();
        if !(has_room && is_plain && self.line.is_empty()) {
            return None;
        }
        let (text, [_, _, rest @ ..]) = rest.split_at_checked(length as usize)? else {
            return None;
        };
        push_item(&mut self.items, BULK, text);
        self.owed -= 1;
        Some(rest)
    }

    fn stash(&mut self, part: &[u8]) {
        self.line.extend_from_slice(&part[..part.len().min(LONGEST_LINE - self.line.len())]);
    }

    fn end_line(&mut self, last_part: &[u8]) -> Result<(), Malformed> {
        if self.line.is_empty() {
            return self.read_line(&last_part[..last_part.len().min(LONGEST_LINE)]);
        }
        self.stash(last_part);
        let line = std::mem::take(&mut self.line);
        self.read_line(&line)
    }

    fn read_line(&mut self, line: &[u8]) -> Result<(), Malformed> {
        let is_first = !std::mem::replace(&mut self.is_inside, true);
        if is_first {
            self.items.clear();
            (self.is_cut, self.owed, self.hidden_above) = (false, 1, None);
        }
        self.hidden_above.take_if(|level| self.owed <= *level);
        self.owed -= 1;
        let is_overlong = line.len() == LONGEST_LINE;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        match (self.reads_commands, is_first, line) {
            // Redis takes a negative length for an empty command.
            (true, true, [b'*', b'-', ..]) => {}
            (true, true, [b'*', text @ ..]) => self.owed = number(text).ok_or(Malformed)?,
            (true, true, inline) => self.keep_words(inline),
            (true, false, [BULK, text @ ..]) => self.begin_bulk(BULK, text)?,
            (false, _, [kind, text @ ..]) => self.read_element(*kind, text)?,
            _ => return Err(Malformed),
        }
        self.is_cut |= is_overlong;
        Ok(())
    }

    fn read_element(&mut self, kind: u8, text: &[u8]) -> Result<(), Malformed> {
        match kind {
            BULK | b'*' if text == b"-1" => self.keep(NULL, b""),
            BULK | b'=' | b'!' => self.begin_bulk(kind, text)?,
            b'+' | b'-' | b':' | b',' | b'#' | b'(' | NULL => self.keep(kind, text),
            b'*' | b'~' | b'>' | b'%' | b'|' => {
                if kind == b'|' {
                    // The element that the attributes describe is still to come.
                    self.owed += 1;
                    self.hidden_above.get_or_insert(self.owed);
                }
                let owed = children(kind, text).and_then(|more| self.owed.checked_add(more));
                self.owed = owed.ok_or(Malformed)?;
                self.keep(kind, text);
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    fn keep_words(&mut self, inline: &[u8]) {
        for word in inline.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
            match word {
                [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => self.keep(BULK, inner),
                _ => self.keep(BULK, word),
            }
        }
    }

    fn begin_bulk(&mut self, kind: u8, length: &[u8]) -> Result<(), Malformed> {
        let length = number(length).ok_or(Malformed)?;
        self.bulk = (length + 2, self.begin_item(kind, length));
        Ok(())
    }

    fn keep(&mut self, kind: u8, text: &[u8]) {
        let kept = self.begin_item(kind, text.len() as u64);
        self.items.extend_from_slice(&text[..kept]);
    }

    /// Returns how much of the element's text must follow.
    fn begin_item(&mut self, kind: u8, length: u64) -> usize {
        if self.is_cut || self.hidden_above.is_some() {
            return 0;
        }
        let Some(room) = self.most_kept.checked_sub(self.items.len() + ITEM_HEADER) else {
            self.is_cut = true;
            return 0;
        };
        let kept = length.min(room as u64) as usize;
        self.is_cut = (kept as u64) < length;
        push_header(&mut self.items, kind, kept);
        kept
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    type Flat = Vec<(u8, Vec<u8>)>;
    /// Where each frame ended, what was kept of it, and whether it was cut.
    type Found = (Vec<(usize, Flat, bool)>, Result<(), Malformed>);

    fn read(mut framer: Framer, bytes: &[u8], mut piece: impl FnMut() -> usize) -> Found {
        let (mut frames, mut at) = (Vec::new(), 0);
        while at < bytes.len() {
            let part = &bytes[at..bytes.len().min(at + piece())];
            let Ok(ended) = framer.feed(part) else { return (frames, Err(Malformed)) };
            at += ended.unwrap_or(part.len());
            assert!(framer.items.len() <= framer.most_kept && framer.line.len() <= LONGEST_LINE);
            if ended.is_some() {
                let flat = framer.items().map(|(kind, text)| (kind, text.to_vec()));
                frames.push((at, flat.collect(), framer.is_cut()));
            }
        }
        (frames, Ok(()))
    }

    fn write_value(rng: &mut StdRng, depth: u32, bytes: &mut Vec<u8>, flat: &mut Flat) {
        if depth > 0 && rng.random_ratio(1, 10) {
            bytes.extend(b"|1\r\n");
            (0..2).for_each(|_| write_value(rng, depth - 1, bytes, &mut Flat::new()));
        }
        let kinds = &b"+-:,#($=!_*~>%"[..if depth == 0 { 10 } else { 14 }];
        let (kind, size) = (kinds[rng.random_range(0..kinds.len())], rng.random_range(0..4));
        let count = size.to_string().into_bytes();
        match kind {
            NULL => {
                bytes.extend([&b"_\r\n"[..], b"$-1\r\n", b"*-1\r\n"][size % 3]);
                flat.push((NULL, Vec::new()));
            }
            BULK | b'=' | b'!' => {
                let text = Vec::from_iter((0..size).map(|_| b"\r\n*$1"[rng.random_range(0..5)]));
                bytes.extend([&[kind][..], &count, b"\r\n", &text, b"\r\n"].concat());
                flat.push((kind, text));
            }
            _ => {
                bytes.extend([&[kind][..], &count, b"\r\n"].concat());
                flat.push((kind, count));
                let inside = if kind == b'%' { 2 * size } else { size };
                for _ in (0..inside).filter(|_| b"*~>%".contains(&kind)) {
                    write_value(rng, depth - 1, bytes, flat);
                }
            }
        }
    }

    fn stream(rng: &mut StdRng) -> (Vec<u8>, Vec<(usize, Flat, bool)>) {
        let (mut bytes, mut frames) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            let mut flat = Flat::new();
            write_value(rng, 3, &mut bytes, &mut flat);
            frames.push((bytes.len(), flat, false));
        }
        (bytes, frames)
    }

    #[test]
    fn any_replies_are_read_back_however_they_are_split() {
        for seed in 0..2000 {
            let rng = &mut StdRng::seed_from_u64(seed);
            let (bytes, frames) = stream(rng);
            let ends = |frames: &[(usize, _, _)]| Vec::from_iter(frames.iter().map(|it| it.0));
            let (short, _) = read(Framer::of_replies(12), &bytes, || rng.random_range(1..40));
            assert_eq!(ends(&short), ends(&frames), "seed {seed}");
            let found = read(Framer::of_replies(1 << 16), &bytes, || rng.random_range(1..40));
            assert_eq!(found, (frames, Ok(())), "seed {seed}");
        }
    }

    #[test]
    fn spoilt_bytes_give_the_same_result_however_they_are_split() {
        let mut refused = 0;
        for seed in 0..4000 {
            let rng = &mut StdRng::seed_from_u64(seed);
            let (mut bytes, _) = stream(rng);
            bytes.splice(..0, *b"*2\r\n$3\r\nGET\r\n$1\r\na\r\n");
            for _ in 0..rng.random_range(1..4) {
                let noise = ["\n", "-", "*", "|", "?", "\0", "99999999999999999", "$"];
                let at = rng.random_range(0..bytes.len());
                bytes.splice(at..=at, noise[rng.random_range(0..noise.len())].bytes());
            }
            for framer in [Framer::of_commands, Framer::of_replies] {
                let whole = read(framer(64), &bytes, || 1 << 20);
                assert_eq!(read(framer(64), &bytes, || rng.random_range(1..9)), whole, "{seed}");
                refused += usize::from(whole.1.is_err());
            }
        }
        assert!((1000..7000).contains(&refused), "{refused}");
    }

    #[test]
    fn the_frame_after_a_huge_or_deep_one_is_found() {
        let huge = format!("$1000000\r\n{}\r\n", "x".repeat(1_000_000));
        let (deep, long) =
            ("*1\r\n".repeat(100_000) + ":1\r\n", format!("+{}\r\n", "x".repeat(70_000)));
        for frame in [huge, deep, long] {
            let (found, _) = read(Framer::of_replies(99), (frame + "+OK\r\n").as_bytes(), || 999);
            assert!(found[0].2);
            assert_eq!((&found[1].1, found[1].2), (&vec![(b'+', b"OK".to_vec())], false));
        }
    }

    #[test]
    fn an_inline_command_is_split_into_words() {
        let (found, _) = read(Framer::of_commands(99), b"SET  \"a\" 1\n\r\n*0\r\n", || 3);
        let words = Vec::from_iter(found[0].1.iter().map(|(_, word)| &word[..]));
        assert_eq!(words, [&b"SET"[..], b"a", b"1"]);
        assert!(found[1].1.is_empty() && found[2].1.is_empty());
    }
}
