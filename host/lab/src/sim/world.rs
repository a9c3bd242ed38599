//! What all frameworks share: the master, the agents, the clock and the record of the run.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use proffer_allocator::Quantities;
use proffer_master::rollout::{Policy, Rollout};
use proffer_master::{Config, Connection, Limits, Master, Output, Reply, Rounds, master_info};
use proffer_mesos::{link, operator, v1};
use rustc_hash::FxHashMap;

use super::{Deadlock, Holding, Run, SimulationError, Start, Timing};
use crate::cluster::Cluster;
use crate::workload::{Role, Workload};

/// A framework's connection is its index. Agents' connections follow from here.
const FIRST_AGENT: u64 = 1 << 32;

/// Something that a framework will act on.
pub(super) enum Event {
    /// It answers the offers that it has.
    Reply,
    /// It stops hoarding the offers that are old enough.
    Release,
    TaskEnds(u32),
    /// By its index in [`Run::executors`].
    ExecutorFails(usize),
}

pub(super) struct World<'a> {
    pub workload: &'a Workload,
    pub timing: Timing,
    pub seed: u64,
    pub master: Master,
    pub now: Duration,
    pub run: Run,
    pub started: usize,
    /// Tasks that have started and will end.
    pub running: usize,
    pub last_progress: Duration,
    /// The role and id of each volume that exists.
    pub volumes: BTreeSet<(String, String)>,
    agenda: BTreeMap<(Duration, u64), (u32, Event)>,
    scheduled: u64,
    agents: FxHashMap<String, u32>,
    waiting_by_shape: BTreeMap<u32, usize>,
}

impl<'a> World<'a> {
    pub fn new(
        workload: &'a Workload,
        cluster: &Cluster,
        policy: &Policy,
        timing: Timing,
        seed: u64,
    ) -> Result<Self, SimulationError> {
        let mut config = Config {
            info: master_info("lab", "lab", SocketAddr::from((Ipv4Addr::LOCALHOST, 5050))),
            seed,
            rounds: Rounds::Simulated { patience: Duration::ZERO },
            heartbeat_interval: None,
            agent_ping_timeout: None,
            limits: Limits {
                completed_frameworks: 0,
                completed_tasks_per_framework: 0,
                ..Limits::without_totals()
            },
            ..Config::default()
        };
        config.allocator.interval = timing.allocation_interval;
        config.allocator.offer_timeout = timing.offer_timeout;
        // With no fallback, whatever is offered is this policy's doing.
        let rollout = Rollout::new(policy.clone(), None);
        let mut world = Self {
            workload,
            timing,
            seed,
            master: Master::new(config, rollout, Vec::new(), Duration::ZERO),
            now: Duration::ZERO,
            run: Run {
                starts: vec![None; workload.tasks.len()],
                offers: vec![<_>::default(); workload.frameworks.len()],
                ..Run::default()
            },
            started: 0,
            running: 0,
            last_progress: Duration::ZERO,
            volumes: BTreeSet::new(),
            agenda: BTreeMap::new(),
            scheduled: 0,
            agents: FxHashMap::default(),
            waiting_by_shape: BTreeMap::new(),
        };
        for (index, agent) in (0..).zip(&cluster.agents) {
            world.register(index, agent)?;
        }
        for (name, role) in &workload.roles {
            world.configure(name, role)?;
        }
        Ok(world)
    }

