//! The lines of a recording: a master's agents, roles and tasks, for the simulator to replay.
//!
//! Each line is one JSON object. Within a version, only add fields and kinds of event: a reader
//! ignores those that it does not know.

use std::collections::BTreeMap;

use proffer_mesos::to_json_value;
use serde::{Deserialize, Serialize};

use crate::{Observation, Time};

/// The version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// How a line with [`Event::Recording`] begins, and so every recording.
pub const SIGNATURE: &str = r#"{"event":"proffer_recording""#;

/// One line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// Seconds since the epoch.
    pub at: f64,
}

/// What a line says. `id` names an agent, or a framework and its task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Event {
    /// Begins a part that stands alone: the agents, roles and tasks that remain are listed again.
    #[serde(rename = "proffer_recording")]
    Recording {
        version: u32,
    },
    /// `info` is an `AgentInfo` of the v1 API.
    AgentAdded {
        id: String,
        info: serde_json::Value,
    },
    AgentRemoved {
        id: String,
    },
    /// `id` is the role's path.
    RoleSet {
        id: String,
        role: Role,
    },
    TaskStarted {
        id: String,
        task: Task,
    },
    TaskEnded {
        id: String,
    },
    /// From a later release.
    #[serde(other)]
    Unknown,
}

/// What an operator has set for a role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Role {
    pub weight: f64,
    pub guarantees: BTreeMap<String, f64>,
    pub limits: BTreeMap<String, f64>,
}

/// What a replay needs of a task. Its command and data, which may be secret, are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Its framework's name.
    pub framework: String,
    /// Its framework's principal, or else user.
    pub user: String,
    /// Its framework's labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The role that its resources are allocated to.
    pub role: String,
    /// The scalars that it uses, shared volumes aside.
    pub resources: BTreeMap<String, f64>,
}

impl Entry {
    /// The line that begins a part.
    pub fn start(at: Time) -> Self {
        Self { event: Event::Recording { version: VERSION }, at: at.as_secs_f64() }
    }
}

impl From<Observation> for Entry {
    fn from(observation: Observation) -> Self {
        let id = |task: &crate::Task, framework: &proffer_mesos::v1::FrameworkInfo| {
            format!("{}/{}", framework.id.clone().unwrap_or_default(), task.id)
        };
        let (event, at) = match observation {
            Observation::AgentAdded { agent, at, .. } => (
                Event::AgentAdded { id: agent.id.to_string(), info: to_json_value(&agent.info) },
                at,
            ),
            Observation::AgentRemoved { agent, at } => {
                (Event::AgentRemoved { id: agent.id.to_string() }, at)
            }
            Observation::RoleSet { name, role, at } => (Event::RoleSet { id: name, role }, at),
            Observation::TaskStarted { task, framework, at } => {
                let amounts = task.resources.non_shared().scalars();
                let labels = framework.labels.iter().flat_map(|labels| &labels.labels);
                let described = Task {
                    framework: framework.name.clone(),
                    user: framework.principal.as_ref().unwrap_or(&framework.user).clone(),
                    labels: labels.map(|label| (label.key.clone(), label.value().into())).collect(),
                    role: task.role.to_string(),
                    resources: amounts
                        .iter()
                        .map(|(it, _)| (it.to_string(), amounts.amount(it.as_str())))
                        .collect(),
                };
                (Event::TaskStarted { id: id(&task, &framework), task: described }, at)
            }
            Observation::TaskEnded { task, framework, at } => {
                (Event::TaskEnded { id: id(&task, &framework) }, at)
            }
        };
        Self { event, at: at.as_secs_f64() }
    }
}
