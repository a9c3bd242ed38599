//! The agent's side of the v1 executor API.

use std::collections::BTreeMap;

use proffer_mesos::executor::{Call, Event, call, event};
use proffer_mesos::link;
use proffer_mesos::v1::task_status::{Reason, Source};
use proffer_mesos::v1::{self, TaskState};
use prost::Message;

use super::records::Fate;
use super::{Effect, State, Task};

/// The most updates of one task that may await acknowledgement.
const MAX_PENDING_UPDATES: usize = 1000;

/// The most bytes that those may take.
const MAX_PENDING_BYTES: usize = 16 << 20;

/// Why an executor's call is refused.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("Failed to validate executor::Call: {0}")]
    Invalid(&'static str),
    #[error("Executor cannot be found")]
    Unknown,
    #[error("Executor is not subscribed")]
    NotSubscribed,
    #[error("The caller is not a process of this executor")]
    Impostor,
    #[error("The task belongs to another executor")]
    ForeignTask,
    #[error("Too many updates of this task await the scheduler's acknowledgement")]
    Backlog,
}

impl State {
    /// Opens the stream of the executor `run`, in place of any that it had.
    pub fn handle_subscribe(&mut self, run: &str, subscribe: call::Subscribe) {
        let Some(executor) = self.records.executors.get(run) else { return };
        let is_doomed = executor.fate.is_some();
        let subscribed = Some(event::Subscribed {
            executor_info: executor.info.clone(),
            framework_info: executor.framework.clone(),
            agent_info: self.records.identity.info.clone(),
            container_id: Some(v1::ContainerId { value: run.to_owned(), parent: None }),
        });
        self.awaited.remove(run);
        self.subscribed.insert(run.to_owned());
        self.send(run, event::Type::Subscribed, Event { subscribed, ..Event::default() });
        for update in subscribe.unacknowledged_updates {
            if let Err(error) = self.take_update(run, update.status) {
                tracing::warn!(run, %error, "refused an update that an executor repeated");
            }
        }
        if is_doomed {
            self.send_shutdown(run);
            return;
        }
        self.drop_unreceived(run, &subscribe.unacknowledged_tasks);
        let tasks = self.records.tasks.values().filter(|task| task.run == run && task.is_live());
        for task in Vec::from_iter(tasks.filter(|task| task.kill.is_some()).cloned()) {
            self.send_kill(&task);
        }
        self.deliver_tasks(run);
        self.shut_down_if_unused(run);
    }

