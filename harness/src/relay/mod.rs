//! A worker that stands in front of a driver which cannot serve the protocol's requests as they
//! come: one that serves one client at a time, or that cannot put a limit on a wait.
//!
//! The driver's processes are in the relay's process group, so faults treat them as one worker.

mod hosts;
mod waits;

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write, stdin, stdout};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};

use anyhow::{Context, Result};
use hosts::Hosts;
use lockstorm_protocol::EventType;
use lockstorm_protocol::driver::{Capability, Introduction, LONGEST_LINE, Message};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waits::Waits;

/// A line, or the end of the lines, from the driver's process with this index or from the harness.
struct Input {
    host: Option<usize>,
    line: Option<Vec<u8>>,
}

struct Relay {
    hosts: Hosts,
    waits: Waits,
}

pub fn is_needed_for(driver: &Introduction) -> bool {
    driver.declares(Capability::OneClientAtATime) || driver.declares(Capability::WaitsWithoutLimit)
}

/// Serves the protocol on standard input and output, with the driver that `command` starts.
pub fn serve(command: Vec<OsString>) -> Result<()> {
    let (inbox, inputs) = mpsc::channel();
    forward_lines(None, stdin(), inbox.clone());
    let mut relay = Relay { hosts: Hosts::new(command, inbox), waits: Waits::default() };
    loop {
        match inputs.recv_timeout(relay.waits.time_to_next_try()) {
            Ok(Input { host: None, line: Some(line) }) => {
                relay.request(serde_json::from_slice(&line).context("a request is no JSON")?)?;
            }
            Ok(Input { host: Some(host), line: Some(line) }) => relay.message(host, &line)?,
            Ok(Input { host: Some(host), line: None }) => relay.hosts.closed(host)?,
            Ok(Input { host: None, line: None }) | Err(RecvTimeoutError::Disconnected) => {
                return relay.hosts.finish();
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        while let Some((host, request)) = relay.waits.next_try() {
            relay.hosts.write(host, &request);
        }
    }
}

impl Relay {
    fn request(&mut self, mut request: Value) -> Result<()> {
        self.waits.begin(&mut request);
        match self.hosts.route(&request)? {
            Some(own_answer) => print(&own_answer),
            None => Ok(()),
        }
    }

    fn message(&mut self, host: usize, line: &[u8]) -> Result<()> {
        let parsed = serde_json::from_slice::<Value>(line).ok();
        let typed = parsed.as_ref().and_then(|fields| Message::deserialize(fields).ok());
        // The harness says what is wrong with any other line.
        let (Some(mut fields), Some(message)) = (parsed, typed) else { return print_line(line) };
        if self.hosts.is_starting(host) {
            let Some(failure) = self.hosts.started(host, &message) else { return Ok(()) };
            self.waits.end(&failure);
            return print(&failure);
        }
        if self.hosts.is_introduction(&message) {
            self.waits.are_needed = message.introduction.declares(Capability::WaitsWithoutLimit);
        }
        if self.waits.tries_again(host, &message) {
            return Ok(());
        }
        self.waits.count_from_the_first_try(&message, &mut fields);
        if message.kind != EventType::Note {
            self.waits.end(&message);
            if !self.hosts.answered(host, &message) {
                return Ok(());
            }
        }
        print(&fields)
    }
}

fn print(message: &impl Serialize) -> Result<()> {
    print_line(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

fn print_line(line: &[u8]) -> Result<()> {
    let mut output = stdout().lock();
    Ok(output.write_all(line).and_then(|()| output.flush())?)
}

fn forward_lines(host: Option<usize>, source: impl Read + Send + 'static, inbox: Sender<Input>) {
    std::thread::spawn(move || {
        let mut source = BufReader::new(source);
        loop {
            let mut line = Vec::new();
            let read = (&mut source).take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line);
            let line = read.is_ok_and(|length| length > 0).then_some(line);
            let has_ended = line.is_none();
            if inbox.send(Input { host, line }).is_err() || has_ended {
                return;
            }
        }
    });
}
