//! LAUNCH and LAUNCH_GROUP: what makes a task valid, and what it costs.

use proffer_allocator::{Offer, Resource, Resources, to_thousandths};
use proffer_mesos::v1::environment::variable;
use proffer_mesos::v1::offer::operation::LaunchGroup;
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::v1::{self, TaskState, executor_info};
use proffer_mesos::{link, validate_id};
use rustc_hash::FxHashSet;

use super::accept::Acceptance;
use crate::executors::Executor;
use crate::refusal::ensure;
use crate::resources::{self, Format};
use crate::tasks::MasterStatus;
use crate::{Master, Task, Time, limits};

/// What an executor of task groups must have for itself.
const GROUP_EXECUTOR_MINIMUMS: [(&str, f64); 3] = [("cpus", 0.01), ("mem", 32.0), ("disk", 0.001)];

impl Master {
    pub(super) fn launch(
        &mut self,
        acceptance: &mut Acceptance,
        mut task: v1::TaskInfo,
        now: Time,
    ) {
        let Offer { framework, agent, .. } = acceptance.offer;
        match self.check_launch(acceptance, &mut task) {
            Ok((resources, executor)) => {
                let executor_id = task.executor.as_ref().map(|it| it.executor_id.clone());
                let reuses_executor = executor_id.as_ref().map(|_| executor.is_none());
                self.start_executor(acceptance, executor, now);
                self.start_task(acceptance, &mut task, executor_id.as_ref(), resources, now);
                let framework = self.frameworks[framework].info_for_launch();
                let launch = link::Launch { framework, task, reuses_executor };
                self.outbox.tell_agent(self.agents[agent].link, launch);
            }
            Err(why) => {
                let verdict = MasterStatus::new(TaskState::TaskError, Reason::TaskInvalid, &why);
                self.turn_down(framework, [&task], verdict, now);
            }
        }
    }

    /// All of the group's tasks start, or none does.
    pub(super) fn launch_group(
        &mut self,
        acceptance: &mut Acceptance,
        mut group: LaunchGroup,
        now: Time,
    ) {
        let Offer { framework, agent, .. } = acceptance.offer;
        let checked = self.check_group(acceptance, &mut group);
        let LaunchGroup { executor, mut task_group } = group;
        match checked {
            Ok((each, new_executor)) => {
                let reuses_executor = Some(new_executor.is_none());
                self.start_executor(acceptance, new_executor, now);
                for (task, resources) in task_group.tasks.iter_mut().zip(each) {
                    self.start_task(acceptance, task, Some(&executor.executor_id), resources, now);
                }
                let framework = self.frameworks[framework].info_for_launch();
                let launch = link::LaunchGroup { framework, executor, task_group, reuses_executor };
                self.outbox.tell_agent(self.agents[agent].link, launch);
            }
            Err(why) => {
                let verdict =
                    MasterStatus::new(TaskState::TaskError, Reason::TaskGroupInvalid, &why);
                self.turn_down(framework, &task_group.tasks, verdict, now);
            }
        }
    }

    /// Returns the task's resources, and its executor if that is not running yet.
    fn check_launch(
        &self,
        acceptance: &Acceptance,
        task: &mut v1::TaskInfo,
    ) -> Result<(Resources, Option<Executor>), String> {
        let offer = &acceptance.offer;
        let resources = self.check_task(offer, task)?;
        ensure!(
            task.command.is_some() != task.executor.is_some(),
            "Task should have at least one (but not both) of CommandInfo or ExecutorInfo present"
        );
        let mut executor = None;
        if let Some(info) = &mut task.executor {
            ensure!(
                info.r#type() != executor_info::Type::Default,
                "'ExecutorInfo.type' must be 'CUSTOM'"
            );
            ensure!(info.command.is_some(), "'ExecutorInfo.command' must be set");
            executor = self.check_executor(offer, info)?;
        }
        let available = acceptance.remainder.non_shared() + &acceptance.shared;
        let parts = executor.iter().map(|it| &it.resources).chain([&resources]);
        check_fit(parts.clone(), &available, "task and its executor is")?;
        self.check_gpus(offer.agent, parts)?;
        self.check_launch_fits(offer, std::slice::from_ref(task), executor.as_ref())?;
        Ok((resources, executor))
    }

