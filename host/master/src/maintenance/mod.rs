//! Agents that are to be down: on a schedule, as their frameworks are told, or drained by the master.

mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::{AgentKey, FrameworkKey};
use proffer_mesos::operator::inverse_offer_status::Status;
use proffer_mesos::operator::{ClusterStatus, InverseOfferStatus, cluster_status};
use proffer_mesos::scheduler::call;
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::{link, v1};
pub use schedule::Machines;
pub(crate) use schedule::{Plan, name};
use serde::{Deserialize, Serialize};

use crate::durable::{KnownAgent, Standing};
use crate::eviction::{Notice, unavailable_from};
use crate::tasks::time_info;
use crate::timers::Timer;
use crate::{Master, Time};

/// How often the agents concerned are looked at, and the soonest that a framework is asked again.
const INTERVAL: Duration = Duration::from_secs(1);

const LONGEST_REFUSAL: Duration = Duration::from_hours(365 * 24);

pub(crate) const DOWN: &str =
    "This machine is down for maintenance: end that with STOP_MAINTENANCE or POST /machine/up";

/// An operator's order to empty an agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    /// When it was given.
    pub since: Time,
    /// Tasks may run until then. Without one, they are killed at once.
    pub deadline: Option<Time>,
    /// The longest grace period that a task gets.
    pub max_grace: Option<Duration>,
    /// Whether the agent is removed for good once it is empty.
    pub mark_gone: bool,
}

#[derive(Default)]
pub(crate) struct Maintenance {
    pub machines: Arc<Machines>,
    /// The agents that are scheduled or have a drain.
    affected: BTreeSet<AgentKey>,
    asked: BTreeMap<(AgentKey, FrameworkKey), Asked>,
    /// Whom each open inverse offer is about.
    open: BTreeMap<v1::OfferId, (AgentKey, FrameworkKey)>,
}

/// What a framework has been asked about an agent, and has answered.
struct Asked {
    open: Option<v1::OfferId>,
    /// When to ask again, if none is open.
    again: Time,
    answer: (Status, Time),
}

impl Master {
    pub(crate) fn set_maintenance(&mut self, plan: Arc<Plan>, now: Time) {
        self.maintenance.machines = Machines::new(plan).into();
        for key in Vec::from_iter(self.agents.iter().map(|(key, _)| key)) {
            let address = &self.agents[key].address;
            if self.is_down(&address.info.hostname, &address.ip) {
                let refused = link::Refused { message: DOWN.into(), start_afresh: true };
                self.outbox.tell_agent(self.agents[key].link, refused);
                self.dismiss(key, "its machine is down for maintenance", now);
            } else {
                self.follow_schedule(key, now);
            }
        }
    }

    pub(crate) fn is_down(&self, hostname: &str, ip: &str) -> bool {
        self.maintenance.machines.find(hostname, ip).is_some_and(|(_, _, is_down)| is_down)
    }

    /// Gives an agent the window that the schedule has for it. Its offers showed the one before.
    pub(crate) fn follow_schedule(&mut self, key: AgentKey, now: Time) {
        let agent = &mut self.agents[key];
        let window = self
            .maintenance
            .machines
            .find(&agent.address.info.hostname, &agent.address.ip)
            .map(|it| it.1);
        if agent.unavailability.as_deref() != window.as_ref() {
            agent.unavailability = window.map(Arc::new);
            let seconds = |nanoseconds: i64| nanoseconds as f64 / 1e9;
            let times = window.map(|v1::Unavailability { start, duration }| {
                let start = seconds(start.nanoseconds);
                [start, start + duration.map_or(f64::INFINITY, |it| seconds(it.nanoseconds))]
            });
            self.allocator.edit_condition(key, |condition| condition.maintenance = times);
            self.rescind(self.allocator.offers_on(key).collect(), now);
            // A framework may have declined the agent because of its window, and this lifts its filters.
            let total = self.allocator.agent(key).total().clone();
            self.allocator.update_agent(key, crate::agents::spec(&self.agents[key].address, total));
            self.schedule.agent(key);
            self.stop_asking(|it| it.0 == key);
        }
        self.watch_maintenance(key, now);
    }

    pub(crate) fn set_drain(&mut self, key: AgentKey, drain: Option<Drain>, now: Time) {
        if std::mem::replace(&mut self.agents[key].drain, drain) != drain {
            self.stop_asking(|it| it.0 == key);
        }
        self.watch_maintenance(key, now);
    }

    fn watch_maintenance(&mut self, key: AgentKey, now: Time) {
        if self.agents[key].drain.is_some() || self.agents[key].unavailability.is_some() {
            self.maintenance.affected.insert(key);
            self.timers.hasten(Timer::Maintenance, now);
        } else {
            self.maintenance.affected.remove(&key);
        }
    }

    pub(crate) fn forget_maintenance(&mut self, key: AgentKey) {
        if self.maintenance.affected.remove(&key) {
            self.stop_asking(|it| it.0 == key);
        }
    }

    /// Rescinds the inverse offers about these agents and frameworks, and forgets their answers.
    pub(crate) fn stop_asking(&mut self, wanted: impl Fn(&(AgentKey, FrameworkKey)) -> bool) {
        for ((_, framework), asked) in
            Vec::from_iter(self.maintenance.asked.extract_if(.., |key, _| wanted(key)))
        {
            asked.open.iter().for_each(|id| _ = self.maintenance.open.remove(id));
            self.rescind_inverse_offer(framework, asked.open);
        }
    }

