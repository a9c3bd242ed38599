//! The network's side of an executor's driver.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use proffer_mesos::executor::{Call, Event, call, event};
use proffer_mesos::v1::{self, TaskState};
use proffer_mesos::{Encoding, MAX_CALL_BYTES, duration};
use prost::Message;
use reqwest::{Method, Response, StatusCode, Url, header};
use tokio::time::{interval, sleep, timeout};

use super::control::{Order, Orders, Outbox};
use super::{ExecutorEvent, mebibytes};
use crate::master_url::origin;
use crate::{Client, Error, Events, MasterUrl, Options, successful};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Events are read while a call is on its way, so its parts are borrowed only between awaits.
pub(super) struct Session {
    client: Client,
    url: Url,
    /// What every call starts from: the ids.
    blank: Call,
    /// How long an agent may be away. Zero unless the framework checkpoints.
    recovery_timeout: Duration,
    outbox: Outbox<ExecutorEvent>,
    is_shut_down: Cell<bool>,
    /// The updates that the agent has yet to take, oldest first.
    updates: RefCell<VecDeque<Call>>,
    /// The tasks of which it has taken no update. It would take those for lost on their way.
    unreported: RefCell<BTreeSet<v1::TaskId>>,
    /// Set once the driver is to end, and dropped when the last update is sent.
    ending: OnceCell<Option<Order<Call>>>,
}

impl Session {
    pub async fn run(mut orders: Orders<Call>, outbox: Outbox<ExecutorEvent>) {
        let failure = match Self::from_environment(outbox.clone()) {
            Ok(session) => session.stay_subscribed(&mut orders).await.err(),
            Err(failure) => Some(failure),
        };
        failure.map(|failure| outbox.send(Err(failure)));
    }

    fn from_environment(outbox: Outbox<ExecutorEvent>) -> Result<Self, String> {
        let variable = |name: &str| {
            std::env::var(name)
                .map_err(|_| format!("{name} is not set: only an agent can start an executor"))
        };
        let agent = origin(&format!("http://{}", variable("MESOS_AGENT_ENDPOINT")?));
        let mut url = agent.map_err(|_| "MESOS_AGENT_ENDPOINT is not HOST:PORT")?;
        let client =
            Client::new(Options::new(MasterUrl::Url(url.clone()))).map_err(|it| it.to_string())?;
        url.set_path("/api/v1/executor");
        let recovery_timeout = match variable("MESOS_CHECKPOINT").as_deref() {
            Ok("1") => duration::parse(&variable("MESOS_RECOVERY_TIMEOUT")?)
                .map_err(|error| format!("cannot use MESOS_RECOVERY_TIMEOUT: {error}"))?,
            _ => Duration::ZERO,
        };
        let blank = Call {
            framework_id: variable("MESOS_FRAMEWORK_ID")?.into(),
            executor_id: variable("MESOS_EXECUTOR_ID")?.into(),
            ..Call::default()
        };
        let (is_shut_down, updates, unreported, ending) = Default::default();
        Ok(Self {
            client,
            url,
            blank,
            recovery_timeout,
            outbox,
            is_shut_down,
            updates,
            unreported,
            ending,
        })
    }

    async fn stay_subscribed(&self, orders: &mut Orders<Call>) -> Result<(), String> {
        let first = self.subscribe().await;
        let (mut events, subscribed) =
            first.map_err(|error| format!("cannot subscribe to the agent: {error}"))?;
        self.tell(ExecutorEvent::Registered(subscribed.into()));
        loop {
            tokio::select! {
                () = self.listen(&mut events) => {}
                () = self.speak(orders) => return Ok(()),
            }
            let subscribed;
            (events, subscribed) = tokio::select! {
                again = self.await_agent() => again,
                () = self.hold_updates(orders) => return Ok(()),
            };
            self.tell(ExecutorEvent::Reregistered(subscribed.agent_info.into()));
        }
    }

    async fn subscribe(&self) -> Result<(Events<Event>, event::Subscribed), Error> {
        // Whole tasks and updates might not fit in a call. The agent needs only the ids, and the
        // updates follow one by one.
        let task = |id: &v1::TaskId| v1::TaskInfo { task_id: id.clone(), ..Default::default() };
        let unacknowledged_tasks = self.unreported.borrow().iter().map(task).collect();
        let subscribe = Some(call::Subscribe { unacknowledged_tasks, ..Default::default() });
        let call =
            Call { r#type: Some(call::Type::Subscribe.into()), subscribe, ..Call::default() };
        let mut events = Events::<Event>::new(self.post(call).await?);
        match events.next().await?.subscribed {
            Some(subscribed) => Ok((events, subscribed)),
            None => Err(events.broken("its stream does not start with SUBSCRIBED")),
        }
    }

    /// Never returns if the agent does not. The executor's supervisor then ends it.
    async fn await_agent(&self) -> (Events<Event>, event::Subscribed) {
        let keep_trying = async {
            self.tell(ExecutorEvent::Disconnected);
            loop {
                sleep(RETRY_PAUSE).await;
                if let Ok(subscription) = self.subscribe().await {
                    return subscription;
                }
            }
        };
        if !self.recovery_timeout.is_zero()
            && let Ok(subscription) = timeout(self.recovery_timeout, keep_trying).await
        {
            return subscription;
        }
        self.tell(ExecutorEvent::Shutdown);
        std::future::pending().await
    }

    async fn listen(&self, events: &mut Events<Event>) {
        while let Ok(event) = events.next().await {
            if event.r#type() == event::Type::Shutdown {
                self.tell(ExecutorEvent::Shutdown);
            }
            let group = event.launch_group.into_iter().flat_map(|it| it.task_group.tasks);
            for task in event.launch.map(|it| it.task).into_iter().chain(group) {
                self.unreported.borrow_mut().insert(task.task_id.clone());
                self.tell(ExecutorEvent::Launch(task.into()));
            }
            event.kill.into_iter().for_each(|it| self.tell(ExecutorEvent::Kill(it.task_id)));
            event.message.into_iter().for_each(|it| self.tell(ExecutorEvent::Message(it.data)));
            event.error.map(|it| self.outbox.send(Err(it.message)));
        }
    }

