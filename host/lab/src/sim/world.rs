//! What all frameworks share: the master, the agents, the clock and the record of the run.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use proffer_allocator::Quantities;
use proffer_harness::{Agent, Harness};
use proffer_master::{Config, Limits, Rounds, master_info};
use proffer_mesos::{link, operator, v1};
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
    /// The task has waited for as long as it will.
    GivesUp(u32),
    /// By its index in [`Run::executors`].
    ExecutorFails(usize),
}

/// A time, and a number that orders what falls on it.
type Due = (Duration, u64);

pub(super) struct World<'a> {
    pub workload: &'a Workload,
    pub cluster: &'a Cluster,
    pub timing: Timing,
    pub seed: u64,
    /// A framework's connection is its index in the workload.
    pub harness: Harness,
    pub run: Run,
    /// Tasks that have started, or been given up.
    pub started: usize,
    /// Tasks that have started and will end.
    pub running: usize,
    pub last_progress: Duration,
    /// The agent of each volume that exists, by its role and id.
    pub volumes: BTreeMap<(String, String), u32>,
    pub shares_gpus: bool,
    agenda: BTreeMap<Due, (u32, Event)>,
    /// The tasks that run, each with its end, if it has one.
    ends: FxHashMap<u32, Option<Due>>,
    scheduled: u64,
    agents: FxHashMap<String, u32>,
    /// Absent while an agent is lost.
    links: Vec<Option<Agent>>,
    /// By shape and number of parts.
    waiting: BTreeMap<(u32, u32), usize>,
}

impl<'a> World<'a> {
    pub fn new(
        workload: &'a Workload,
        cluster: &'a Cluster,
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
        config.preemption_budget = timing.preemption_budget;
        config.allocator.interval = timing.allocation_interval;
        config.allocator.offer_timeout = timing.offer_timeout;
        let mut world = Self {
            workload,
            cluster,
            timing,
            seed,
            harness: Harness::resume(config, rollout, Vec::new(), workload.origin),
            run: Run {
                starts: vec![None; workload.tasks.len()],
                offers: vec![<_>::default(); workload.frameworks.len()],
                ..Run::default()
            },
            started: 0,
            running: 0,
            last_progress: Duration::ZERO,
            volumes: BTreeMap::new(),
            shares_gpus: workload.shares_gpus(),
            ends: FxHashMap::default(),
            agenda: BTreeMap::new(),
            scheduled: 0,
            agents: FxHashMap::default(),
            links: vec![None; cluster.agents.len()],
            waiting: BTreeMap::new(),
        };
        for index in 0..cluster.agents.len() as u32 {
            world.register(index)?;
        }
        for (name, role) in &workload.roles {
            world.configure(name, role)?;
        }
        Ok(world)
    }

    /// Has an agent join, unless it is there.
    pub fn register(&mut self, index: u32) -> Result<(), SimulationError> {
        if self.links[index as usize].is_some() {
            return Ok(());
        }
        let info = &self.cluster.agents[index as usize];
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
        self.agents.insert(agent.id.value.clone(), index);
        self.links[index as usize] = Some(agent);
        Ok(())
    }

    /// Takes an agent away with all that is on it, and gives the tasks that ran there.
    pub fn lose_agent(&mut self, index: u32) -> Vec<u32> {
        let Some(Agent { id: agent_id, .. }) = self.links[index as usize].take() else {
            return Vec::new();
        };
        let mark_agent_gone = Some(operator::call::MarkAgentGone { agent_id });
        let r#type = Some(operator::call::Type::MarkAgentGone.into());
        _ = self.harness.operate(operator::Call { r#type, mark_agent_gone, ..<_>::default() });
        self.volumes.retain(|_, agent| *agent != index);
        let is_there = |task: &u32| self.run.agents_of(*task as usize).contains(&index);
        let mut tasks = Vec::from_iter(self.ends.keys().copied().filter(is_there));
        tasks.sort_unstable();
        tasks
    }

    pub fn configure(&mut self, name: &str, role: &Role) -> Result<(), SimulationError> {
        let known = self.harness.master.allocator().role(name);
        let (weight, had_quota) =
            known.map_or((1.0, false), |it| (it.weight, it.quota != <_>::default()));
        let mut answer = Ok(200);
        if role.weight != weight {
            answer = self.harness.set_weights([(name.into(), role.weight)]);
        }
        if answer.is_ok() && (had_quota || role.guarantees.len() + role.limits.len() > 0) {
            let [guarantees, limits] = [&role.guarantees, &role.limits].map(|all| {
                all.iter()
                    .map(|(name, &value)| (name.clone(), v1::value::Scalar { value }))
                    .collect()
            });
            answer = self.harness.set_quota(name.into(), guarantees, limits);
        }
        answer.map(drop).map_err(|it| SimulationError::Refused {
            what: format!("role {name}"),
            why: it.message,
        })
    }

    /// The time since the workload began.
    pub fn now(&self) -> Duration {
        self.harness.now - self.workload.origin
    }

    /// When the master next has something to do.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.harness.next_deadline().map(|time| time.saturating_sub(self.workload.origin))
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
        if let Some(Agent { link, .. }) = self.links[agent as usize] {
            self.harness.end_task(link, framework_id, task.into(), state);
        }
    }

    pub fn send(&mut self, agent: u32, message: impl Into<link::ToMaster>) {
        if let Some(Agent { link, .. }) = self.links[agent as usize] {
            self.harness.send(link, message);
        }
    }

    pub fn agent_on(&self, link: proffer_master::Connection) -> Option<u32> {
        self.links
            .iter()
            .zip(0..)
            .find(|(agent, _)| agent.as_ref().is_some_and(|it| it.link == link))
            .map(|it| it.1)
    }

    pub fn is_running(&self, task: u32) -> bool {
        self.ends.contains_key(&task)
    }

    pub fn schedule(&mut self, after: Duration, framework: u32, event: Event) -> Due {
        self.scheduled += 1;
        let due = (self.now() + after, self.scheduled);
        self.agenda.insert(due, (framework, event));
        due
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.agenda.keys().next().map(|(time, _)| *time)
    }

    pub fn take_due(&mut self) -> Option<(u32, Event)> {
        let now = self.now();
        self.agenda.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove())
    }

