//! Workloads, the simulator, statistics and reports.
