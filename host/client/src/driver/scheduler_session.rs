//! The network's side of a scheduler's driver: one subscription after another.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use proffer_mesos::MAX_CALL_BYTES;
use proffer_mesos::scheduler::{Call, Event, call};
use proffer_mesos::v1::framework_info::capability::Type::{MultiRole, PartitionAware};
use proffer_mesos::v1::task_status::{Reason, Source};
use proffer_mesos::v1::{self, TaskState};
use prost::Message;
use reqwest::StatusCode;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::control::{End, FAREWELL_PATIENCE, Order, Orders, Outbox, complain};
use super::launches::Launches;
use super::scheduler::complete;
use super::{SchedulerEvent, mebibytes, seconds_since_epoch};
use crate::scheduler::{Calls, Events, resume};
use crate::{Client, Error};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How long a call is tried again. The calls behind it wait.
const CALL_PATIENCE: Duration = Duration::from_secs(10);

/// How often to ask about the tasks that are in doubt.
const INQUIRY_INTERVAL: Duration = Duration::from_secs(5);

/// Room for the framework's id, which a call is given last.
const ID_BYTES: usize = 512;

/// How the user ended the driver. The sender is kept until that is carried out.
type Ending = (End, Option<std::sync::mpsc::Sender<()>>);

/// Events are read while a call is on its way, so its parts are borrowed only between awaits.
pub(super) struct Session {
    client: Client,
    /// What the next subscription asks for.
    terms: RefCell<call::Subscribe>,
    /// `None` once the driver has aborted.
    outbox: RefCell<Option<Outbox<SchedulerEvent>>>,
    launches: RefCell<Launches>,
    open_offers: RefCell<BTreeSet<v1::OfferId>>,
    /// A master has sent it away. Another driver may have taken over, so it must not come back.
    is_dismissed: Cell<bool>,
}

impl Session {
    pub fn new(client: Client, terms: call::Subscribe, outbox: Outbox<SchedulerEvent>) -> Self {
        let (launches, open_offers, is_dismissed) = Default::default();
        Self {
            client,
            terms: terms.into(),
            outbox: Some(outbox).into(),
            launches,
            open_offers,
            is_dismissed,
        }
    }

    pub async fn run(self, mut orders: Orders<Call>) {
        let mut subscription = None;
        let mut ending = self.stay_subscribed(&mut subscription, &mut orders).await;
        if ending.0 == End::Abort {
            self.outbox.take();
            if let Some((calls, _)) = &subscription {
                let _ = calls.send(Call::suppress(Vec::new())).await;
            }
            drop(ending);
            ending = tokio::select! {
                ending = next_ending(&mut orders, drop) => ending,
                never = self.turn_offers_away(&mut subscription) => never,
            };
        }
        if ending.0 == (End::Stop { failover: false }) {
            let ended = timeout(FAREWELL_PATIENCE, self.tear_down(subscription.as_ref())).await;
            if let Ok(Err(error)) = ended {
                complain(&format!("the framework is left to its failover timeout: {error}"));
            }
        }
    }

    /// Leaves the last subscription in `kept`. A broken one stays open until the next is made, since a
    /// master that saw it close would remove a framework that has no failover timeout.
    async fn stay_subscribed(
        &self,
        kept: &mut Option<(Calls, Events)>,
        orders: &mut Orders<Call>,
    ) -> Ending {
        loop {
            let (subscribed, asked) = tokio::select! {
                biased;
                ending = next_ending(orders, |call| self.take_while_away(call)) => return ending,
                subscribed = self.subscribe(kept.as_ref().map(|it| &it.0)) => subscribed,
            };
            let failure = match subscribed {
                Ok(subscription) => {
                    let is_first = kept.is_none();
                    let (calls, events) = kept.insert(subscription);
                    let is_outdated = asked != *self.terms.borrow();
                    self.greet(calls, is_first);
                    tokio::select! {
                        failure = self.listen(events) => failure,
                        ending = self.speak(calls, orders, is_outdated) => return ending,
                    }
                }
                Err(refusal) => refusal,
            };
            self.open_offers.take();
            if !failure.is_transient() {
                self.post(Err(failure.to_string()));
                return next_ending(orders, drop).await;
            }
            self.launches.borrow_mut().doubt_all();
            self.tell(SchedulerEvent::Disconnected(failure));
        }
    }

