//! What each table shows. Times are seconds since the epoch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Amounts;

/// How much of everything there is.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Summary {
    /// Registered agents, connected or not.
    pub agents: usize,
    /// Frameworks, connected or not.
    pub frameworks: usize,
    /// Tasks that have not ended.
    pub tasks: usize,
    /// Offers that are open.
    pub offers: usize,
    /// What the agents have.
    pub total: Amounts,
    /// What tasks and executors use.
    pub used: Amounts,
    /// What is on offer.
    pub offered: Amounts,
    /// The cpus and mem that tasks really use, on the agents that have said.
    pub measured: Amounts,
    /// The part of all that which is on agents without a link. They are not offered.
    pub disconnected: Disconnected,
}

/// Agents that are registered and not connected.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Disconnected {
    pub agents: usize,
    pub total: Amounts,
    pub used: Amounts,
}

/// A role. Its amounts include the roles below it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct RoleRow {
    pub name: String,
    pub weight: f64,
    /// How many are in this very role.
    pub frameworks: usize,
    pub used: Amounts,
    pub offered: Amounts,
    pub reserved: Amounts,
    /// What counts against its quota: its reservations, and whatever else it uses.
    pub consumed: Amounts,
    pub guarantees: Amounts,
    pub limits: Amounts,
}

/// A framework.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct FrameworkRow {
    pub id: String,
    pub name: String,
    pub principal: Option<String>,
    pub roles: Vec<String>,
    /// Each as `KEY=VALUE`.
    pub labels: Vec<String>,
    /// Such as `GPU_RESOURCES`.
    pub capabilities: Vec<String>,
    /// `active`, `suppressed`, `disconnected` or `ended`.
    pub state: String,
    /// When it first subscribed to this master.
    pub since: Option<f64>,
    /// When it was last offered anything.
    pub last_offer: Option<f64>,
    /// How many have not ended.
    pub tasks: usize,
    /// How many are open.
    pub offers: usize,
    pub used: Amounts,
    pub offered: Amounts,
}

/// An agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct AgentRow {
    pub id: String,
    /// Its host name.
    pub name: String,
    pub port: i32,
    /// `active`, `deactivated`, `draining`, `drained` or `disconnected`.
    pub state: String,
    /// Each as `NAME:VALUE`.
    pub attributes: Vec<String>,
    /// When it registered.
    pub since: f64,
    /// How many have not ended.
    pub tasks: usize,
    /// How many are open.
    pub offers: usize,
    pub total: Amounts,
    /// What tasks and executors hold.
    pub used: Amounts,
    pub offered: Amounts,
    /// The cpus and mem that they really use. Empty until the agent has said.
    #[serde(default)]
    pub measured: Amounts,
    /// By when a drain is to have ended its tasks, if it lets them run on.
    pub drain_deadline: Option<f64>,
    /// When its scheduled maintenance begins.
    pub maintenance: Option<f64>,
}

/// A task.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct TaskRow {
    pub id: String,
    pub name: String,
    /// Such as `TASK_RUNNING`.
    pub state: String,
    /// What its last status said.
    pub message: Option<String>,
    pub framework_id: String,
    /// The framework's name.
    pub framework: String,
    pub role: String,
    pub agent_id: String,
    /// The agent's host name, unless it has left.
    pub agent: Option<String>,
    /// When it was launched, or when this master learned of it.
    pub since: f64,
    pub resources: Amounts,
}

/// An offer that has not been answered.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct OfferRow {
    pub id: String,
    pub framework_id: String,
    /// The framework's name.
    pub framework: String,
    pub role: String,
    pub agent_id: String,
    /// The agent's host name.
    pub agent: String,
    /// When it was made.
    pub since: f64,
    /// When it will be rescinded, if ever.
    pub expires: Option<f64>,
    pub resources: Amounts,
}

/// What one agent has reserved for a role in one way, its volumes included.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct ReservationRow {
    pub agent_id: String,
    /// The agent's host name.
    pub agent: String,
    pub role: String,
    /// False for one that the agent's `--resources` makes.
    pub dynamic: bool,
    /// Who made it.
    pub principal: Option<String>,
    /// As in `cpus:2;mem:512`.
    pub resources: String,
}

/// A persistent volume.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct VolumeRow {
    pub id: String,
    pub agent_id: String,
    /// The agent's host name.
    pub agent: String,
    pub role: String,
    /// In MB.
    pub size: f64,
    /// Where it appears in a sandbox.
    pub path: String,
    pub shared: bool,
    /// Whether a task or an executor has it.
    pub in_use: bool,
    /// Who made it.
    pub principal: Option<String>,
}
