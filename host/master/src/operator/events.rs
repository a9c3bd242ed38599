//! The events of an operator's SUBSCRIBE.

use proffer_mesos::operator::Event;
use proffer_mesos::operator::event::{self, Type};
use proffer_mesos::operator::response::{get_agents::Agent, get_frameworks::Framework};
use proffer_mesos::v1;

pub(crate) fn of_type(kind: Type) -> Event {
    Event { r#type: Some(kind.into()), ..Default::default() }
}

pub(crate) fn heartbeat() -> Event {
    of_type(Type::Heartbeat)
}

pub(crate) fn task_added(task: v1::Task) -> Event {
    Event { task_added: Some(event::TaskAdded { task }), ..of_type(Type::TaskAdded) }
}

pub(crate) fn task_updated(
    framework: &v1::FrameworkId,
    status: &v1::TaskStatus,
    state: v1::TaskState,
) -> Event {
    let status = v1::TaskStatus { data: None, ..status.clone() };
    let updated =
        event::TaskUpdated { framework_id: framework.clone(), status, state: state.into() };
    Event { task_updated: Some(updated), ..of_type(Type::TaskUpdated) }
}

pub(crate) fn agent_added(agent: Agent) -> Event {
    Event { agent_added: Some(event::AgentAdded { agent }), ..of_type(Type::AgentAdded) }
}

pub(crate) fn agent_removed(id: &v1::AgentId) -> Event {
    let removed = event::AgentRemoved { agent_id: id.clone() };
    Event { agent_removed: Some(removed), ..of_type(Type::AgentRemoved) }
}

pub(crate) fn framework_changed(framework: Framework, is_new: bool) -> Event {
    if is_new {
        let added = event::FrameworkAdded { framework };
        return Event { framework_added: Some(added), ..of_type(Type::FrameworkAdded) };
    }
    let updated = event::FrameworkUpdated { framework };
    Event { framework_updated: Some(updated), ..of_type(Type::FrameworkUpdated) }
}

pub(crate) fn framework_removed(info: &v1::FrameworkInfo) -> Event {
    let removed = event::FrameworkRemoved { framework_info: info.clone() };
    Event { framework_removed: Some(removed), ..of_type(Type::FrameworkRemoved) }
}
