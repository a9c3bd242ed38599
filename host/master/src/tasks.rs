//! Tasks, from their launch to the acknowledgement of their last update.

use std::sync::Arc;

use proffer_allocator::{AgentKey, FrameworkKey, Holder, Resources};
use proffer_mesos::link;
use proffer_mesos::scheduler::event;
use proffer_mesos::v1::task_status::{Reason, Source};
use proffer_mesos::v1::{self, TaskState};
use prost::Message;

use crate::eviction::Eviction;
use crate::operator::events;
use crate::packed::Packed;
use crate::resources::{self, Format};
use crate::{Master, Observation, Time};

/// An executor may go back and forth between two states for ever.
const MAX_STATUSES: usize = 32;

/// The master's own messages may quote what a framework sent, to each of thousands of tasks.
const MAX_MESSAGE_BYTES: usize = 4096;

/// A task that the master knows.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Task {
    pub id: v1::TaskId,
    pub name: String,
    pub agent_id: v1::AgentId,
    pub role: Arc<str>,
    pub resources: Resources,
    /// The latest, which its framework may not have heard of yet.
    pub state: TaskState,
    /// When it was launched, or when this master learned of it.
    pub launched: Time,
    /// The start of its command. It may hold a secret, so Mesos's APIs never show it.
    pub command_line: Option<Box<str>>,
    /// The state and uuid of the last update that was passed on to its framework.
    pub(crate) forwarded: Option<(TaskState, Vec<u8>)>,
    pub(crate) killing: bool,
    pub(crate) eviction: Option<Box<Eviction>>,
    /// The numbers of its agent's GPUs that it holds.
    pub(crate) gpus: Box<[u16]>,
    /// What it counts for in the limits, without its statuses.
    pub(crate) bytes: u64,
    /// Without the ids of the task and its agent, which would be most of each.
    statuses: Vec<(TaskState, Packed<v1::TaskStatus>)>,
    /// Labels and the like, which are only ever shown.
    rest: Packed<v1::Task>,
}

impl Task {
    /// `message` needs no resources of its own.
    pub(crate) fn new(
        mut message: v1::Task,
        role: Arc<str>,
        resources: Resources,
        now: Time,
    ) -> Self {
        use std::mem::take;
        let statuses = take(&mut message.statuses);
        let bytes = message.encoded_len() as u64;
        message.resources.clear();
        let forwarded = message.status_update_state.map(|_| message.status_update_state());
        let mut task = Self {
            id: take(&mut message.task_id),
            name: take(&mut message.name),
            agent_id: take(&mut message.agent_id),
            role,
            resources,
            state: reported(message.state()),
            launched: now,
            command_line: message.command_line.take().map(Into::into),
            forwarded: forwarded.zip(message.status_update_uuid.take()),
            killing: false,
            eviction: None,
            gpus: Box::default(),
            bytes,
            statuses: Vec::new(),
            rest: Packed::new(&message),
        };
        statuses.iter().for_each(|status| _ = task.record(status));
        task
    }

    /// The task as the APIs show it.
    pub fn to_message(&self) -> v1::Task {
        v1::Task {
            name: self.name.clone(),
            task_id: self.id.clone(),
            agent_id: self.agent_id.clone(),
            state: self.state.into(),
            resources: resources::write(&self.resources, Some(&self.role), Format::Refined),
            statuses: self.statuses().collect(),
            status_update_state: self.forwarded.as_ref().map(|(state, _)| (*state).into()),
            status_update_uuid: self.forwarded.as_ref().map(|(_, uuid)| uuid.clone()),
            ..self.details()
        }
    }

    /// Its message without the fields that it has itself, or its statuses.
    pub fn details(&self) -> v1::Task {
        self.rest.unpack()
    }

    /// Those that are kept, oldest first.
    pub fn statuses(&self) -> impl Iterator<Item = v1::TaskStatus> {
        self.statuses.iter().map(|(_, status)| v1::TaskStatus {
            task_id: self.id.clone(),
            agent_id: Some(self.agent_id.clone()),
            ..status.unpack()
        })
    }

    /// What its last status said.
    pub fn last_message(&self) -> Option<String> {
        self.statuses.last()?.1.unpack().message
    }

