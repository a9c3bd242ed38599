//! Workloads, framework models, the simulator, statistics and reports.
//!
//! Read a [`Source`] and perhaps a [`Cluster`], make a [`Study`] of them, and let it
//! [`compare`](Study::compare) some policies. The [`Comparison`] renders itself.

mod cluster;
mod comparison;
mod metrics;
mod report;
mod sim;
mod study;
mod workload;

pub use cluster::{Cluster, MAX_AGENTS};
pub use comparison::{
    Change, ClusterFacts, Comparison, FrameworkOutcome, Method, Metric, Outcome, Samples,
    WorkloadFacts,
};
pub use proffer_input::{InputError, Note, Notes};
pub use report::{Finding, Table};
pub use sim::{Deadlock, SimulationError, Timing};
pub use study::{Contender, Options, STEPS_PER_RUN, Study};
pub use workload::{FrameworksBy, MAX_TASKS, Source, built_in_scenarios};
