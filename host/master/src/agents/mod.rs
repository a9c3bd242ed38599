//! Agents, and the work that each framework has on them.

mod awaited;
mod joining;
mod labels;
mod leaving;
mod reconfiguring;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use awaited::Awaited;
pub(crate) use joining::spec;
pub use labels::AgentLabels;
pub(crate) use labels::Labels;
use proffer_allocator::{AgentKey, FrameworkKey, Holder, Quantities, Resources};
use proffer_mesos::link::{self, to_master::Message};
use proffer_mesos::scheduler::event;
use proffer_mesos::v1;

use crate::conversion::VolumeGenerations;
use crate::durable::{Fact, Json, KnownAgent, Standing};
use crate::executors::Executor;
use crate::master::Peer;
use crate::tasks::MasterStatus;
use crate::{Config, Connection, Drain, Master, Time, resources};

/// What an agent said of itself when it joined.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct AgentAddress {
    pub id: v1::AgentId,
    pub info: v1::AgentInfo,
    pub ip: String,
    /// Its release of Proffer.
    pub version: String,
}

/// A host name, an address and a port, at which only one agent can run at a time.
pub(crate) type AgentEndpoint = (String, String, i32);

impl AgentAddress {
    fn endpoint(&self) -> AgentEndpoint {
        (self.info.hostname.clone(), self.ip.clone(), self.info.port())
    }

    pub(crate) fn url(&self) -> v1::Url {
        let (hostname, ip) = (Some(self.info.hostname.clone()), Some(self.ip.clone()));
        v1::Url {
            scheme: "http".into(),
            address: v1::Address { hostname, ip, port: self.info.port() },
            path: Some("/slave(1)".into()),
            ..Default::default()
        }
    }

    /// The address in the form that Mesos's tools take a host and a port from.
    pub fn pid(&self) -> String {
        format!("slave(1)@{}:{}", self.ip, self.info.port())
    }
}

pub(crate) struct Agent {
    /// What it has declared, with the operator's labels.
    pub address: Arc<AgentAddress>,
    pub declared: Arc<AgentAddress>,
    pub labels: Labels,
    pub link: Option<Connection>,
    /// By an operator.
    pub deactivated: bool,
    pub drain: Option<Drain>,
    /// Its window in the maintenance schedule.
    pub unavailability: Option<Arc<v1::Unavailability>>,
    pub registered: Time,
    pub reregistered: Option<Time>,
    /// How many times its reservations and volumes have changed.
    pub generation: u64,
    pub volumes: VolumeGenerations,
    unanswered_pings: u32,
    pub work: BTreeMap<FrameworkKey, Work>,
}

impl Agent {
    /// Whether it is unreachable unless it answers before the next ping is due.
    pub fn has_had_last_ping(&self, config: &Config) -> bool {
        self.unanswered_pings >= config.max_agent_ping_timeouts.max(1)
    }
}

/// What one framework has on one agent. Never empty.
#[derive(Default)]
pub(crate) struct Work {
    pub tasks: BTreeSet<v1::TaskId>,
    pub executors: BTreeMap<v1::ExecutorId, Arc<Executor>>,
    /// What they count for in the limits.
    pub bytes: u64,
}

impl Master {
    /// A frame has come over an agent's link. The first must be `Register`.
    pub fn handle_agent_message(
        &mut self,
        connection: Connection,
        message: link::ToMaster,
        now: Time,
    ) {
        let Some(message) = message.message else { return };
        match (self.peers.get(&connection), message) {
            (None, Message::Register(register)) => {
                self.schedule.wake(now);
                self.register(connection, register, now);
            }
            (Some(&Peer::Agent(agent)), message) => self.handle_frame(agent, message, now),
            // The link never registered, or has been closed while this frame was under way.
            _ => self.close(Some(connection)),
        }
    }

    fn handle_frame(&mut self, key: AgentKey, message: Message, now: Time) {
        self.agents[key].unanswered_pings = 0;
        if !matches!(message, Message::Pong(_) | Message::Usage(_)) {
            self.schedule.wake(now);
        }
        match message {
            Message::Pong(_) | Message::Register(_) | Message::SandboxAnswer(_) => {}
            Message::Usage(link::Usage { cpus, mem }) => {
                let measured =
                    Some([cpus, mem]).filter(|all| all.iter().all(|it| (0.0..1e15).contains(it)));
                self.allocator.edit_condition(key, |condition| condition.measured = measured);
            }
            Message::Update(update) => {
                self.counters.count_message("status_update");
                self.handle_update(key, update, now);
            }
            Message::ExecutorExited(link::ExecutorExited { framework_id, executor_id, status }) => {
                self.counters.count_message("exited_executor");
                if let Some(framework) = self.frameworks.key(&framework_id) {
                    self.handle_executor_exit(framework, key, executor_id, status, now);
                }
            }
            Message::ExecutorMessage(link::ExecutorMessage { framework_id, executor_id, data }) => {
                self.counters.count_message("executor_to_framework");
                let framework = self.frameworks.key(&framework_id);
                let to = framework.and_then(|framework| self.frameworks[framework].connection());
                let agent_id = self.agents[key].address.id.clone();
                self.outbox.tell_scheduler(to, event::Message { agent_id, executor_id, data });
            }
            Message::Unregister(_) => {
                self.counters.count_message("unregister_slave");
                self.dismiss(key, "it unregistered", now);
            }
        }
    }