    /// Tries until a master answers for good, and also gives the terms that it answered.
    async fn subscribe(
        &self,
        lost: Option<&Calls>,
    ) -> (Result<(Calls, Events), Error>, call::Subscribe) {
        let (mut pause, mut told) = (FIRST_PAUSE, String::new());
        loop {
            // Also before the first try, or a master that drops every stream would be flooded.
            let has_subscribed = self.terms.borrow().framework_info.id.is_some();
            if has_subscribed || !told.is_empty() {
                sleep(pause).await;
            }
            let terms = self.terms.borrow().clone();
            match resume(&self.client, terms.clone(), lost).await {
                Err(error) if error.is_transient() => {
                    if std::mem::replace(&mut told, error.to_string()) != told {
                        self.tell(SchedulerEvent::CannotSubscribe(error));
                    }
                }
                answer => return (answer, terms),
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn greet(&self, calls: &Calls, is_first: bool) {
        let (id, master) = (calls.framework_id().clone(), calls.master().clone());
        self.terms.borrow_mut().framework_info.id = Some(id.clone());
        self.tell(match is_first {
            true => SchedulerEvent::Registered(id, master),
            false => SchedulerEvent::Reregistered(master),
        });
    }

    async fn listen(&self, events: &mut Events) -> Error {
        loop {
            if let Err(error) = events.next().await.and_then(|event| self.take_event(event)) {
                return error;
            }
        }
    }

    fn take_event(&self, event: Event) -> Result<(), Error> {
        let Event { offers, rescind, update, message, failure, error, .. } = event;
        if let Some(error) = error {
            self.is_dismissed.set(true);
            return Err(Error::Refused { status: StatusCode::OK, message: error.message });
        }
        if let Some(offers) = offers.map(|it| it.offers).filter(|it| !it.is_empty()) {
            self.open_offers.borrow_mut().extend(offers.iter().map(|offer| offer.id.clone()));
            self.tell(SchedulerEvent::Offers(offers));
        }
        if let Some(rescind) = rescind {
            self.open_offers.borrow_mut().remove(&rescind.offer_id);
            self.tell(SchedulerEvent::Rescinded(rescind.offer_id));
        }
        update.into_iter().for_each(|update| self.take_status(update.status));
        message.into_iter().for_each(|message| self.tell(SchedulerEvent::Message(message)));
        if let Some(failure) = failure {
            let (status, agent) = (failure.status(), failure.agent_id.unwrap_or_default());
            self.tell(match failure.executor_id {
                Some(executor) => SchedulerEvent::ExecutorLost(executor, agent, status),
                None => SchedulerEvent::AgentLost(agent),
            });
        }
        Ok(())
    }

    fn take_status(&self, mut status: v1::TaskStatus) {
        if self.launches.borrow_mut().note_status(&mut status) {
            self.tell(SchedulerEvent::Update(status.into()));
        }
    }

    async fn speak(&self, calls: &Calls, orders: &mut Orders<Call>, is_outdated: bool) -> Ending {
        if is_outdated {
            self.deliver(calls, self.update_to_terms()).await;
        }
        let mut inquiries = interval(INQUIRY_INTERVAL);
        inquiries.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let mut before_update = None;
            let due = tokio::select! {
                biased;
                _ = inquiries.tick() => self.launches.borrow_mut().inquiries(),
                order = orders.recv() => match call_or_ending(order) {
                    Ok(call) => {
                        before_update = call.update_framework.as_ref().map(|_| self.terms.borrow().clone());
                        vec![self.note(*call)]
                    }
                    Err(ending) => return ending,
                },
            };
            for call in due {
                let status = self.deliver(calls, call).await;
                // Or the next master would refuse the subscription, and end the driver.
                if let Some(terms) =
                    before_update.take().filter(|_| status == Some(StatusCode::BAD_REQUEST))
                {
                    self.terms.replace(terms);
                }
            }
        }
    }

    /// Remembers what a call changes, for later subscriptions.
    fn note(&self, mut call: Call) -> Call {
        self.launches.borrow_mut().note_call(&mut call);
        let accepted = call.accept.iter().flat_map(|it| &it.offer_ids);
        for id in accepted.chain(call.decline.iter().flat_map(|it| &it.offer_ids)) {
            self.open_offers.borrow_mut().remove(id);
        }
        let mut terms = self.terms.borrow_mut();
        let info = &terms.framework_info;
        let all = if info.has_capability(MultiRole) {
            info.roles.clone()
        } else {
            vec![info.role().into()]
        };
        let named = |roles: Option<&Vec<String>>, role: &String| {
            roles.is_none_or(|roles| roles.is_empty() || roles.contains(role))
        };
        match call.r#type() {
            call::Type::Suppress => {
                let roles = call.suppress.as_ref().map(|it| &it.roles);
                let stays =
                    |role: &String| named(roles, role) || terms.suppressed_roles.contains(role);
                terms.suppressed_roles = all.into_iter().filter(stays).collect();
            }
            call::Type::Revive => {
                let roles = call.revive.as_ref().map(|it| &it.roles);
                terms.suppressed_roles.retain(|role| !named(roles, role));
            }
            call::Type::UpdateFramework => {
                let call::UpdateFramework {
                    mut framework_info,
                    suppressed_roles,
                    offer_constraints,
                } = call.update_framework.unwrap_or_default();
                complete(&mut framework_info, &self.client);
                framework_info.id = terms.framework_info.id.take();
                *terms = call::Subscribe { framework_info, suppressed_roles, offer_constraints };
                drop(terms);
                return self.update_to_terms();
            }
            _ => {}
        }
        call
    }

    fn update_to_terms(&self) -> Call {
        let call::Subscribe { framework_info, suppressed_roles, offer_constraints } =
            self.terms.borrow().clone();
        let update = call::UpdateFramework { framework_info, suppressed_roles, offer_constraints };
        Call { update_framework: Some(update), ..Call::of_type(call::Type::UpdateFramework) }
    }

    fn take_while_away(&self, call: Call) {
        if let Some(accept) = self.note(call).accept {
            self.fail_tasks(&accept, Reason::MasterDisconnected, "Master disconnected");
        }
    }

    /// Sends a call, and sees to it that nobody waits for one that has failed. Gives the status of
    /// a refusal.
    async fn deliver(&self, calls: &Calls, call: Call) -> Option<StatusCode> {
        let error = send_patiently(calls, &call).await.err()?;
        let message = format!("{} failed: {error}", call.r#type().as_str_name());
        let Some(accept) = call.accept else {
            self.tell(SchedulerEvent::CallFailed(message));
            return error.status();
        };
        if !accept.operations.iter().all(|it| it.tasks().next().is_some()) {
            self.tell(SchedulerEvent::CallFailed(message.clone()));
        }
        match error.status() {
            Some(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE) => {
                self.fail_tasks(&accept, Reason::TaskInvalid, &message);
            }
            // The master may have acted on it.
            None => self.launches.borrow_mut().doubt(&accept),
            Some(_) => self.fail_tasks(&accept, Reason::MasterDisconnected, &message),
        }
        let decline = Call::decline(accept.offer_ids, accept.filters.unwrap_or_default());
        let _ = send_patiently(calls, &decline).await;
        error.status()
    }

    /// Makes up a status for each task of an ACCEPT that no master has acted on.
    fn fail_tasks(&self, accept: &call::Accept, reason: Reason, message: &str) {
        let state = match self.terms.borrow().framework_info.has_capability(PartitionAware) {
            _ if reason == Reason::TaskInvalid => TaskState::TaskError,
            true => TaskState::TaskDropped,
            false => TaskState::TaskLost,
        };
        for task in accept.operations.iter().flat_map(|it| it.tasks()) {
            self.take_status(v1::TaskStatus {
                task_id: task.task_id.clone(),
                agent_id: Some(task.agent_id.clone()),
                state: state.into(),
                source: Some(Source::Master.into()),
                reason: Some(reason.into()),
                message: Some(message.into()),
                timestamp: Some(seconds_since_epoch()),
                ..Default::default()
            });
        }
    }

    /// An aborted framework keeps its stream, and so its tasks, but must hold no offer.
    async fn turn_offers_away<Never>(&self, subscription: &mut Option<(Calls, Events)>) -> Never {
        while let Some((calls, events)) = subscription {
            let offers = self.open_offers.take();
            if !offers.is_empty() {
                let _ = calls.send(Call::decline(offers, Duration::ZERO)).await;
            }
            if events.next().await.and_then(|event| self.take_event(event)).is_err() {
                break;
            }
        }
        std::future::pending().await
    }

    /// If the master has changed, this subscribes once more. Failing that, the failover timeout
    /// removes the framework.
    async fn tear_down(&self, subscription: Option<&(Calls, Events)>) -> Result<(), Error> {
        let Some((calls, _)) = subscription else { return Ok(()) };
        let teardown = || Call::of_type(call::Type::Teardown);
        if calls.send(teardown()).await.is_ok() || self.is_dismissed.get() {
            return Ok(());
        }
        let terms = self.terms.borrow().clone();
        let (calls, _events) = resume(&self.client, terms, Some(calls)).await?;
        calls.send(teardown()).await
    }

    fn tell(&self, event: SchedulerEvent) {
        self.post(Ok(event));
    }

    fn post(&self, event: Result<SchedulerEvent, String>) {
        if let Some(outbox) = &*self.outbox.borrow() {
            let _ = outbox.send(event);
        }
    }
}

/// A driver that has been dropped leaves as if its process had ended.
fn call_or_ending(order: Option<Order<Call>>) -> Result<Box<Call>, Ending> {
    match order {
        Some(Order::Send(call)) => Ok(call),
        Some(Order::End(end, done)) => Err((end, Some(done))),
        None => Err((End::Stop { failover: true }, None)),
    }
}

async fn next_ending(orders: &mut Orders<Call>, take: impl Fn(Call)) -> Ending {
    loop {
        match call_or_ending(orders.recv().await) {
            Ok(call) => take(*call),
            Err(ending) => return ending,
        }
    }
}

/// Tries again while the master cannot have acted on the call, or would lose nothing by a second.
async fn send_patiently(calls: &Calls, call: &Call) -> Result<(), Error> {
    // A master hangs up on a larger one while it is being written, which would say nothing.
    let bytes = call.encoded_len() + ID_BYTES;
    if bytes > MAX_CALL_BYTES {
        let (size, most) = (mebibytes(bytes), mebibytes(MAX_CALL_BYTES));
        let message = format!(
            "it takes {size}, and a master reads {most}. Put less data in each task, and have it \
             fetch the rest"
        );
        return Err(Error::Refused { status: StatusCode::PAYLOAD_TOO_LARGE, message });
    }
    let is_repeatable = !matches!(call.r#type(), call::Type::Accept | call::Type::Message);
    let may_repeat = |error: &Error| match error {
        Error::Unreachable { .. } => true,
        Error::Broken { .. } => is_repeatable,
        _ => matches!(
            error.status(),
            Some(StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS)
        ),
    };
    let deadline = Instant::now() + CALL_PATIENCE;
    loop {
        match calls.send(call.clone()).await {
            Err(error) if may_repeat(&error) && Instant::now() < deadline => {
                sleep(FIRST_PAUSE).await
            }
            sent => return sent,
        }
    }
}