    /// Returns when the driver ends. An update stays queued until it is sent, so this may be cancelled.
    async fn speak(&self, orders: &mut Orders<Call>) {
        // The agent bounds each task's backlog, and one task's must not hold up the others.
        let (mut held_up, mut retries) = (BTreeSet::new(), interval(RETRY_PAUSE));
        retries.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let task_of = |call: &Call| call.update.as_ref().map(|it| it.status.task_id.clone());
        loop {
            let next = self.updates.borrow().iter().position(|it| !held_up.contains(&task_of(it)));
            if let Some(position) = next {
                let update = self.updates.borrow()[position].clone();
                if self.deliver(&update).await {
                    self.updates.borrow_mut().remove(position);
                    task_of(&update).map(|task| self.unreported.borrow_mut().remove(&task));
                } else {
                    held_up.insert(task_of(&update));
                }
                continue;
            } else if self.ending.get().is_some() && held_up.is_empty() {
                return;
            }
            tokio::select! {
                order = orders.recv(), if self.ending.get().is_none() => match order {
                    Some(Order::Send(call)) => {
                        let message = self.queue(*call);
                        while let Some(message) = &message && !self.deliver(message).await {
                            sleep(RETRY_PAUSE).await;
                        }
                    }
                    ending => _ = self.ending.set(ending),
                },
                _ = retries.tick(), if !held_up.is_empty() => held_up.clear(),
            }
        }
    }

    async fn hold_updates(&self, orders: &mut Orders<Call>) {
        while self.ending.get().is_none()
            && let Some(Order::Send(call)) = orders.recv().await
        {
            self.queue(*call);
        }
    }

    /// Queues an update, and gives back a message that fits in a call.
    fn queue(&self, mut call: Call) -> Option<Call> {
        let bytes = call.encoded_len() + self.blank.encoded_len();
        if bytes > MAX_CALL_BYTES {
            let (size, most) = (mebibytes(bytes), mebibytes(MAX_CALL_BYTES));
            let what = if call.update.is_some() { "status" } else { "message" };
            let why = format!("The executor sent a {what} of {size}, and an agent reads {most}");
            self.tell(ExecutorEvent::CallFailed(why.clone()));
            // The scheduler must hear something, and must not take a task without its result for a success.
            let status = &mut call.update.as_mut()?.status;
            (status.data, status.labels, status.message) = (None, None, Some(why));
            if status.state() == TaskState::TaskFinished {
                status.set_state(TaskState::TaskFailed);
            }
        }
        if call.update.is_none() {
            return Some(call);
        }
        self.updates.borrow_mut().push_back(call);
        None
    }

    /// The agent has stored an update by the time that it answers, and knows a repeated one.
    /// Returns false if it has no room for the call yet.
    async fn deliver(&self, call: &Call) -> bool {
        while let Err(error) = self.post(call.clone()).await {
            match error.status() {
                Some(StatusCode::TOO_MANY_REQUESTS) => return false,
                None if call.update.is_some() => sleep(RETRY_PAUSE).await,
                _ => {
                    let message = format!("{} failed: {error}", call.r#type().as_str_name());
                    self.tell(ExecutorEvent::CallFailed(message));
                    break;
                }
            }
        }
        true
    }

    async fn post(&self, call: Call) -> Result<Response, Error> {
        let Call { framework_id, executor_id, .. } = self.blank.clone();
        let body = Encoding::Protobuf.encode(&Call { framework_id, executor_id, ..call });
        let request = self.client.request(Method::POST, self.url.to_string()).body(body);
        let media_type = Encoding::Protobuf.media_type();
        let request =
            request.header(header::CONTENT_TYPE, media_type).header(header::ACCEPT, media_type);
        successful(request.send().await.map_err(|error| Error::transport(&self.url, &error))?).await
    }

    fn tell(&self, event: ExecutorEvent) {
        if !self.is_shut_down.get() {
            self.is_shut_down.set(matches!(event, ExecutorEvent::Shutdown));
            let _ = self.outbox.send(Ok(event));
        }
    }
}
