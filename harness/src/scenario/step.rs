//! The steps that the director plays.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::nemesis::{Fault, Shape};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    /// Let the clients work.
    Calm {
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
    /// Have the next holder of `key` keep it for `duration`, while the later steps go on.
    LongHold {
        key: String,
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
    /// Inject a fault, heal it and wait for Redis to recover, in no less than `duration`.
    Fault {
        #[serde(flatten)]
        fault: Fault,
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
}

impl Step {
    /// The time that the director spends on this step, if Redis keeps it no longer.
    pub fn duration(&self) -> Duration {
        match *self {
            Self::Calm { duration } | Self::Fault { duration, .. } => duration,
            Self::LongHold { .. } => Duration::ZERO,
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Fault { fault, .. } => Some(fault),
            Self::Calm { .. } | Self::LongHold { .. } => None,
        }
    }

    pub fn key(&self) -> Option<&str> {
        match self {
            Self::LongHold { key, .. }
            | Self::Fault { fault: Fault { shape: Shape::Aimed { key, .. }, .. }, .. } => Some(key),
            _ => None,
        }
    }
}
