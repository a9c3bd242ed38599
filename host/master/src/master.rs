use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use proffer_allocator::{AgentKey, Allocator, FrameworkKey};
use proffer_mesos::v1;
use rustc_hash::FxHashMap;

use crate::agents::{Agent, AgentEndpoint, Awaited};
use crate::durable::{KnownAgent, Owner, Quota};
use crate::frameworks::Framework;
use crate::history::Recent;
use crate::limits::TotalsInUse;
use crate::lookup::{self, Named};
use crate::maintenance::Maintenance;
use crate::operations::Operations;
use crate::operator::events;
use crate::output::{Heartbeat, Outbox};
use crate::pauses::Pauses;
use crate::preemption::Preemption;
use crate::rounds::Schedule;
use crate::snapshot::FrameworkView;
use crate::table::Table;
use crate::timers::{Timer, Timers};
use crate::{Config, Connection, Counters, Observation, Output, Record, RefusedCall, Task, Time};

/// A cluster's master. The [crate's page](crate) says in what order to call it.
///
/// Time must not run backwards from one call to the next.
pub struct Master {
    pub(crate) config: Arc<Config>,
    /// What every id begins with.
    pub(crate) id: Arc<str>,
    pub(crate) started: Time,
    pub(crate) allocator: Allocator,
    pub(crate) schedule: Schedule,
    pub(crate) timers: Timers,
    pub(crate) pauses: Pauses,
    pub(crate) outbox: Outbox,
    pub(crate) counters: Counters,
    pub(crate) totals_in_use: TotalsInUse,

    pub(crate) peers: FxHashMap<Connection, Peer>,
    pub(crate) operators: BTreeSet<Connection>,
    /// The connections that have much waiting to be sent.
    pub(crate) congested: BTreeSet<Connection>,

    pub(crate) frameworks: Table<v1::FrameworkId, FrameworkKey, Framework>,
    pub(crate) frameworks_named: u64,
    pub(crate) completed_frameworks: VecDeque<Arc<FrameworkView>>,
    pub(crate) removed_frameworks: Recent<v1::FrameworkId, ()>,
    /// The owners of stored frameworks that have yet to return after a restart.
    pub(crate) owners: Recent<v1::FrameworkId, Owner>,
    pub(crate) operations: Operations,

    pub(crate) agents: Table<v1::AgentId, AgentKey, Agent>,
    /// The agents without a link, by where they ran.
    pub(crate) vacated: FxHashMap<AgentEndpoint, AgentKey>,
    /// Stored agents that have yet to return after a restart.
    pub(crate) awaited: Awaited,
    /// Agents that are unreachable or gone.
    pub(crate) absent: Recent<v1::AgentId, Arc<KnownAgent>>,
    /// The tasks that each unreachable agent had.
    pub(crate) stranded: FxHashMap<v1::AgentId, Vec<(v1::FrameworkId, v1::TaskId)>>,
    pub(crate) maintenance: Maintenance,
    pub(crate) preemption: Preemption,

    pub(crate) weights: Arc<BTreeMap<String, f64>>,
    pub(crate) quotas: Arc<BTreeMap<String, Quota>>,
}

/// Who is at the other end of a connection.
#[derive(Clone, Copy)]
pub(crate) enum Peer {
    Scheduler(FrameworkKey),
    Agent(AgentKey),
    Operator,
}

impl Master {
    /// Starts a master from the records in its store, of which a new cluster has none.
    pub fn new(config: Config, stored: Vec<Record>, now: Time) -> Self {
        let schedule = Schedule::new(&config, now);
        let interval = schedule.interval();
        let mut master = Self {
            id: config.info.id.as_str().into(),
            started: now,
            allocator: Allocator::new(proffer_allocator::Config {
                interval,
                ..config.allocator.clone()
            }),
            schedule,
            timers: Timers::default(),
            pauses: Pauses::default(),
            outbox: Outbox::default(),
            counters: Counters::default(),
            totals_in_use: TotalsInUse::new(config.limits.principal),
            peers: FxHashMap::default(),
            operators: BTreeSet::new(),
            congested: BTreeSet::new(),
            frameworks: Table::new(),
            frameworks_named: 0,
            completed_frameworks: VecDeque::new(),
            removed_frameworks: Recent::new(config.limits.removed_frameworks),
            owners: Recent::new(config.limits.frameworks()),
            operations: Operations::default(),
            agents: Table::new(),
            vacated: FxHashMap::default(),
            awaited: Awaited::default(),
            absent: Recent::new(config.limits.absent_agents),
            stranded: FxHashMap::default(),
            maintenance: Maintenance::default(),
            preemption: Preemption::default(),
            weights: Arc::default(),
            quotas: Arc::default(),
            config: Arc::new(config),
        };
        master.restore(stored, now);
        master.observe_roles(now);
        master
    }

    /// A connection has ended. One that the master does not know, or has closed, is ignored.
    pub fn handle_disconnect(&mut self, connection: Connection, now: Time) {
        self.schedule.wake(now);
        match self.forget_peer(connection) {
            Some(Peer::Scheduler(framework)) => self.lose_stream(framework, now),
            Some(Peer::Agent(agent)) => self.lose_link(agent, now),
            Some(Peer::Operator) | None => {}
        }
    }

