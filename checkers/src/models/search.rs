//! The search for an order of operations that fits both a model and real time.
//!
//! It is depth-first, and places an operation only when a completion forces it to (Lowe's
//! just-in-time linearization). Three rules prune it, and none loses an order:
//! - a read is placed as soon as it is legal;
//! - of two equal operations, the one that completes first is placed first;
//! - a position is not tried again with fewer unknown outcomes left to spend.

use std::rc::Rc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::machine::{Machine, State};
use super::schedule::Schedule;
use crate::history::HistoryError;
use crate::jepsen::Operation;

/// What an allocation costs beyond its contents.
const OVERHEAD: usize = 32;

#[derive(Clone, Eq, Hash, PartialEq)]
struct Position {
    /// Every operation before this one is placed, and it is not.
    turn: u32,
    state: State,
    /// The later operations that are placed already, in order.
    early: SmallVec<[u32; 4]>,
}

/// The sorted actions of the unknown outcomes that have taken effect.
type Spent = Rc<[u32]>;

struct Frame {
    position: Position,
    /// The states that unknown outcomes can lead to from here, cheapest first. The first is the
    /// position's own.
    detours: SmallVec<[(State, Spent); 1]>,
    /// The detours after the first, indexed by state.
    reached: HashMap<State, SmallVec<[Spent; 1]>>,
    detour: usize,
    /// Which open operation to try next after that detour.
    choice: usize,
}

pub(crate) enum Outcome<'a> {
    Linearizable,
    Impossible { operation: &'a Operation, last_possible: Option<&'a Operation> },
}

pub(crate) struct Search<'a, M: Machine> {
    machine: M,
    schedule: Schedule<'a, M::Action>,
    stack: Vec<Frame>,
    seen: HashMap<Position, SmallVec<[Spent; 1]>>,
    furthest: u32,
    heap_bytes: usize,
}

impl<'a, M: Machine> Search<'a, M> {
    pub(crate) fn new(mut machine: M, operations: &'a [Operation]) -> Result<Self, HistoryError> {
        let schedule = Schedule::new(&mut machine, operations)?;
        let start = Position { turn: 0, state: machine.start(), early: SmallVec::new() };
        let (stack, seen) = Default::default();
        let mut search = Self { machine, schedule, stack, seen, furthest: 0, heap_bytes: 0 };
        search.visit(start, Spent::default());
        Ok(search)
    }

    /// Searches for about `steps` steps, and returns `None` if it needs more.
    pub(crate) fn resume(&mut self, steps: usize) -> Option<Outcome<'a>> {
        let mut work = 0;
        while work < steps {
            work += 1 + (self.schedule.uncertain.len() + self.schedule.open().len()) / 16;
            let operation = |turn: u32| Some(self.schedule.certain.get(turn as usize)?.operation);
            let Some(operation_at_front) = operation(self.furthest) else {
                return Some(Outcome::Linearizable);
            };
            let last_possible = self.furthest.checked_sub(1).and_then(operation);
            let Some(frame) = self.stack.pop() else {
                return Some(Outcome::Impossible { operation: operation_at_front, last_possible });
            };
            self.advance(frame);
        }
        None
    }

    /// The table counts three times, since it needs that much while it grows.
    pub(crate) fn bytes(&self) -> usize {
        let table = self.seen.capacity() * size_of::<(Position, SmallVec<[Spent; 1]>)>();
        let stack = self.stack.capacity() * size_of::<Frame>();
        3 * table + stack + self.heap_bytes + self.machine.bytes()
    }

    fn advance(&mut self, mut frame: Frame) {
        let Some((state, spent)) = frame.detours.get(frame.detour).cloned() else { return };
        self.schedule.seek(frame.position.turn);
        let mut next = None;
        while let (None, Some(&number)) = (&next, self.schedule.open().get(frame.choice)) {
            frame.choice += 1;
            next = self.place(&frame.position, state, number);
        }
        if next.is_none() {
            self.add_detours(&mut frame, state, &spent);
            (frame.detour, frame.choice) = (frame.detour + 1, 0);
        }
        self.stack.push(frame);
        if let Some(next) = next {
            self.visit(next, spent);
        }
    }

    fn place(&mut self, from: &Position, state: State, number: u32) -> Option<Position> {
        let certain = &self.schedule.certain;
        let goes_first = |previous_equal: u32| {
            (certain[previous_equal as usize].arrives..=previous_equal).contains(&from.turn)
                && from.early.binary_search(&previous_equal).is_err()
        };
        let index = from.early.binary_search(&number).err()?;
        if certain[number as usize].previous_equal.is_some_and(goes_first) {
            return None;
        }
        let state = self.machine.step(state, self.schedule.action_of(number))?;
        let mut next = Position { state, ..from.clone() };
        next.early.insert(index, number);
        Some(next)
    }

    fn add_detours(&mut self, frame: &mut Frame, state: State, spent: &Spent) {
        for (action, turns) in &self.schedule.uncertain {
            let (first, end) =
                (spent.partition_point(|it| it < action), spent.partition_point(|it| it <= action));
            if turns.get(end - first).is_none_or(|&turn| turn > frame.position.turn) {
                continue;
            }
            let next = self.machine.step(state, &self.schedule.actions[*action as usize]);
            let Some(next) = next.filter(|&next| next != state) else { continue };
            let more: Spent = [&spent[..end], &[*action], &spent[end..]].concat().into();
            let known = frame.reached.entry(next).or_default();
            if next != frame.position.state && !known.iter().any(|less| is_within(less, &more)) {
                self.heap_bytes += size_of_val(&*more) + 4 * OVERHEAD;
                known.push(Rc::clone(&more));
                frame.detours.push((next, more));
            }
        }
    }

    fn visit(&mut self, mut position: Position, spent: Spent) {
        self.settle(&mut position);
        self.furthest = self.furthest.max(position.turn);
        let tried = self.seen.entry(position.clone()).or_default();
        if tried.iter().any(|less| is_within(less, &spent)) {
            return;
        }
        tried.retain(|more| !is_within(&spent, more));
        tried.push(Rc::clone(&spent));
        self.heap_bytes += OVERHEAD + 2 * size_of_val(&*position.early);
        let detours = [(position.state, spent)].into();
        self.stack.push(Frame {
            position,
            detours,
            reached: HashMap::default(),
            detour: 0,
            choice: 0,
        });
    }

    /// Places every read that is legal, and passes the completions of all that is placed.
    fn settle(&mut self, Position { turn, state, early }: &mut Position) {
        loop {
            self.schedule.seek(*turn);
            for &number in self.schedule.open() {
                let action = self.schedule.action_of(number);
                if M::only_reads(action)
                    && let Err(index) = early.binary_search(&number)
                    && self.machine.step(*state, action).is_some()
                {
                    early.insert(index, number);
                }
            }
            let passed =
                (*turn..).zip(&*early).take_while(|(turn, placed)| turn == *placed).count();
            if passed == 0 {
                return;
            }
            early.drain(..passed);
            *turn += passed as u32;
        }
    }
}

/// Whether one sorted multiset is part of another.
fn is_within(part: &Spent, whole: &Spent) -> bool {
    let mut rest = whole.iter();
    Rc::ptr_eq(part, whole)
        || part.len() <= whole.len()
            && part.iter().all(|action| rest.find(|other| *other >= action) == Some(action))
}
