//! How a run's grants were shared out among its clients and its drivers.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::setup::{Setup, worker_name};

#[derive(Serialize)]
pub struct DriverGrants {
    pub driver: String,
    pub workers: Vec<String>,
    pub grants: u64,
}

pub(super) fn by_driver(by_process: &BTreeMap<u64, u64>, setup: &Setup) -> Vec<DriverGrants> {
    let count = setup.libraries();
    let drivers = setup.drivers().filter(|_| count > 1).enumerate();
    Vec::from_iter(drivers.map(|(index, driver)| {
        let own = by_process.iter().filter(|it| setup.worker_of(*it.0) % count == index);
        DriverGrants {
            driver: driver.label().to_owned(),
            workers: (index..setup.knobs.workers).step_by(count).map(worker_name).collect(),
            grants: own.map(|it| it.1).sum(),
        }
    }))
}

/// Returns 1 if all clients were served alike, and 1/n if one had every grant.
pub(super) fn evenness(by_process: &BTreeMap<u64, u64>, clients: usize) -> Option<f64> {
    let mut grants = vec![0.0; clients];
    for (process, count) in by_process {
        grants[(process % clients as u64) as usize] += *count as f64;
    }
    let (sum, squares): (f64, f64) = (grants.iter().sum(), grants.iter().map(|it| it * it).sum());
    (sum > 0.0).then(|| (1000.0 * sum * sum / (clients as f64 * squares)).round() / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evenness_counts_clients_across_their_retirements_and_those_never_served() {
        assert_eq!(evenness(&[(0, 5), (1, 2), (3, 3)].into(), 2), Some(1.0));
        assert_eq!(evenness(&[(0, 5)].into(), 4), Some(0.25));
        assert_eq!(evenness(&[].into(), 4), None);
    }
}
