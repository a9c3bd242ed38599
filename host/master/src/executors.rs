//! Custom and default executors, which are charged from their first task until they exit.

use std::sync::Arc;

use proffer_allocator::{AgentKey, FrameworkKey, Holder, Resources};
use proffer_mesos::scheduler::event;
use proffer_mesos::{link, v1};
use prost::Message;

use crate::resources::{self, Format};
use crate::{Master, Time};

/// An executor that the master charges for.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Executor {
    /// Without its resources, whose order must not tell two executors apart.
    info: v1::ExecutorInfo,
    pub agent_id: v1::AgentId,
    pub role: Arc<str>,
    pub resources: Resources,
    /// What it counts for in the limits.
    pub bytes: u64,
}

impl Executor {
    pub(crate) fn new(
        info: &v1::ExecutorInfo,
        agent_id: v1::AgentId,
        role: Arc<str>,
        resources: Resources,
    ) -> Self {
        let bytes = info.encoded_len() as u64;
        let mut info = v1::ExecutorInfo { resources: Vec::new(), ..info.clone() };
        if let Some(command) = &mut info.command {
            command.shell = Some(command.shell());
        }
        Self { info, agent_id, role, resources, bytes }
    }

    pub(crate) fn id(&self) -> &v1::ExecutorId {
        &self.info.executor_id
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.info == other.info
            && self.resources == other.resources
            && (self.role == other.role || self.resources.is_empty())
    }

    /// What operators see. Passwords travel in environments, URIs and data, so those are left out.
    pub fn shown(&self) -> v1::ExecutorInfo {
        let mut info = v1::ExecutorInfo { data: None, ..self.info.clone() };
        info.resources = resources::write(&self.resources, Some(&self.role), Format::Refined);
        info.container = info.container.as_ref().map(v1::ContainerInfo::shown);
        if let Some(command) = &mut info.command {
            command.environment = None;
            command.uris.clear();
        }
        info
    }
}

impl Master {
    pub(crate) fn executor(
        &self,
        framework: FrameworkKey,
        agent: AgentKey,
        id: &v1::ExecutorId,
    ) -> Option<&Executor> {
        Some(self.agents[agent].work.get(&framework)?.executors.get(id)?)
    }

    /// Its resources must be free.
    pub(crate) fn add_executor(
        &mut self,
        framework: FrameworkKey,
        agent: AgentKey,
        executor: Executor,
        now: Time,
    ) {
        self.hold(framework, agent, &executor.role, &executor.resources, Holder::Executor, now);
        self.count_work(framework, agent, executor.bytes);
        self.work_on(agent, framework).executors.insert(executor.id().clone(), executor.into());
    }

    pub(crate) fn handle_executor_exit(
        &mut self,
        key: FrameworkKey,
        agent: AgentKey,
        executor_id: v1::ExecutorId,
        status: i32,
        now: Time,
    ) {
        self.remove_executor(key, agent, &executor_id, Some(status), now);
        let framework = &self.frameworks[key];
        let ids = self.agents[agent].work.get(&key).into_iter().flat_map(|work| &work.tasks);
        let is_on_its_way = ids.filter_map(|id| framework.tasks.get(id)).any(|task| {
            task.state == v1::TaskState::TaskStaging
                && task.details().executor_id.as_ref() == Some(&executor_id)
        });
        // An agent that does not know `reuses_executor` starts it again, and nothing would pay.
        if is_on_its_way {
            let shutdown = link::ShutdownExecutor {
                max_grace_period: None,
                framework_id: framework.id.clone(),
                executor_id,
            };
            self.outbox.tell_agent(self.agents[agent].link, shutdown);
        }
    }

    /// Frees an executor's resources. With a wait status, its framework is told.
    pub(crate) fn remove_executor(
        &mut self,
        framework: FrameworkKey,
        agent: AgentKey,
        id: &v1::ExecutorId,
        status: Option<i32>,
        now: Time,
    ) {
        let work = self.agents[agent].work.get_mut(&framework);
        let Some(executor) = work.and_then(|work| work.executors.remove(id)) else { return };
        let Executor { role, resources, agent_id, .. } = &*executor;
        self.release(framework, agent, role, resources, (Holder::Executor, false), now);
        self.discount_work(framework, agent, executor.bytes);
        self.tidy_work(agent, framework);
        if status.is_some() {
            let (agent_id, executor_id) = (Some(agent_id.clone()), Some(id.clone()));
            let failure = event::Failure { agent_id, executor_id, status };
            self.outbox.tell_scheduler(self.frameworks[framework].connection(), failure);
        }
    }
}
