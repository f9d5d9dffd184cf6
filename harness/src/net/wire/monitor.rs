//! A server's own account of the commands that it runs, and of what they do to some keys.
//!
//! One connection has both `MONITOR` and keyspace notifications, so they come in the order in which
//! they happened. The proxy alone could not tell which of two clients' commands made a key.

use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::conversation::MOST_KEPT_OF_A_COMMAND;
use super::frames::{Framer, Items};

pub struct Monitor {
    stream: BufReader<TcpStream>,
    framer: Framer,
}

#[derive(Debug, PartialEq)]
pub enum Sighting {
    /// Such as `new`, `del` or `expired`. It comes before the command that caused it.
    Event {
        database: u32,
        key: Vec<u8>,
        name: Vec<u8>,
    },
    /// `port` is its client's. A script's own call comes before the commands in it.
    Command {
        port: Option<u16>,
        words: Vec<Vec<u8>>,
    },
    InScript,
}

impl Monitor {
    /// `keys` is a pattern, as for Redis's `KEYS`.
    pub async fn connect(server: SocketAddr, keys: &str) -> Result<Self> {
        let stream = BufReader::with_capacity(1 << 16, TcpStream::connect(server).await?);
        let mut monitor = Self { stream, framer: Framer::of_replies(MOST_KEPT_OF_A_COMMAND) };
        let mut request = redis::pipe();
        request.cmd("HELLO").arg(3).cmd("PSUBSCRIBE").arg(format!("__keyspace@*__:{keys}"));
        monitor.stream.write_all(&request.cmd("MONITOR").get_packed_pipeline()).await?;
        loop {
            match monitor.frame().await?.next() {
                Some((b'+', _)) => return Ok(monitor),
                Some((b'-', error)) => bail!("{}", error.escape_ascii()),
                _ => {}
            }
        }
    }

    pub async fn next(&mut self) -> Result<Sighting> {
        loop {
            if let Some(sighting) = parse(self.frame().await?) {
                return Ok(sighting);
            }
        }
    }

    async fn frame(&mut self) -> Result<Items<'_>> {
        loop {
            let bytes = self.stream.fill_buf().await.context("the monitor's connection broke")?;
            ensure!(!bytes.is_empty(), "the server closed the monitor's connection");
            let ended = self.framer.feed(bytes).map_err(|_| anyhow!("the server broke RESP"))?;
            let length = ended.unwrap_or(bytes.len());
            self.stream.consume(length);
            if ended.is_some() {
                return Ok(self.framer.items());
            }
        }
    }
}

fn parse(mut frame: Items<'_>) -> Option<Sighting> {
    match frame.next()? {
        (b'+', line) => parse_command(line),
        _ => {
            let ((_, channel), (_, name)) = (frame.nth(2)?, frame.next()?);
            let (database, key) = split(channel.strip_prefix(b"__keyspace@")?, b':')?;
            let database = str::from_utf8(database).ok()?.trim_end_matches('_').parse().ok()?;
            Some(Sighting::Event { database, key: key.to_vec(), name: name.to_vec() })
        }
    }
}

fn split(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

/// Reads a line such as `1700000000.000001 [0 127.0.0.1:5000] "GET" "a"`.
fn parse_command(line: &[u8]) -> Option<Sighting> {
    let (client, mut rest) = split(line, b']')?;
    if client.ends_with(b" lua") {
        return Some(Sighting::InScript);
    }
    let port = str::from_utf8(client).ok()?.rsplit(':').next()?.parse().ok();
    let mut words = Vec::new();
    while let [b' ', b'"', quoted @ ..] = rest {
        let (word, after) = unquote(quoted);
        words.push(word);
        rest = after;
    }
    Some(Sighting::Command { port, words })
}

/// Returns the word up to its closing quote, and what follows that.
fn unquote(mut text: &[u8]) -> (Vec<u8>, &[u8]) {
    let (mut word, digit) = (Vec::new(), |it: &u8| char::from(*it).to_digit(16).unwrap_or(0) as u8);
    loop {
        let (byte, rest) = match text {
            [] => return (word, text),
            [b'"', rest @ ..] => return (word, rest),
            [b'\\', b'x', high, low, rest @ ..] => (digit(high) << 4 | digit(low), rest),
            [b'\\', letter, rest @ ..] => {
                let control = b"abtnr".iter().position(|it| it == letter);
                (control.map_or(*letter, |index| b"\x07\x08\t\n\r"[index]), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_monitors_line_gives_the_bytes_that_were_sent() {
        let line = br#"1.5 [3 127.0.0.1:5000] "SET" "a] \"b\" \\" "\xff\r\n" """#;
        let words = [&b"SET"[..], b"a] \"b\" \\", b"\xff\r\n", b""].map(<[u8]>::to_vec).to_vec();
        assert_eq!(parse_command(line), Some(Sighting::Command { port: Some(5000), words }));
        assert_eq!(parse_command(br#"1.5 [0 lua] "DEL" "a""#), Some(Sighting::InScript));
    }
}
