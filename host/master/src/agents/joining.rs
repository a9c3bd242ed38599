//! Agents that register, for the first time or again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proffer_allocator::{AgentKey, AgentSpec, Attribute, FrameworkKey, Resources};
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::v1::{self, TaskState};
use proffer_mesos::{legacy, link, validate_id};

use super::leaving::GONE;
use super::{Agent, AgentAddress};
use crate::conversion::VolumeGenerations;
use crate::durable::{KnownAgent, Standing};
use crate::executors::Executor;
use crate::frameworks::{FrameworkTerms, roles_of};
use crate::maintenance::DOWN;
use crate::master::Peer;
use crate::operator::events;
use crate::tasks::MasterStatus;
use crate::timers::Timer;
use crate::{Connection, Master, Observation, Task, Time, resources};

/// What this master has told frameworks about a registering agent's tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Past {
    /// Nothing: the agent is new, or the master is.
    Unknown,
    /// It was registered all along. Tasks that are not on the books were declared lost for good.
    Registered,
    /// That they are unreachable.
    Unreachable,
}

impl Master {
    pub(super) fn register(&mut self, connection: Connection, mut call: link::Register, now: Time) {
        let rejoins = call.agent_info.id.is_some();
        self.counters.count_message(if rejoins { "reregister_slave" } else { "register_slave" });
        let total = match self.admit(&call) {
            Ok(total) => total,
            Err(refused) => {
                tracing::warn!(agent = ?call.agent_info.hostname, why = ?refused.message, "agent refused");
                self.outbox.tell_agent(Some(connection), refused);
                return self.close(Some(connection));
            }
        };
        let mut info = std::mem::take(&mut call.agent_info);
        let id = info.id.get_or_insert_with(|| self.name_agent()).clone();
        self.counters.agent_reregistrations += u64::from(rejoins);
        let address = AgentAddress { id, info, ip: call.ip.clone(), version: call.version.clone() };
        // An agent that has an id may only have swapped ports with the one that ran there.
        if let Some(&old) = self.vacated.get(&address.endpoint()).filter(|_| !rejoins) {
            self.dismiss(old, "a new agent registered at its address", now);
        }
        let (key, past) = self.enter_agent(address, total, &call, now);
        self.count_agent(key);
        self.follow_schedule(key, now);
        self.attach_link(key, connection, now);
        let generation = call.generation();
        if rejoins {
            self.agents[key].reregistered = Some(now);
            self.take_report(key, call, past, now);
        }
        // Only now, so that a removed framework's tasks are told to stop before their volumes go.
        self.send_missed_checkpoints(key, generation);
    }

    /// Returns the agent's resources.
    fn admit(&self, call: &link::Register) -> Result<Resources, link::Refused> {
        let id = call.agent_info.id.as_ref();
        let standing = id.and_then(|id| self.absent.get(id)).map(|known| known.standing);
        if let Some(Standing::Gone { .. }) = standing {
            return Err(link::Refused { message: GONE.into(), start_afresh: true });
        }
        if self.is_down(&call.agent_info.hostname, &call.ip) {
            // It kills its tasks before it tries without an id.
            return Err(link::Refused { message: DOWN.into(), start_afresh: id.is_some() });
        }
        let check = || {
            id.map_or(Ok(()), |id| validate_id(&id.value)).map_err(|why| why.to_string())?;
            let declared = resources::from_messages(&call.agent_info.resources)?;
            let total = if call.total.is_empty() {
                declared
            } else {
                resources::from_messages(&call.total)?
            };
            resources::check_unique_volumes(total.volumes())?;
            self.check_agent_fits(call, &total)?;
            Ok(total)
        };
        check().map_err(|message| link::Refused { message, start_afresh: false })
    }

    fn name_agent(&mut self) -> v1::AgentId {
        loop {
            let id = format!("{}-S{}", self.id, self.counters.agent_registrations).into();
            self.counters.agent_registrations += 1;
            if self.agents.key(&id).is_none() && self.recall(&id).is_none() {
                return id;
            }
        }
    }

