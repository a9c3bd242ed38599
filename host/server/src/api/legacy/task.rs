//! A task in the older endpoints. There may be a million, so these are written without a tree.

use std::rc::Rc;
use std::sync::Arc;

use proffer_allocator::Resources;
use proffer_mesos::{legacy, to_json_value, v1};
use serde::Serialize;
use serde_json::Value;

use super::{list, resources_json};
use proffer_master::Task;

#[derive(Serialize)]
pub(super) struct TaskJson<'a> {
    id: &'a str,
    name: &'a str,
    framework_id: String,
    executor_id: String,
    slave_id: &'a str,
    state: &'static str,
    role: &'a str,
    resources: Rc<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<Value>,
    statuses: Vec<StatusJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    discovery: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<Value>,
}

#[derive(Serialize)]
struct StatusJson {
    state: &'static str,
    timestamp: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    healthy: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container_status: Option<Value>,
}

/// Neighbours mostly have the same resources, and share their JSON.
pub(super) fn task_list<'a>(
    tasks: impl IntoIterator<Item = &'a Arc<Task>>,
) -> impl Iterator<Item = TaskJson<'a>> {
    let mut last = None::<(&Resources, _)>;
    tasks.into_iter().map(move |task| {
        last.take_if(|(resources, _)| **resources != task.resources);
        let (_, resources) =
            last.get_or_insert_with(|| (&task.resources, Rc::new(resources_json(&task.resources))));
        task_json(task, resources.clone())
    })
}

fn task_json(task: &Task, resources: Rc<Value>) -> TaskJson<'_> {
    let details = task.details();
    TaskJson {
        id: &task.id.value,
        name: &task.name,
        framework_id: details.framework_id.value,
        executor_id: details.executor_id.unwrap_or_default().value,
        slave_id: &task.agent_id.value,
        state: task.state.as_str_name(),
        role: &task.role,
        resources,
        limits: legacy::limits(&details.limits),
        statuses: task.statuses().map(status_json).collect(),
        user: details.user,
        labels: details.labels.map(|it| list(&it.labels)),
        discovery: details.discovery.as_ref().map(to_json_value),
        container: details.container.as_ref().map(to_json_value),
    }
}

fn status_json(status: v1::TaskStatus) -> StatusJson {
    StatusJson {
        state: status.state().as_str_name(),
        timestamp: status.timestamp(),
        healthy: status.healthy,
        labels: status.labels.map(|it| list(&it.labels)),
        container_status: status.container_status.as_ref().map(to_json_value),
    }
}
