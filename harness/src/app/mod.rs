//! A user's own service under test: its commands, its copies, and the locks that they take.

mod copy;
mod environment;
mod ledger;
mod shell;
mod watch;

pub use copy::AppCopy;
pub use environment::remember_values;
pub use ledger::Ledger;
pub use shell::{Job, Shell};
pub use watch::Watch;