    /// What is remembered of an agent that is not registered.
    pub(crate) fn recall(&self, id: &v1::AgentId) -> Option<&Arc<KnownAgent>> {
        self.awaited.get(id).or_else(|| self.absent.get(id))
    }

    /// Finds the agent on the books, or puts it there.
    fn enter_agent(
        &mut self,
        address: AgentAddress,
        total: Resources,
        report: &link::Register,
        now: Time,
    ) -> (AgentKey, Past) {
        let (id, generation) = (&address.id, report.generation());
        if let Some(key) = self.agents.key(id) {
            self.reoccupy(key);
            self.reconfigure(key, address, total, report, now);
            return (key, Past::Registered);
        }
        let unreachable = self.absent.remove(id);
        let past = if unreachable.is_some() { Past::Unreachable } else { Past::Unknown };
        let known = unreachable.or_else(|| self.awaited.remove(id));
        let deactivated = known.as_ref().is_some_and(|known| known.deactivated);
        let drain = known.as_ref().and_then(|known| known.drain);
        let labels = known.as_ref().map(|known| known.labels.clone()).unwrap_or_default();
        // A crash may have come between storing a reservation and the agent's hearing of it.
        let newer = known
            .filter(|it| {
                it.generation > generation && it.info.0.resources == address.info.resources
            })
            .and_then(|known| {
                let stored: Vec<_> = known.total.iter().map(|it| it.0.clone()).collect();
                Some((
                    resources::from_messages(&stored).ok()?,
                    known.generation,
                    known.volumes.clone(),
                ))
            });
        let (total, generation, volumes) =
            newer.unwrap_or((total, generation, VolumeGenerations::default()));
        let declared = Arc::new(address);
        let agent = Agent {
            address: labels.apply(&declared),
            declared,
            labels,
            link: None,
            deactivated,
            drain,
            unavailability: None,
            registered: now,
            reregistered: None,
            generation,
            volumes,
            unanswered_pings: 0,
            work: BTreeMap::new(),
        };
        (self.add_agent(agent, total, now), past)
    }

    fn add_agent(&mut self, agent: Agent, total: Resources, now: Time) -> AgentKey {
        let address = agent.address.clone();
        tracing::info!(agent = ?address.id.value, hostname = ?address.info.hostname, "agent added");
        self.counters.total += &total.quantities();
        let key = self.allocator.add_agent(spec(&address, total.clone()));
        self.agents.insert(address.id.clone(), key, agent);
        self.persist_agent(key);
        self.announce(|master| events::agent_added(master.arriving_agent_message(key)));
        self.observe(|_| Observation::AgentAdded { agent: address, total, at: now });
        key
    }

    fn attach_link(&mut self, key: AgentKey, connection: Connection, now: Time) {
        let old = self.agents[key].link.replace(connection);
        self.close(old);
        self.peers.insert(connection, Peer::Agent(key));
        self.agents[key].unanswered_pings = 0;
        self.timers.cancel(Timer::Relink(key));
        self.plan_first_ping(key, now);
        let between_pings = self.config.agent_ping_timeout.map_or(f64::MAX, |it| it.as_secs_f64());
        let registered = link::Registered {
            agent_id: self.agents[key].address.id.clone(),
            ping_timeout_seconds: (between_pings
                * f64::from(self.config.max_agent_ping_timeouts.max(2)))
            .min(f64::from(u32::MAX)),
        };
        self.outbox.tell_agent(Some(connection), registered);
        self.refresh_activity(key, now);
    }