    /// The time between timed rounds.
    pub fn tick(&self) -> Duration {
        Some(self.timing.allocation_interval)
            .filter(|it| !it.is_zero())
            .unwrap_or(Duration::from_secs(1))
    }

    pub fn task_waits(&mut self, index: u32) {
        let task = &self.workload.tasks[index as usize];
        *self.waiting.entry((task.shape, task.parts)).or_default() += 1;
        self.last_progress = self.now();
        if let Some(patience) = self.workload.patience {
            self.schedule(patience, task.framework, Event::GivesUp(index));
        }
    }

    pub fn task_stops_waiting(&mut self, index: u32) {
        let task = &self.workload.tasks[index as usize];
        (self.started, self.last_progress) = (self.started + 1, self.now());
        let waiting = self.waiting.entry((task.shape, task.parts)).or_default();
        *waiting -= 1;
        if *waiting == 0 {
            self.waiting.remove(&(task.shape, task.parts));
        }
    }

    /// `agents` has one for each of its parts.
    pub fn task_starts(&mut self, index: u32, agents: &[u32]) {
        let task = &self.workload.tasks[index as usize];
        self.run.starts[index as usize] = Some(Start { at: self.now(), agent: agents[0] });
        if agents.len() > 1 {
            self.run.gangs.insert(index, agents.into());
        }
        self.task_stops_waiting(index);
        let end = task.run.map(|run| self.schedule(run, task.framework, Event::TaskEnds(index)));
        self.running += end.iter().len();
        self.ends.insert(index, end);
    }

    pub fn task_ends(&mut self, index: u32) {
        if let Some(Some(end)) = self.ends.remove(&index) {
            self.agenda.remove(&end);
            self.running -= 1;
        }
        self.last_progress = self.now();
    }

    /// It will start again from nothing. What it `held` meanwhile did no work.
    pub fn task_is_lost(&mut self, index: u32, held: bool) {
        self.task_ends(index);
        let task = &self.workload.tasks[index as usize];
        let start = self.run.starts[index as usize].take();
        if let Some(start) = start.filter(|_| held) {
            let holding = self.executor_starts(task.framework, self.workload.demand(task));
            let until = Some(self.now());
            let holding = &mut self.run.executors[holding];
            (holding.from, holding.until) = (start.at, until);
        }
        self.run.lost.push((index, start.map_or(Duration::ZERO, |start| self.now() - start.at)));
        self.started -= 1;
    }

    /// Returns the executor's index in [`Run::executors`].
    pub fn executor_starts(&mut self, framework: u32, amount: &Quantities) -> usize {
        self.run.executors.push(Holding {
            framework,
            amount: amount.clone(),
            from: self.now(),
            until: None,
        });
        self.run.executors.len() - 1
    }

    /// Whether what is neither used nor on offer would hold some waiting task.
    pub fn has_room_for_waiting_work(&self) -> bool {
        let cluster = self.harness.master.allocator().cluster();
        let all = std::cell::LazyCell::new(|| cluster.free());
        self.waiting.keys().any(|&(shape, parts)| {
            let (task, mut lacking) = (&self.workload.shapes[shape as usize], i64::from(parts));
            all.times(task) >= lacking
                && cluster.agents().any(|(_, agent)| {
                    if agent.free().quantities().contains(task) {
                        lacking -= agent.offerable().quantities().times(task).min(lacking);
                    }
                    lacking == 0
                })
        })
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
