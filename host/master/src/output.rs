use std::collections::VecDeque;
use std::sync::Arc;

use proffer_allocator::Resources;
use proffer_mesos::scheduler::event;
use proffer_mesos::{link, operator, scheduler, v1};

use crate::{AgentAddress, Change, Offer, Task, Time};

/// A scheduler's stream, an agent's link or an operator's stream. The driver picks the number, and
/// never uses it twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Connection(pub u64);

/// Something for the driver to do.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Output {
    /// Send a scheduler these offers, as [`offers_event`](crate::offers_event) renders them.
    Offers { to: Connection, offers: Vec<Offer> },
    /// Send a scheduler any other event.
    Scheduler { to: Connection, event: Box<scheduler::Event> },
    /// Send an agent a frame.
    Agent { to: Connection, message: Box<link::ToAgent> },
    /// Send an operator an event.
    Operator { to: Connection, event: Arc<operator::Event> },
    /// Close a connection once what came before is sent. The master has already forgotten it.
    Close(Connection),
    /// Write to the store, in order. Later outputs need not wait for it.
    Persist(Box<Change>),
    /// Only with [`Config::observe`](crate::Config::observe).
    Observed(Observation),
}

/// A change in what the cluster has, runs or promises.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Observation {
    AgentAdded { agent: Arc<AgentAddress>, total: Resources, at: Time },
    AgentRemoved { agent: Arc<AgentAddress>, at: Time },
    RoleSet { name: String, role: crate::recording::Role, at: Time },
    TaskStarted { task: Arc<Task>, framework: Arc<v1::FrameworkInfo>, at: Time },
    TaskEnded { task: Arc<Task>, framework: Arc<v1::FrameworkInfo>, at: Time },
}

/// Outputs that the driver has yet to take. What is meant for a peer that is away is dropped.
#[derive(Default)]
pub(crate) struct Outbox(VecDeque<Output>);

impl Outbox {
    pub fn push(&mut self, output: Output) {
        self.0.push_back(output);
    }

    pub fn pop(&mut self) -> Option<Output> {
        self.0.pop_front()
    }

    pub fn tell_scheduler(&mut self, to: Option<Connection>, event: impl SchedulerEvent) {
        self.0.extend(to.map(|to| Output::Scheduler { to, event: Box::new(event.into_event()) }));
    }

    pub fn tell_agent(&mut self, to: Option<Connection>, message: impl Into<link::ToAgent>) {
        self.0.extend(to.map(|to| Output::Agent { to, message: Box::new(message.into()) }));
    }
}

/// The body of an event, which knows its type and its field.
pub(crate) trait SchedulerEvent {
    fn into_event(self) -> scheduler::Event;
}

pub(crate) struct Heartbeat;

impl SchedulerEvent for Heartbeat {
    fn into_event(self) -> scheduler::Event {
        scheduler::Event { r#type: Some(event::Type::Heartbeat.into()), ..Default::default() }
    }
}

macro_rules! scheduler_events {
    ($($kind:ident $field:ident),*) => {$(
        impl SchedulerEvent for event::$kind {
            fn into_event(self) -> scheduler::Event {
                let r#type = Some(event::Type::$kind.into());
                scheduler::Event { r#type, $field: Some(self), ..Default::default() }
            }
        }
    )*};
}

scheduler_events!(Subscribed subscribed, Offers offers, Rescind rescind, Update update);
scheduler_events!(Message message, Failure failure, Error error);
scheduler_events!(UpdateOperationStatus update_operation_status);
scheduler_events!(InverseOffers inverse_offers, RescindInverseOffer rescind_inverse_offer);
