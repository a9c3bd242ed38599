//! What a framework or an agent may make the master hold, or a policy read.
//!
//! Limits bind new calls only. What is stored, or what an agent reports as running, is counted and
//! kept, however large.

pub(crate) mod agent;
mod backlog;
pub(crate) mod framework;
mod in_use;
pub(crate) mod launch;
mod totals;

pub(crate) use in_use::TotalsInUse;
pub use totals::{Total, Totals};

use crate::refusal::ensure;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// How much a master holds. Past a limit on history, the oldest entry is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// What all frameworks and agents may add up to.
    pub cluster: Totals,
    /// What the frameworks of one principal may add up to.
    pub principal: Totals,
    /// The bytes of the tasks and executors on one agent, of which one principal may have half. It
    /// must leave room in the frame that the agent reports them in.
    pub bytes_on_an_agent: u64,
    /// Removed frameworks that the state still shows.
    pub completed_frameworks: usize,
    /// Ended tasks that the state still shows.
    pub completed_tasks_per_framework: usize,
    /// Tasks on unreachable agents that the state still shows.
    pub unreachable_tasks_per_framework: usize,
    /// Ids of removed frameworks, which are refused if they return.
    pub removed_frameworks: usize,
    /// Agents that are remembered as unreachable or gone.
    pub absent_agents: usize,
    /// Streams of the operator API at one time. One more is refused.
    pub operator_subscribers: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            cluster: Totals::from_fn(|total| total.default_limits().0),
            principal: Totals::from_fn(|total| total.default_limits().1.unwrap_or(u64::MAX)),
            bytes_on_an_agent: 48 * MIB,
            completed_frameworks: 50,
            completed_tasks_per_framework: 1000,
            unreachable_tasks_per_framework: 1000,
            removed_frameworks: 10_000,
            absent_agents: 102_400,
            operator_subscribers: 1000,
        }
    }
}

impl Limits {
    /// For a simulation or a benchmark, whose user has chosen its size.
    pub fn without_totals() -> Self {
        let none = Totals::from_fn(|_| u64::MAX);
        Self { cluster: none, principal: none, bytes_on_an_agent: u64::MAX, ..Self::default() }
    }

    /// How many frameworks there may be.
    pub fn frameworks(&self) -> usize {
        self.cluster[Total::Frameworks].try_into().unwrap_or(usize::MAX)
    }
}

/// Refuses `what` if it is larger than `most` bytes.
pub(crate) fn check_bytes(what: &str, bytes: usize, most: u64) -> Result<(), String> {
    ensure!(bytes as u64 <= most, "{what} is {bytes} bytes, and the limit is {}", size(most));
    Ok(())
}

/// A limit in the largest unit that divides it.
fn size(bytes: u64) -> String {
    let units = [(MIB, "MiB"), (KIB, "KiB")].into_iter();
    let (unit, name) = { units }.find(|it| bytes.is_multiple_of(it.0)).unwrap_or((1, "bytes"));
    format!("{} {name}", bytes / unit)
}
