//! The stored agents that have yet to return after a restart.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use proffer_allocator::Quantities;
use proffer_mesos::v1;

use crate::durable::KnownAgent;
use crate::resources;

/// Dereferences to the agents, by id.
#[derive(Default)]
pub(crate) struct Awaited {
    agents: BTreeMap<v1::AgentId, Arc<KnownAgent>>,
    capacity: Quantities,
}

impl Awaited {
    pub fn insert(&mut self, id: v1::AgentId, agent: Arc<KnownAgent>) {
        self.remove(&id);
        self.capacity += &capacity(&agent);
        self.agents.insert(id, agent);
    }

    pub fn remove(&mut self, id: &v1::AgentId) -> Option<Arc<KnownAgent>> {
        self.agents.remove(id).inspect(|agent| self.capacity -= &capacity(agent))
    }

    /// The most that can be running on them.
    pub fn capacity(&self) -> &Quantities {
        &self.capacity
    }
}

fn capacity(agent: &KnownAgent) -> Quantities {
    resources::from_messages(&agent.info.0.resources).unwrap_or_default().scalars()
}

impl Deref for Awaited {
    type Target = BTreeMap<v1::AgentId, Arc<KnownAgent>>;

    fn deref(&self) -> &Self::Target {
        &self.agents
    }
}

impl IntoIterator for Awaited {
    type Item = (v1::AgentId, Arc<KnownAgent>);
    type IntoIter = std::collections::btree_map::IntoIter<v1::AgentId, Arc<KnownAgent>>;

    fn into_iter(self) -> Self::IntoIter {
        self.agents.into_iter()
    }
}