    /// The state as its framework knows it, with what the last status said of health and address.
    pub(crate) fn reconciled(&self, now: Time) -> v1::TaskStatus {
        let state = self.forwarded.as_ref().map_or(self.state, |(state, _)| *state);
        let last = self.statuses.last().map(|(_, status)| status.unpack()).unwrap_or_default();
        let verdict =
            MasterStatus::new(state, Reason::Reconciliation, "Reconciliation: Latest task state");
        v1::TaskStatus {
            executor_id: self.details().executor_id,
            healthy: last.healthy,
            check_status: last.check_status,
            container_status: last.container_status,
            ..verdict.status(&self.id, Some(&self.agent_id), now)
        }
    }

    /// Whether its resources count as used.
    pub fn holds_resources(&self) -> bool {
        !self.state.is_terminal() && self.state != TaskState::TaskUnreachable
    }

    /// Whether it is unreachable, but counts as lost because its framework knows no such state.
    pub(crate) fn was_called_lost(&self) -> bool {
        let told = self.statuses.last().map(|(state, _)| *state);
        self.state == TaskState::TaskUnreachable && told == Some(TaskState::TaskLost)
    }

    pub(crate) fn bytes_with_statuses(&self) -> u64 {
        self.bytes + self.status_bytes() as u64
    }

    fn status_bytes(&self) -> usize {
        self.statuses.iter().map(|(_, status)| status.len()).sum()
    }

    /// Keeps a status, abridged. Returns whether its state is news.
    fn record(&mut self, status: &v1::TaskStatus) -> bool {
        let repeated = self.statuses.pop_if(|(state, _)| *state == status.state()).is_some();
        let is_small =
            status.data.is_none() && status.encoded_len() <= v1::TaskStatus::MAX_KEPT_BYTES;
        let mut kept = if is_small { status.clone() } else { status.abridged() };
        (kept.task_id, kept.agent_id) = Default::default();
        // A master remembers very many tasks, so none has room to spare.
        self.statuses.reserve_exact(1);
        self.statuses.push((status.state(), Packed::new(&kept)));
        while self.statuses.len() > MAX_STATUSES
            || self.status_bytes() > v1::TaskStatus::MAX_HISTORY_BYTES
        {
            self.statuses.remove(0);
        }
        !repeated
    }
}

/// What the master itself has to say about tasks.
#[derive(Clone, Copy)]
pub(crate) struct MasterStatus<'a> {
    state: TaskState,
    reason: Reason,
    message: &'a str,
    unreachable_since: Option<Time>,
}

impl<'a> MasterStatus<'a> {
    pub fn new(state: TaskState, reason: Reason, message: &'a str) -> Self {
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        Self { state, reason, message, unreachable_since: None }
    }

    pub fn unreachable(reason: Reason, message: &'a str, since: Time) -> Self {
        let verdict = Self::new(TaskState::TaskUnreachable, reason, message);
        Self { unreachable_since: Some(since), ..verdict }
    }

    pub fn status(
        self,
        task: &v1::TaskId,
        agent: Option<&v1::AgentId>,
        now: Time,
    ) -> v1::TaskStatus {
        v1::TaskStatus {
            task_id: task.clone(),
            state: self.state.into(),
            message: Some(self.message.to_owned()),
            agent_id: agent.cloned(),
            timestamp: Some(now.as_secs_f64()),
            source: Some(Source::Master.into()),
            reason: Some(self.reason.into()),
            unreachable_time: self.unreachable_since.map(time_info),
            ..Default::default()
        }
    }
}

/// An executor may send any state, but a task that its agent can report on is not unreachable.
fn reported(state: TaskState) -> TaskState {
    if state == TaskState::TaskUnreachable { TaskState::TaskUnknown } else { state }
}

pub(crate) fn time_info(time: Time) -> v1::TimeInfo {
    v1::TimeInfo { nanoseconds: time.as_nanos().try_into().unwrap_or(i64::MAX) }
}

