//! What the agent stores. Later releases must read these: add fields, and never reuse a tag.

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_mesos::link;
use proffer_mesos::v1::{self, TaskState, task_status::Reason};

/// Who the agent is, and what it has.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Identity {
    /// Has an id once a master has given one.
    #[prost(message, required, tag = 1)]
    pub info: v1::AgentInfo,
    /// What `--resources` said. While that stays the same, so does what was detected.
    #[prost(message, repeated, tag = 2)]
    pub given: Vec<v1::Resource>,
    /// The resources of `info`, with dynamic reservations and volumes.
    #[prost(message, repeated, tag = 3)]
    pub total: Vec<v1::Resource>,
    /// The master's count of changes to `total`.
    #[prost(uint64, tag = 4)]
    pub generation: u64,
    /// Where running executors will look for the agent after its restart.
    #[prost(uint32, tag = 5)]
    pub executor_port: u32,
    /// The volumes before the last change to `total`. A crash may have left a destroyed one's data.
    #[prost(message, repeated, tag = 6)]
    pub former_volumes: Vec<v1::Resource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Kind {
    /// Stands for the executor of one command task. The master does not know of it.
    Command = 0,
    /// Runs task groups. The agent plays its part, so only its tasks have processes.
    Group = 1,
    /// A framework's own program.
    Custom = 2,
}

/// One run of an executor. It is kept until its last task's last update is acknowledged.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Executor {
    /// Names this run. Mesos calls it the container id.
    #[prost(string, tag = 1)]
    pub run: String,
    #[prost(enumeration = "Kind", tag = 2)]
    pub kind: i32,
    #[prost(message, required, tag = 3)]
    pub framework_id: v1::FrameworkId,
    #[prost(message, required, tag = 4)]
    pub framework: v1::FrameworkInfo,
    #[prost(message, required, tag = 5)]
    pub info: v1::ExecutorInfo,
    /// Relative to the work directory.
    #[prost(string, tag = 6)]
    pub sandbox: String,
    /// The processes that may be running, by id, each with its pid once that is known.
    #[prost(btree_map = "string, uint32", tag = 7)]
    pub processes: BTreeMap<String, u32>,
    /// Set once it has been told to stop.
    #[prost(message, optional, tag = 8)]
    pub fate: Option<Fate>,
    /// Its framework is gone, and the master wants to hear no more of it.
    #[prost(bool, tag = 9)]
    pub disowned: bool,
    /// A custom executor that has yet to report on any task.
    #[prost(bool, tag = 10)]
    pub is_unused: bool,
    /// The highest limits that it has shared with its tasks, in bytes.
    #[prost(uint64, tag = 11)]
    pub highest_memory: u64,
    #[prost(uint64, tag = 12)]
    pub highest_disk: u64,
    /// The volumes that a custom executor was started with. No mount can be added later.
    #[prost(message, repeated, tag = 13)]
    pub mounted: Vec<v1::Resource>,
}

impl Executor {
    pub fn is_running(&self) -> bool {
        !self.processes.is_empty()
    }

    /// Whether the master charges its framework for it.
    pub fn is_charged(&self) -> bool {
        self.kind() != Kind::Command && self.is_running() && !self.disowned
    }
}

/// How the agent reports a task that it, rather than an executor, found to have ended.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Fate {
    #[prost(enumeration = "TaskState", tag = 1)]
    pub state: i32,
    #[prost(enumeration = "Reason", tag = 2)]
    pub reason: i32,
    #[prost(string, tag = 3)]
    pub message: String,
    /// What it had, when it was killed for having too much.
    #[prost(message, optional, tag = 4)]
    pub limitation: Option<v1::TaskResourceLimitation>,
}

impl Fate {
    pub fn new(state: TaskState, reason: Reason, message: impl Into<String>) -> Self {
        Fate {
            state: state.into(),
            reason: reason.into(),
            message: message.into(),
            limitation: None,
        }
    }
}

