//! An executor's driver, as its user sees it.

use std::sync::Arc;

use proffer_mesos::executor::{Call, call, event};
use proffer_mesos::v1::{self, task_status::Source};

use super::control::Control;
use super::executor_session::Session;
use super::{Status, seconds_since_epoch};

/// What an executor hears.
#[derive(Debug)]
pub enum ExecutorEvent {
    /// The driver has its first subscription.
    Registered(Box<event::Subscribed>),
    /// It has a later one.
    Reregistered(Box<v1::AgentInfo>),
    /// The agent is away, and is expected back. Updates wait for it.
    Disconnected,
    /// A task to run. Each of a group comes by itself.
    Launch(Box<v1::TaskInfo>),
    /// A task to kill.
    Kill(v1::TaskId),
    /// From the scheduler.
    Message(Vec<u8>),
    /// End every task, and exit. The agent kills what is left after the grace period. No event
    /// follows, but updates are still sent.
    Shutdown,
    /// An update or a message was refused, for this reason. The driver goes on.
    CallFailed(String),
    /// The driver has aborted, for this reason. No event follows.
    Error(String),
}

/// Keeps an executor subscribed to the agent that started it. Clones are the same driver, which runs
/// until it is stopped.
#[derive(Clone, Default)]
pub struct ExecutorDriver {
    control: Arc<Control<Call>>,
}

impl ExecutorDriver {
    /// Subscribes as the environment says, and has `handle` take each event. If that fails or panics,
    /// the driver aborts.
    pub fn start(
        &self,
        mut handle: impl FnMut(&Self, ExecutorEvent) -> Result<(), String> + Send + 'static,
    ) -> Status {
        let driver = self.clone();
        self.control.start(Session::run, move |event| {
            handle(&driver, event.unwrap_or_else(ExecutorEvent::Error))
        })
    }

    /// Queues a task's status, which is repeated until the agent has it. It needs only a task's id
    /// and a state.
    pub fn update(&self, status: v1::TaskStatus) -> Status {
        if status.state() == v1::TaskState::TaskStaging {
            return self.fail("an executor may not send TASK_STAGING");
        }
        let status = v1::TaskStatus {
            uuid: Some(uuid::Uuid::new_v4().as_bytes().into()),
            source: Some(Source::Executor.into()),
            timestamp: Some(seconds_since_epoch()),
            ..status
        };
        let update = Some(call::Update { status });
        self.control.send(Call {
            r#type: Some(call::Type::Update.into()),
            update,
            ..Call::default()
        })
    }

    /// Queues a message for the scheduler, which may not get it.
    pub fn message(&self, data: Vec<u8>) -> Status {
        let message = Some(call::Message { data });
        self.control.send(Call {
            r#type: Some(call::Type::Message.into()),
            message,
            ..Call::default()
        })
    }

    /// Sends what is queued, and ends the driver.
    pub fn stop(&self) -> Status {
        // Nothing is torn down, so no update may be passed over.
        self.control.stop(true)
    }

    /// Like [`Self::stop`], but [`Self::join`] says that it aborted.
    pub fn abort(&self) -> Status {
        self.control.abort(None)
    }

    /// Aborts, with a last [`ExecutorEvent::Error`].
    pub fn fail(&self, message: impl Into<String>) -> Status {
        self.control.abort(Some(message.into()))
    }

    /// Waits until the driver has stopped or aborted.
    pub fn join(&self) -> Status {
        self.control.join()
    }
}
