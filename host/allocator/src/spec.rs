//! What the allocator is told about the master, its agents and its frameworks.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::constraints::Constraints;
use crate::{Name, Quantities, Resources};

/// Mesos's allocator flags, with Mesos's defaults.
#[derive(Clone, Debug)]
pub struct Config {
    /// The time between full rounds, and the shortest that a decline filter lasts.
    pub interval: Duration,
    /// `--min-allocatable-resources`. Only shown to the policy.
    pub minimums: Vec<Quantities>,
    /// `--filter-gpu-resources`. Only shown to the policy.
    pub filter_gpu_agents: bool,
    /// `--fair-sharing-excluded-resource-names`. Only shown to the policy.
    pub excluded_from_shares: Vec<String>,
    /// The longest that any offer stays open.
    pub offer_timeout: Option<Duration>,
    /// The master's region. Agents elsewhere go only to `REGION_AWARE` frameworks.
    pub region: Option<String>,
    /// The work after which a stage leaves its other agents to the next round. Considering one
    /// framework for one agent is a step, and takes about ten nanoseconds.
    pub round_steps: u64,
}

impl Default for Config {
    fn default() -> Self {
        let minimum = |name: &str, thousandths| Quantities::from_iter([(name.into(), thousandths)]);
        Self {
            interval: Duration::from_secs(1),
            minimums: vec![minimum("cpus", 10), minimum("mem", 32_000)],
            filter_gpu_agents: true,
            excluded_from_shares: Vec::new(),
            offer_timeout: None,
            region: None,
            round_steps: 20_000_000,
        }
    }
}

/// An agent as it joins.
#[derive(Clone, Debug, Default)]
pub struct AgentSpec {
    /// Breaks ties between agents of one rank.
    pub id: String,
    /// Its host name.
    pub name: String,
    /// In the order given.
    pub attributes: Vec<Attribute>,
    /// Of its fault domain.
    pub region: Option<String>,
    /// Of its fault domain.
    pub zone: Option<String>,
    /// With its reservations and volumes.
    pub total: Resources,
}

/// One attribute of an agent.
#[derive(Clone, Debug)]
pub struct Attribute {
    /// Such as `rack`.
    pub name: String,
    /// Numbers and ranges are written as text.
    pub value: String,
    /// Constraints compare only attributes that were text to begin with.
    pub is_text: bool,
}

/// A framework as it subscribes or updates itself.
#[derive(Clone, Debug, Default)]
pub struct FrameworkSpec {
    /// Breaks ties between frameworks of one rank.
    pub id: String,
    /// The name that it gave itself.
    pub name: String,
    /// Whose past usage it adds to.
    pub principal: Option<String>,
    /// Stands in for a missing principal.
    pub user: String,
    /// Keys with their values.
    pub labels: Vec<(String, String)>,
    /// A bit for each capability: `1 << n`, where `n` is its number in the Mesos API.
    pub capabilities: u32,
    /// The roles that it subscribes to.
    pub roles: Vec<RoleSpec>,
}

/// What a framework asks for in one of its roles.
#[derive(Clone, Debug, Default)]
pub struct RoleSpec {
    /// A valid role. Its depth must be bounded, as the tree is walked by recursion.
    pub role: String,
    /// Whether it wants no offers for now.
    pub suppressed: bool,
    /// The smallest offers that it can use, if it declared any. Only shown to the policy.
    pub minimums: Option<Vec<Quantities>>,
    /// Which agents it wants offers from.
    pub constraints: Constraints,
}

/// The most thousandths of each resource. A resource that is not named has no limit.
pub type Limits = BTreeMap<Name, i64>;

/// What a top-level role is promised, and what it may not exceed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// Held back from other roles until this one has it.
    pub guarantees: Quantities,
    /// Offers to the role, and to those below it, are trimmed to fit.
    pub limits: Limits,
}