    fn check_group(
        &self,
        acceptance: &Acceptance,
        LaunchGroup { executor, task_group }: &mut LaunchGroup,
    ) -> Result<(Vec<Resources>, Option<Executor>), String> {
        let offer = &acceptance.offer;
        ensure!(!task_group.tasks.is_empty(), "A task group must have a task");
        ensure!(
            executor.r#type() != executor_info::Type::Unknown,
            "'ExecutorInfo.type' must be set"
        );
        let new_executor = self.check_executor(offer, executor)?;
        let own = resources::from_messages(&executor.resources)?.quantities();
        for (name, least) in GROUP_EXECUTOR_MINIMUMS {
            let (id, amount) = (&executor.executor_id, own.amount(name));
            ensure!(
                amount >= least,
                "Executor '{id}' uses less {name} ({amount}) than the minimum required ({least})"
            );
        }
        let mut ids = FxHashSet::default();
        let mut check_member = |task: &mut v1::TaskInfo| {
            ensure!(ids.insert(task.task_id.clone()), "Task has duplicate ID: {}", task.task_id);
            if let Some(mut named) = task.executor.take() {
                let same = match (self.check_executor(offer, &mut named)?, &new_executor) {
                    (Some(named), Some(shared)) => named.is_same(shared),
                    (named_is_new, _) => {
                        named_is_new.is_none() && named.executor_id == executor.executor_id
                    }
                };
                ensure!(
                    same,
                    "Its `ExecutorInfo` is different from executor '{}'",
                    executor.executor_id
                );
            }
            ensure!(
                task.command.is_some() || executor.r#type() == executor_info::Type::Custom,
                "'TaskInfo.command' must be set for a task of the 'DEFAULT' executor"
            );
            self.check_task(offer, task)
        };
        let each = task_group.tasks.iter_mut().map(|task| {
            check_member(task).map_err(|why| format!("Task '{}' is invalid: {why}", task.task_id))
        });
        let each = each.collect::<Result<Vec<_>, _>>()?;
        let parts = new_executor.iter().map(|it| &it.resources).chain(&each);
        check_fit(parts.clone(), &acceptance.remainder, "task group and its executor are")?;
        self.check_gpus(offer.agent, parts)?;
        self.check_launch_fits(offer, &task_group.tasks, new_executor.as_ref())?;
        Ok((each, new_executor))
    }

    /// Also rewrites the task's resources in the one format that agents read.
    fn check_task(&self, offer: &Offer, task: &mut v1::TaskInfo) -> Result<Resources, String> {
        let (framework, id) = (&self.frameworks[offer.framework], &task.task_id);
        validate_id(&id.value).map_err(|why| why.to_string())?;
        ensure!(!framework.tasks.contains_key(id), "Task has duplicate ID: {id}");
        ensure!(
            framework.unreachable.get(id).is_none(),
            "Task reuses the ID of an unreachable task: {id}"
        );
        let (named, expected) = (&task.agent_id, &self.agents[offer.agent].address.id);
        ensure!(
            named == expected,
            "Task uses invalid agent {named} while agent {expected} is expected"
        );
        let grace_period = task.kill_policy.and_then(|policy| policy.grace_period);
        check_duration(grace_period, "Task's 'kill_policy.grace_period'")?;
        check_duration(task.max_completion_time, "Task's `max_completion_time`")?;
        task.check_supported().map_err(|why| why.to_string())?;
        let health = task.health_check.iter().try_for_each(v1::HealthCheck::check_valid);
        health.map_err(|why| format!("Task uses invalid health check: {why}"))?;
        let check = task.check.iter().try_for_each(v1::CheckInfo::check_valid);
        check.map_err(|why| format!("Task uses invalid check: {why}"))?;
        let container = task.container.iter().try_for_each(|it| it.check_valid(&task.resources));
        container.map_err(|why| format!("Task's `ContainerInfo` is invalid: {why}"))?;
        framework.confinement.check_role(&offer.role)?;
        framework.settle_command(task.command.as_mut())?;
        let command = task.command.iter().try_for_each(check_command);
        command.map_err(|why| format!("Task's `CommandInfo` is invalid: {why}"))?;
        let resources = normalize(&mut task.resources, &offer.role)
            .and_then(|it| self.check_gpu_sharing(offer.agent, &it).map(|()| it))
            .map_err(|why| format!("Task uses invalid resources: {why}"))?;
        // As in Mesos, amounts of zero will do: a task may live on what its executor has.
        ensure!(!task.resources.is_empty(), "Task uses no resources");
        for (name, limit) in &task.limits {
            ensure!(
                name == "cpus" || name == "mem",
                "Only cpus and mem may be included in a task's resource limits"
            );
            ensure!(
                (1..=to_thousandths(limit.value))
                    .contains(&resources.quantities().get(&name.as_str().into())),
                "A limit on {name} needs a request for {name} that is no greater"
            );
        }
        Ok(resources)
    }

