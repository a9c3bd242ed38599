//! The history: every change of the policies, and every change that an operator made to the cluster.

use std::fmt;

use heck::ToSnakeCase;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Operator, PolicyId, Rollout, Time};

/// One call may name thousands of roles or resources.
const MAX_DETAIL_BYTES: usize = 4096;

/// One line of the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Counts from 1.
    pub revision: u64,
    /// Seconds since the epoch.
    pub at: f64,
    /// What happened.
    pub action: Action,
    /// The policy that then became active, or else the one that the action is about. For a change
    /// of the cluster, the one that was deciding.
    pub policy: PolicyId,
    /// The policy that was active until then, if that changed.
    pub replaced: Option<PolicyId>,
    /// The operator's principal or local user. Absent when the master acted alone, or cannot tell.
    pub by: Option<String>,
    /// Why, or on what terms. For a change of the cluster, what changed.
    pub detail: Option<String>,
    /// What the operator wrote about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// What can happen to a master's policies, and then to the rest of its cluster.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Action {
    Activate,
    Rollback,
    Eject,
    GuardTripped,
    GuardPassed,
    ShadowStarted,
    ShadowStopped,
    ExperimentStarted,
    ExperimentStopped,
    Promote,
    TableSet,
    TableRemoved,
    ModuleStored,
    ModuleRemoved,
    FiltersCleared,
    WeightSet,
    QuotaSet,
    Reserved,
    Unreserved,
    VolumeCreated,
    VolumeDestroyed,
    TaskKilled,
    FrameworkRemoved,
    AgentLabelled,
    AgentDeactivated,
    AgentReactivated,
    AgentRemoved,
    AgentDraining,
    MaintenanceChanged,
    ChangeFailed,
}

impl Action {
    /// Whether it changed which policies decide or are on trial.
    pub fn is_about_policies(self) -> bool {
        self < Self::TableSet
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Activate => f.pad("activated"),
            Self::Rollback => f.pad("rolled back"),
            Self::Eject => f.pad("ejected"),
            Self::Promote => f.pad("promoted"),
            other => f.pad(&format!("{other:?}").to_snake_case().replace('_', " ")),
        }
    }
}

impl Rollout {
    /// Enters a change of the cluster in the history. It makes no operator's revision stale.
    pub fn note(&mut self, action: Action, mut detail: String, now: Time) {
        if detail.len() > MAX_DETAIL_BYTES {
            detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
            detail += "...";
        }
        let in_a_row = self.state.cluster_revisions + 1;
        self.record(action, self.state.deciding().clone(), Some(detail), now);
        self.state.cluster_revisions = in_a_row;
    }

    pub(crate) fn record(
        &mut self,
        action: Action,
        policy: PolicyId,
        detail: Option<String>,
        now: Time,
    ) {
        (self.state.revision, self.state.cluster_revisions) = (self.state.revision + 1, 0);
        let (revision, at) = (self.state.revision, now.as_secs_f64());
        let (replaced, by, message) = Default::default();
        self.history.push(Entry { revision, at, action, policy, replaced, by, detail, message });
        self.must_save = true;
    }

    /// Puts the operator's name and message to the entries after `revision`.
    pub(crate) fn sign(&mut self, revision: u64, operator: &Operator) {
        let entries = self.history.iter_mut().chain(&mut self.state.activation);
        for entry in entries.filter(|entry| entry.revision > revision) {
            (entry.by, entry.message) = (operator.name.clone(), operator.message.clone());
        }
    }
}
