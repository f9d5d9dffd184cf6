//! Pairs the events of a data object's history into operations, and checks their values' shapes.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::evidence::{Exhibit, Mark};
use crate::facts::Fact;
use crate::history::{
    Header, HistoryError, Key, ObjectEvent, Stage, Workload, never_invoked, still_open,
};
use crate::jepsen::quote;
use crate::measures::{Completion, Operation};
use crate::report::Property;

#[derive(Clone)]
pub(crate) struct Deed {
    pub(crate) key: Key,
    pub(crate) f: &'static str,
    pub(crate) argument: Value,
    /// Null unless it succeeded.
    pub(crate) result: Value,
    pub(crate) wait: Option<u64>,
    pub(crate) due: u64,
    pub(crate) completion: Completion,
    pub(crate) invoked: Mark,
    pub(crate) completed: Mark,
}

impl Deed {
    pub(crate) fn operation(&self) -> Operation {
        match self.f {
            "read" | "replica-read" | "await" | "pending" => Operation::Read,
            _ => Operation::Write,
        }
    }

    pub(crate) fn is_ok(&self) -> bool {
        self.completion == Completion::Ok
    }

    /// Whether it had certainly happened before `other` was asked for.
    pub(crate) fn precedes(&self, other: &Self) -> bool {
        self.is_ok() && self.completed.time < other.invoked.time
    }

    /// The value that it adds or writes.
    pub(crate) fn element(&self) -> Option<i64> {
        match self.f {
            "cas" => self.argument[1].as_i64(),
            _ => self.argument.get(0).unwrap_or(&self.argument).as_i64(),
        }
    }

    /// A delay or a time to live.
    pub(crate) fn span(&self) -> u64 {
        self.argument[1].as_u64().unwrap_or(0)
    }

    pub(crate) fn cite(&self) -> Exhibit {
        let argument = if self.argument.is_null() {
            String::new()
        } else {
            format!(" {}", quote(&self.argument))
        };
        self.completed.cite(match self.completion {
            Completion::Ok
                if self.result.is_null()
                    && self.operation() == Operation::Write
                    && !self.argument.is_null() =>
            {
                format!("completed {}{argument}", self.f)
            }
            Completion::Ok => {
                format!("completed {}{argument}, with the result {}", self.f, quote(&self.result))
            }
            Completion::Fail => format!("was refused {}{argument}", self.f),
            Completion::Info => format!("never learnt what became of {}{argument}", self.f),
        })
    }
}

#[derive(Clone, Copy)]
enum Shape {
    /// Whatever is given is passed over.
    Nothing,
    Number,
    NumberOrNull,
    Pair,
    NumberAndSpan,
    Flag,
    Numbers,
}

impl Shape {
    fn read(self, value: Value) -> Result<Value, &'static str> {
        let is_item = |it: &Value| it.is_i64() || it.is_null();
        let items = value.as_array().map(Vec::as_slice);
        let (fits, expected) = match self {
            Self::Nothing => return Ok(Value::Null),
            Self::Number => (value.is_i64(), "a whole number"),
            Self::NumberOrNull => (is_item(&value), "a whole number, or null"),
            Self::Pair => (
                matches!(items, Some([old, new]) if is_item(old) && is_item(new)),
                "[expected, new]",
            ),
            Self::NumberAndSpan => (
                matches!(items, Some([it, span]) if it.is_i64() && span.is_u64()),
                "[value, nanoseconds]",
            ),
            Self::Flag => (value.is_boolean(), "true or false"),
            Self::Numbers => (
                items.is_some_and(|items| items.iter().all(Value::is_i64)),
                "a list of whole numbers",
            ),
        };
        if fits { Ok(value) } else { Err(expected) }
    }
}