    /// Brings the books into line with what a rejoining agent runs.
    fn take_report(&mut self, agent: AgentKey, report: link::Register, past: Past, now: Time) {
        self.drop_unreported(agent, &report, now);
        for info in report.frameworks {
            self.recover_framework(agent, info, now);
        }
        for info in &report.executors {
            self.recover_executor(agent, info, past, now);
        }
        let id = self.agents[agent].address.id.clone();
        let missing =
            if past == Past::Unreachable { self.take_unreachable_tasks(&id) } else { Vec::new() };
        for task in report.tasks {
            self.recover_task(agent, task, past, now);
        }
        let verdict =
            MasterStatus::new(TaskState::TaskGone, Reason::AgentReregistered, NOT_REPORTED);
        for (framework, task) in missing {
            match self.frameworks[framework].tasks.get(&task.id).map(|it| it.state) {
                None => self.end_unreachable_task(framework, &task, verdict, now),
                Some(end) if end.is_terminal() && !task.was_called_lost() => {
                    self.counters.count_end(end)
                }
                Some(_) => {}
            }
        }
    }

    /// Ends what is on the books but not on the agent, such as a launch that a broken link lost.
    pub(super) fn drop_unreported(&mut self, agent: AgentKey, report: &link::Register, now: Time) {
        let tasks: BTreeSet<_> =
            report.tasks.iter().map(|it| (&it.framework_id, &it.task_id)).collect();
        let executors: BTreeSet<_> =
            report.executors.iter().map(|it| (it.framework_id.as_ref(), &it.executor_id)).collect();
        for framework in Vec::from_iter(self.agents[agent].work.keys().copied()) {
            let owner = self.frameworks[framework].id.clone();
            let (known_tasks, known_executors) = self.list_work(agent, framework);
            for id in known_tasks.iter().filter(|id| !tasks.contains(&(&owner, *id))) {
                let started = self.frameworks[framework].tasks[id].state != TaskState::TaskStaging;
                let state = if started { TaskState::TaskGone } else { TaskState::TaskDropped };
                let verdict = MasterStatus::new(state, Reason::Reconciliation, NOT_REPORTED);
                self.end_task(framework, agent, id, verdict, now);
            }
            for id in known_executors.iter().filter(|id| !executors.contains(&(Some(&owner), *id)))
            {
                self.remove_executor(framework, agent, id, Some(-1), now);
            }
        }
    }

    fn recover_framework(&mut self, agent: AgentKey, mut info: v1::FrameworkInfo, now: Time) {
        let link = self.agents[agent].link;
        let Some(id) = info.id.clone() else { return };
        // An agent of an older release keeps no owner.
        info.local_owner = self.local_owner_of(&id).cloned().or(info.local_owner);
        info.is_confined_to_users = None;
        if self.removed_frameworks.get(&id).is_some() {
            self.outbox.tell_agent(link, link::ShutdownFramework { framework_id: id });
        } else if let Some(key) = self.frameworks.key(&id) {
            if self.frameworks[key].subscribed.is_some() {
                let framework = (*self.frameworks[key].info).clone();
                self.outbox.tell_agent(link, link::UpdateFramework { framework });
            } else {
                self.await_framework(key, &info);
            }
        } else if let Ok(terms) = FrameworkTerms::new(info, &[], None) {
            let key = self.add_framework(terms, now);
            self.await_framework(key, &self.frameworks[key].info.clone());
            self.announce(|master| events::framework_changed(master.framework_message(key), true));
        }
    }

    fn recover_executor(
        &mut self,
        agent: AgentKey,
        info: &v1::ExecutorInfo,
        past: Past,
        now: Time,
    ) {
        let Some(framework_id) = info.framework_id.clone() else { return };
        let Some(framework) = self.frameworks.key(&framework_id) else { return };
        if self.executor(framework, agent, &info.executor_id).is_some() {
            return;
        }
        let held = self.read_holding(framework, &info.resources);
        let held = held.filter(|(_, resources)| self.make_room(agent, resources, now));
        if held.is_none() || past == Past::Registered {
            let shutdown = link::ShutdownExecutor {
                framework_id,
                executor_id: info.executor_id.clone(),
                max_grace_period: None,
            };
            self.outbox.tell_agent(self.agents[agent].link, shutdown);
        }
        if let Some((role, resources)) = held {
            let executor =
                Executor::new(info, self.agents[agent].address.id.clone(), role, resources);
            self.add_executor(framework, agent, executor, now);
        }
    }