/// A task, from its launch until its last update is acknowledged.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Task {
    #[prost(message, required, tag = 1)]
    pub framework_id: v1::FrameworkId,
    /// Loses its data and command once it is delivered.
    #[prost(message, required, tag = 2)]
    pub info: v1::TaskInfo,
    /// The run of its executor.
    #[prost(string, tag = 3)]
    pub run: String,
    /// The process that runs it: its own, or its custom executor's.
    #[prost(string, tag = 4)]
    pub process: String,
    /// Shared by the tasks of one group.
    #[prost(string, optional, tag = 5)]
    pub group: Option<String>,
    /// Whether it may have started. It is then never handed over again.
    #[prost(bool, tag = 6)]
    pub delivered: bool,
    /// Set once it is to be killed.
    #[prost(message, optional, tag = 7)]
    pub kill: Option<v1::KillPolicy>,
    /// The latest statuses, oldest first, without their data.
    #[prost(message, repeated, tag = 8)]
    pub statuses: Vec<v1::TaskStatus>,
    /// The statuses that the scheduler has yet to acknowledge, oldest first.
    #[prost(message, repeated, tag = 9)]
    pub pending: Vec<v1::TaskStatus>,
    /// The start of its command, which only the master is told.
    #[prost(string, optional, tag = 10)]
    pub command_line: Option<String>,
    /// How many findings of its health check have been reported.
    #[prost(uint64, tag = 11)]
    pub health_findings: u64,
    /// Set once the master has taken its place back.
    #[prost(message, optional, tag = 12)]
    pub eviction: Option<link::Eviction>,
}

/// Names a task on an agent.
pub type TaskKey = (v1::FrameworkId, v1::TaskId);

/// The time between SIGTERM and SIGKILL for a task that names none.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(3);

impl Task {
    pub fn key(&self) -> TaskKey {
        (self.framework_id.clone(), self.info.task_id.clone())
    }

    pub fn state(&self) -> TaskState {
        self.statuses.last().map_or(TaskState::TaskStaging, v1::TaskStatus::state)
    }

    pub fn is_live(&self) -> bool {
        !self.state().is_terminal()
    }

    pub fn grace(&self) -> Duration {
        let mut policies = self.kill.iter().chain(&self.info.kill_policy);
        policies.find_map(|policy| policy.grace_period).map_or(DEFAULT_GRACE, Duration::from)
    }

    /// Takes the whole TaskInfo, and keeps only what describes the task.
    pub fn deliver(&mut self) -> v1::TaskInfo {
        let whole = self.info.clone();
        (self.info.data, self.info.command, self.info.executor) = (None, None, None);
        self.info.container = whole.container.as_ref().map(v1::ContainerInfo::shown);
        self.info.health_check = whole.health_check.as_ref().map(v1::HealthCheck::shown);
        self.info.check.iter_mut().for_each(|check| check.command = None);
        self.delivered = true;
        whole
    }

    /// The task as the master lists it.
    pub fn describe(&self, executor: &Executor) -> v1::Task {
        let info = self.info.clone();
        let charged = executor.kind() != Kind::Command;
        let forwarded = self.pending.first().or(self.statuses.last());
        let command = info.command.as_ref().or_else(|| info.executor.as_ref()?.command.as_ref());
        v1::Task {
            user: command.and_then(|command| command.user.clone()),
            name: info.name,
            task_id: info.task_id,
            framework_id: self.framework_id.clone(),
            executor_id: charged.then(|| executor.info.executor_id.clone()),
            agent_id: info.agent_id,
            state: self.state().into(),
            resources: info.resources,
            statuses: self.statuses.clone(),
            status_update_state: forwarded.map(|status| status.state),
            status_update_uuid: forwarded.and_then(|status| status.uuid.clone()),
            labels: info.labels,
            discovery: info.discovery,
            container: info.container.as_ref().map(v1::ContainerInfo::shown),
            health_check: info.health_check.as_ref().map(v1::HealthCheck::shown),
            kill_policy: info.kill_policy,
            limits: info.limits,
            ..v1::Task::default()
        }
    }
}

/// Everything that is stored.
#[derive(Clone, Default)]
pub struct Records {
    pub identity: Identity,
    pub executors: BTreeMap<String, Executor>,
    pub tasks: BTreeMap<TaskKey, Task>,
}

/// Names one of the [`Records`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Identity,
    Executor(String),
    Task(TaskKey),
}
