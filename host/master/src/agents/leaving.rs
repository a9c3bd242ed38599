//! Agents that lose their link, fall silent, or leave for good.

use std::sync::Arc;

use proffer_allocator::AgentKey;
use proffer_mesos::link;
use proffer_mesos::scheduler::event;
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::v1::{self, TaskState};

use crate::durable::{self, Fact, KnownAgent, Standing};
use crate::operator::events;
use crate::tasks::MasterStatus;
use crate::timers::Timer;
use crate::{Master, Observation, Time};

pub(super) const GONE: &str = "An operator has marked this agent as gone";

impl Master {
    /// A link that closes means that the agent's process has ended, except just after a pause.
    pub(crate) fn lose_link(&mut self, key: AgentKey, now: Time) {
        let agent = &mut self.agents[key];
        agent.link = None;
        tracing::info!(agent = ?agent.address.id.value, "agent disconnected");
        self.vacated.insert(agent.address.endpoint(), key);
        self.allocator.edit_condition(key, |condition| condition.measured = None);
        self.refresh_activity(key, now);
        match self.pauses.grace(now) {
            Some(end) => self.timers.set(Timer::Relink(key), end),
            None => self.lose_uncheckpointed(key, now),
        }
    }

    /// Only the tasks of checkpointing frameworks can outlive an agent's process.
    pub(crate) fn lose_uncheckpointed(&mut self, key: AgentKey, now: Time) {
        let agent = &self.agents[key];
        let message = format!("Agent {} disconnected", agent.address.info.hostname);
        let verdict = MasterStatus::new(TaskState::TaskLost, Reason::AgentDisconnected, &message);
        let mut frameworks = Vec::from_iter(agent.work.keys().copied());
        frameworks.retain(|framework| !self.frameworks[*framework].info.checkpoint());
        frameworks.into_iter().for_each(|framework| self.end_work(key, framework, verdict, now));
    }

    pub(crate) fn ping(&mut self, key: AgentKey, now: Time) {
        let agent = &mut self.agents[key];
        if agent.has_had_last_ping(&self.config) {
            return self.mark_unreachable(key, now);
        }
        agent.unanswered_pings += 1;
        self.outbox.tell_agent(agent.link, link::Ping {});
        self.plan_ping(key, 1.0, now);
    }

    /// Agents that join together, as all do after a failover, are not pinged together ever after.
    pub(super) fn plan_first_ping(&mut self, key: AgentKey, now: Time) {
        const PHASES: usize = 64;
        self.plan_ping(key, 1.0 - (key.index() % PHASES) as f64 / PHASES as f64, now);
    }

    fn plan_ping(&mut self, key: AgentKey, part_of_interval: f64, now: Time) {
        if let Some(interval) = self.config.agent_ping_timeout.filter(|it| !it.is_zero()) {
            let wait = Time::try_from_secs_f64(interval.as_secs_f64() * part_of_interval);
            self.timers.set(Timer::Ping(key), now.saturating_add(wait.unwrap_or(Time::MAX)));
        }
    }

    fn mark_unreachable(&mut self, key: AgentKey, now: Time) {
        let known =
            KnownAgent { standing: Standing::Unreachable { since: now }, ..self.known_agent(key) };
        let message =
            format!("Agent {} is unreachable: health check timed out", known.info.0.hostname);
        self.remove_agent(key, MasterStatus::unreachable(Reason::AgentRemoved, &message, now), now);
        self.record_absent(known);
    }

    /// The agent has left by itself, so nothing need be remembered of it.
    pub(crate) fn dismiss(&mut self, key: AgentKey, why: &str, now: Time) {
        let address = self.agents[key].address.clone();
        let message = format!("Agent {} removed: {why}", address.info.hostname);
        self.remove_agent(
            key,
            MasterStatus::new(TaskState::TaskGone, Reason::AgentRemoved, &message),
            now,
        );
        self.forget(durable::agent_key(&address.id));
    }

    /// An operator has said that the agent will never run anything again.
    pub(crate) fn mark_gone(&mut self, known: KnownAgent, now: Time) {
        let id = known.id();
        let message = format!("Agent {} has been marked gone", known.info.0.hostname);
        let verdict = MasterStatus::new(
            TaskState::TaskGoneByOperator,
            Reason::AgentRemovedByOperator,
            &message,
        );
        if let Some(key) = self.agents.key(&id) {
            let refused = link::Refused { message: GONE.into(), start_afresh: true };
            self.outbox.tell_agent(self.agents[key].link, refused);
            self.remove_agent(key, verdict, now);
        } else {
            for (framework, task) in self.take_unreachable_tasks(&id) {
                self.end_unreachable_task(framework, &task, verdict, now);
            }
            self.report_lost_agent(&id);
        }
        self.record_absent(known);
    }

    pub(crate) fn give_up_on_awaited(&mut self, now: Time) {
        for (id, known) in std::mem::take(&mut self.awaited) {
            tracing::warn!(agent = ?id.value, "agent did not return after the master's restart");
            let standing = Standing::Unreachable { since: now };
            self.record_absent(KnownAgent { standing, ..Arc::unwrap_or_clone(known) });
            self.report_lost_agent(&id);
        }
    }

    fn remove_agent(&mut self, key: AgentKey, verdict: MasterStatus, now: Time) {
        let link = self.agents[key].link.take();
        self.close(link);
        self.refresh_activity(key, now);
        for framework in Vec::from_iter(self.agents[key].work.keys().copied()) {
            self.end_work(key, framework, verdict, now);
        }
        let address = self.agents[key].address.clone();
        tracing::info!(agent = ?address.id.value, "agent removed");
        self.reoccupy(key);
        self.forget_maintenance(key);
        self.end_preemption(key);
        self.timers.cancel(Timer::Ping(key));
        self.timers.cancel(Timer::Relink(key));
        self.counters.total -= &self.allocator.agent(key).total().quantities();
        self.counters.agent_removals += 1;
        self.allocator.remove_agent(key);
        self.totals_in_use.set_agent(key, None);
        self.agents.remove(&address.id);
        self.report_lost_agent(&address.id);
        self.announce(|_| events::agent_removed(&address.id));
        self.observe(|_| Observation::AgentRemoved { agent: address, at: now });
    }

    /// The agent is no longer one that a newcomer at its address would replace.
    pub(super) fn reoccupy(&mut self, key: AgentKey) {
        let seat = self.agents[key].address.endpoint();
        if self.vacated.get(&seat) == Some(&key) {
            self.vacated.remove(&seat);
        }
    }

    fn report_lost_agent(&mut self, id: &v1::AgentId) {
        for (_, framework) in self.frameworks.iter() {
            let failure = event::Failure { agent_id: Some(id.clone()), ..Default::default() };
            self.outbox.tell_scheduler(framework.connection(), failure);
        }
    }

    pub(crate) fn record_absent(&mut self, known: KnownAgent) {
        let known = Arc::new(known);
        self.persist(Fact::Agent(known.clone()));
        self.keep_absent(known);
    }

    /// Remembers an agent that is not registered with this master.
    pub(crate) fn keep_absent(&mut self, known: Arc<KnownAgent>) {
        let id = known.id();
        if known.standing == Standing::Registered {
            self.awaited.insert(id, known);
            return;
        }
        self.awaited.remove(&id);
        if let Some(oldest) = self.absent.insert(id, known) {
            self.take_unreachable_tasks(&oldest);
            self.forget(durable::agent_key(&oldest));
        }
    }
}
