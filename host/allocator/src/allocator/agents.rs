//! Agents come and go, and their resources are reserved and made into volumes.

use std::ops::{AddAssign, SubAssign};
use std::sync::Arc;

use super::{Allocator, Ending};
use crate::{Agent, AgentKey, AgentSpec, Cluster, Condition, Quantities, Resources, Time};

/// How many kinds of agent are remembered, for new agents to share their ranges with.
const MAX_MODELS: usize = 16;

impl Allocator {
    /// Adds an agent, active and with everything free.
    pub fn add_agent(&mut self, mut spec: AgentSpec) -> AgentKey {
        if !self.models.iter().any(|model| spec.total.share_with(model)) {
            self.models.truncate(MAX_MODELS - 1);
            self.models.push_front(spec.total.clone());
        }
        self.count_reservations(&Resources::default(), &spec.total);
        let cluster = &mut self.cluster;
        cluster.count(&spec.total, |sum, amounts| sum.add_assign(amounts));
        cluster.agent_count += 1;
        let version = cluster.next_version();
        AgentKey(cluster.agents.insert(Agent::new(spec, &cluster.config, version)) as u32)
    }

    /// Gives an agent other attributes, names or resources, and lifts the filters on it. It must
    /// have no open offer, and the new total must hold all that is in use.
    pub fn update_agent(&mut self, key: AgentKey, spec: AgentSpec) {
        let cluster = &mut self.cluster;
        let version = cluster.next_version();
        let mut new = Agent::new(spec, &cluster.config, version);
        let old = cluster.agent_mut(key);
        new.free -= &old.used.non_shared();
        let (before, after) = (old.total.clone(), new.total.clone());
        *old = Agent {
            used: std::mem::take(&mut old.used),
            framework_state: old.framework_state.take(),
            gpus_used: old.gpus_used.take(),
            is_active: old.is_active,
            condition: old.condition.take(),
            last_offer: old.last_offer,
            last_release: old.last_release,
            last_failure: old.last_failure,
            ..new
        };
        let memberships =
            Vec::from_iter(old.framework_state.iter().flat_map(|it| it.memberships()));
        cluster.count(&after, |sum, amounts| sum.add_assign(amounts));
        cluster.count(&before, |sum, amounts| sum.sub_assign(amounts));
        self.count_reservations(&before, &after);
        for membership in memberships {
            self.edit_state_on(key, membership, |state| {
                _ = state.drop_filters(membership, |_| true)
            });
        }
    }

    /// Removes an agent, and ends any offers of it. What ran on it is released as usual, before or
    /// after.
    pub fn remove_agent(&mut self, key: AgentKey) {
        for offer in self.offers_on(key).collect::<Vec<_>>() {
            self.end_offer(offer, Ending::Rescinded, Time::ZERO);
        }
        // What has left is not among the inactive, whose free resources are part of the total.
        self.set_agent_active(key, true);
        let agent = self.cluster.agent_mut(key);
        (agent.is_active, agent.has_left) = (false, true);
        let total = agent.total.clone();
        self.count_reservations(&total, &Resources::default());
        self.cluster.count(&total, |sum, amounts| sum.sub_assign(amounts));
        self.cluster.agent_count -= 1;
        self.forget_agent_if_done(key);
    }

    /// An inactive agent is not offered, but still counts towards the cluster's total.
    pub fn set_agent_active(&mut self, key: AgentKey, is_active: bool) {
        if std::mem::replace(&mut self.cluster.agent_mut(key).is_active, is_active) != is_active {
            let inactive = Arc::make_mut(&mut self.cluster.inactive_agents);
            _ = if is_active { inactive.remove(&key) } else { inactive.insert(key) };
        }
    }

    /// Changes what else is known of an agent.
    pub fn edit_condition(&mut self, key: AgentKey, change: impl FnOnce(&mut Condition)) {
        let mut condition = self.agent(key).condition();
        change(&mut condition);
        if condition != self.agent(key).condition() {
            self.cluster.agent_mut(key).condition = Some(condition.into());
        }
    }

    /// Turns free resources into others, as reserving them or making a volume does.
    pub fn convert(&mut self, key: AgentKey, consumed: &Resources, converted: &Resources) {
        let agent = self.cluster.agent_mut(key);
        let before = agent.total.clone();
        for resources in [&mut agent.total, &mut agent.free] {
            *resources -= consumed;
            *resources += converted;
        }
        let after = agent.total.clone();
        self.count_reservations(&before, &after);
        self.cluster.count(converted, |sum, amounts| sum.add_assign(amounts));
        self.cluster.count(consumed, |sum, amounts| sum.sub_assign(amounts));
    }

    pub(super) fn forget_agent_if_done(&mut self, key: AgentKey) {
        let agent = self.agent(key);
        let state = || agent.framework_state.iter();
        let mut counts = state().flat_map(|it| it.counts.values());
        if !agent.has_left || counts.any(|it| it.tasks + it.executors > 0) {
            return;
        }
        for membership in state().flat_map(|it| it.memberships()).collect::<Vec<_>>() {
            self.edit_state_on(key, membership, |state| state.forget(membership));
        }
        self.cluster.agents.remove(key.index());
    }
}

impl Cluster {
    /// Applies some of an agent's resources to the totals and to their roles' reservations.
    fn count(&mut self, resources: &Resources, apply: impl Fn(&mut Quantities, &Quantities)) {
        apply(&mut self.total, &resources.quantities());
        apply(&mut self.scalar_total, &resources.scalars());
        apply(&mut self.unreserved_total, &resources.unreserved_scalars());
        for resource in resources.iter().filter(|resource| resource.is_scalar()) {
            let Some(role) = resource.role() else { continue };
            let key = self.roles.ensure(role, &mut self.ledger);
            let amount = Resources::from(resource).quantities();
            self.roles.climb(key, |role| apply(&mut role.reserved, &amount));
            self.roles.prune(key, &mut self.ledger);
        }
    }
}
