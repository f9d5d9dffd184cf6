//! Simulates clients that loop on one lock, which goes to a random waiter.
//!
//! A hold lasts 0.5 to 1.5 ms, and a message takes 50 to 250 us. Half of the unknown outcomes take
//! effect; their client then releases until it gets an answer, and takes a new process id.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const LEASE: u64 = 6_000_000_000;
const UNKNOWN_SHARE: f64 = 0.01;
const INTRUDER: u64 = u32::MAX as u64;

#[derive(Clone, Copy)]
pub struct Recipe {
    pub clients: u64,
    pub events: u64,
    /// Whether a second holder comes in, nine tenths of the way through.
    pub invalid: bool,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Event {
    Acquire,
    Granted(u64),
    AcquireUnknown,
    Read(u64),
    Write(u64),
    Release,
    Released,
    NotOwner,
    ReleaseUnknown,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Step {
    Client(Event),
    /// A request reaches the server, which may lose the answer.
    Enqueue {
        answers: bool,
    },
    Free {
        answers: bool,
    },
}

struct Simulation {
    rng: StdRng,
    now: u64,
    agenda: BinaryHeap<Reverse<(u64, u64, Step)>>,
    holder: Option<u64>,
    waiters: Vec<(u64, bool)>,
    token: u64,
}

/// Passes on each event, with its time and process.
pub fn simulate(recipe: Recipe, mut emit: impl FnMut(u64, u64, Event)) {
    let (agenda, holder, waiters, now, token) = Default::default();
    let mut world =
        Simulation { rng: StdRng::seed_from_u64(1), now, agenda, holder, waiters, token };
    (0..recipe.clients).for_each(|process| world.send(process, Step::Client(Event::Acquire)));
    let mut retiring = vec![false; recipe.clients as usize];
    let (mut emitted, mut intrudes) = (0, recipe.invalid);
    while let Some(Reverse((now, process, step))) = world.agenda.pop() {
        world.now = now;
        let Step::Client(event) = step else {
            world.serve(process, step);
            continue;
        };
        if event == Event::Acquire && emitted >= recipe.events && process != INTRUDER {
            continue;
        }
        emit(now, process, event);
        emitted += 1;
        let retiring = &mut retiring[(process % recipe.clients) as usize];
        match event {
            _ if process == INTRUDER => {}
            Event::Acquire => world.request(process, true),
            Event::Release => world.request(process, false),
            Event::Granted(token) => {
                if emitted > recipe.events / 10 * 9 && std::mem::take(&mut intrudes) {
                    world.intrude();
                }
                world.after(1, process, Event::Read(token));
            }
            Event::Read(token) => {
                let hold = world.rng.random_range(500_000..1_500_000);
                world.after(hold, process, Event::Write(token));
            }
            Event::Write(_) => world.after(1, process, Event::Release),
            Event::AcquireUnknown | Event::ReleaseUnknown => {
                *retiring = true;
                world.after(1, process, Event::Release);
            }
            Event::Released | Event::NotOwner => {
                let stride = if std::mem::take(retiring) { recipe.clients } else { 0 };
                world.after(1, process + stride, Event::Acquire);
            }
        }
    }
}

impl Simulation {
    fn after(&mut self, nanos: u64, process: u64, event: Event) {
        self.agenda.push(Reverse((self.now + nanos, process, Step::Client(event))));
    }

    fn send(&mut self, process: u64, step: Step) {
        let arrival = self.now + self.rng.random_range(50_000..250_000);
        self.agenda.push(Reverse((arrival, process, step)));
    }

    fn request(&mut self, process: u64, acquires: bool) {
        let answers = !self.rng.random_bool(UNKNOWN_SHARE);
        let step = match (answers || self.rng.random(), acquires) {
            (true, true) => Step::Enqueue { answers },
            (true, false) => Step::Free { answers },
            (false, true) => Step::Client(Event::AcquireUnknown),
            (false, false) => Step::Client(Event::ReleaseUnknown),
        };
        self.send(process, step);
    }

    fn serve(&mut self, process: u64, request: Step) {
        match request {
            Step::Enqueue { answers } => self.waiters.push((process, answers)),
            Step::Free { answers } => {
                let reply = match (self.holder.take_if(|holder| *holder == process), answers) {
                    (_, false) => Event::ReleaseUnknown,
                    (Some(_), true) => Event::Released,
                    (None, true) => Event::NotOwner,
                };
                self.send(process, Step::Client(reply));
            }
            Step::Client(_) => {}
        }
        if self.holder.is_none() && !self.waiters.is_empty() {
            let lucky = self.rng.random_range(0..self.waiters.len());
            let (next, answers) = self.waiters.swap_remove(lucky);
            (self.holder, self.token) = (Some(next), self.token + 1);
            let reply = if answers { Event::Granted(self.token) } else { Event::AcquireUnknown };
            self.send(next, Step::Client(reply));
        }
    }

    fn intrude(&mut self) {
        self.token += 1;
        let visit = [Event::Acquire, Event::Granted(self.token), Event::Release, Event::Released];
        (10..).zip(visit).for_each(|(nanos, event)| self.after(nanos, INTRUDER, event));
    }
}

/// As the harness would record it. Returns the number of events.
pub fn write(recipe: Recipe, mut out: impl Write) -> io::Result<u64> {
    let params = format!(r#""params":{{"lease":{LEASE},"liveness_bound":2000000000}}"#);
    let mut written =
        writeln!(out, r#"{{"format":"lockstorm-history","version":1,"model":"lock",{params}}}"#);
    let (mut count, mut end) = (0, 0);
    simulate(recipe, |time, process, event| {
        let token = |token| format!(r#","token":{token}"#);
        let error = |error| format!(r#","error":"{error}""#);
        let (kind, f, rest) = match event {
            Event::Acquire => ("invoke", "acquire", r#","wait":60000000000"#.to_owned()),
            Event::Granted(it) => {
                ("ok", "acquire", format!(r#"{},"valid_until":{}"#, token(it), time + LEASE))
            }
            Event::AcquireUnknown => ("info", "acquire", error("timeout")),
            Event::Read(it) => ("note", "read", token(it)),
            Event::Write(it) => ("note", "write", token(it)),
            Event::Release => ("invoke", "release", String::new()),
            Event::Released => ("ok", "release", String::new()),
            Event::NotOwner => ("fail", "release", error("not-owner")),
            Event::ReleaseUnknown => ("info", "release", error("timeout")),
        };
        if written.is_ok() {
            let head = format!(r#"{{"time":{time},"process":{process},"type":"{kind}""#);
            written = writeln!(out, r#"{head},"f":"{f}","key":"a"{rest}}}"#);
        }
        (count, end) = (count + 1, time);
    });
    written?;
    writeln!(out, r#"{{"time":{end},"process":"nemesis","type":"note","f":"end"}}"#)?;
    out.flush().map(|()| count)
}
