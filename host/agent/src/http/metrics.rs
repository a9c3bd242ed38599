//! `/metrics/snapshot`: how full the agent is, under Mesos's names.

use std::collections::{BTreeMap, BTreeSet};

use proffer_mesos::legacy;
use proffer_mesos::v1::TaskState::{TaskKilling, TaskRunning, TaskStaging, TaskStarting};

use crate::state::State;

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
    for name in ["cpus", "mem", "disk", "gpus"] {
        let [total, used] = [&total, &used].map(|all| all[name].as_f64().unwrap_or_default());
        let fraction = if total > 0.0 { used / total } else { 0.0 };
        for (suffix, value) in [("total", total), ("used", used), ("percent", fraction)] {
            gauges.insert(format!("slave/{name}_{suffix}"), value);
        }
    }
    gauges
}
