//! One key's operations, laid out for the search.
//!
//! Those that succeeded are numbered in the order of their completions. "At turn N" means just
//! before the completion of operation N.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::machine::{Machine, Numbering};
use crate::history::{Completion, HistoryError};
use crate::jepsen::Operation;

pub(super) struct Schedule<'a, A> {
    pub(super) actions: Vec<A>,
    pub(super) certain: Vec<Certain<'a>>,
    /// For each action with unknown outcomes, the turns from which one more may take effect.
    pub(super) uncertain: Vec<(u32, Vec<u32>)>,
    /// By turn, the operations that were invoked since the turn before.
    arrivals: Vec<Vec<u32>>,
    turn: u32,
    /// The operations that are open at `turn`, in order.
    open: Vec<u32>,
}

pub(super) struct Certain<'a> {
    pub(super) operation: &'a Operation,
    pub(super) action: u32,
    /// The first turn at which it is open.
    pub(super) arrives: u32,
    /// The operation with the same action that completes last before it.
    pub(super) previous_equal: Option<u32>,
}

impl<'a, A: Clone + Eq + std::hash::Hash> Schedule<'a, A> {
    pub(super) fn new<M: Machine<Action = A>>(
        machine: &mut M,
        operations: &'a [Operation],
    ) -> Result<Self, HistoryError> {
        let (mut actions, mut succeeded, mut unknown) =
            (Numbering::default(), Vec::new(), Vec::new());
        for operation in operations {
            match (machine.translate(operation)?, operation.completion) {
                (Some(action), Completion::Ok) => succeeded.push((operation, actions.of(&action))),
                (Some(action), Completion::Info) if !M::only_reads(&action) => {
                    unknown.push((operation, actions.of(&action)));
                }
                _ => {}
            }
        }
        succeeded.sort_by_key(|(operation, _)| operation.completed.order);
        let arrival = |operation: &Operation| {
            succeeded.partition_point(|(it, _)| it.completed.order < operation.invoked.order) as u32
        };
        let mut uncertain = BTreeMap::<u32, Vec<u32>>::new();
        for (operation, action) in unknown {
            uncertain.entry(action).or_default().push(arrival(operation));
        }
        let mut arrivals = vec![Vec::new(); succeeded.len() + 1];
        let (mut certain, mut latest) = (Vec::new(), HashMap::default());
        for (number, &(operation, action)) in (0..).zip(&succeeded) {
            let arrives = arrival(operation);
            arrivals[arrives as usize].push(number);
            certain.push(Certain {
                operation,
                action,
                arrives,
                previous_equal: latest.insert(action, number),
            });
        }
        let (open, uncertain) = (arrivals[0].clone(), uncertain.into_iter().collect());
        Ok(Self { actions: actions.items, certain, uncertain, arrivals, turn: 0, open })
    }

    /// Moves [`Self::open`] to `turn`, in time proportional to the distance.
    pub(super) fn seek(&mut self, turn: u32) {
        while self.turn < turn {
            self.open.remove(0);
            self.turn += 1;
            self.open.extend(&self.arrivals[self.turn as usize]);
            self.open.sort();
        }
        while self.turn > turn {
            self.turn -= 1;
            self.open.retain(|&number| self.certain[number as usize].arrives <= self.turn);
            self.open.insert(0, self.turn);
        }
    }

    pub(super) fn open(&self) -> &[u32] {
        &self.open
    }

    pub(super) fn action_of(&self, number: u32) -> &A {
        &self.actions[self.certain[number as usize].action as usize]
    }
}
