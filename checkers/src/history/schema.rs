//! Describes the operations that a workload's history may contain.

use serde_json::Value;

use super::Operation;

#[derive(Clone, Copy)]
pub(crate) enum Schema {
    /// Acquires and releases of whole keys.
    Exclusive,
    /// Acquires have a `mode`, and a writer may downgrade.
    Modes,
    /// Acquires ask for a number of `permits`.
    Permits,
    /// Calls on data objects.
    Data(&'static [Signature]),
}

/// One `f` of a data object, with the shapes of its argument and result.
pub(crate) struct Signature {
    pub(crate) f: &'static str,
    pub(crate) operation: Operation,
    pub(crate) argument: Shape,
    pub(crate) result: Shape,
}

impl Signature {
    /// An operation that has no argument and changes nothing.
    pub(crate) const fn read(f: &'static str, result: Shape) -> Self {
        Self { f, operation: Operation::Read, argument: Shape::Nothing, result }
    }

    pub(crate) const fn write(f: &'static str, argument: Shape, result: Shape) -> Self {
        Self { f, operation: Operation::Write, argument, result }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    /// Any value is accepted, and ignored.
    Nothing,
    Number,
    NumberOrNull,
    Pair,
    NumberAndDuration,
    Flag,
    Numbers,
}

impl Shape {
    pub(crate) fn validate(self, value: Value) -> Result<Value, &'static str> {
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
            Self::NumberAndDuration => (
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