    fn recover_task(&mut self, agent: AgentKey, mut message: v1::Task, past: Past, now: Time) {
        let Some(framework) = self.frameworks.key(&message.framework_id) else { return };
        message.agent_id = self.agents[agent].address.id.clone();
        let (id, has_ended) = (message.task_id.clone(), message.state().is_terminal());
        let on_books = self.frameworks[framework].tasks.get(&id);
        let must_die = match on_books {
            // The link may have lost the KILL.
            Some(task) if task.agent_id == message.agent_id => task.killing,
            // Its framework has given it up, and launched another under its id.
            Some(_) => true,
            None if has_ended && past == Past::Registered => false,
            None => {
                let held = self.read_holding(framework, &message.resources);
                let held = held.filter(|(_, it)| has_ended || self.make_room(agent, it, now));
                let fits = held.is_some();
                if let Some((role, resources)) = held {
                    self.add_task(framework, agent, Task::new(message, role, resources, now), now);
                }
                if fits && past == Past::Unreachable {
                    let mut status = self.frameworks[framework].tasks[&id].reconciled(now);
                    status.set_reason(Reason::AgentReregistered);
                    status.message = Some("Unreachable agent re-reregistered".into());
                    self.send_status(framework, status);
                }
                !fits || past == Past::Registered
            }
        };
        if must_die && !has_ended {
            self.repeat_kill(framework, agent, &id, now);
        }
    }

    /// The role and the resources of a task or an executor that an agent reports.
    fn read_holding(
        &self,
        framework: FrameworkKey,
        messages: &[v1::Resource],
    ) -> Option<(Arc<str>, Resources)> {
        let named = messages.iter().find_map(resources::allocation_role);
        let role =
            named.or_else(|| roles_of(&self.frameworks[framework].info).next()).unwrap_or("*");
        crate::role::validate(role).ok()?;
        Some((role.into(), resources::from_messages(messages).ok()?))
    }

    /// Whether the resources are free, if need be once the agent's offers are rescinded.
    fn make_room(&mut self, agent: AgentKey, wanted: &Resources, now: Time) -> bool {
        if !self.is_free(agent, wanted) {
            self.rescind(self.allocator.offers_on(agent).collect(), now);
        }
        self.is_free(agent, wanted)
    }

    fn is_free(&self, agent: AgentKey, wanted: &Resources) -> bool {
        self.allocator.agent(agent).free().contains(wanted)
    }

    /// Forgets, and returns, the tasks that were on an agent when it became unreachable.
    pub(super) fn take_unreachable_tasks(
        &mut self,
        agent: &v1::AgentId,
    ) -> Vec<(FrameworkKey, Arc<Task>)> {
        let mut taken = Vec::new();
        for (framework, id) in self.stranded.remove(agent).unwrap_or_default() {
            let Some(key) = self.frameworks.key(&framework) else { continue };
            let unreachable = &mut self.frameworks[key].unreachable;
            if unreachable.get(&id).is_some_and(|task| task.agent_id == *agent) {
                taken.extend(unreachable.remove(&id).map(|task| (key, task)));
            }
        }
        taken
    }
}

const NOT_REPORTED: &str = "Reconciliation: Task is unknown to the agent";

pub(crate) fn spec(address: &AgentAddress, total: Resources) -> AgentSpec {
    let attribute = |attribute: &v1::Attribute| {
        let value = match &legacy::attributes([attribute])[&attribute.name] {
            serde_json::Value::String(text) => text.clone(),
            number => number.as_f64().map(|it| it.to_string()).unwrap_or_default(),
        };
        Attribute { name: attribute.name.clone(), value, is_text: attribute.text.is_some() }
    };
    let domain = address.info.domain.as_ref().and_then(|domain| domain.fault_domain.as_ref());
    AgentSpec {
        id: address.id.value.clone(),
        name: address.info.hostname.clone(),
        attributes: address.info.attributes.iter().map(attribute).collect(),
        region: domain.map(|it| it.region.name.clone()),
        zone: domain.map(|it| it.zone.name.clone()),
        total,
    }
}
