//! The answers of the operator API.

use std::sync::Arc;

use proffer_allocator::Resources;
use proffer_mesos::operator::response::{self, Type, get_agents, get_executors, get_frameworks};
use proffer_mesos::operator::{self, Response, event};
use proffer_mesos::v1::agent_info::{Capability, capability};
use proffer_mesos::v1::value::Scalar;
use proffer_mesos::{MESOS_VERSION, v1};

use super::{AgentView, FrameworkView, Share, Snapshot, Usage, sum_by};
use crate::operator::events;
use crate::resources::{self, Format, amount};
use crate::tasks::time_info;
use crate::{Query, Task, Time};

pub const AGENT_CAPABILITIES: [capability::Type; 3] = [
    capability::Type::MultiRole,
    capability::Type::HierarchicalRole,
    capability::Type::ReservationRefinement,
];

impl Snapshot {
    /// The response to one of the operator API's `GET_` calls.
    pub fn answer(&self, Query(kind): Query) -> Response {
        let mut it = Response { r#type: Some(kind.into()), ..Default::default() };
        match kind {
            Type::Unknown => {}
            Type::GetHealth => it.get_health = Some(response::GetHealth { healthy: true }),
            Type::GetState => it.get_state = Some(self.get_state()),
            Type::GetAgents => it.get_agents = Some(self.get_agents()),
            Type::GetFrameworks => it.get_frameworks = Some(self.get_frameworks()),
            Type::GetExecutors => it.get_executors = Some(self.get_executors()),
            Type::GetTasks => it.get_tasks = Some(self.get_tasks()),
            Type::GetRoles => it.get_roles = Some(self.get_roles()),
            Type::GetQuota => {
                it.get_quota = Some(response::GetQuota { status: self.quota_status() })
            }
            Type::GetMaintenanceStatus => {
                it.get_maintenance_status =
                    Some(response::GetMaintenanceStatus { status: self.maintenance_status() });
            }
            Type::GetMaintenanceSchedule => {
                it.get_maintenance_schedule =
                    Some(response::GetMaintenanceSchedule { schedule: self.machines.schedule() });
            }
            Type::GetVersion => {
                it.get_version = Some(response::GetVersion { version_info: version_info() });
            }
            Type::GetWeights => {
                it.get_weights = Some(response::GetWeights { weight_infos: self.weight_infos() });
            }
            Type::GetFlags => {
                let flags = self.config.flags.clone().into_iter();
                let flags = flags.map(|(name, value)| v1::Flag { name, value: Some(value) });
                it.get_flags = Some(response::GetFlags { flags: flags.collect() });
            }
            Type::GetMetrics => {
                let metrics = self.metrics().into_iter();
                let metrics = metrics.map(|(name, value)| v1::Metric { name, value: Some(value) });
                it.get_metrics = Some(response::GetMetrics { metrics: metrics.collect() });
            }
            Type::GetMaster => {
                it.get_master = Some(response::GetMaster {
                    master_info: Some(self.config.info.clone()),
                    start_time: Some(self.started.as_secs_f64()),
                    elected_time: Some(self.started.as_secs_f64()),
                });
            }
        }
        it
    }

    /// The first event of an operator's stream.
    pub fn subscribed(&self) -> operator::Event {
        let subscribed = event::Subscribed {
            get_state: Some(self.get_state()),
            heartbeat_interval_seconds: self.config.heartbeat_interval.map(|it| it.as_secs_f64()),
        };
        operator::Event { subscribed: Some(subscribed), ..events::of_type(event::Type::Subscribed) }
    }

    fn get_state(&self) -> response::GetState {
        response::GetState {
            get_tasks: Some(self.get_tasks()),
            get_executors: Some(self.get_executors()),
            get_frameworks: Some(self.get_frameworks()),
            get_agents: Some(self.get_agents()),
        }
    }

    fn get_agents(&self) -> response::GetAgents {
        response::GetAgents {
            agents: self
                .agents_with_usage()
                .iter()
                .map(|(agent, usage)| agent.to_message(usage))
                .collect(),
            recovered_agents: self.awaited.iter().map(|known| known.info.0.clone()).collect(),
        }
    }

    fn get_frameworks(&self) -> response::GetFrameworks {
        response::GetFrameworks {
            frameworks: self
                .sorted_frameworks()
                .into_iter()
                .map(FrameworkView::to_message)
                .collect(),
            completed_frameworks: self.past_frameworks().map(FrameworkView::to_message).collect(),
        }
    }

    fn get_executors(&self) -> response::GetExecutors {
        let executors = self.sorted_frameworks().into_iter().flat_map(|it| &it.executors);
        let executors = executors.map(|executor| get_executors::Executor {
            executor_info: executor.shown(),
            agent_id: executor.agent_id.clone(),
        });
        response::GetExecutors { executors: executors.collect() }
    }

    fn get_tasks(&self) -> response::GetTasks {
        let mut all = response::GetTasks::default();
        let message = |task: &Arc<Task>| task.to_message();
        for framework in self.sorted_frameworks().into_iter().chain(self.past_frameworks()) {
            all.tasks.extend(framework.sorted_tasks().into_iter().map(message));
            all.unreachable_tasks.extend(framework.unreachable.iter().map(message));
            all.completed_tasks.extend(framework.completed.iter().map(message));
        }
        all
    }

    fn get_roles(&self) -> response::GetRoles {
        let roles = self.role_views().into_iter().map(|(name, role)| v1::Role {
            weight: self.weight(&name),
            name,
            frameworks: role.frameworks.iter().map(|id| (*id).into()).collect(),
            resources: resources::to_messages(&Resources::from(&role.held_scalars)),
        });
        response::GetRoles { roles: roles.collect() }
    }

    pub fn weight_infos(&self) -> Vec<v1::WeightInfo> {
        let weights = self.weights.iter();
        weights
            .map(|(role, weight)| v1::WeightInfo { weight: *weight, role: Some(role.clone()) })
            .collect()
    }

    pub fn quota_status(&self) -> operator::QuotaStatus {
        let mut status = operator::QuotaStatus::default();
        let entry = |(name, it): (&String, &i64)| (name.clone(), Scalar { value: amount(*it) });
        for (role, quota) in self.quotas.iter() {
            let guarantee =
                quota.guarantees.iter().map(|(name, it)| proffer_mesos::scalar(name, amount(*it)));
            status.infos.push(operator::QuotaInfo {
                role: Some(role.clone()),
                principal: None,
                guarantee: guarantee.collect(),
            });
            status.configs.push(operator::QuotaConfig {
                role: role.clone(),
                guarantees: quota.guarantees.iter().map(entry).collect(),
                limits: quota.limits.iter().map(entry).collect(),
            });
        }
        status
    }
}

/// Clients compare `version` with Mesos's releases, so Proffer's own goes in the tag.
pub fn version_info() -> v1::VersionInfo {
    v1::VersionInfo {
        version: MESOS_VERSION.to_owned(),
        git_tag: Some(concat!("proffer-", env!("CARGO_PKG_VERSION")).to_owned()),
        ..Default::default()
    }
}

/// The shares summed for each agent and role.
pub fn allocated<'a>(shares: impl IntoIterator<Item = Share<'a>>) -> Vec<v1::Resource> {
    let sums = sum_by(shares, |share| (share.agent, share.role));
    sums.iter()
        .flat_map(|((_, role), sum)| resources::write(sum, Some(role), Format::Endpoint))
        .collect()
}

