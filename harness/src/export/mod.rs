//! A history in other tools' formats.

mod knossos;
mod spreadsheet;

pub use knossos::edn;
pub use spreadsheet::csv;
