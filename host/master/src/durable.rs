//! What a master must find again after a restart. The agents remember the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use proffer_mesos::{Encoding, Message, to_json_value, v1};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::agents::Labels;
use crate::conversion::VolumeGenerations;
use crate::maintenance::{self, Drain};
use crate::master::Peer;
use crate::operations::Operation;
use crate::timers::Timer;
use crate::usage::{self, StoredUsage};
use crate::{Connection, Master, Output, Time};

/// A write to the store, which is a map from keys to records.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Such as `weight/eng/web` or `agent/ID`.
    pub key: String,
    /// `None` deletes the key.
    pub record: Option<Record>,
}

/// One stored fact. Its `kind` carries the version of its format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Record(pub(crate) Fact);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub(crate) enum Fact {
    #[serde(rename = "weight/1")]
    Weight { role: String, weight: f64 },
    #[serde(rename = "quota/1")]
    Quota { role: String, quota: Quota },
    #[serde(rename = "agent/1")]
    Agent(Arc<KnownAgent>),
    /// Only of one that has an owner, so that no other can take its id before it returns.
    #[serde(rename = "framework/1")]
    Framework {
        id: String,
        principal: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        local_owner: Option<Json<v1::LocalOwner>>,
        at: Time,
    },
    #[serde(rename = "removed-framework/1")]
    RemovedFramework { id: String, at: Time },
    /// Until its framework acknowledges it.
    #[serde(rename = "operation/1")]
    Operation(Arc<Operation>),
    #[serde(rename = "usage/1")]
    Usage(StoredUsage),
    /// The master that wrote the usage had stopped by then, or it would have written again.
    #[serde(rename = "usage-end/1")]
    UsageEnd { at: Time },
    #[serde(rename = "maintenance/1")]
    Maintenance(Arc<maintenance::Plan>),
    /// What counts against the budget.
    #[serde(rename = "preemption/1")]
    Preemption { spent: Vec<Spent> },
}

/// What was taken back at one time, in thousandths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spent {
    pub at: Time,
    pub amounts: BTreeMap<String, i64>,
}

/// Whose a stored framework is.
pub(crate) struct Owner {
    pub principal: Option<String>,
    pub local_owner: Option<v1::LocalOwner>,
}

/// In thousandths. A limit of zero is a limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Quota {
    pub guarantees: BTreeMap<String, i64>,
    pub limits: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownAgent {
    pub info: Json<v1::AgentInfo>,
    pub standing: Standing,
    pub deactivated: bool,
    /// How many times its reservations and volumes have changed.
    pub generation: u64,
    /// Its resources after those changes. Empty before the first.
    pub total: Vec<Json<v1::Resource>>,
    #[serde(default, skip_serializing_if = "VolumeGenerations::is_empty")]
    pub volumes: VolumeGenerations,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Registered,
    Unreachable { since: Time },
    Gone { since: Time },
}

impl KnownAgent {
    pub fn id(&self) -> v1::AgentId {
        self.info.0.id.clone().unwrap_or_default()
    }
}

impl Fact {
    pub fn key(&self) -> String {
        match self {
            Self::Weight { role, .. } => format!("weight/{role}"),
            Self::Quota { role, .. } => format!("quota/{role}"),
            Self::Agent(agent) => agent_key(&agent.id()),
            Self::Operation(operation) => operation.key(),
            Self::Framework { id, .. } | Self::RemovedFramework { id, .. } => framework_key(id),
            Self::Usage(account) => usage::key(account.number),
            Self::UsageEnd { .. } => usage::END_KEY.into(),
            Self::Maintenance(_) => "maintenance".into(),
            Self::Preemption { .. } => "preemption".into(),
        }
    }

    fn since(&self) -> Option<Time> {
        match self {
            Self::Framework { at, .. } | Self::RemovedFramework { at, .. } => Some(*at),
            Self::Agent(agent) => match agent.standing {
                Standing::Unreachable { since } | Standing::Gone { since } => Some(since),
                Standing::Registered => None,
            },
            Self::Operation(_)
            | Self::Weight { .. }
            | Self::Quota { .. }
            | Self::Usage(_)
            | Self::Maintenance(_)
            | Self::Preemption { .. }
            | Self::UsageEnd { .. } => None,
        }
    }
}