    /// When to call [`Self::handle_timeout`] and [`Self::poll_round`]. A time in the past means at once.
    pub fn next_deadline(&self) -> Option<Time> {
        let deadlines = [self.timers.next(), self.schedule.next(), self.allocator.next_expiry()];
        deadlines.into_iter().flatten().min()
    }

    /// Acts on the timers that are due.
    pub fn handle_timeout(&mut self, now: Time) {
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Heartbeat(connection) => self.beat(connection, now),
                Timer::Failover(framework) => self.remove_framework(framework, now),
                Timer::Ping(agent) => self.ping(agent, now),
                Timer::Relink(agent) => self.lose_uncheckpointed(agent, now),
                Timer::Operation(framework, number) => {
                    self.repeat_operation(framework, number, now)
                }
                Timer::Recovery => self.give_up_on_awaited(now),
                Timer::Maintenance => self.advance_maintenance(now),
                Timer::Preemption => self.advance_preemption(now),
            }
        }
        self.expire(now);
    }

    /// The next thing for the driver to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    /// What it was started with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Running totals.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// The books of resources, offers and filters.
    pub fn allocator(&self) -> &Allocator {
        &self.allocator
    }

    /// Whether any stored agent has yet to return after a restart.
    pub fn awaits_agents(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// The framework that an operator means, as [`lookup::find`] has it. It must not have ended.
    pub fn find_framework(
        &self,
        typed: &str,
    ) -> Result<(FrameworkKey, &v1::FrameworkInfo), RefusedCall> {
        let key = match self.frameworks.key(&typed.into()) {
            Some(key) => Some(key),
            None => {
                let current = self.frameworks.iter().map(|(key, it)| (Some(key), &it.info));
                let ended = self.completed_frameworks.iter().map(|it| (None, &it.info));
                let all = current.chain(ended).map(|(item, info)| {
                    let id = info.id.as_ref().map_or("", |id| &id.value);
                    Named { item, id, name: &info.name, is_current: item.is_some() }
                });
                lookup::find("framework", typed, all)?
            }
        };
        let ended = || RefusedCall::new(404, format!("the framework {typed:?} has ended"));
        key.map(|key| (key, &*self.frameworks[key].info)).ok_or_else(ended)
    }

    /// A task by its ids, with its framework, unless that has ended.
    pub fn task(&self, framework: &str, task: &str) -> Option<(Arc<Task>, Arc<v1::FrameworkInfo>)> {
        let (framework, id) =
            (&self.frameworks[self.frameworks.key(&framework.into())?], task.into());
        let current = framework.tasks.get(&id).or_else(|| framework.unreachable.get(&id));
        let task =
            current.or_else(|| framework.completed.iter().filter(|it| it.id == id).last())?;
        Some((task.clone(), framework.info.clone()))
    }

    /// The weights that operators have set.
    pub fn weights(&self) -> &BTreeMap<String, f64> {
        &self.weights
    }

    /// The quotas that they have.
    pub fn quotas(&self) -> &BTreeMap<String, Quota> {
        &self.quotas
    }

    /// What the framework under one of the allocator's keys subscribed with.
    pub fn framework_info(&self, key: FrameworkKey) -> Option<&v1::FrameworkInfo> {
        Some(&self.frameworks.get(key)?.info)
    }

    /// What the agent under one of the allocator's keys registered with.
    pub fn agent_info(&self, key: AgentKey) -> Option<&v1::AgentInfo> {
        Some(&self.agents.get(key)?.address.info)
    }

    /// Drops a framework's decline filters, and makes a round due.
    pub fn clear_filters(&mut self, key: FrameworkKey) -> usize {
        self.schedule.all_agents();
        self.allocator.clear_filters(key)
    }

    /// Sends a heartbeat on a stream, and plans the next.
    pub(crate) fn beat(&mut self, connection: Connection, now: Time) {
        let Some(interval) = self.config.heartbeat_interval.filter(|it| !it.is_zero()) else {
            return;
        };
        if self.operators.contains(&connection) {
            self.outbox
                .push(Output::Operator { to: connection, event: events::heartbeat().into() });
        } else {
            self.outbox.tell_scheduler(Some(connection), Heartbeat);
        }
        self.timers.set(Timer::Heartbeat(connection), now.saturating_add(interval));
    }

    pub(crate) fn close(&mut self, connection: Option<Connection>) {
        if let Some(connection) = connection {
            self.forget_peer(connection);
            self.outbox.push(Output::Close(connection));
        }
    }

    fn forget_peer(&mut self, connection: Connection) -> Option<Peer> {
        self.timers.cancel(Timer::Heartbeat(connection));
        self.operators.remove(&connection);
        self.peers.remove(&connection)
    }

    pub(crate) fn observe(&mut self, observation: impl FnOnce(&Self) -> Observation) {
        if self.config.observe {
            let observation = observation(self);
            self.outbox.push(Output::Observed(observation));
        }
    }
}
