//! `/state`, in the shape of Mesos's. It shows no command, environment or data.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::{Json, extract};
use proffer_mesos::{MESOS_VERSION, legacy, to_json_value, v1};
use serde_json::{Value, json};

use crate::engine::Agent;
use crate::state::{Executor, Kind, State, Task};

pub async fn whole(extract::State(agent): extract::State<Arc<Agent>>) -> Json<Value> {
    let mut document = summary(&agent);
    [document["frameworks"], document["completed_frameworks"]] =
        agent.read(|state| frameworks(&agent, state)).map(Value::from);
    Json(document)
}

/// The agent, without what runs on it.
pub fn summary(agent: &Agent) -> Value {
    let identity = agent.read(|state| state.records().identity.clone());
    let mut by_role = BTreeMap::<_, Vec<_>>::new();
    for resource in &identity.total {
        by_role.entry(resource.reserved_role()).or_default().push(resource);
    }
    let unreserved = by_role.remove(&None).unwrap_or_default();
    let each_role = |show: fn(&[&v1::Resource]) -> Value| {
        Value::from_iter(by_role.iter().map(|(role, held)| (role.unwrap_or("*"), show(held))))
    };
    let full = |held: &[&v1::Resource]| Value::from_iter(held.iter().map(|r| to_json_value(*r)));
    json!({
        "version": MESOS_VERSION,
        "id": identity.info.id.unwrap_or_default().value,
        "pid": format!("slave(1)@{}", agent.host.address),
        "hostname": identity.info.hostname,
        "attributes": legacy::attributes(&identity.info.attributes),
        "domain": identity.info.domain.as_ref().map(to_json_value),
        "resources": legacy::resources(&identity.total),
        "unreserved_resources": legacy::resources(unreserved.iter().copied()),
        "unreserved_resources_full": full(&unreserved),
        "reserved_resources": each_role(|held| legacy::resources(held.iter().copied())),
        "reserved_resources_full": each_role(full),
        "flags": {"work_dir": agent.host.work_dir.root()},
        "frameworks": [],
        "completed_frameworks": [],
    })
}

/// Those that have a running executor, and those that have none.
fn frameworks(agent: &Agent, state: &State) -> [Vec<Value>; 2] {
    let mut tasks = BTreeMap::<&str, Vec<&Task>>::new();
    state.listed_tasks().for_each(|task| tasks.entry(&task.run).or_default().push(task));
    let mut frameworks = BTreeMap::<_, Vec<&Executor>>::new();
    state.listed_executors().for_each(|e| frameworks.entry(&e.framework_id).or_default().push(e));
    let mut lists = [Vec::new(), Vec::new()];
    for (id, executors) in frameworks {
        let list = |running: bool| {
            let chosen = executors.iter().filter(|executor| executor.is_running() == running);
            let of = |executor: &Executor| tasks.get(&executor.run[..]).map_or(&[][..], |t| t);
            Vec::from_iter(chosen.map(|executor| show_executor(agent, executor, of(executor))))
        };
        let (info, running) = (&executors[0].framework, list(true));
        lists[usize::from(running.is_empty())].push(json!({
            "id": id.value,
            "name": info.name,
            "user": info.user,
            "hostname": info.hostname(),
            "checkpoint": info.checkpoint(),
            "failover_timeout": info.failover_timeout(),
            "role": info.role(),
            "roles": info.roles,
            "executors": running,
            "completed_executors": list(false),
        }));
    }
    lists
}

fn show_executor(agent: &Agent, executor: &Executor, tasks: &[&Task]) -> Value {
    let list = |wanted: fn(&Task) -> bool| {
        Vec::from_iter(tasks.iter().filter(|task| wanted(task)).map(|t| show_task(t, executor)))
    };
    let in_use = tasks.iter().filter(|task| task.is_live()).flat_map(|task| &task.info.resources);
    json!({
        "id": executor.info.executor_id.value,
        "name": executor.info.name(),
        "source": executor.info.source(),
        "type": if executor.kind() == Kind::Group { "DEFAULT" } else { "CUSTOM" },
        "container": executor.run,
        "directory": agent.host.work_dir.root().join(&executor.sandbox),
        "resources": legacy::resources(executor.info.resources.iter().chain(in_use)),
        "queued_tasks": list(|task| task.is_live() && !task.delivered),
        "tasks": list(|task| task.is_live() && task.delivered),
        "completed_tasks": list(|task| !task.is_live()),
    })
}

fn show_task(task: &Task, executor: &Executor) -> Value {
    let labels = |labels: &Option<v1::Labels>| {
        Vec::from_iter(labels.iter().flat_map(|all| &all.labels).map(to_json_value))
    };
    let status = |status: &v1::TaskStatus| {
        json!({
            "state": status.state().as_str_name(),
            "timestamp": status.timestamp(),
            "labels": labels(&status.labels),
            "container_status": status.container_status.as_ref().map(to_json_value),
        })
    };
    let task = task.describe(executor);
    let allocation = task.resources.iter().find_map(|it| it.allocation_info.as_ref());
    let mut shown = json!({
        "id": task.task_id.value,
        "name": task.name,
        "framework_id": task.framework_id.value,
        "executor_id": task.executor_id.as_ref().map_or("", |id| &id.value),
        "slave_id": task.agent_id.value,
        "state": task.state().as_str_name(),
        "resources": legacy::resources(&task.resources),
        "labels": labels(&task.labels),
        "statuses": Vec::from_iter(task.statuses.iter().map(status)),
    });
    let optional = [
        ("role", allocation.map(|info| info.role().into())),
        ("limits", legacy::limits(&task.limits)),
        ("discovery", task.discovery.as_ref().map(to_json_value)),
        ("container", task.container.as_ref().map(to_json_value)),
    ];
    for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        shown[key] = value;
    }
    shown
}