    /// Returns the executor, unless it is running already.
    fn check_executor(
        &self,
        offer: &Offer,
        info: &mut v1::ExecutorInfo,
    ) -> Result<Option<Executor>, String> {
        let expected = &self.frameworks[offer.framework].id;
        validate_id(&info.executor_id.value)
            .map_err(|why| format!("Invalid executor ID: {why}"))?;
        let named = info.framework_id.get_or_insert_with(|| expected.clone());
        ensure!(
            named == expected,
            "ExecutorInfo has an invalid FrameworkID (Actual: {named} vs Expected: {expected})"
        );
        match (info.r#type(), &info.command) {
            (executor_info::Type::Default, Some(_)) => {
                return Err("'ExecutorInfo.command' must not be set for 'DEFAULT' executor".into());
            }
            (executor_info::Type::Custom, None) => {
                return Err("'ExecutorInfo.command' must be set for 'CUSTOM' executor".into());
            }
            _ => {}
        }
        check_duration(info.shutdown_grace_period, "ExecutorInfo's 'shutdown_grace_period'")?;
        info.check_supported().map_err(|why| why.to_string())?;
        let container = info.container.iter().try_for_each(|it| it.check_valid(&info.resources));
        container.map_err(|why| format!("Executor's `ContainerInfo` is invalid: {why}"))?;
        self.frameworks[offer.framework].settle_command(info.command.as_mut())?;
        let command = info.command.iter().try_for_each(check_command);
        command.map_err(|why| format!("Executor's `CommandInfo` is invalid: {why}"))?;
        let resources = normalize(&mut info.resources, &offer.role)
            .and_then(|it| resources::check_whole_gpus(&Vec::from_iter(it.iter())).map(|()| it))
            .map_err(|why| format!("Executor uses invalid resources: {why}"))?;
        ensure!(
            !resources.has_shared(),
            "Executor resources {resources} should not contain any shared resources"
        );
        let agent_id = self.agents[offer.agent].address.id.clone();
        let executor = Executor::new(info, agent_id, offer.role.clone(), resources);
        let Some(running) = self.executor(offer.framework, offer.agent, executor.id()) else {
            return Ok(Some(executor));
        };
        ensure!(
            running.is_same(&executor),
            "ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID '{}'",
            executor.id()
        );
        Ok(None)
    }

    fn start_executor(
        &mut self,
        acceptance: &mut Acceptance,
        executor: Option<Executor>,
        now: Time,
    ) {
        if let Some(executor) = executor {
            acceptance.remainder -= &executor.resources;
            self.add_executor(acceptance.offer.framework, acceptance.offer.agent, executor, now);
        }
    }

    fn start_task(
        &mut self,
        acceptance: &mut Acceptance,
        task: &mut v1::TaskInfo,
        executor_id: Option<&v1::ExecutorId>,
        resources: Resources,
        now: Time,
    ) {
        let Offer { framework, agent, ref role, .. } = acceptance.offer;
        self.assign_gpus(agent, task, &resources);
        let command = task.command.as_ref().or_else(|| task.executor.as_ref()?.command.as_ref());
        let message = v1::Task {
            name: task.name.clone(),
            task_id: task.task_id.clone(),
            framework_id: self.frameworks[framework].id.clone(),
            executor_id: executor_id.cloned(),
            agent_id: task.agent_id.clone(),
            state: TaskState::TaskStaging.into(),
            labels: task.labels.clone(),
            discovery: task.discovery.clone(),
            container: task.container.as_ref().map(v1::ContainerInfo::shown),
            health_check: task.health_check.as_ref().map(v1::HealthCheck::shown),
            user: command.and_then(|command| command.user.clone()),
            kill_policy: task.kill_policy,
            limits: task.limits.clone(),
            command_line: task.command_line(),
            ..Default::default()
        };
        acceptance.remainder -= &resources;
        acceptance.launched = true;
        self.counters.tasks_launched += 1;
        let mut kept = Task::new(message, role.clone(), resources, now);
        kept.bytes = limits::launch::kept_bytes(task) as u64;
        self.add_task(framework, agent, kept, now);
        self.note_launch(framework, agent, now);
    }
}

fn normalize(messages: &mut Vec<v1::Resource>, role: &str) -> Result<Resources, String> {
    let list = resources::read(messages, Some(role))?;
    resources::check_unique_volumes(&list)?;
    let write = |it: &Resource| resources::write_resource(it, Some(role), Format::Refined);
    *messages = list.iter().map(write).collect();
    Ok(list.into_iter().collect())
}

/// Takes the parts out one by one, so that no port or exclusive volume goes to two of them. Each
/// may use a shared volume that is there.
fn check_fit<'a>(
    parts: impl Iterator<Item = &'a Resources> + Clone,
    available: &Resources,
    who: &str,
) -> Result<(), String> {
    let mut left = available.clone();
    let mut take = |part: &Resources| {
        let fits = left.contains(part);
        left -= &part.non_shared();
        fits
    };
    if parts.clone().all(&mut take) {
        return Ok(());
    }
    let total: Resources = parts.flat_map(Resources::iter).collect();
    ensure!(
        available.contains(&total),
        "Total resources {total} required by {who} more than available {available}"
    );
    Err(format!("There are overlapping resources in what the {who} given: {total}"))
}

fn check_duration(duration: Option<v1::DurationInfo>, what: &str) -> Result<(), String> {
    ensure!(duration.is_none_or(|it| it.nanoseconds >= 0), "{what} must be non-negative");
    Ok(())
}

fn check_command(command: &v1::CommandInfo) -> Result<(), String> {
    for variable in command.environment.iter().flat_map(|it| &it.variables) {
        let (name, is_secret) = (&variable.name, variable.r#type() == variable::Type::Secret);
        ensure!(
            variable.secret.is_some() == is_secret && variable.value.is_some() != is_secret,
            "Environment variable '{name}' must have either a value, or the type 'SECRET' and a secret"
        );
    }
    Ok(())
}
