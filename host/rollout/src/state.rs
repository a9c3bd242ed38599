//! What is stored of a rollout.

use std::collections::BTreeMap;
use std::fmt;

use proffer_allocator::{Warning, Warnings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::{Entry, Experiment, FaultRecord, Guard, Published, Shadow};

/// A module with its settings, or a chain of those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyId {
    /// From the module's manifest. A chain's is its links', as in `backoff+pack`.
    pub name: String,
    /// From the module's manifest.
    pub version: String,
    /// The module's SHA-256, in hex. A chain's is that of its links' digests.
    pub digest: String,
    /// Those that were set. The rest have the module's defaults.
    pub settings: Map<String, Value>,
    /// What a framework or an agent gets while the policy faults on it. Absent for `fallback`.
    #[serde(default, skip_serializing_if = "OnFault::is_default")]
    pub on_fault: OnFault,
    /// Whether the master acts on its claims. Absent for false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_preemption: bool,
    /// The links of a chain, which itself has no version and no settings. Absent for one module.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<PolicyId>,
}

impl PolicyId {
    /// A chain of one is that module.
    pub fn chain(mut links: Vec<Self>) -> Self {
        if links.len() == 1 {
            return links.remove(0);
        }
        let joined = |part: fn(&Self) -> &str| Vec::from_iter(links.iter().map(part)).join("+");
        let digest = hex::encode(Sha256::digest(joined(|link| &link.digest)));
        Self { name: joined(|link| &link.name), digest, links, ..Self::default() }
    }

    /// Its links, or itself if it is one module.
    pub fn modules(&self) -> &[Self] {
        if self.links.is_empty() { std::slice::from_ref(self) } else { &self.links }
    }

    /// Each warning in words, with the name of the link that it is about.
    pub fn tell(&self, warnings: &Warnings) -> Vec<String> {
        warnings.iter().map(|warning| self.tell_one(&warning)).collect()
    }

    pub(crate) fn tell_one(&self, warning: &Warning) -> String {
        format!("{}: {}", self.modules().get(warning.link).unwrap_or(self).name, warning.text)
    }
}

/// What becomes of a framework or an agent on which a policy faults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFault {
    /// The last good policy makes its offers.
    #[default]
    Fallback,
    /// It has no offers, for a rule that must not be evaded.
    Withhold,
}

impl OnFault {
    /// For leaving it out of JSON.
    pub fn is_default(&self) -> bool {
        *self == Self::Fallback
    }
}

/// As it is typed: `backoff:step=3+pack`.
impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.links.is_empty() {
            return f.write_str(&Vec::from_iter(self.links.iter().map(Self::to_string)).join("+"));
        }
        f.write_str(&self.name)?;
        self.settings.iter().enumerate().try_for_each(|(position, (key, value))| {
            let separator = if position == 0 { ':' } else { ',' };
            match value {
                Value::String(text) => write!(f, "{separator}{key}={text}"),
                Value::Null => write!(f, "{separator}{key}=none"),
                other => write!(f, "{separator}{key}={other}"),
            }
        })
    }
}

/// The policies of a master. Times are seconds since the epoch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    /// Rises with each entry in the history.
    pub revision: u64,
    /// Decides, unless an experiment is running.
    pub active: PolicyId,
    /// The latest entry that changed `active`.
    pub activation: Option<Entry>,
    /// What rollbacks return to, the next one last.
    pub earlier: Vec<PolicyId>,
    /// Those that faulted too often, and have not been activated since.
    pub ejected: Vec<PolicyId>,
    /// The latest faults, oldest first.
    pub faults: Vec<FaultRecord>,
    /// Watches the latest activation.
    pub guard: Option<Guard>,
    /// Plans beside the deciding policy.
    pub shadow: Option<Shadow>,
    /// Alternates two policies.
    pub experiment: Option<Experiment>,
    /// The last one that ended, for its results.
    pub ended_experiment: Option<Experiment>,
    /// The data tables, by name.
    #[serde(default)]
    pub tables: BTreeMap<String, Published>,
    /// How many of the latest revisions left the policies as they were.
    #[serde(default)]
    pub(crate) cluster_revisions: u64,
}

impl State {
    pub(crate) fn new(active: PolicyId) -> Self {
        Self {
            revision: 0,
            active,
            activation: None,
            earlier: Vec::new(),
            ejected: Vec::new(),
            faults: Vec::new(),
            guard: None,
            shadow: None,
            experiment: None,
            ended_experiment: None,
            tables: BTreeMap::new(),
            cluster_revisions: 0,
        }
    }

    /// The policy that plans the next round.
    pub fn deciding(&self) -> &PolicyId {
        self.experiment.as_ref().map_or(&self.active, Experiment::current)
    }

    /// The latest revision that was about policies.
    pub fn policy_revision(&self) -> u64 {
        self.revision.saturating_sub(self.cluster_revisions)
    }

    /// What a rollback returns to.
    pub fn previous(&self) -> Option<&PolicyId> {
        let active = self.experiment.as_ref().map(|_| &self.active);
        active.or(self.guard.as_ref().map(|guard| &guard.previous)).or(self.earlier.last())
    }

    /// Release 0.1.0 stored no baseline. A shadow keeps its counts if they can have had only one.
    pub(crate) fn infer_shadow_baseline(&mut self) {
        let Some(shadow) = self.shadow.as_mut().filter(|it| it.baseline.is_none()) else { return };
        let is_older = self.activation.as_ref().is_none_or(|it| it.revision < shadow.revision);
        let is_past = self.ended_experiment.is_none() || shadow.revision == self.revision;
        if is_older && is_past && self.experiment.is_none() {
            shadow.baseline = Some(self.active.clone());
        }
    }

    /// Each policy that may be asked to plan, starting with those that can be asked at once.
    pub fn policies(&self) -> impl Iterator<Item = &PolicyId> {
        let arms = self.experiment.iter().flat_map(|experiment| [&experiment.a, &experiment.b]);
        let shadow = self.shadow.iter().map(|shadow| &shadow.policy);
        let guard = self.guard.iter().map(|guard| &guard.previous);
        arms.chain([&self.active]).chain(guard).chain(shadow).chain(self.earlier.iter().rev())
    }
}
