//! What draining and preemption share: asking a framework to leave, and killing by a deadline.

use std::time::Duration;

use proffer_allocator::{AgentKey, FrameworkKey};
use proffer_mesos::scheduler::event;
use proffer_mesos::{link, v1};

use crate::tasks::time_info;
use crate::{Master, Time};

/// What an agent gives a task that names no grace period.
const DEFAULT_GRACE: Duration = Duration::from_secs(3);

/// A kill that the master has ordered. It is repeated if the agent's link may have lost it.
#[derive(Clone, Debug)]
pub(crate) struct Eviction {
    pub cause: link::Eviction,
    /// When SIGKILL is due.
    pub ends: Time,
}

/// When work must have left an agent.
#[derive(Clone, Copy)]
pub(crate) struct Notice {
    /// It runs on for as long as its own grace period still fits before this. Without one, it is
    /// killed now.
    pub deadline: Option<Time>,
    pub max_grace: Option<Duration>,
}

pub(crate) fn unavailable_from(start: Time) -> v1::Unavailability {
    v1::Unavailability { start: time_info(start), duration: None }
}

impl Master {
    /// Kills a task if it is time to, or else says when it will be.
    pub(crate) fn evict_task(
        &mut self,
        (framework, agent): (FrameworkKey, AgentKey),
        id: &v1::TaskId,
        Notice { deadline, max_grace }: Notice,
        cause: &link::Eviction,
        now: Time,
    ) -> Option<Time> {
        let task =
            self.frameworks[framework].tasks.get_mut(id).filter(|it| it.holds_resources())?;
        let own = task.details().kill_policy.and_then(|it| it.grace_period);
        let grace =
            own.map_or(DEFAULT_GRACE, Duration::from).min(max_grace.unwrap_or(Duration::MAX));
        let ends = deadline.unwrap_or(now.saturating_add(grace));
        // A later order can only bring the end nearer.
        if task.eviction.as_ref().is_some_and(|it| it.ends <= ends.max(now)) {
            return None;
        } else if ends.saturating_sub(grace) > now {
            return Some(ends - grace);
        }
        let task = std::sync::Arc::make_mut(task);
        (task.killing, task.eviction) =
            (true, Some(Eviction { cause: cause.clone(), ends }.into()));
        self.repeat_kill(framework, agent, id, now);
        None
    }

    pub(crate) fn repeat_kill(
        &mut self,
        key: FrameworkKey,
        agent: AgentKey,
        id: &v1::TaskId,
        now: Time,
    ) {
        let framework = &self.frameworks[key];
        let own = framework.tasks.get(id).filter(|it| it.agent_id == self.agents[agent].address.id);
        let eviction = own.and_then(|task| task.eviction.as_deref());
        let kill = link::Kill {
            framework_id: framework.id.clone(),
            task_id: id.clone(),
            kill_policy: eviction.map(|it| v1::KillPolicy {
                grace_period: Some(it.ends.saturating_sub(now).into()),
            }),
            eviction: eviction.map(|it| it.cause.clone()),
        };
        self.outbox.tell_agent(self.agents[agent].link, kill);
    }

    pub(crate) fn evict_executor(
        &mut self,
        (framework, agent): (FrameworkKey, AgentKey),
        executor_id: v1::ExecutorId,
        max_grace: Option<Duration>,
    ) {
        let (framework_id, max_grace_period) =
            (self.frameworks[framework].id.clone(), max_grace.map(Into::into));
        self.outbox.tell_agent(
            self.agents[agent].link,
            link::ShutdownExecutor { framework_id, executor_id, max_grace_period },
        );
    }

    /// Gives its id, unless the framework has no stream to hear it on.
    pub(crate) fn send_inverse_offer(
        &mut self,
        (framework, agent): (FrameworkKey, AgentKey),
        unavailability: v1::Unavailability,
        resources: Vec<v1::Resource>,
    ) -> Option<v1::OfferId> {
        let (to, address) = (self.frameworks[framework].connection()?, &self.agents[agent].address);
        self.counters.inverse_offers_made += 1;
        let id = v1::OfferId::from(format!("{}-I{}", self.id, self.counters.inverse_offers_made));
        let inverse_offers = vec![v1::InverseOffer {
            id: id.clone(),
            url: Some(address.url()),
            framework_id: self.frameworks[framework].id.clone(),
            agent_id: Some(address.id.clone()),
            unavailability,
            resources,
        }];
        self.outbox.tell_scheduler(Some(to), event::InverseOffers { inverse_offers });
        Some(id)
    }

    pub(crate) fn rescind_inverse_offer(
        &mut self,
        framework: FrameworkKey,
        id: Option<v1::OfferId>,
    ) {
        if let (Some(framework), Some(inverse_offer_id)) = (self.frameworks.get(framework), id) {
            self.outbox.tell_scheduler(
                framework.connection(),
                event::RescindInverseOffer { inverse_offer_id },
            );
        }
    }
}
