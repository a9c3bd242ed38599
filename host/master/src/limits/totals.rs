//! The sums that are limited, for the cluster and for each principal.

use std::fmt;
use std::ops::{Index, IndexMut};

use super::{MIB, size};

/// Something that is limited in sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Total {
    /// Frameworks that have not been removed.
    Frameworks,
    /// The roles of each framework, with those above them.
    Roles,
    /// What frameworks say of themselves. What a policy sees of it counts once for each role.
    FrameworkBytes,
    /// Offer constraints, each pattern by its size.
    Constraints,
    /// Tasks and executors.
    Tasks,
    /// What the master keeps of them.
    TaskBytes,
    /// The ended tasks that the state shows.
    HistoryBytes,
    /// Decline filters.
    FilterBytes,
    /// Dynamic reservations and volumes.
    ReservationBytes,
    /// Registered agents.
    Agents,
    /// What agents say of themselves.
    AgentBytes,
    /// The names of resources, besides cpus, mem, disk, gpus and ports.
    ResourceKinds,
}

impl Total {
    /// Each of them.
    pub const ALL: [Self; 12] = [
        Self::Frameworks,
        Self::Roles,
        Self::FrameworkBytes,
        Self::Constraints,
        Self::Tasks,
        Self::TaskBytes,
        Self::HistoryBytes,
        Self::FilterBytes,
        Self::ReservationBytes,
        Self::Agents,
        Self::AgentBytes,
        Self::ResourceKinds,
    ];

    /// Its name in the master's flags.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// What one of a flag's number stands for.
    pub fn unit(self) -> u64 {
        if self.name().ends_with("-mib") { MIB } else { 1 }
    }

    /// The cluster's limit, and a principal's if it has one.
    pub fn default_limits(self) -> (u64, Option<u64>) {
        let (_, _, cluster, principal) = self.row();
        (cluster * self.unit(), principal.map(|limit| limit * self.unit()))
    }

    /// Such as `500 tasks and executors`, or `2 MiB of decline filters`.
    pub(super) fn describe(self, amount: u64) -> String {
        match self.unit() {
            1 => format!("{amount} {}", self.row().1),
            _ => format!("{} of {}", size(amount), self.row().1),
        }
    }

    fn row(self) -> (&'static str, &'static str, u64, Option<u64>) {
        match self {
            Self::Frameworks => ("frameworks", "frameworks", 10_000, Some(5000)),
            Self::Roles => ("roles", "roles of frameworks", 50_000, Some(20_000)),
            Self::FrameworkBytes => {
                ("framework-mib", "frameworks' names, labels and minimums", 128, Some(32))
            }
            Self::Constraints => {
                ("constraints", "offer constraints and parts of patterns", 200_000, Some(50_000))
            }
            Self::Tasks => ("tasks", "tasks and executors", 2_000_000, Some(500_000)),
            Self::TaskBytes => ("task-mib", "tasks and executors", 4096, Some(1024)),
            Self::HistoryBytes => ("history-mib", "ended tasks", 2048, Some(512)),
            Self::FilterBytes => ("filter-mib", "decline filters", 4096, Some(2048)),
            Self::ReservationBytes => {
                ("reservation-mib", "reservations and volumes", 512, Some(128))
            }
            Self::Agents => ("agents", "agents", 200_000, None),
            Self::AgentBytes => ("agent-mib", "agents' attributes and resources", 256, None),
            Self::ResourceKinds => ("resource-kinds", "kinds of custom resource", 100, None),
        }
    }
}

/// A number for each [`Total`]. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals([u64; Total::ALL.len()]);

impl Totals {
    pub(super) fn from_fn(amount: impl FnMut(Total) -> u64) -> Self {
        Self(Total::ALL.map(amount))
    }
}

/// As the flags take them: `frameworks=10000,roles=50000`. A total without a limit is left out.
impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let limited = Total::ALL.into_iter().filter(|total| self[*total] != u64::MAX);
        let parts = limited.map(|total| format!("{}={}", total.name(), self[total] / total.unit()));
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

impl Index<Total> for Totals {
    type Output = u64;

    fn index(&self, total: Total) -> &u64 {
        &self.0[total as usize]
    }
}

impl IndexMut<Total> for Totals {
    fn index_mut(&mut self, total: Total) -> &mut u64 {
        &mut self.0[total as usize]
    }
}
