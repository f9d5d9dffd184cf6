//! How a command ends, and the exit code for each way.

use std::fmt;
use std::process::ExitCode;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// How a run ended. When there are several runs, the greatest outcome is the command's.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Every promise was kept.
    Kept,
    /// No promise was broken, but the run proves nothing.
    Inconclusive,
    /// A server, the driver or the harness failed.
    Error,
    /// A promise was broken.
    Broken,
}

impl Outcome {
    pub(crate) fn exit_code(self) -> ExitCode {
        ExitCode::from(match self {
            Self::Kept => 0,
            Self::Broken => 1,
            Self::Inconclusive => 3,
            Self::Error => 4,
        })
    }
}

/// Why a command stopped without an outcome.
#[derive(Debug)]
pub enum Failure {
    BadInput(anyhow::Error),
    Environment(anyhow::Error),
    Interrupted,
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::BadInput(_) => ExitCode::from(2),
            Self::Environment(_) => Outcome::Error.exit_code(),
            Self::Interrupted => ExitCode::from(130),
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Environment(error)
    }
}

/// The error with all its causes, and what to do if the machine ran short of something.
pub fn explain(error: &anyhow::Error) -> String {
    let code = error.chain().find_map(|cause| Errno::from_io_error(cause.downcast_ref()?));
    let advice = match code {
        Some(Errno::MFILE | Errno::NFILE) => {
            "; raise the hard limit of open files (ulimit -Hn), or use fewer --workers"
        }
        Some(Errno::NOSPC | Errno::DQUOT) => {
            "; free some space, choose another --out, or set a --rate"
        }
        _ => "",
    };
    format!("{error:#}{advice}")
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadInput(error) | Self::Environment(error) => {
                formatter.write_str(&explain(error))
            }
            Self::Interrupted => formatter.write_str("interrupted"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;

    #[test]
    fn broken_outranks_error_which_outranks_inconclusive() {
        assert!(Broken > Error && Error > Inconclusive && Inconclusive > Kept);
    }
}
