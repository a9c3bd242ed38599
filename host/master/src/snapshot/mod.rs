//! The state at one moment. Taking it copies pointers; all rendering happens afterwards.

#![allow(missing_docs, reason = "its fields are named as Mesos's state names them")]

mod messages;
mod metrics;
mod roles;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use messages::{AGENT_CAPABILITIES, allocated, version_info};
use proffer_allocator::{AgentKey, FrameworkKey, Resources};
use proffer_mesos::operator::response::{get_agents, get_frameworks};
use proffer_mesos::scheduler::OfferConstraints;
use proffer_mesos::v1;
pub use roles::RoleView;
use rustc_hash::FxHashMap;

use crate::durable::{KnownAgent, Quota, Standing};
use crate::executors::Executor;
use crate::history::History;
use crate::{AgentAddress, Config, Counters, Drain, Machines, Master, Offer, Task, Time};

/// The master's state at one moment, for another thread to render.
pub struct Snapshot {
    pub config: Arc<Config>,
    pub started: Time,
    pub taken: Time,
    pub counters: Counters,
    pub agents: Vec<AgentView>,
    awaited: Vec<Arc<KnownAgent>>,
    pub unreachable_agents: usize,
    pub frameworks: Vec<FrameworkView>,
    pub completed_frameworks: Vec<Arc<FrameworkView>>,
    pub weights: Arc<BTreeMap<String, f64>>,
    pub quotas: Arc<BTreeMap<String, Quota>>,
    pub subscribers: usize,
    pub machines: Arc<Machines>,
    pub(crate) maintenance_answers:
        Vec<(v1::MachineId, proffer_mesos::operator::InverseOfferStatus)>,
}

pub struct AgentView {
    pub address: Arc<AgentAddress>,
    pub connected: bool,
    pub deactivated: bool,
    pub drain: Option<Drain>,
    /// Whether a drain has left nothing running on it.
    pub is_drained: bool,
    pub condition: proffer_allocator::Condition,
    pub registered: Time,
    pub reregistered: Option<Time>,
    pub total: Resources,
}

pub struct FrameworkView {
    pub info: Arc<v1::FrameworkInfo>,
    pub constraints: Arc<OfferConstraints>,
    pub connected: bool,
    pub subscribed: Option<(Time, Time)>,
    pub removed: Option<Time>,
    pub tasks: Vec<Arc<Task>>,
    pub unreachable: Vec<Arc<Task>>,
    pub completed: History<Arc<Task>>,
    pub executors: Vec<Arc<Executor>>,
    pub offers: Vec<OfferView>,
    pub wants_offers: bool,
    /// In seconds.
    pub last_offer: Option<f64>,
}

pub struct OfferView {
    pub offer: Offer,
    pub made: Time,
    pub expires: Option<Time>,
}

impl std::ops::Deref for OfferView {
    type Target = Offer;

    fn deref(&self) -> &Offer {
        &self.offer
    }
}

/// Resources that a task, an executor or an offer has.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub agent: &'a v1::AgentId,
    pub role: &'a str,
    pub resources: &'a Resources,
}

/// What is used and on offer somewhere.
#[derive(Default)]
pub struct Usage<'a> {
    pub used: Vec<Share<'a>>,
    pub offered: Vec<Share<'a>>,
}

impl Master {
    /// The state now.
    pub fn snapshot(&self, now: Time) -> Snapshot {
        let unreachable =
            |it: &&Arc<KnownAgent>| matches!(it.standing, Standing::Unreachable { .. });
        Snapshot {
            config: self.config.clone(),
            started: self.started,
            taken: now,
            counters: self.counters.clone(),
            agents: self.agents.iter().map(|(key, _)| self.view_agent(key)).collect(),
            awaited: self.awaited.values().cloned().collect(),
            unreachable_agents: self.absent.values().filter(unreachable).count(),
            frameworks: self
                .frameworks
                .iter()
                .map(|(key, _)| self.view_framework(key, None))
                .collect(),
            completed_frameworks: self.completed_frameworks.iter().cloned().collect(),
            weights: self.weights.clone(),
            quotas: self.quotas.clone(),
            subscribers: self.operators.len(),
            machines: self.maintenance.machines.clone(),
            maintenance_answers: self.maintenance_answers(),
        }
    }

    fn view_agent(&self, key: AgentKey) -> AgentView {
        let agent = &self.agents[key];
        AgentView {
            address: agent.address.clone(),
            connected: agent.link.is_some(),
            deactivated: agent.deactivated,
            drain: agent.drain,
            is_drained: agent.drain.is_some() && self.runs_nothing(key),
            condition: self.allocator.agent(key).condition(),
            registered: agent.registered,
            reregistered: agent.reregistered,
            total: self.allocator.agent(key).total().clone(),
        }
    }

