//! Status updates: one queue for each task, whose head is repeated until it is acknowledged.

use std::time::Duration;

use proffer_mesos::link;
use proffer_mesos::v1::framework_info::capability::Type::PartitionAware;
use proffer_mesos::v1::task_status::Source;
use proffer_mesos::v1::{self, TaskState, TaskStatus, network_info};

use super::records::Fate;
use super::{Executor, Kind, State, Task, TaskKey};

const LONGEST_RETRY: Duration = Duration::from_secs(600);

/// How many statuses a task remembers, to list them and to recognise repeats.
const STATUSES_KEPT: usize = 100;

impl State {
    /// Reports a state as the task's executor would.
    pub(super) fn report_state(&mut self, key: &TaskKey, state: TaskState) {
        self.report(key, executor_status(state));
    }

    /// Reports an end that no executor told of.
    pub(super) fn report_fate(&mut self, key: &TaskKey, fate: &Fate) {
        let task = self.records.tasks.get(key);
        let executor = task.and_then(|task| self.records.executors.get(&task.run));
        self.report(key, agent_status(fate, executor.map(|executor| &executor.framework)));
    }

    /// Reports on a task that the agent does not hold, and so wants no acknowledgement.
    pub(super) fn report_once(
        &mut self,
        key: &TaskKey,
        fate: &Fate,
        framework: Option<&v1::FrameworkInfo>,
    ) {
        let status = self.stamped(key, agent_status(fate, framework));
        let (framework_id, latest_state) = (key.0.clone(), status.state);
        self.tell_master(link::Update { framework_id, status, latest_state });
    }

    /// Queues a status, unless the task has already ended.
    pub(super) fn report(&mut self, key: &TaskKey, mut status: TaskStatus) {
        status.uuid.get_or_insert_with(|| (self.settings.new_uuid)().as_bytes().to_vec());
        let Some(task) = self.records.tasks.get(key).filter(|task| task.is_live()) else { return };
        let Some(executor) = self.records.executors.get(&task.run) else { return };
        let mut status = self.stamped(key, status);
        status.executor_id = Some(executor.info.executor_id.clone());
        if executor.kind() != Kind::Custom {
            status.check_status = status.check_status.or_else(|| task.check_status());
        }
        let is_stopped = matches!(status.state(), TaskState::TaskKilling | TaskState::TaskKilled);
        if let Some(eviction) = task.eviction.as_ref().filter(|_| is_stopped) {
            (status.reason, status.message) =
                (Some(eviction.reason), Some(eviction.message.clone()));
        }
        let is_evicted = task.eviction.is_some();
        let (run, has_ended) = (task.run.clone(), status.state().is_terminal());
        self.describe_container(task, executor, status.container_status.get_or_insert_default());
        if has_ended {
            let state = status.state().as_str_name();
            tracing::info!(framework = key.0.value, task = key.1.value, state, "a task ended");
        }

        let Some(task) = self.task_mut(key) else { return };
        if task.statuses.len() == STATUSES_KEPT {
            task.statuses.remove(0);
        }
        task.statuses.push(status.abridged());
        task.pending.push(status);
        if task.pending.len() == 1 {
            self.send_update(key, self.settings.first_retry);
        }
        if has_ended {
            self.resize(&run);
            if is_evicted && !self.tasks_of(&run).any(Task::is_live) {
                self.send_shutdown(&run);
            }
        }
    }

    pub(super) fn acknowledge(&mut self, acknowledgement: link::Acknowledge) {
        let key = (acknowledgement.framework_id, acknowledgement.task_id);
        let Some(task) = self.task_mut(&key) else { return };
        if task.pending.first().is_none_or(|head| head.uuid() != acknowledgement.uuid) {
            return;
        }
        if task.pending.remove(0).state().is_terminal() {
            self.complete_task(&key);
        } else {
            self.send_update(&key, self.settings.first_retry);
        }
    }

    pub(super) fn repeat_updates(&mut self, wanted: impl Fn(&Task) -> bool) {
        for key in self.tasks_where(wanted) {
            self.send_update(&key, self.settings.first_retry);
        }
    }

    pub(super) fn repeat_overdue_updates(&mut self) {
        let now = self.now.instant;
        let overdue: Vec<_> = self.retries.extract_if(.., |_, (due, _)| *due <= now).collect();
        for (key, (_, waited)) in overdue {
            self.send_update(&key, (waited * 2).min(LONGEST_RETRY));
        }
    }

    fn send_update(&mut self, key: &TaskKey, retry_after: Duration) {
        self.retries.remove(key);
        let Some(task) = self.records.tasks.get(key) else { return };
        let Some(status) = task.pending.first().cloned() else { return };
        let (framework_id, latest_state) = (key.0.clone(), task.state().into());
        self.tell_master(link::Update { framework_id, status, latest_state });
        self.retries.insert(key.clone(), (self.now.instant + retry_after, retry_after));
    }

    fn stamped(&self, key: &TaskKey, status: TaskStatus) -> TaskStatus {
        TaskStatus {
            task_id: key.1.clone(),
            agent_id: self.records.identity.info.id.clone(),
            timestamp: status.timestamp.or(Some(self.now.epoch_seconds)),
            ..status
        }
    }

    fn describe_container(&self, task: &Task, executor: &Executor, into: &mut v1::ContainerStatus) {
        let id = |value: &str, parent| v1::ContainerId { value: value.to_owned(), parent };
        let parent = (task.process != task.run).then(|| Box::new(id(&task.run, None)));
        into.container_id = Some(id(&task.process, parent));
        into.executor_pid = executor.processes.get(&task.process).copied().filter(|pid| *pid != 0);
        if into.network_infos.is_empty() {
            use network_info::Protocol::{IPv4, IPv6};
            let ip = self.settings.ip;
            let protocol = Some(if ip.is_ipv4() { IPv4 } else { IPv6 }.into());
            let address = network_info::IpAddress { protocol, ip_address: Some(ip.to_string()) };
            let network = v1::NetworkInfo { ip_addresses: vec![address], ..Default::default() };
            into.network_infos.push(network);
        }
    }
}

/// A status from the executor whose part the agent plays.
pub(super) fn executor_status(state: TaskState) -> TaskStatus {
    TaskStatus { state: state.into(), source: Some(Source::Executor.into()), ..Default::default() }
}

fn agent_status(fate: &Fate, framework: Option<&v1::FrameworkInfo>) -> TaskStatus {
    let aware = framework.is_some_and(|framework| framework.has_capability(PartitionAware));
    let state = match fate.state() {
        TaskState::TaskDropped | TaskState::TaskGone if !aware => TaskState::TaskLost,
        state => state,
    };
    TaskStatus {
        state: state.into(),
        source: Some(Source::Agent.into()),
        reason: Some(fate.reason),
        message: Some(fate.message.clone()),
        limitation: fate.limitation.clone(),
        ..TaskStatus::default()
    }
}
