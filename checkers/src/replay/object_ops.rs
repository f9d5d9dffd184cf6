//! Pairs the events of a data object's history into operations, and checks their values' shapes.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::Fact;
use crate::evidence::{Exhibit, quote};
use crate::history::{
    Completion, EventRef, Header, HistoryError, ObjectEvent, Operation, Schema, Shape, Signature,
    Stage, never_invoked, still_open,
};

#[derive(Clone)]
pub(crate) struct ObjectOp {
    pub(crate) key: Rc<str>,
    pub(crate) f: &'static str,
    pub(crate) operation: Operation,
    pub(crate) argument: Value,
    /// This is null unless the operation succeeded.
    pub(crate) result: Value,
    pub(crate) wait: Option<u64>,
    pub(crate) due: u64,
    pub(crate) completion: Completion,
    pub(crate) error: Option<String>,
    pub(crate) invoked: EventRef,
    pub(crate) completed: EventRef,
}

impl ObjectOp {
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

    /// The delay or the time to live in its argument.
    pub(crate) fn duration(&self) -> u64 {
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
                    && self.operation == Operation::Write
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

pub(crate) struct ObjectOps {
    signatures: &'static [Signature],
    /// Only the harness is trusted never to use a key again.
    trusts_seals: bool,
    /// Each process's open operation, and the shape that its result must have.
    open: BTreeMap<u64, (ObjectOp, Shape)>,
}

impl ObjectOps {
    pub(crate) fn new(header: &Header, schema: Schema) -> Self {
        let signatures = if let Schema::Data(signatures) = schema { signatures } else { &[] };
        Self { signatures, trusts_seals: header.is_recorded(), open: BTreeMap::new() }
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
                self.complete(event, completion).map(|op| emit(&Fact::ObjectOp(&op)))
            }
            Stage::Sealed => {
                event
                    .key
                    .iter()
                    .filter(|_| self.trusts_seals)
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
        let &Signature { f, operation, argument, result } =
            self.signatures.iter().find(|it| it.f == f).ok_or_else(|| {
                let known = Vec::from_iter(self.signatures.iter().map(|it| it.f)).join(", ");
                format!("unknown operation {f:?}; `f` must be one of {known}")
            })?;
        let op = ObjectOp {
            key: key.ok_or(format!("this {f} names no object; add `key`"))?,
            f,
            operation,
            argument: argument
                .validate(value)
                .map_err(|expected| format!("the `value` of this {f} must be {expected}"))?,
            result: Value::Null,
            wait,
            due,
            completion: Completion::Info,
            error: None,
            invoked: at,
            completed: at,
        };
        self.open.insert(at.process, (op, result));
        Ok(())
    }

    fn complete(
        &mut self,
        ObjectEvent { at, f, key, value, error, .. }: ObjectEvent,
        completion: Completion,
    ) -> Result<ObjectOp, String> {
        let (op, shape) = self.open.remove(&at.process).ok_or_else(|| never_invoked(at.process))?;
        if op.f != f || key.is_some_and(|key| key != op.key) {
            return Err(format!(
                "this completion's `f` or key differs from its invocation's on line {}",
                op.invoked.line
            ));
        }
        let shape = if completion == Completion::Ok { shape } else { Shape::Nothing };
        let result = shape
            .validate(value)
            .map_err(|expected| format!("the `value` of this {f} must be {expected}"))?;
        Ok(ObjectOp { result, completion, error, completed: at, ..op })
    }

    pub(crate) fn finish(self, time: u64, emit: &mut impl FnMut(&Fact<'_>)) {
        for (mut op, _) in self.open.into_values() {
            op.completed.time = time;
            emit(&Fact::ObjectOp(&op));
        }
    }
}