/// Each `f`, with the shapes of its argument and of its result.
type Verb = (&'static str, Shape, Shape);

fn verbs(object: Property) -> &'static [Verb] {
    use Shape::*;
    const READ: Verb = ("read", Nothing, NumberOrNull);
    const WRITE: Verb = ("write", NumberOrNull, Nothing);
    const CAS: Verb = ("cas", Pair, Flag);
    const DEQUEUE: Verb = ("dequeue", Nothing, NumberOrNull);
    const TAKE: Verb = ("take", Nothing, NumberOrNull);
    match object {
        Property::Latch => &[
            ("read", Nothing, Number),
            ("set", Number, Flag),
            ("count-down", Nothing, Nothing),
            ("await", Nothing, Flag),
        ],
        Property::AtomicLong => {
            &[("read", Nothing, Number), ("write", Number, Nothing), ("add", Number, Number), CAS]
        }
        Property::Bucket => &[READ, WRITE, CAS, ("write-for", NumberAndSpan, Nothing)],
        Property::Map => &[
            READ,
            WRITE,
            CAS,
            ("locked-write", Number, Nothing),
            ("replica-read", Nothing, NumberOrNull),
        ],
        Property::CachedMap => {
            &[READ, ("write", Number, Nothing), ("silent-write", Number, Nothing)]
        }
        Property::Set => &[("add", Number, Nothing), ("read", Nothing, Numbers)],
        Property::List => &[("append", Number, Nothing), ("read", Nothing, Numbers)],
        Property::Queue => &[("enqueue", Number, Nothing), DEQUEUE, TAKE],
        _ => &[("enqueue", NumberAndSpan, Nothing), DEQUEUE, TAKE, ("pending", Nothing, Number)],
    }
}

pub(crate) struct Deeds {
    verbs: &'static [Verb],
    /// Only the harness is trusted never to use a key again.
    heeds_seals: bool,
    /// By process, each with the shape of its result.
    open: BTreeMap<u64, (Deed, Shape)>,
}

impl Deeds {
    pub(crate) fn new(header: &Header) -> Self {
        let verbs = if let Workload::Data(object) = header.workload { verbs(object) } else { &[] };
        Self { verbs, heeds_seals: header.is_recorded(), open: BTreeMap::new() }
    }

    pub(crate) fn apply(
        &mut self,
        event: ObjectEvent,
        emit: &mut impl FnMut(&Fact<'_>),
    ) -> Result<(), HistoryError> {
        let line = event.at.line;
        match event.stage {
            Stage::Invoke => self.invoke(event),
            Stage::Complete(completion) => {
                self.complete(event, completion).map(|deed| emit(&Fact::Did(&deed)))
            }
            Stage::Sealed => {
                event
                    .key
                    .iter()
                    .filter(|_| self.heeds_seals)
                    .for_each(|key| emit(&Fact::Sealed(key)));
                Ok(())
            }
        }
        .map_err(|cause| HistoryError::new(line, cause))
    }

    fn invoke(
        &mut self,
        ObjectEvent { at, f, key, value, wait, due, .. }: ObjectEvent,
    ) -> Result<(), String> {
        if let Some((open, _)) = self.open.get(&at.process) {
            return Err(still_open(open.invoked));
        }
        let &(f, argument, result) =
            self.verbs.iter().find(|(name, ..)| *name == f).ok_or_else(|| {
                let known = Vec::from_iter(self.verbs.iter().map(|(name, ..)| *name)).join(", ");
                format!("unknown operation {f:?}; `f` must be one of {known}")
            })?;
        let deed = Deed {
            key: key.ok_or(format!("this {f} names no object; add `key`"))?,
            f,
            argument: argument
                .read(value)
                .map_err(|expected| format!("the `value` of this {f} must be {expected}"))?,
            result: Value::Null,
            wait,
            due,
            completion: Completion::Info,
            invoked: at,
            completed: at,
        };
        self.open.insert(at.process, (deed, result));
        Ok(())
    }

    fn complete(
        &mut self,
        ObjectEvent { at, f, key, value, .. }: ObjectEvent,
        completion: Completion,
    ) -> Result<Deed, String> {
        let (deed, shape) =
            self.open.remove(&at.process).ok_or_else(|| never_invoked(at.process))?;
        if deed.f != f || key.is_some_and(|key| key != deed.key) {
            return Err(format!(
                "this completion's `f` or key differs from its invocation's on line {}",
                deed.invoked.line
            ));
        }
        let shape = if completion == Completion::Ok { shape } else { Shape::Nothing };
        let result = shape
            .read(value)
            .map_err(|expected| format!("the `value` of this {f} must be {expected}"))?;
        Ok(Deed { result, completion, completed: at, ..deed })
    }

    pub(crate) fn finish(self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        for (mut deed, _) in self.open.into_values() {
            deed.completed.time = time;
            emit(&Fact::Did(&deed));
        }
    }
}