impl AgentView {
    pub fn drain_info(&self) -> Option<v1::DrainInfo> {
        let state =
            if self.is_drained { v1::DrainState::Drained } else { v1::DrainState::Draining };
        self.drain.map(|it| v1::DrainInfo {
            state: state.into(),
            config: v1::DrainConfig {
                max_grace_period: it.max_grace.map(Into::into),
                mark_gone: Some(it.mark_gone),
            },
        })
    }

    pub fn to_message(&self, usage: &Usage) -> get_agents::Agent {
        get_agents::Agent {
            agent_info: self.address.info.clone(),
            active: self.is_active(),
            deactivated: Some(self.deactivated),
            drain_info: self.drain_info(),
            estimated_drain_start_time: self.drain.map(|it| time_info(it.since)),
            version: MESOS_VERSION.to_owned(),
            pid: Some(self.address.pid()),
            registered_time: Some(time_info(self.registered)),
            reregistered_time: self.reregistered.map(time_info),
            total_resources: resources::write(&self.total, None, Format::Endpoint),
            allocated_resources: allocated(usage.used.iter().copied()),
            offered_resources: allocated(usage.offered.iter().copied()),
            capabilities: AGENT_CAPABILITIES
                .map(|it| Capability { r#type: Some(it.into()) })
                .into(),
        }
    }
}

pub fn framework(
    info: &v1::FrameworkInfo,
    connected: bool,
    subscribed: Option<(Time, Time)>,
) -> get_frameworks::Framework {
    get_frameworks::Framework {
        framework_info: info.clone(),
        active: connected,
        connected,
        recovered: subscribed.is_none(),
        registered_time: subscribed.map(|(first, _)| time_info(first)),
        reregistered_time: subscribed.map(|(_, last)| time_info(last)),
        ..Default::default()
    }
}

impl FrameworkView {
    fn to_message(&self) -> get_frameworks::Framework {
        get_frameworks::Framework {
            unregistered_time: self.removed.map(time_info),
            offers: self.offers.iter().map(|offer| offer.to_message()).collect(),
            allocated_resources: allocated(self.used()),
            offered_resources: allocated(self.offered()),
            offer_constraints: Some((*self.constraints).clone()),
            ..framework(&self.info, self.connected, self.subscribed)
        }
    }
}