    pub(crate) fn advance_maintenance(&mut self, now: Time) {
        let has_left = |&(agent, framework): &(AgentKey, FrameworkKey), asked: &Asked| {
            asked.open.is_some() && !self.agents[agent].work.contains_key(&framework)
        };
        let left = BTreeSet::from_iter(
            self.maintenance.asked.iter().filter(|it| has_left(it.0, it.1)).map(|it| *it.0),
        );
        self.stop_asking(|it| left.contains(it));
        let mut next = now.saturating_add(INTERVAL);
        for key in self.maintenance.affected.clone() {
            self.ask_to_leave(key, now);
            next = self.advance_drain(key, now).map_or(next, |due| due.min(next));
        }
        if !self.maintenance.affected.is_empty() {
            self.timers.set(Timer::Maintenance, next);
        }
    }

    fn ask_to_leave(&mut self, key: AgentKey, now: Time) {
        let agent = &self.agents[key];
        let drained = agent.drain.and_then(|drain| drain.deadline).map(unavailable_from);
        let Some(window) = drained.or(agent.unavailability.as_deref().copied()) else { return };
        for framework in Vec::from_iter(agent.work.keys().copied()) {
            let asked = self.maintenance.asked.get(&(key, framework));
            if asked.is_some_and(|it| it.open.is_some() || it.again > now) {
                continue;
            }
            let answer = asked.map_or((Status::Unknown, now), |it| it.answer);
            if let Some(id) = self.send_inverse_offer((framework, key), window, Vec::new()) {
                self.maintenance.open.insert(id.clone(), (key, framework));
                self.maintenance
                    .asked
                    .insert((key, framework), Asked { open: Some(id), again: now, answer });
            }
        }
    }

    /// A task that has ended does not count, since a detached framework never acknowledges it.
    pub(crate) fn runs_nothing(&self, key: AgentKey) -> bool {
        self.agents[key].work.iter().all(|(framework, work)| {
            let tasks = &self.frameworks[*framework].tasks;
            work.executors.is_empty() && !work.tasks.iter().any(|id| tasks[id].holds_resources())
        })
    }

    /// Kills what is due, and says when more will be.
    fn advance_drain(&mut self, key: AgentKey, now: Time) -> Option<Time> {
        let Drain { deadline, max_grace, mark_gone, .. } = self.agents[key].drain?;
        // The updates of a gone agent are lost, so this waits for their acknowledgement too.
        if mark_gone && self.agents[key].work.is_empty() {
            let standing = Standing::Gone { since: now };
            self.mark_gone(
                KnownAgent { standing, total: Vec::new(), drain: None, ..self.known_agent(key) },
                now,
            );
            return None;
        }
        let message = format!("Agent {} is being drained", self.agents[key].address.info.hostname);
        let cause = link::Eviction { reason: Reason::AgentDraining.into(), message };
        let mut next = None;
        for framework in Vec::from_iter(self.agents[key].work.keys().copied()) {
            let (tasks, executors) = self.list_work(key, framework);
            let mut is_idle = true;
            for id in &tasks {
                let task = &self.frameworks[framework].tasks[id];
                is_idle &= !task.holds_resources();
                let due = self.evict_task(
                    (framework, key),
                    id,
                    Notice { deadline, max_grace },
                    &cause,
                    now,
                );
                next = next.into_iter().chain(due).min();
            }
            let left = deadline.map(|deadline| deadline.saturating_sub(now)).or(max_grace);
            for id in executors.into_iter().filter(|_| is_idle) {
                self.evict_executor((framework, key), id, left);
            }
        }
        next
    }

    /// An answer changes nothing but what operators see, and when the framework is asked again.
    pub(crate) fn answer_inverse_offers(
        &mut self,
        framework: FrameworkKey,
        call: call::AnswerInverseOffers,
        status: Status,
        now: Time,
    ) {
        let refusal =
            Duration::try_from_secs_f64(call.filters.unwrap_or_default().refuse_seconds());
        let again = now.saturating_add(
            refusal.unwrap_or(Duration::from_secs(5)).clamp(INTERVAL, LONGEST_REFUSAL),
        );
        for id in call.inverse_offer_ids {
            if let Some(&key) = self.maintenance.open.get(&id).filter(|it| it.1 == framework) {
                self.maintenance.open.remove(&id);
                self.maintenance
                    .asked
                    .insert(key, Asked { open: None, again, answer: (status, now) });
            }
        }
    }

    /// What frameworks have answered, by machine.
    pub(crate) fn maintenance_answers(&self) -> Vec<(v1::MachineId, InverseOfferStatus)> {
        let describe = |(&(agent, framework), asked): (&(AgentKey, FrameworkKey), &Asked)| {
            let address = &self.agents[agent].address;
            let (machine, ..) =
                self.maintenance.machines.find(&address.info.hostname, &address.ip)?;
            let (status, timestamp) = (asked.answer.0.into(), time_info(asked.answer.1));
            Some((
                machine.clone(),
                InverseOfferStatus {
                    status,
                    framework_id: self.frameworks[framework].id.clone(),
                    timestamp,
                },
            ))
        };
        self.maintenance.asked.iter().filter_map(describe).collect()
    }
}

impl crate::Snapshot {
    /// As GET_MAINTENANCE_STATUS gives it.
    pub fn maintenance_status(&self) -> ClusterStatus {
        let mut answers = rustc_hash::FxHashMap::<_, Vec<_>>::default();
        self.maintenance_answers
            .iter()
            .for_each(|(machine, it)| answers.entry(machine).or_default().push(it.clone()));
        let draining = self.machines.list(false).map(|id| cluster_status::DrainingMachine {
            statuses: answers.remove(id).unwrap_or_default(),
            id: id.clone(),
        });
        ClusterStatus {
            draining_machines: draining.collect(),
            down_machines: self.machines.list(true).cloned().collect(),
        }
    }
}