impl Master {
    /// Takes a task onto the books. Unless it has ended, its resources must be free.
    pub(crate) fn add_task(
        &mut self,
        framework: FrameworkKey,
        agent: AgentKey,
        mut task: Task,
        now: Time,
    ) {
        if task.holds_resources() {
            self.take_gpus(agent, &mut task);
        }
        let task = Arc::new(task);
        if task.holds_resources() {
            self.hold(framework, agent, &task.role, &task.resources, Holder::Task, now);
            self.observe(|master| Observation::TaskStarted {
                task: task.clone(),
                framework: master.frameworks[framework].info.clone(),
                at: now,
            });
        }
        self.announce(|_| events::task_added(task.to_message()));
        self.work_on(agent, framework).tasks.insert(task.id.clone());
        self.count_work(framework, agent, task.bytes);
        self.frameworks[framework].tasks.insert(task.id.clone(), task);
    }

    /// Records a status. The task's resources are free once `latest` says that it has ended.
    fn update_task(
        &mut self,
        framework: FrameworkKey,
        agent: AgentKey,
        status: &v1::TaskStatus,
        latest: TaskState,
        now: Time,
    ) {
        let Some(shared) = self.frameworks[framework].tasks.get_mut(&status.task_id) else {
            return;
        };
        let task = Arc::make_mut(shared);
        let held = task.holds_resources();
        if held {
            task.state = latest;
        }
        if let Some(uuid) = &status.uuid {
            task.forwarded = Some((status.state(), uuid.clone()));
        }
        let is_news = task.record(status);
        let task = shared.clone();
        if is_news {
            self.announce(|it| {
                events::task_updated(&it.frameworks[framework].id, status, task.state)
            });
        }
        if held && !task.holds_resources() {
            self.free_gpus(agent, &task);
            let failed = matches!(latest, TaskState::TaskFailed | TaskState::TaskError);
            self.release(
                framework,
                agent,
                &task.role,
                &task.resources,
                (Holder::Task, failed),
                now,
            );
            if latest.is_terminal() {
                self.counters.count_end(latest);
            } else if task.was_called_lost() {
                self.counters.count_end(TaskState::TaskLost);
            }
            self.observe(|master| Observation::TaskEnded {
                task,
                framework: master.frameworks[framework].info.clone(),
                at: now,
            });
        }
        if latest.is_terminal() {
            self.expire_if_detached_and_done(framework, now);
        }
    }

    /// Frees a task that a rejoining agent lists as ended. Its framework hears from the agent.
    pub(crate) fn release_if_ended(&mut self, agent: AgentKey, listed: &v1::Task, now: Time) {
        let Some(key) = self.frameworks.key(&listed.framework_id) else { return };
        let work = self.agents[agent].work.get(&key);
        if listed.state().is_terminal() && work.is_some_and(|it| it.tasks.contains(&listed.task_id))
        {
            let last = listed.statuses.last().cloned().unwrap_or_default();
            let (task_id, state) = (listed.task_id.clone(), listed.state);
            let status = v1::TaskStatus { task_id, state, uuid: None, ..last };
            self.update_task(key, agent, &status, listed.state(), now);
        }
    }

    /// Moves a task that holds nothing into its framework's history.
    fn retire_task(&mut self, key: FrameworkKey, agent: AgentKey, id: &v1::TaskId) {
        let framework = &mut self.frameworks[key];
        let Some(task) = framework.tasks.remove(id) else { return };
        let bytes = task.bytes;
        if task.state == TaskState::TaskUnreachable {
            let stranded = self.stranded.entry(task.agent_id.clone()).or_default();
            stranded.push((framework.id.clone(), id.clone()));
            framework.unreachable.insert(id.clone(), task);
        } else {
            self.keep_completed(key, task);
        }
        self.discount_work(key, agent, bytes);
        self.work_on(agent, key).tasks.remove(id);
        self.tidy_work(agent, key);
    }

