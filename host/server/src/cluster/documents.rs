//! The JSON of the routes that change a cluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A change that has been made and stored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    /// Its entry in the history.
    pub revision: u64,
    /// What changed, in words.
    pub detail: String,
}

/// Changes an agent's attributes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Label {
    /// Values by name, each as in an agent's `--attributes`.
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    /// Names that it is not to have.
    #[serde(default)]
    pub remove: Vec<String>,
}

/// An agent's attributes, as frameworks and policies see them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentAttributes {
    /// The agent's id.
    pub id: String,
    /// Its host name.
    pub hostname: String,
    /// As in `/state`.
    pub attributes: serde_json::Map<String, serde_json::Value>,
}

/// Says whether an agent is offered.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetAgentState {
    /// What it is to be.
    pub state: AgentState,
}

/// Empties an agent, and offers it no more until its state is set to `active`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DrainAgent {
    /// Its tasks may run for this long, grace periods included. By default they are killed at once.
    pub deadline_seconds: Option<f64>,
}

/// What an operator can make of an agent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentState {
    /// It is offered.
    Active,
    /// It is not offered, and its tasks run on.
    Deactivated,
    /// Its tasks end, and its id is never admitted again.
    Gone,
}

/// Sets a role's weight.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetWeight {
    /// Above zero. A role that has none set has 1.
    pub weight: f64,
}

/// Sets a role's quota. A part that is left out stays, and an empty one is cleared.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetQuota {
    /// What is kept for it, as in `cpus:2;mem:4G`.
    pub guarantees: Option<String>,
    /// The most that it may have.
    pub limits: Option<String>,
    /// Accept guarantees that the cluster cannot meet, and limits below what is in use.
    #[serde(default)]
    pub force: bool,
}

/// Reserves an agent's resources for a role, or gives them back.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    /// For whom.
    pub role: String,
    /// As in `cpus:2;mem:4G`. Giving back takes all that is in no volume by default.
    pub resources: Option<String>,
}

/// Makes a persistent volume of disk that is reserved for its role.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateVolume {
    /// What tells it from the role's other volumes on the agent.
    pub id: String,
    /// For whom.
    pub role: String,
    /// In MB, or as in `4G`.
    pub size: String,
    /// Where it appears in a sandbox.
    pub path: String,
    /// Whether several tasks may use it at once.
    #[serde(default)]
    pub shared: bool,
}

/// Destroys a volume and its data. The fields tell apart volumes of one id.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DestroyVolume {
    /// An id or a host name.
    pub agent: Option<String>,
    /// For whom it is.
    pub role: Option<String>,
}
