//! Jepsen's models, for histories that are not Lockstorm's.

mod kv;
mod linearizable;
pub(crate) mod machine;
mod multi_register;
mod mutex;
mod register;
mod schedule;
pub(crate) mod search;
mod set;

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::history::{Completion, HistoryError};
use crate::jepsen::{self, Cursor, Operation};
use crate::report::{Property, Report};

/// Operations by key, each key's in order of invocation.
type Partitions = BTreeMap<String, Vec<Operation>>;

/// What the operations of a Jepsen history mean.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Model {
    /// `read`, `write` and `cas [old new]`. A read of nil is always legal.
    CasRegister,
    /// `get`, `put` and `append` of strings, for each `:key`.
    Kv,
    /// `txn`, a list of `[:read name value]` and `[:write name value]`.
    MultiRegister,
    /// `acquire` and `release` of one boolean, which anyone may release.
    Mutex,
    /// `add`, and a final `read` of all elements.
    Set,
}

display_as_serialized!(Model);

/// A check of Jepsen's EDN, text logs or JSON against a [`Model`].
///
/// A failed operation is dropped. One with an unknown outcome may take effect at any time after
/// its invocation, or never. Operations with different `:key`s are checked apart.
///
/// ```
/// use lockstorm_checkers::{Model, ModelCheck, Property, Verdict};
///
/// let history = "{:process 0, :type :invoke, :f :read} {:process 0, :type :ok, :f :read, :value 1}";
/// let report = ModelCheck::new(Model::CasRegister).initial("0")?.check(history.as_bytes())?;
/// assert_eq!(report.properties[&Property::Linearizable].verdict, Verdict::Invalid);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelCheck {
    model: Model,
    initial: Value,
    independent: bool,
    time_limit: Duration,
    memory_limit: usize,
}

/// An initial value that cannot be read, or that the model has no use for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InitialError(String);

impl ModelCheck {
    /// Starts from nil, with limits of 60 s and 1 GiB.
    pub fn new(model: Model) -> Self {
        let (time_limit, memory_limit) = (Duration::from_secs(60), 1 << 30);
        Self { model, initial: Value::Null, independent: false, time_limit, memory_limit }
    }

    /// The value that each register starts with, as JSON or EDN. For several registers it may be
    /// a map by name.
    ///
    /// # Errors
    /// Fails if the text is not one value, and for a mutex or a set, which start free and empty.
    pub fn initial(self, text: &str) -> Result<Self, InitialError> {
        if matches!(self.model, Model::Mutex | Model::Set) {
            return Err(InitialError(format!("the {} model takes no initial value", self.model)));
        }
        let mut edn = Cursor::new(text);
        let initial = match (serde_json::from_str(text), edn.value(), edn.peek()) {
            (Ok(value), ..) | (_, Ok(value), None) => value,
            _ => return Err(InitialError(format!("{text:?} is not one value, such as 0 or nil"))),
        };
        Ok(Self { initial, ..self })
    }

    /// Says that every value is `[key value]`, as Jepsen's independent tests write them.
    pub fn independent(self) -> Self {
        Self { independent: true, ..self }
    }

    /// After this long, the keys still undecided make the verdict unknown.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Likewise for the bytes that the search takes, beyond those of the history itself.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: bytes, ..self }
    }

    /// Reads a history of at most 512 MiB, and checks it.
    ///
    /// # Errors
    /// Fails, naming the line, if the history cannot be read or does not suit the model. A last
    /// line that a crash cut short is only a [warning](Report::warnings).
    pub fn check(&self, history: impl Read) -> Result<Report, HistoryError> {
        let jepsen::History { operations, mut warnings, reads_without_value } =
            jepsen::read(history)?;
        warnings.extend(reads_without_value.first().map(|line| {
            format!("line {line}: this read has no `:value`, so it counts as a read of nil")
        }));
        let succeeded = || operations.iter().filter(|it| it.completion == Completion::Ok);
        let reads = succeeded().filter(|it| it.is_read()).count();
        let doubt = if operations.is_empty() {
            Some("no client did anything")
        } else if succeeded().next().is_none() {
            Some("no operation succeeded, so any system would have passed")
        } else {
            let has_no_values = reads > 0 && reads == reads_without_value.len();
            has_no_values.then_some("no read has a `:value`, so none could be checked")
        };
        let doubts = Vec::from_iter(doubt.map(str::to_owned));
        let count = operations.len() as u64;
        let (partitions, initial) = (self.split(operations)?, &self.initial);
        let mut tally = match self.model {
            Model::CasRegister => {
                linearizable::check(self, &partitions, || register::Register::new(initial))
            }
            Model::Kv => linearizable::check(self, &partitions, || kv::Text::new(initial)),
            Model::MultiRegister => {
                linearizable::check(self, &partitions, || multi_register::Registers::new(initial))
            }
            Model::Mutex => linearizable::check(self, &partitions, || mutex::Mutex),
            Model::Set => set::check(&partitions),
        }?;
        tally.figures.insert("operations", count);
        let property =
            if self.model == Model::Set { Property::Set } else { Property::Linearizable };
        let properties = [(property, tally.into_finding(property, &doubts))].into();
        Ok(Report { properties, doubts, warnings, ..Report::default() })
    }

    fn split(&self, operations: Vec<Operation>) -> Result<Partitions, HistoryError> {
        let mut partitions = Partitions::new();
        for mut operation in operations {
            if self.independent {
                unwrap_key(&mut operation)?;
            }
            refuse_ambiguity(&operation)?;
            if self.model == Model::Kv && operation.key.is_none() {
                return Err(operation.error(
                    "this operation has no `key`; if its value is [key value], add --independent",
                ));
            }
            partitions.entry(operation.key.take().unwrap_or_default()).or_default().push(operation);
        }
        Ok(partitions)
    }
}

fn refuse_ambiguity(operation: &Operation) -> Result<(), HistoryError> {
    let Operation { f, argument, result, .. } = operation;
    match f.as_str() {
        "read" | "acquire" | "release" if argument.get(1) == Some(&Value::Null) => {
            Err(operation.error("this value looks like [key value]; if so, add --independent"))
        }
        "write" | "cas" | "put" | "append" | "add"
            if !argument.is_null() && result.as_ref().is_some_and(|it| it != argument) =>
        {
            let cause = "this `ok` has another value than its invocation; repeat that, or give nil";
            Err(HistoryError::new(operation.completed.line, cause))
        }
        _ => Ok(()),
    }
}

fn unwrap_key(operation: &mut Operation) -> Result<(), HistoryError> {
    let line = operation.invoked.line;
    let unwrap = |pair: Value| {
        serde_json::from_value::<(Value, Value)>(pair)
            .map_err(|_| HistoryError::new(line, "with --independent, every value is [key value]"))
    };
    let (key, argument) = unwrap(operation.argument.take())?;
    let result = operation.result.take().map(unwrap).transpose()?;
    if result.as_ref().is_some_and(|(answered, _)| *answered != key) {
        let cause = "this completion's key differs from its invocation's";
        return Err(HistoryError::new(operation.completed.line, cause));
    }
    (operation.key, operation.argument) = (Some(jepsen::name(&key)), argument);
    operation.result = result.map(|(_, value)| value).filter(|value| !value.is_null());
    Ok(())
}