    /// Ends a task on the master's own word. If the task had ended already, the framework hears
    /// how, since the agent may never again be able to say.
    pub(crate) fn end_task(
        &mut self,
        key: FrameworkKey,
        agent: AgentKey,
        id: &v1::TaskId,
        verdict: MasterStatus,
        now: Time,
    ) {
        let framework = &self.frameworks[key];
        let Some(task) = framework.tasks.get(id) else { return };
        let mut status = verdict.status(id, Some(&task.agent_id), now);
        if task.holds_resources() {
            // An unreachable task may come back, even one that its framework was told is lost.
            let may_return = verdict.state == TaskState::TaskUnreachable;
            status.set_state(framework.understood(verdict.state));
            let latest = if may_return { verdict.state } else { status.state() };
            self.update_task(key, agent, &status, latest, now);
        } else {
            status.set_state(task.state);
        }
        self.send_status(key, status);
        self.retire_task(key, agent, id);
    }

    /// Tells a framework that a task on an unreachable agent will not return.
    pub(crate) fn end_unreachable_task(
        &mut self,
        framework: FrameworkKey,
        task: &Task,
        mut verdict: MasterStatus,
        now: Time,
    ) {
        verdict.state = self.frameworks[framework].understood(verdict.state);
        if !task.was_called_lost() {
            self.counters.count_end(verdict.state);
        }
        self.send_status(framework, verdict.status(&task.id, Some(&task.agent_id), now));
    }

    /// Tells a framework of a task that is not on the books.
    pub(crate) fn send_verdict(
        &mut self,
        framework: FrameworkKey,
        task: &v1::TaskId,
        agent: Option<&v1::AgentId>,
        mut verdict: MasterStatus,
        now: Time,
    ) {
        verdict.state = self.frameworks[framework].understood(verdict.state);
        if verdict.reason != Reason::Reconciliation {
            self.counters.count_end(verdict.state);
        }
        self.send_status(framework, verdict.status(task, agent, now));
    }

    pub(crate) fn send_status(&mut self, framework: FrameworkKey, status: v1::TaskStatus) {
        let connection = self.frameworks[framework].connection();
        self.outbox.tell_scheduler(connection, event::Update { status });
    }

    /// An agent reports on a task.
    pub(crate) fn handle_update(&mut self, agent: AgentKey, update: link::Update, now: Time) {
        let latest = update.latest_state();
        let link::Update { framework_id, mut status, .. } = update;
        let agent_id = &self.agents[agent].address.id;
        status.agent_id = Some(agent_id.clone());
        status.uuid.take_if(|uuid| uuid.is_empty());
        let framework = self.frameworks.key(&framework_id);
        let task = framework.and_then(|key| self.frameworks[key].tasks.get(&status.task_id));
        let id_is_reused = task.is_some_and(|task| task.agent_id != *agent_id);
        if id_is_reused || self.removed_frameworks.get(&framework_id).is_some() {
            // No scheduler will ever acknowledge it, so the agent would repeat it for ever.
            if let v1::TaskStatus { task_id, uuid: Some(uuid), .. } = status {
                let acknowledge = link::Acknowledge { framework_id, task_id, uuid };
                self.outbox.tell_agent(self.agents[agent].link, acknowledge);
            }
            return;
        }
        let Some(framework) = framework else { return };
        let latest = if status.state().is_terminal() { status.state() } else { reported(latest) };
        self.update_task(framework, agent, &status, latest, now);
        if status.uuid.is_none() && status.state().is_terminal() {
            self.retire_task(framework, agent, &status.task_id);
        }
        self.send_status(framework, status);
    }

    /// A framework acknowledges an update. While the agent is away this is dropped: the agent will
    /// send the update again.
    pub(crate) fn acknowledge(
        &mut self,
        key: FrameworkKey,
        agent_id: &v1::AgentId,
        task_id: v1::TaskId,
        uuid: Vec<u8>,
    ) {
        let Some(agent) = self.agents.key(agent_id) else { return };
        let Some(link) = self.agents[agent].link else { return };
        let task = self.frameworks[key].tasks.get(&task_id).filter(|it| it.agent_id == *agent_id);
        let forwarded =
            task.filter(|it| !it.holds_resources()).and_then(|it| it.forwarded.as_ref());
        if forwarded.is_some_and(|(state, last)| state.is_terminal() && *last == uuid) {
            self.retire_task(key, agent, &task_id);
        }
        let framework_id = self.frameworks[key].id.clone();
        self.outbox.tell_agent(Some(link), link::Acknowledge { framework_id, task_id, uuid });
    }
}
