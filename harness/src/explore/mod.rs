//! A fault at each of a lock's commands in turn, and a diagnosis of what comes of it.
//!
//! `search` watches a quiet `life`, from which `plan` lists the schedules. A `lane` hosts each
//! while `play` directs its clients and the `injector` its commands. `diagnosis` reads the `trace`.

mod capacity;
mod diagnosis;
mod injector;
mod lane;
mod life;
mod options;
mod output;
mod plan;
mod play;
mod results;
mod schedule;
mod search;
mod subject;
mod trace;

pub use diagnosis::Kind;
pub use options::{ExploreOptions, validate};
pub use output::{ScheduleFile, publish};
pub use results::Exploration;
pub use search::{Task, search};