    /// Handles any call but SUBSCRIBE.
    pub fn handle_call(&mut self, run: &str, call: Call) -> Result<(), CallError> {
        if !self.subscribed.contains(run) {
            return Err(CallError::NotSubscribed);
        }
        match call.r#type() {
            call::Type::Update => {
                let missing = CallError::Invalid("Expecting 'update' to be present");
                self.take_update(run, call.update.ok_or(missing)?.status)
            }
            call::Type::Message => {
                let missing = CallError::Invalid("Expecting 'message' to be present");
                let data = call.message.ok_or(missing)?.data;
                let Call { framework_id, executor_id, .. } = call;
                self.tell_master(link::ExecutorMessage { framework_id, executor_id, data });
                Ok(())
            }
            call::Type::Heartbeat => Ok(()),
            call::Type::Unknown | call::Type::Subscribe => {
                Err(CallError::Invalid("Expecting a known 'type' to be present"))
            }
        }
    }

    pub fn handle_unsubscribed(&mut self, run: &str) {
        if self.subscribed.remove(run) {
            self.await_subscription(run);
        }
    }

    fn take_update(&mut self, run: &str, status: v1::TaskStatus) -> Result<(), CallError> {
        let executor = self.records.executors.get(run).ok_or(CallError::Unknown)?;
        check_update(&status, &executor.info.executor_id).map_err(CallError::Invalid)?;
        let key = (executor.framework_id.clone(), status.task_id.clone());
        if executor.is_unused
            && let Some(executor) = self.executor_mut(run)
        {
            executor.is_unused = false;
        }
        let (task_id, uuid) = (status.task_id.clone(), status.uuid().to_vec());
        // A task that is not here has ended, and an update after the last is dropped.
        if let Some(task) = self.records.tasks.get(&key) {
            if task.run != run {
                return Err(CallError::ForeignTask);
            }
            if !task.statuses.iter().chain(&task.pending).any(|seen| seen.uuid == status.uuid) {
                let bytes: usize = task.pending.iter().map(Message::encoded_len).sum();
                let is_full =
                    task.pending.len() >= MAX_PENDING_UPDATES || bytes > MAX_PENDING_BYTES;
                if is_full && !status.state().is_terminal() {
                    return Err(CallError::Backlog);
                }
                self.report(&key, status);
            }
        }
        let acknowledged = Some(event::Acknowledged { task_id, uuid });
        self.send(run, event::Type::Acknowledged, Event { acknowledged, ..Event::default() });
        Ok(())
    }

    /// A launch that was sent but never arrived is not sent again: it might then run twice.
    fn drop_unreceived(&mut self, run: &str, received: &[v1::TaskInfo]) {
        let unreceived = |task: &Task| {
            let arrived = received.iter().any(|info| info.task_id == task.info.task_id);
            task.run == run && task.delivered && task.statuses.is_empty() && !arrived
        };
        let message = "The task was lost on its way to its executor";
        let fate = Fate::new(TaskState::TaskDropped, Reason::AgentRestarted, message);
        self.tasks_where(unreceived).iter().for_each(|key| self.report_fate(key, &fate));
    }

    /// Hands a subscribed executor the tasks that wait for it.
    pub(super) fn deliver_tasks(&mut self, run: &str) {
        if !self.subscribed.contains(run) {
            return;
        }
        let mut groups = BTreeMap::<String, Vec<v1::TaskInfo>>::new();
        for key in self.tasks_where(|task| task.run == run && task.is_live() && !task.delivered) {
            let Some(task) = self.task_mut(&key) else { continue };
            let (group, task) = (task.group.clone(), task.deliver());
            let volumes = task.resources.iter().filter(|resource| resource.volume_id().is_some());
            let volumes: Vec<_> = volumes.cloned().collect();
            if !volumes.is_empty() {
                self.effects.push(Effect::Mount { task: key, run: run.to_owned(), volumes });
            }
            match group {
                Some(group) => groups.entry(group).or_default().push(task),
                None => {
                    let launch = Some(event::Launch { task });
                    self.send(run, event::Type::Launch, Event { launch, ..Event::default() });
                }
            }
        }
        for tasks in groups.into_values() {
            let launch_group = Some(event::LaunchGroup { task_group: v1::TaskGroupInfo { tasks } });
            self.send(run, event::Type::LaunchGroup, Event { launch_group, ..Event::default() });
        }
    }

    pub(super) fn forward_to_executor(&mut self, message: link::FrameworkMessage) {
        if let Some(executor) = self.find_executor(&message.framework_id, &message.executor_id) {
            let (run, message) =
                (executor.run.clone(), Some(event::Message { data: message.data }));
            self.send(&run, event::Type::Message, Event { message, ..Event::default() });
        }
    }

    pub(super) fn send_kill(&mut self, task: &Task) {
        let kill_policy = task.kill.filter(|policy| policy.grace_period.is_some());
        let kill = Some(event::Kill { task_id: task.info.task_id.clone(), kill_policy });
        self.send(&task.run, event::Type::Kill, Event { kill, ..Event::default() });
    }

    /// Says whether the executor has a stream to hear it on.
    pub(super) fn send_shutdown(&mut self, run: &str) -> bool {
        self.send(run, event::Type::Shutdown, Event::default());
        self.subscribed.contains(run)
    }

    fn send(&mut self, run: &str, kind: event::Type, mut event: Event) {
        if self.subscribed.contains(run) {
            event.set_type(kind);
            self.effects.push(Effect::ToExecutor { run: run.to_owned(), event: Box::new(event) });
        }
    }

    pub(super) fn await_subscription(&mut self, run: &str) {
        self.awaited.insert(run.to_owned(), self.now.instant + self.settings.subscription_timeout);
    }

    pub(super) fn give_up_on_silent_executors(&mut self) {
        let now = self.now.instant;
        let overdue: Vec<_> = self.awaited.extract_if(.., |_, due| *due <= now).collect();
        for (run, _) in overdue {
            let was_heard = self.records.tasks.values().any(|t| t.run == run && t.delivered);
            let (state, reason) = match was_heard {
                true => (TaskState::TaskGone, Reason::ExecutorReregistrationTimeout),
                false => (TaskState::TaskFailed, Reason::ExecutorRegistrationTimeout),
            };
            let waited = proffer_mesos::duration::format(self.settings.subscription_timeout);
            let message = format!("Executor did not subscribe within {waited}");
            self.shut_down(&run, Fate::new(state, reason, message));
        }
    }
}

fn check_update(status: &v1::TaskStatus, executor: &v1::ExecutorId) -> Result<(), &'static str> {
    if status.uuid().len() != 16 {
        Err("Expecting 'uuid' to be present, and 16 bytes long")
    } else if status.executor_id.as_ref().is_some_and(|named| named != executor) {
        Err("The ExecutorID in the call does not match the one in its TaskStatus")
    } else if status.source != Some(Source::Executor.into()) {
        Err("Expecting the 'source' of a status to be SOURCE_EXECUTOR")
    } else if status.state() == TaskState::TaskStaging {
        Err("An executor may not send TASK_STAGING")
    } else {
        Ok(())
    }
}