pub(crate) fn agent_key(id: &v1::AgentId) -> String {
    format!("agent/{id}")
}

/// The key of the record that says whose a framework is, or that it has been removed.
pub fn framework_key(id: &str) -> String {
    format!("framework/{id}")
}

impl From<Fact> for Change {
    fn from(fact: Fact) -> Self {
        let is_default = matches!(&fact, Fact::Quota { quota, .. } if *quota == Quota::default());
        Self { key: fact.key(), record: (!is_default).then_some(Record(fact)) }
    }
}

/// A message stored as Mesos's JSON.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Json<M>(pub M);

impl<M: Message> Serialize for Json<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        to_json_value(&self.0).serialize(serializer)
    }
}

impl<'de, M: Message> Deserialize<'de> for Json<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = serde_json::Value::deserialize(deserializer)?.to_string();
        Encoding::Json.decode(text.as_bytes()).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Master {
    /// The [`framework_key`] of the framework on this connection, if there is one.
    pub fn record_key(&self, connection: Connection) -> Option<String> {
        let Peer::Scheduler(key) = self.peers.get(&connection)? else { return None };
        Some(framework_key(&self.frameworks[*key].id.value))
    }

    /// Stops or resumes offers to a framework whose SUBSCRIBE the driver answers once it is stored.
    pub fn withhold_offers(&mut self, connection: Connection, is_withheld: bool) {
        if let Some(Peer::Scheduler(key)) = self.peers.get(&connection) {
            self.allocator.set_framework_active(*key, !is_withheld);
            self.schedule.all_agents();
        }
    }

    pub(crate) fn restore(&mut self, mut stored: Vec<Record>, now: Time) {
        stored.sort_by_key(|record| record.0.since());
        let (mut accounts, mut usage_end) = (Vec::new(), None);
        for Record(fact) in stored {
            match fact {
                Fact::Weight { role, weight } => self.set_weight(role, weight),
                Fact::Quota { role, quota } => self.set_quota(role, quota),
                Fact::Agent(agent) => self.keep_absent(agent),
                Fact::Operation(operation) => self.restore_operation(operation, now),
                Fact::Framework { id, principal, local_owner, .. } => {
                    let local_owner = local_owner.map(|it| it.0);
                    self.keep_owner(id.into(), Owner { principal, local_owner });
                }
                Fact::RemovedFramework { id, .. } => self.keep_removed(id.into()),
                Fact::Maintenance(plan) => self.set_maintenance(plan, now),
                Fact::Preemption { spent } => self.preemption.spent = spent.into(),
                Fact::Usage(account) => accounts.push(account),
                Fact::UsageEnd { at } => usage_end = Some(at),
            }
        }
        self.restore_usage(accounts, usage_end, now);
        if !self.awaited.is_empty() {
            let deadline = now.saturating_add(self.config.agent_reregister_timeout);
            self.timers.set(Timer::Recovery, deadline);
        }
    }

    pub(crate) fn persist(&mut self, fact: Fact) {
        self.outbox.push(Output::Persist(Box::new(fact.into())));
    }

    pub(crate) fn forget(&mut self, key: String) {
        self.outbox.push(Output::Persist(Box::new(Change { key, record: None })));
    }

    pub(crate) fn persist_owner(&mut self, info: &v1::FrameworkInfo, now: Time) {
        self.persist(Fact::Framework {
            id: info.id.clone().unwrap_or_default().value,
            principal: info.principal.clone(),
            local_owner: info.local_owner.clone().map(Json),
            at: now,
        });
    }

    fn keep_owner(&mut self, id: v1::FrameworkId, owner: Owner) {
        if let Some(oldest) = self.owners.insert(id, owner) {
            self.forget(framework_key(&oldest.value));
        }
    }

    pub(crate) fn keep_removed(&mut self, id: v1::FrameworkId) {
        if let Some(oldest) = self.removed_frameworks.insert(id, ()) {
            self.forget(framework_key(&oldest.value));
        }
    }
}