    pub(crate) fn view_framework(&self, key: FrameworkKey, removed: Option<Time>) -> FrameworkView {
        let framework = &self.frameworks[key];
        let work = framework.agents.iter().filter_map(|agent| self.agents[*agent].work.get(&key));
        let offers = self.allocator.offers_of(key).filter_map(|key| {
            let open = self.allocator.offer(key)?;
            Some(OfferView {
                made: open.made,
                expires: open.expires,
                offer: self.describe_offer(key, open),
            })
        });
        let members = || self.allocator.members_of(key);
        FrameworkView {
            info: framework.info.clone(),
            constraints: framework.constraints.clone(),
            connected: framework.stream.is_some(),
            subscribed: framework.subscribed,
            removed,
            tasks: framework.tasks.values().cloned().collect(),
            unreachable: framework.unreachable.values().cloned().collect(),
            completed: framework.completed.clone(),
            executors: work.flat_map(|work| work.executors.values().cloned()).collect(),
            offers: offers.collect(),
            wants_offers: members().any(|member| member.wants_offers),
            last_offer: members().filter_map(|member| member.last_offer).reduce(f64::max),
        }
    }

    /// A framework as operators' events show it, without its offers and resources.
    pub(crate) fn framework_message(&self, key: FrameworkKey) -> get_frameworks::Framework {
        let framework = &self.frameworks[key];
        let mut message =
            messages::framework(&framework.info, framework.stream.is_some(), framework.subscribed);
        message.unregistered_time = Some(v1::TimeInfo::default());
        message
    }

    /// An agent that is being given its link.
    pub(crate) fn arriving_agent_message(&self, key: AgentKey) -> get_agents::Agent {
        AgentView { connected: true, ..self.view_agent(key) }.to_message(&Usage::default())
    }
}

impl Snapshot {
    /// The stored agents that have yet to return after a restart.
    pub fn awaited_agents(&self) -> impl Iterator<Item = &v1::AgentInfo> {
        self.awaited.iter().map(|known| &known.info.0)
    }

    /// In the order in which they joined.
    pub fn sorted_agents(&self) -> Vec<&AgentView> {
        let mut agents = Vec::from_iter(&self.agents);
        agents.sort_by_key(|agent| (agent.registered, &agent.address.id));
        agents
    }

    pub fn sorted_frameworks(&self) -> Vec<&FrameworkView> {
        let mut frameworks = Vec::from_iter(&self.frameworks);
        frameworks.sort_by_key(|framework| framework.id());
        frameworks
    }

    pub fn past_frameworks(&self) -> impl Iterator<Item = &FrameworkView> {
        self.completed_frameworks.iter().map(|framework| &**framework)
    }

    /// Each agent with what is used and on offer there.
    pub fn agents_with_usage(&self) -> Vec<(&AgentView, Usage<'_>)> {
        let mut usage = FxHashMap::<_, Usage>::default();
        for framework in &self.frameworks {
            framework.used().for_each(|it| usage.entry(it.agent).or_default().used.push(it));
            framework.offered().for_each(|it| usage.entry(it.agent).or_default().offered.push(it));
        }
        let agents = self.sorted_agents().into_iter();
        agents.map(|agent| (agent, usage.remove(&agent.address.id).unwrap_or_default())).collect()
    }
}

impl AgentView {
    pub fn is_active(&self) -> bool {
        self.connected && !self.deactivated
    }
}

impl FrameworkView {
    pub fn running(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().map(|task| &**task).filter(|task| task.holds_resources())
    }

    pub fn standing(&self) -> &'static str {
        match self {
            Self { removed: Some(_), .. } => "ended",
            Self { connected: false, .. } => "disconnected",
            Self { wants_offers: false, .. } => "suppressed",
            _ => "active",
        }
    }

    /// When it first subscribed, in seconds.
    pub fn since(&self) -> Option<f64> {
        self.subscribed.map(|(first, _)| first.as_secs_f64())
    }

    pub fn id(&self) -> &str {
        self.info.id.as_ref().map_or("", |id| &id.value)
    }

    pub fn used(&self) -> impl Iterator<Item = Share<'_>> {
        let tasks = self.tasks.iter().filter(|task| task.holds_resources());
        let tasks =
            tasks.map(|it| Share { agent: &it.agent_id, role: &it.role, resources: &it.resources });
        let executors = self.executors.iter();
        tasks.chain(executors.map(|it| Share {
            agent: &it.agent_id,
            role: &it.role,
            resources: &it.resources,
        }))
    }

    pub fn offered(&self) -> impl Iterator<Item = Share<'_>> {
        self.offers.iter().map(|it| Share {
            agent: &it.agent.id,
            role: &it.to.role,
            resources: &it.resources,
        })
    }

    /// Oldest first.
    pub fn sorted_tasks(&self) -> Vec<&Arc<Task>> {
        let mut tasks = Vec::from_iter(&self.tasks);
        tasks.sort_by_key(|task| (task.launched, &task.id));
        tasks
    }

    pub fn all_tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks.iter().chain(&self.unreachable).chain(self.completed.iter())
    }
}

/// Adds shares up, by a key. A shared volume is one copy, however many use it.
pub fn sum_by<'a, K: Ord>(
    shares: impl IntoIterator<Item = Share<'a>>,
    key: impl Fn(&Share<'a>) -> K,
) -> BTreeMap<K, Resources> {
    let mut lists = BTreeMap::<K, Vec<_>>::new();
    for share in shares {
        lists.entry(key(&share)).or_default().extend(share.resources.iter());
    }
    lists.into_iter().map(|(key, list)| (key, list.into_iter().collect())).collect()
}
