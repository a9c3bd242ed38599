//! Agents that return with other attributes, names or resources.

use std::sync::Arc;

use proffer_allocator::{AgentKey, Resources};
use proffer_mesos::link;
use proffer_mesos::v1::TaskState;
use proffer_mesos::v1::task_status::Reason;

use super::AgentAddress;
use super::joining::spec;
use crate::conversion::VolumeGenerations;
use crate::operator::events;
use crate::tasks::MasterStatus;
use crate::{Master, Observation, Time};

impl Master {
    /// Takes on what a registered agent now says of itself. Whatever still fits runs on.
    pub(super) fn reconfigure(
        &mut self,
        key: AgentKey,
        address: AgentAddress,
        reported: Resources,
        report: &link::Register,
        now: Time,
    ) {
        let (agent, before) = (&mut self.agents[key], self.allocator.agent(key).total().clone());
        let has_own_total = report.generation() > agent.generation
            || address.info.resources != agent.address.info.resources;
        if !has_own_total && *agent.declared == address {
            return;
        }
        tracing::info!(agent = ?address.id.value, "agent reconfigured");
        agent.declared = Arc::new(address);
        if has_own_total {
            (agent.generation, agent.volumes) = (report.generation(), VolumeGenerations::default());
            self.drop_unreported(key, report, now);
            report.tasks.iter().for_each(|task| self.release_if_ended(key, task, now));
            self.evict_beyond(key, reported.clone(), now);
        }
        self.describe_anew(key, if has_own_total { reported } else { before }, now);
    }

    /// Shows everyone an agent as it has declared itself, with its labels and this total.
    pub(super) fn describe_anew(&mut self, key: AgentKey, total: Resources, now: Time) {
        let (agent, before) = (&mut self.agents[key], self.allocator.agent(key).total().clone());
        let address = agent.labels.apply(&agent.declared);
        let former = std::mem::replace(&mut agent.address, address.clone());
        self.rescind(self.allocator.offers_on(key).collect(), now);
        self.counters.total += &total.quantities();
        self.counters.total -= &before.quantities();
        self.allocator.update_agent(key, spec(&address, total.clone()));
        self.persist_agent(key);
        // The operator API has no event for a change, and AGENT_REMOVED would end the agent's tasks.
        self.announce(|master| events::agent_added(master.arriving_agent_message(key)));
        self.observe(|_| Observation::AgentRemoved { agent: former, at: now });
        self.observe(|_| Observation::AgentAdded { agent: address, total, at: now });
    }

    /// Takes off the books what `room` does not hold. The agent is told to kill it when it reports it.
    fn evict_beyond(&mut self, agent: AgentKey, mut room: Resources, now: Time) {
        let mut keep = |held: &Resources| {
            let fits = room.contains(held);
            if fits {
                room -= &held.non_shared();
            }
            fits
        };
        let message = "Its agent has restarted with too few resources for it";
        let verdict = MasterStatus::new(TaskState::TaskLost, Reason::AgentRestarted, message);
        for framework in Vec::from_iter(self.agents[agent].work.keys().copied()) {
            let (tasks, executors) = self.list_work(agent, framework);
            for id in executors {
                if self.executor(framework, agent, &id).is_some_and(|it| !keep(&it.resources)) {
                    self.remove_executor(framework, agent, &id, Some(-1), now);
                }
            }
            for id in tasks {
                let task = &self.frameworks[framework].tasks[&id];
                if task.holds_resources() && !keep(&task.resources) {
                    self.end_task(framework, agent, &id, verdict, now);
                }
            }
        }
    }
}
