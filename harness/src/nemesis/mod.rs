//! Faults. Each begins, proves that it landed, and heals; none knows of the workload.

mod partition;

pub use partition::Partition;