    fn register(&mut self, index: u32, info: &v1::AgentInfo) -> Result<(), SimulationError> {
        let register = link::Register {
            ip: Ipv4Addr::LOCALHOST.to_string(),
            agent_info: info.clone(),
            ..<_>::default()
        };
        self.send_as_agent(index, link::to_master::Message::Register(register));
        while let Some(output) = self.master.poll_output() {
            let Output::Agent { message, .. } = output else { continue };
            match message.message {
                Some(link::to_agent::Message::Registered(it)) => {
                    self.agents.insert(it.agent_id.value, index);
                }
                Some(link::to_agent::Message::Refused(it)) => {
                    return Err(SimulationError::Refused {
                        what: format!("agent {}", info.hostname),
                        why: it.message,
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn configure(&mut self, name: &str, role: &Role) -> Result<(), SimulationError> {
        let weight = v1::WeightInfo { weight: role.weight.unwrap_or(1.0), role: Some(name.into()) };
        let weights = operator::call::UpdateWeights { weight_infos: vec![weight] };
        let mut calls = vec![operator::Call {
            r#type: Some(operator::call::Type::UpdateWeights.into()),
            update_weights: Some(weights),
            ..<_>::default()
        }];
        if !role.guarantee.0.is_empty() || !role.limit.0.is_empty() {
            let (guarantees, limits) = (scalars(&role.guarantee.0), scalars(&role.limit.0));
            let quota_configs =
                vec![operator::QuotaConfig { role: name.into(), guarantees, limits }];
            calls.push(operator::Call {
                r#type: Some(operator::call::Type::UpdateQuota.into()),
                update_quota: Some(operator::call::UpdateQuota {
                    quota_configs,
                    force: Some(true),
                }),
                ..<_>::default()
            });
        }
        for call in calls {
            let applied = self.master.prepare(call, None, self.now).and_then(|reply| match reply {
                Reply::Change(change) => self.master.apply(change, self.now).map(drop),
                _ => Ok(()),
            });
            applied.map_err(|it| SimulationError::Refused {
                what: format!("role {name}"),
                why: it.message,
            })?;
        }
        Ok(())
    }

    fn send_as_agent(&mut self, agent: u32, message: link::to_master::Message) {
        let message = link::ToMaster { message: Some(message) };
        self.master.handle_agent_message(
            Connection(FIRST_AGENT + u64::from(agent)),
            message,
            self.now,
        );
    }

    pub fn agent_index(&self, id: &v1::AgentId) -> u32 {
        self.agents[&id.value]
    }

    /// Has an agent say that a task has ended.
    pub fn report(
        &mut self,
        agent: u32,
        framework_id: v1::FrameworkId,
        task: String,
        state: v1::TaskState,
    ) {
        let status = v1::TaskStatus {
            task_id: task.into(),
            state: state.into(),
            source: Some(v1::task_status::Source::Executor.into()),
            ..<_>::default()
        };
        let update = link::Update { framework_id, status, latest_state: state.into() };
        self.send_as_agent(agent, link::to_master::Message::Update(update));
    }

    pub fn schedule(&mut self, after: Duration, framework: u32, event: Event) {
        self.scheduled += 1;
        self.agenda.insert((self.now + after, self.scheduled), (framework, event));
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.agenda.keys().next().map(|(time, _)| *time)
    }

    pub fn take_due(&mut self) -> Option<(u32, Event)> {
        self.agenda.first_entry().filter(|it| it.key().0 <= self.now).map(|it| it.remove())
    }

    /// The time between timed rounds.
    pub fn tick(&self) -> Duration {
        Some(self.timing.allocation_interval)
            .filter(|it| !it.is_zero())
            .unwrap_or(Duration::from_secs(1))
    }

    pub fn task_waits(&mut self, shape: u32) {
        *self.waiting_by_shape.entry(shape).or_default() += 1;
        self.last_progress = self.now;
    }

    pub fn task_starts(&mut self, index: u32, agent: u32) {
        let task = &self.workload.tasks[index as usize];
        self.run.starts[index as usize] = Some(Start { at: self.now, agent });
        self.started += 1;
        self.last_progress = self.now;
        let waiting = self.waiting_by_shape.entry(task.shape).or_default();
        *waiting -= 1;
        if *waiting == 0 {
            self.waiting_by_shape.remove(&task.shape);
        }
        if let Some(run) = task.run {
            self.running += 1;
            self.schedule(run, task.framework, Event::TaskEnds(index));
        }
    }

    pub fn task_ends(&mut self) {
        self.running -= 1;
        self.last_progress = self.now;
    }

    /// Returns the executor's index in [`Run::executors`].
    pub fn executor_starts(&mut self, framework: u32, amount: &Quantities) -> usize {
        self.run.executors.push(Holding {
            framework,
            amount: amount.clone(),
            from: self.now,
            until: None,
        });
        self.run.executors.len() - 1
    }

    /// Whether what is neither used nor on offer would hold some waiting task.
    pub fn has_room_for_waiting_work(&self) -> bool {
        let waiting = || self.waiting_by_shape.keys().map(|&it| &self.workload.shapes[it as usize]);
        let mut free =
            self.master.allocator().cluster().agents().map(|(_, agent)| agent.free().quantities());
        !self.waiting_by_shape.is_empty() && free.any(|free| waiting().any(|it| free.contains(it)))
    }

    pub fn finish(self, deadlock: Option<Deadlock>) -> Run {
        let rollout = self.master.rollout();
        let totals = rollout.totals();
        let patience = if deadlock.is_some() { self.timing.give_up_after } else { Duration::ZERO };
        Run {
            end: self.last_progress + patience,
            deadlock,
            rounds: totals.rounds,
            fuel: totals.fuel,
            faults: totals.faults,
            fault: rollout.state().faults.first().map(|fault| fault.message.clone()),
            ..self.run
        }
    }
}

/// Amounts as the APIs' maps have them.
pub(super) fn scalars<Map: FromIterator<(String, v1::value::Scalar)>>(amounts: &Quantities) -> Map {
    let scalar = |name: &str| (name.to_owned(), v1::value::Scalar { value: amounts.amount(name) });
    amounts.iter().map(|(name, _)| scalar(name.as_str())).collect()
}
