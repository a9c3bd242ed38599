//! How full the agent is: `/metrics/snapshot` under Mesos's names, and `/metrics` for Prometheus.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use proffer_mesos::legacy;
use proffer_mesos::v1::TaskState::{TaskKilling, TaskRunning, TaskStaging, TaskStarting};

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::TextError;
use crate::engine::Agent;
use crate::state::State;

const RESOURCES: [&str; 4] = ["cpus", "mem", "disk", "gpus"];

pub async fn scrape(
    extract::State(agent): extract::State<Arc<Agent>>,
) -> Result<impl IntoResponse, TextError> {
    let (all, mut registry) = (agent.read(gauges), Registry::with_prefix("proffer_agent"));
    let read = |name: &str| all[&format!("slave/{name}")];
    let mut add = |name: &str,
                   help: &str,
                   values: Vec<(Vec<(&'static str, &'static str)>, f64)>| {
        let family = Family::<_, Gauge<f64, AtomicU64>>::default();
        values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        registry.register(name, help, family);
    };
    let alone = |value: f64| vec![(Vec::new(), value)];
    let version = vec![("version", env!("CARGO_PKG_VERSION"))];
    add("build_info", "This agent's release", vec![(version, 1.0)]);
    add("connected", "Whether it has a link to a master", alone(agent.link().is_some().into()));
    add("executors", "Executors that run", alone(read("executors_running")));
    add("frameworks", "Frameworks that have anything running", alone(read("frameworks_active")));
    let tasks = ["staging", "starting", "running", "killing"]
        .map(|state| (vec![("state", state)], read(&format!("tasks_{state}"))));
    add("tasks", "Tasks that have not ended", tasks.into());
    let amounts = RESOURCES.into_iter().flat_map(|name| {
        let labels = |part| vec![("resource", name), ("part", part)];
        ["total", "used"].map(|part| (labels(part), read(&format!("{name}_{part}"))))
    });
    add("resources", "Its resources, with mem and disk in MB", amounts.collect());
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

pub fn gauges(state: &State) -> BTreeMap<String, f64> {
    let records = state.records();
    let tasks = || records.tasks.values().filter(|task| task.is_live());
    let executors = || records.executors.values().filter(|executor| executor.is_running());
    let frameworks = BTreeSet::from_iter(executors().map(|executor| &executor.framework_id));
    let mut gauges = BTreeMap::from([
        ("slave/executors_running".to_owned(), executors().count() as f64),
        ("slave/frameworks_active".to_owned(), frameworks.len() as f64),
    ]);
    for state in [TaskStaging, TaskStarting, TaskRunning, TaskKilling] {
        let name = state.as_str_name().to_lowercase().replace("task_", "slave/tasks_");
        gauges.insert(name, tasks().filter(|task| task.state() == state).count() as f64);
    }

    let of_executors = executors().flat_map(|executor| &executor.info.resources);
    let used = legacy::resources(tasks().flat_map(|task| &task.info.resources).chain(of_executors));
    let total = legacy::resources(&records.identity.total);
    for name in RESOURCES {
        let [total, used] = [&total, &used].map(|all| all[name].as_f64().unwrap_or_default());
        let fraction = if total > 0.0 { used / total } else { 0.0 };
        for (suffix, value) in [("total", total), ("used", used), ("percent", fraction)] {
            gauges.insert(format!("slave/{name}_{suffix}"), value);
        }
    }
    gauges
}
