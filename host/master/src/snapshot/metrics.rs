//! `/metrics/snapshot`, under Mesos's names.

use std::collections::BTreeMap;

use proffer_mesos::v1::TaskState::{self, *};

use super::Snapshot;
use crate::resources::amount;

const LIVE_STATES: [TaskState; 5] =
    [TaskStaging, TaskStarting, TaskRunning, TaskKilling, TaskUnreachable];

/// Shown even while they are zero, because monitoring tools look them up by name.
const MESSAGES: [&str; 20] = [
    "decline_offers",
    "executor_to_framework",
    "exited_executor",
    "framework_to_executor",
    "kill_task",
    "launch_tasks",
    "operation_status_update_acknowledgement",
    "reconcile_operations",
    "reconcile_tasks",
    "register_framework",
    "register_slave",
    "reregister_framework",
    "reregister_slave",
    "resource_request",
    "revive_offers",
    "status_update",
    "status_update_acknowledgement",
    "suppress_offers",
    "unregister_framework",
    "unregister_slave",
];

type Metrics = BTreeMap<String, f64>;

impl Snapshot {
    /// `/metrics/snapshot`.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        let mut metrics = Metrics::new();
        self.count_peers(&mut metrics);
        self.count_tasks(&mut metrics);
        self.measure_resources(&mut metrics);
        for name in MESSAGES {
            let count = self.counters.messages.get(name).copied().unwrap_or(0);
            metrics.insert(format!("master/messages_{name}"), count as f64);
        }
        let uptime = self.taken.saturating_sub(self.started);
        metrics.insert("master/uptime_secs".into(), uptime.as_secs_f64());
        metrics.insert("allocator/mesos/allocation_runs".into(), self.counters.rounds as f64);
        metrics
    }

    fn count_peers(&self, metrics: &mut Metrics) {
        let (agents, frameworks) = (self.agents.len(), self.frameworks.len());
        let active = self.agents.iter().filter(|agent| agent.is_active()).count();
        let linked = self.agents.iter().filter(|agent| agent.connected).count();
        let subscribed = self.frameworks.iter().filter(|it| it.connected).count();
        let gauges = [
            ("elected", 1),
            ("slaves_active", active),
            ("slaves_inactive", agents - active),
            ("slaves_connected", linked),
            ("slaves_disconnected", agents - linked),
            ("slaves_unreachable", self.unreachable_agents),
            ("frameworks_active", subscribed),
            ("frameworks_connected", subscribed),
            ("frameworks_inactive", frameworks - subscribed),
            ("frameworks_disconnected", frameworks - subscribed),
            ("outstanding_offers", self.frameworks.iter().map(|it| it.offers.len()).sum()),
            ("operator_event_stream_subscribers", self.subscribers),
        ];
        let totals = [
            ("slave_registrations", self.counters.agent_registrations),
            ("slave_reregistrations", self.counters.agent_reregistrations),
            ("slave_removals", self.counters.agent_removals),
        ];
        metrics.extend(gauges.map(|(name, count)| (format!("master/{name}"), count as f64)));
        metrics.extend(totals.map(|(name, count)| (format!("master/{name}"), count as f64)));
    }

    fn count_tasks(&self, metrics: &mut Metrics) {
        let name =
            |state: TaskState| state.as_str_name().to_lowercase().replace("task_", "master/tasks_");
        for state in LIVE_STATES {
            let tasks =
                self.frameworks.iter().flat_map(|it| it.tasks.iter().chain(&it.unreachable));
            let count = tasks.filter(|task| task.state == state && !task.was_called_lost()).count();
            metrics.insert(name(state), count as f64);
        }
        for (state, count) in self.counters.every_end() {
            metrics.insert(name(state), count as f64);
        }
    }

    fn measure_resources(&self, metrics: &mut Metrics) {
        let roles = self.role_views();
        for name in ["cpus", "mem", "disk", "gpus"] {
            let (total, used) = (self.counters.total.amount(name), self.counters.used.amount(name));
            let fraction = if total > 0.0 { used / total } else { 0.0 };
            for (suffix, value) in [("total", total), ("used", used), ("percent", fraction)] {
                metrics.insert(format!("master/{name}_{suffix}"), value);
                metrics.insert(format!("master/{name}_revocable_{suffix}"), 0.0);
            }
            let top = roles.iter().filter(|(role, _)| !role.contains('/'));
            let held = top
                .map(|(_, view)| view.held_scalars.get(&name.into()))
                .fold(0, i64::saturating_add);
            metrics.insert(format!("allocator/mesos/resources/{name}/total"), total);
            metrics.insert(
                format!("allocator/mesos/resources/{name}/offered_or_allocated"),
                amount(held),
            );
        }
        for (role, view) in roles.iter().filter(|(_, view)| !view.frameworks.is_empty()) {
            let counted = view.held_scalars.iter().filter(|(name, _)| self.counts_in_shares(name));
            let shares =
                counted.map(|(name, held)| held as f64 / self.counters.total.get(&name) as f64);
            let dominant = shares.fold(0.0, f64::max) / self.weight(role);
            metrics.insert(format!("allocator/mesos/roles/{role}/shares/dominant"), dominant);
        }
        for (role, quota) in self.quotas.iter() {
            let mut put = |name: &str, suffix: &str, thousandths: i64| {
                let key = format!("allocator/mesos/quota/roles/{role}/resources/{name}/{suffix}");
                metrics.insert(key, amount(thousandths));
            };
            quota.limits.iter().for_each(|(name, limit)| put(name, "limit", *limit));
            let Some(view) = roles.get(role) else { continue };
            for (name, guarantee) in &quota.guarantees {
                put(name, "guarantee", *guarantee);
                put(name, "offered_or_allocated", view.held_scalars.get(&name.as_str().into()));
            }
            view.consumed.iter().for_each(|(name, it)| put(name.as_str(), "consumed", it));
        }
    }

    fn counts_in_shares(&self, name: &proffer_allocator::Name) -> bool {
        !self.config.allocator.excluded_from_shares.iter().any(|it| it == name.as_str())
    }
}
