//! What all frameworks share: the master, the agents, the clock and the record of the run.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use proffer_allocator::Quantities;
use proffer_harness::Harness;
use proffer_master::{Config, Connection, Limits, Rounds, master_info};
use proffer_mesos::{link, v1};
use proffer_rollout::Rollout;
use rustc_hash::FxHashMap;

use super::{Deadlock, Holding, Run, SimulationError, Start, Timing};
use crate::cluster::Cluster;
use crate::workload::{Role, Workload};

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
    /// A framework's connection is its index in the workload.
    pub harness: Harness,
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
    links: Vec<Connection>,
    waiting_by_shape: BTreeMap<u32, usize>,
}

impl<'a> World<'a> {
    pub fn new(
        workload: &'a Workload,
        cluster: &Cluster,
        rollout: Rollout,
        timing: Timing,
        seed: u64,
    ) -> Result<Self, SimulationError> {
        let mut config = Config {
            info: master_info("lab", "lab", SocketAddr::from((Ipv4Addr::LOCALHOST, 5050))),
            seed,
            rounds: Rounds::Simulated { patience: Duration::ZERO },
            limits: Limits {
                completed_frameworks: 0,
                completed_tasks_per_framework: 0,
                ..Limits::without_totals()
            },
            ..Harness::quiet_config()
        };
        config.allocator.interval = timing.allocation_interval;
        config.allocator.offer_timeout = timing.offer_timeout;
        let mut world = Self {
            workload,
            timing,
            seed,
            harness: Harness::resume(config, rollout, Vec::new(), Duration::ZERO),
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
            links: Vec::new(),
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
        let refused = |it: link::Refused| SimulationError::Refused {
            what: format!("agent {}", info.hostname),
            why: it.message,
        };
        let agent = self.harness.add_agent(register).map_err(refused)?;
        self.agents.insert(agent.id.value, index);
        self.links.push(agent.link);
        Ok(())
    }

    fn configure(&mut self, name: &str, role: &Role) -> Result<(), SimulationError> {
        let mut answer = self.harness.set_weights([(name.into(), role.weight.unwrap_or(1.0))]);
        if answer.is_ok() && !(role.guarantee.0.is_empty() && role.limit.0.is_empty()) {
            answer = self.harness.set_quota(
                name.into(),
                scalars(&role.guarantee.0),
                scalars(&role.limit.0),
            );
        }
        answer.map(drop).map_err(|it| SimulationError::Refused {
            what: format!("role {name}"),
            why: it.message,
        })
    }

    pub fn now(&self) -> Duration {
        self.harness.now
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
        self.harness.end_task(self.links[agent as usize], framework_id, task.into(), state);
    }

    pub fn schedule(&mut self, after: Duration, framework: u32, event: Event) {
        self.scheduled += 1;
        self.agenda.insert((self.harness.now + after, self.scheduled), (framework, event));
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.agenda.keys().next().map(|(time, _)| *time)
    }

    pub fn take_due(&mut self) -> Option<(u32, Event)> {
        self.agenda.first_entry().filter(|it| it.key().0 <= self.harness.now).map(|it| it.remove())
    }

    /// The time between timed rounds.
    pub fn tick(&self) -> Duration {
        Some(self.timing.allocation_interval)
            .filter(|it| !it.is_zero())
            .unwrap_or(Duration::from_secs(1))
    }

    pub fn task_waits(&mut self, shape: u32) {
        *self.waiting_by_shape.entry(shape).or_default() += 1;
        self.last_progress = self.harness.now;
    }

    pub fn task_starts(&mut self, index: u32, agent: u32) {
        let task = &self.workload.tasks[index as usize];
        self.run.starts[index as usize] = Some(Start { at: self.harness.now, agent });
        self.started += 1;
        self.last_progress = self.harness.now;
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
        self.last_progress = self.harness.now;
    }

    /// Returns the executor's index in [`Run::executors`].
    pub fn executor_starts(&mut self, framework: u32, amount: &Quantities) -> usize {
        self.run.executors.push(Holding {
            framework,
            amount: amount.clone(),
            from: self.harness.now,
            until: None,
        });
        self.run.executors.len() - 1
    }

    /// Whether what is neither used nor on offer would hold some waiting task.
    pub fn has_room_for_waiting_work(&self) -> bool {
        let waiting = || self.waiting_by_shape.keys().map(|&it| &self.workload.shapes[it as usize]);
        let mut free = self
            .harness
            .master
            .allocator()
            .cluster()
            .agents()
            .map(|(_, agent)| agent.free().quantities());
        !self.waiting_by_shape.is_empty() && free.any(|free| waiting().any(|it| free.contains(it)))
    }

    pub fn finish(self, deadlock: Option<Deadlock>) -> Run {
        let rollout = &self.harness.rollout;
        let totals = rollout.totals();
        let patience = if deadlock.is_some() { self.timing.give_up_after } else { Duration::ZERO };
        Run {
            end: self.last_progress + patience,
            deadlock,
            rounds: totals.rounds,
            fuel: totals.fuel,
            faults: totals.faults,
            fault: rollout.state().faults.first().map(|fault| fault.message.clone()),
            warnings: self.harness.warnings(),
            ..self.run
        }
    }
}

/// Amounts as the APIs' maps have them.
pub(super) fn scalars<Map: FromIterator<(String, v1::value::Scalar)>>(amounts: &Quantities) -> Map {
    let scalar = |name: &str| (name.to_owned(), v1::value::Scalar { value: amounts.amount(name) });
    amounts.iter().map(|(name, _)| scalar(name.as_str())).collect()
}
