//! What each process is held to.
//!
//! A custom executor shares one set of limits with its tasks, and so do the tasks of a group unless
//! they ask for their own. As in Mesos, a shared limit on memory never falls, since lowering it would
//! kill a process that has yet to give back what an ended task used.

use std::collections::BTreeMap;

use proffer_mesos::v1;
use serde::{Deserialize, Serialize};

use super::{Effect, Kind, Order, State, Task};

pub const MEGABYTE: u64 = 1 << 20;

/// Mesos's floor. A shell and a small program fit in it.
pub const LEAST_MEMORY: u64 = 32 * MEGABYTE;

/// Sizes are in bytes, and `None` is no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Its weight when the cpus are busy.
    pub cpus: f64,
    pub most_cpus: Option<f64>,
    /// What it was offered.
    pub memory: u64,
    pub most_memory: Option<u64>,
    /// Of its sandbox.
    pub disk: Option<u64>,
    /// Of each persistent volume that it may write to, by its path in the work directory.
    pub volumes: BTreeMap<String, u64>,
}

impl Limits {
    fn of<'a>(executor: &[v1::Resource], tasks: impl Iterator<Item = &'a v1::TaskInfo>) -> Self {
        let amount = |resources: &[v1::Resource], name: &str| -> f64 {
            let plain = resources.iter().filter(|it| it.name == name && it.volume_id().is_none());
            plain.filter_map(|it| it.scalar).map(|it| it.value).sum()
        };
        let bytes = |megabytes: f64| (megabytes * MEGABYTE as f64) as u64;
        let no_limits = BTreeMap::new();
        let tasks = tasks.map(|task| (&task.resources[..], &task.limits));
        let parts = Vec::from_iter(tasks.chain([(executor, &no_limits)]));
        let offered = |name| parts.iter().map(|part| amount(part.0, name)).sum::<f64>();
        let most = |name: &str| {
            let each = parts.iter().map(|(resources, limits)| {
                limits.get(name).map_or_else(|| amount(resources, name), |limit| limit.value)
            });
            Some(each.sum::<f64>()).filter(|most| most.is_finite())
        };
        let volumes = parts.iter().flat_map(|part| part.0).filter(|it| !is_read_only(it));
        let volumes = volumes.filter_map(|it| Some((volume_path(it)?, bytes(it.scalar?.value))));
        Limits {
            cpus: offered("cpus"),
            most_cpus: most("cpus").filter(|_| parts.iter().any(|it| it.1.contains_key("cpus"))),
            memory: bytes(offered("mem")),
            most_memory: most("mem").map(|most| bytes(most).max(LEAST_MEMORY)),
            disk: Some(bytes(offered("disk"))).filter(|disk| *disk > 0),
            volumes: volumes.collect(),
        }
    }
}

/// Where a persistent volume lies in the work directory.
pub fn volume_path(resource: &v1::Resource) -> Option<String> {
    // No role has a space in its name.
    let (role, id) = (resource.reserved_role()?.replace('/', " "), resource.volume_id()?);
    proffer_mesos::validate_id(&role).and(proffer_mesos::validate_id(id)).ok()?;
    Some(format!("volumes/roles/{role}/{id}"))
}

pub fn is_read_only(resource: &v1::Resource) -> bool {
    let volume = resource.disk.as_ref().and_then(|disk| disk.volume.as_ref());
    volume.is_some_and(|volume| volume.mode() == v1::volume::Mode::Ro)
}

/// Whether a task of a group is held to limits of its own.
pub(super) fn stands_alone(task: &v1::TaskInfo) -> bool {
    let linux = task.container.as_ref().and_then(|container| container.linux_info);
    !task.limits.is_empty() || linux.is_some_and(|linux| !linux.share_cgroups())
}

impl State {
    /// The limits of a task that runs in a process of its own, and the name of its cgroup.
    pub(super) fn task_limits(&self, task: &Task) -> (Limits, String) {
        let is_in_group = task.process != task.run;
        match is_in_group && stands_alone(&task.info) {
            true => (Limits::of(&[], [&task.info].into_iter()), task.process.clone()),
            false => (self.executor_limits(&task.run), task.run.clone()),
        }
    }

    /// The limits that an executor shares with its tasks.
    pub fn executor_limits(&self, run: &str) -> Limits {
        let Some(executor) = self.records.executors.get(run) else { return Limits::default() };
        let shares = |task: &&Task| executor.kind() != Kind::Group || !stands_alone(&task.info);
        let tasks = self.tasks_of(run).filter(|task| task.is_live()).filter(shares);
        let now = Limits::of(&executor.info.resources, tasks.map(|task| &task.info));
        let most_memory = now.most_memory.map(|most| most.max(executor.highest_memory));
        Limits {
            most_memory: most_memory.filter(|most| *most < u64::MAX),
            disk: Some(now.disk.unwrap_or(0).max(executor.highest_disk)).filter(|disk| *disk > 0),
            ..now
        }
    }

    /// All that an executor and its tasks are held to, added up.
    pub fn total_limits(&self, run: &str) -> Limits {
        let own = self.records.executors.get(run).map_or(&[][..], |it| &it.info.resources);
        Limits::of(own, self.tasks_of(run).filter(|task| task.is_live()).map(|task| &task.info))
    }

    /// Follows a change in an executor's tasks.
    pub(super) fn resize(&mut self, run: &str) {
        if self.records.executors.get(run).is_none_or(|it| it.kind() == Kind::Command) {
            return;
        }
        let limits = self.executor_limits(run);
        let alone =
            self.tasks_of(run).filter(|task| task.process != run && stands_alone(&task.info));
        let alone = Vec::from_iter(alone.map(|task| task.process.clone()));
        let Some(executor) = self.executor_mut(run) else { return };
        executor.highest_memory = limits.most_memory.unwrap_or(u64::MAX);
        executor.highest_disk = limits.disk.unwrap_or(0);
        let sharing = executor.processes.keys().filter(|process| !alone.contains(process));
        for process in Vec::from_iter(sharing.cloned()) {
            let order = Order::Resize { limits: limits.clone() };
            self.effects.push(Effect::Order { process, order });
        }
    }
}

#[cfg(test)]
mod tests {
    use proffer_mesos::scalar;

    use super::*;

    fn task(mem: f64, limits: &[(&str, f64)]) -> v1::TaskInfo {
        let limits = limits.iter().map(|&(name, value)| (name.into(), v1::value::Scalar { value }));
        let resources = vec![scalar("cpus", 1.0), scalar("mem", mem)];
        v1::TaskInfo { resources, limits: limits.collect(), ..Default::default() }
    }

    #[test]
    fn limits_add_up_and_a_request_stands_in_for_a_missing_one() {
        let most = |tasks: &[v1::TaskInfo]| {
            let limits = Limits::of(&[scalar("cpus", 0.5)], tasks.iter());
            (limits.most_cpus, limits.most_memory.map(|bytes| bytes / MEGABYTE))
        };
        assert_eq!(most(&[task(1.0, &[])]), (None, Some(32)));
        assert_eq!(most(&[task(64.0, &[("mem", 100.0)]), task(64.0, &[])]), (None, Some(164)));
        assert_eq!(most(&[task(64.0, &[("cpus", 2.0)]), task(64.0, &[])]), (Some(3.5), Some(128)));
        assert_eq!(
            most(&[task(64.0, &[("mem", f64::INFINITY), ("cpus", f64::INFINITY)])]),
            (None, None)
        );
    }
}
