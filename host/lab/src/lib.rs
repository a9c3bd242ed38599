//! Workloads, framework models, the simulator, statistics and reports.
//!
//! Read a [`Source`] and perhaps a [`Cluster`], make a [`Study`] of them, and let it
//! [`compare`](Study::compare) some policies. The [`Comparison`] renders itself. A [`Tuner`]
//! searches a study for the best settings.

mod cluster;
mod comparison;
mod differences;
mod metrics;
mod report;
mod sim;
mod study;
mod tuning;
mod workload;

pub use cluster::{Cluster, MAX_AGENTS};
pub use comparison::{
    Change, ClusterFacts, Comparison, FrameworkOutcome, Method, Metric, Outcome, Recommendation,
    Samples, WorkloadFacts,
};
pub use metrics::GoalError;
pub use proffer_input::{InputError, Note, Notes};
pub use report::{Finding, Table};
pub use sim::{Deadlock, SimulationError, Timing};
pub use study::{Contender, Options, Progress, Study};
pub use tuning::{Span, Tuner};
pub use workload::{FrameworksBy, MAX_TASKS, Reading, Source, built_in_scenarios};
