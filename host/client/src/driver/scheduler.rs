//! A scheduler's driver, as its user sees it.

use std::sync::Arc;

use proffer_access::LocalUser;
use proffer_mesos::scheduler::{Call, call, event};
use proffer_mesos::v1;

use super::Status;
use super::control::Control;
use super::scheduler_session::Session;
use crate::{Client, Error};

/// Who acknowledges status updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acknowledgements {
    /// The driver, once you have handled each.
    Implicit,
    /// You, with [`SchedulerDriver::acknowledge`].
    Explicit,
}

/// What a scheduler hears.
#[derive(Debug)]
pub enum SchedulerEvent {
    /// The driver has its first subscription.
    Registered(v1::FrameworkId, v1::MasterInfo),
    /// It has a later one, under the same id.
    Reregistered(v1::MasterInfo),
    /// It has lost its subscription, and with it every offer. It goes on trying.
    Disconnected(Error),
    /// It cannot subscribe, for another reason than the last time. It goes on trying.
    CannotSubscribe(Error),
    /// New offers.
    Offers(Vec<v1::Offer>),
    /// An offer is no longer open.
    Rescinded(v1::OfferId),
    /// A task's status. The driver makes one up for a launch that did not reach the master.
    Update(Box<v1::TaskStatus>),
    /// From an executor.
    Message(event::Message),
    /// The master has given an agent up.
    AgentLost(v1::AgentId),
    /// An executor has ended, with this status of `wait(2)`.
    ExecutorLost(v1::ExecutorId, v1::AgentId, i32),
    /// A call was refused or lost, for this reason. The driver goes on.
    CallFailed(String),
    /// The driver has aborted, for this reason. No event follows.
    Error(String),
}

/// Keeps a framework subscribed to whichever master leads. Clones are the same driver, which runs
/// until it is stopped.
#[derive(Clone, Default)]
pub struct SchedulerDriver {
    control: Arc<Control<Call>>,
}

impl SchedulerDriver {
    /// Subscribes, and has `handle` take each event. If that fails or panics, the driver aborts.
    ///
    /// An empty `user` or `hostname` becomes that of this process.
    pub fn start(
        &self,
        client: Client,
        mut terms: call::Subscribe,
        acknowledgements: Acknowledgements,
        mut handle: impl FnMut(&Self, SchedulerEvent) -> Result<(), String> + Send + 'static,
    ) -> Status {
        complete(&mut terms.framework_info, &client);
        let driver = self.clone();
        let handle = move |event: Result<_, _>| {
            let acknowledgement = match (&event, acknowledgements) {
                (Ok(SchedulerEvent::Update(it)), Acknowledgements::Implicit) => {
                    Call::acknowledge(it)
                }
                _ => None,
            };
            handle(&driver, event.unwrap_or_else(SchedulerEvent::Error))?;
            acknowledgement.map(|call| driver.send(call));
            Ok(())
        };
        let session =
            async move |orders, outbox| Session::new(client, terms, outbox).run(orders).await;
        self.control.start(session, handle)
    }

    /// In place of [`Self::start`], for a driver that cannot be set up: it aborts with this message.
    /// As in Mesos, `handle` runs on the caller's thread, which may hold a lock that it takes.
    pub fn refuse_to_start(
        &self,
        message: String,
        handle: impl FnOnce(&Self, SchedulerEvent) -> Result<(), String>,
    ) -> Status {
        if self.control.abort_unstarted() {
            let _ = handle(self, SchedulerEvent::Error(message));
        }
        self.status()
    }

    /// Queues any call but SUBSCRIBE and TEARDOWN. Calls reach the master in order.
    ///
    /// While there is no master, a launch fails with a status of its own. SUPPRESS, REVIVE,
    /// UPDATE_FRAMEWORK and the KILL of a task that this driver launched take effect later. Any
    /// other call is dropped.
    pub fn send(&self, call: Call) -> Status {
        if call.accept.iter().flat_map(|it| &it.operations).any(|it| it.id.is_some()) {
            return self.fail("an operation has an id, and a driver cannot report on operations");
        }
        self.control.send(call)
    }

    /// Acknowledges a status, if it is one that wants it.
    pub fn acknowledge(&self, status: &v1::TaskStatus) -> Status {
        Call::acknowledge(status).map_or_else(|| self.status(), |call| self.send(call))
    }

    /// Sends what is queued, and ends the driver. Without `failover`, that removes the framework and
    /// kills its tasks, and calls that have waited for two seconds are dropped. With it,
    /// another driver has the failover timeout to take them over.
    pub fn stop(&self, failover: bool) -> Status {
        self.control.stop(failover)
    }

    /// Ends all events and calls, and has the framework offered nothing more. Its tasks run on
    /// until [`Self::stop`].
    pub fn abort(&self) -> Status {
        self.control.abort(None)
    }

    /// Aborts, with a last [`SchedulerEvent::Error`].
    pub fn fail(&self, message: impl Into<String>) -> Status {
        self.control.abort(Some(message.into()))
    }

    /// Waits until the driver has stopped or aborted.
    pub fn join(&self) -> Status {
        self.control.join()
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        self.control.status()
    }
}

/// Fills in what a framework may leave to its driver.
pub(super) fn complete(framework: &mut v1::FrameworkInfo, client: &Client) {
    framework.id.take_if(|id| id.value.is_empty());
    if framework.user.is_empty() {
        framework.user = LocalUser::current().name();
    }
    if framework.hostname().is_empty() {
        framework.hostname = nix::unistd::gethostname().ok().and_then(|it| it.into_string().ok());
    }
    framework.principal = framework.principal.take().or(client.principal());
}
