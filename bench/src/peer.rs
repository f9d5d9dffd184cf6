//! Histories and models for porcupine-rs. Its times leave parsing out, and ours do not.

use std::collections::HashMap;

use anyhow::{Result, bail};
use porcupine_rs::{Model, Operation};

use crate::synthetic::{Event, Recipe, simulate};

fn operation<M: Model>(call_time: i64, return_time: Option<i64>, op: M::Op) -> Operation<M> {
    let return_time = return_time.unwrap_or(i64::MAX);
    Operation { client_id: None, call_time, return_time, op, metadata: None }
}

/// It knows its owner. An unknown outcome that took no effect is placed last.
#[derive(Clone, Debug)]
pub struct Mutex;

impl Model for Mutex {
    type State = Option<u64>;
    /// A process, and how its operation ended.
    type Op = (u64, Event);
    type Metadata = ();

    fn init() -> Option<u64> {
        None
    }

    fn step(&owner: &Option<u64>, &(process, ending): &Self::Op) -> (bool, Option<u64>) {
        let owns = owner == Some(process);
        match ending {
            Event::Granted(_) => (owner.is_none(), Some(process)),
            Event::AcquireUnknown => (true, owner.or(Some(process))),
            Event::Released => (owns, None),
            Event::NotOwner => (!owns, owner),
            _ => (true, owner.filter(|_| !owns)),
        }
    }
}

pub fn lock_history(recipe: Recipe) -> Vec<Operation<Mutex>> {
    let (mut open, mut history) = (HashMap::new(), Vec::new());
    simulate(recipe, |time, process, event| match event {
        Event::Acquire | Event::Release => _ = open.insert(process, time as i64),
        Event::Read(_) | Event::Write(_) => {}
        _ => {
            let is_known = !matches!(event, Event::AcquireUnknown | Event::ReleaseUnknown);
            let end = is_known.then_some(time as i64);
            history.push(operation(open[&process], end, (process, event)));
        }
    });
    history
}

#[derive(Clone, Debug)]
pub struct Register;

#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read(u8),
    Write(u8),
    Swap { old: u8, new: u8, is_known: bool },
}

impl Model for Register {
    type State = Option<u8>;
    type Op = Access;
    type Metadata = ();

    fn init() -> Option<u8> {
        None
    }

    fn step(&value: &Option<u8>, access: &Access) -> (bool, Option<u8>) {
        match *access {
            Access::Read(seen) => (value == Some(seen), value),
            Access::Write(new) => (true, Some(new)),
            Access::Swap { old, new, .. } if value == Some(old) => (true, Some(new)),
            Access::Swap { is_known, .. } => (!is_known, value),
        }
    }
}

/// Drops what our own check drops: failures, and reads that are unknown or nil.
pub fn register_history(log: &str) -> Result<Vec<Operation<Register>>> {
    let (mut open, mut history) = (HashMap::new(), Vec::new());
    let numbers = |words: &[&str]| -> Vec<u8> {
        words.iter().filter_map(|word| word.trim_matches(['[', ']']).parse().ok()).collect()
    };
    for (time, line) in (0..).zip(log.lines()) {
        let words = Vec::from_iter(line.split_whitespace().skip_while(|word| *word != "-").skip(1));
        let [process, kind, f, value @ ..] = &words[..] else { continue };
        let (end, argument) = match *kind {
            _ if *process == ":nemesis" => continue,
            ":invoke" => {
                open.insert(*process, (time, numbers(value)));
                continue;
            }
            ":ok" => (Some(time), numbers(value)),
            ":info" => (None, open[process].1.clone()),
            _ => continue,
        };
        let access = match (*f, &argument[..]) {
            (":read", []) => continue,
            (":read", &[seen]) => Access::Read(seen),
            (":write", &[new]) => Access::Write(new),
            (":cas", &[old, new]) => Access::Swap { old, new, is_known: end.is_some() },
            _ => bail!("not an operation on a register: {line}"),
        };
        history.push(operation(open[process].0, end, access));
    }
    Ok(history)
}