    /// The books of the registered agents that have no link.
    pub fn disconnected_agents(&self) -> impl Iterator<Item = &proffer_allocator::Agent> {
        let away = self.agents.iter().filter(|(_, agent)| agent.link.is_none());
        away.map(|(key, _)| self.allocator.agent(key))
    }

    /// A registered agent, with its link if it has one.
    pub fn agent_link(&self, id: &v1::AgentId) -> Option<(&AgentAddress, Option<Connection>)> {
        let agent = &self.agents[self.agents.key(id)?];
        Some((&agent.address, agent.link))
    }

    /// Passes a read on, if the link is still open. The driver takes the answer itself.
    pub fn read_sandbox(&mut self, link: Connection, read: link::ReadSandbox) -> bool {
        let is_open = matches!(self.peers.get(&link), Some(Peer::Agent(_)));
        self.outbox.tell_agent(is_open.then_some(link), read);
        is_open
    }

    /// Only a connected agent that no operator has deactivated is offered.
    pub(crate) fn refresh_activity(&mut self, key: AgentKey, now: Time) {
        let agent = &self.agents[key];
        let active = agent.link.is_some() && !agent.deactivated;
        self.allocator.set_agent_active(key, active);
        if active {
            self.schedule.agent(key);
        } else {
            self.rescind(self.allocator.offers_on(key).collect(), now);
        }
    }

    /// The agent as the store should have it.
    pub(crate) fn known_agent(&self, key: AgentKey) -> KnownAgent {
        let agent = &self.agents[key];
        let total = (agent.generation > 0).then(|| self.allocator.agent(key).total());
        KnownAgent {
            info: Json(agent.declared.info.clone()),
            labels: agent.labels.clone(),
            standing: Standing::Registered,
            deactivated: agent.deactivated,
            drain: agent.drain,
            generation: agent.generation,
            volumes: agent.volumes.clone(),
            total: total.into_iter().flat_map(resources::to_messages).map(Json).collect(),
        }
    }

    pub(crate) fn persist_agent(&mut self, key: AgentKey) {
        self.persist(Fact::Agent(self.known_agent(key).into()));
    }

    pub(crate) fn work_on(&mut self, agent: AgentKey, framework: FrameworkKey) -> &mut Work {
        self.frameworks[framework].agents.insert(agent);
        self.agents[agent].work.entry(framework).or_default()
    }

    pub(crate) fn tidy_work(&mut self, agent: AgentKey, framework: FrameworkKey) {
        let work = &mut self.agents[agent].work;
        if work.get(&framework).is_some_and(|it| it.tasks.is_empty() && it.executors.is_empty()) {
            work.remove(&framework);
            self.frameworks[framework].agents.remove(&agent);
        }
    }

    /// The ids of a framework's tasks and executors on an agent.
    pub(crate) fn list_work(
        &self,
        agent: AgentKey,
        framework: FrameworkKey,
    ) -> (Vec<v1::TaskId>, Vec<v1::ExecutorId>) {
        let list = |work: &Work| {
            (work.tasks.iter().cloned().collect(), work.executors.keys().cloned().collect())
        };
        self.agents[agent].work.get(&framework).map(list).unwrap_or_default()
    }

    /// Ends all of a framework's tasks and executors on an agent.
    pub(crate) fn end_work(
        &mut self,
        agent: AgentKey,
        framework: FrameworkKey,
        verdict: MasterStatus,
        now: Time,
    ) {
        let (tasks, executors) = self.list_work(agent, framework);
        tasks.iter().for_each(|task| self.end_task(framework, agent, task, verdict, now));
        executors.iter().for_each(|id| self.remove_executor(framework, agent, id, None, now));
    }

    pub(crate) fn hold(
        &mut self,
        framework: FrameworkKey,
        agent: AgentKey,
        role: &str,
        resources: &Resources,
        holder: Holder,
        now: Time,
    ) {
        let first_used = self.beyond_other_users(agent, resources);
        self.counters.used += &first_used;
        self.allocator.hold(framework, role, agent, resources, holder, now);
    }

    pub(crate) fn release(
        &mut self,
        framework: FrameworkKey,
        agent: AgentKey,
        role: &str,
        resources: &Resources,
        (holder, failed): (Holder, bool),
        now: Time,
    ) {
        self.allocator.release(framework, role, agent, resources, holder, failed, now);
        let last_used = self.beyond_other_users(agent, resources);
        self.counters.used -= &last_used;
        self.note_preemption(agent, now);
        self.schedule.agent(agent);
    }

    /// The amounts, less the shared volumes that something on the books is using.
    fn beyond_other_users(&self, agent: AgentKey, resources: &Resources) -> Quantities {
        if !resources.has_shared() {
            return resources.quantities();
        }
        (resources.clone() - &self.allocator.agent(agent).used().shared()).quantities()
    }
}
