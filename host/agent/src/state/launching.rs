//! Taking on tasks, and starting their executors.

use std::time::Duration;

use proffer_mesos::v1::{self, TaskState, executor_info, task_status::Reason};
use proffer_mesos::{link, validate_id};

use super::records::Fate;
use super::{Effect, Executor, Key, Kind, Limits, State, Task, TaskKey};

/// A process to start.
pub struct Launch {
    pub process: String,
    pub executor: Executor,
    /// Set for a task of a group, whose sandbox lies within its executor's.
    pub nested: Option<v1::TaskId>,
    pub command: v1::CommandInfo,
    /// The volumes among these are linked into the sandbox.
    pub resources: Vec<v1::Resource>,
    pub time_limit: Option<Duration>,
    pub grace: Duration,
    pub container: Option<v1::ContainerInfo>,
    pub limits: Limits,
    /// The name of its cgroup: its own id, or that of the run whose limits it shares.
    pub cgroup: String,
    pub health_check: Option<v1::HealthCheck>,
    pub check: Option<v1::CheckInfo>,
}

impl State {
    pub(super) fn launch_task(&mut self, launch: link::Launch) {
        let (reuses, task) = (launch.reuses_executor(), launch.task);
        let (kind, executor) = match &task.executor {
            Some(executor) => (Kind::Custom, executor.clone()),
            None => {
                let executor_id = task.task_id.value.as_str().into();
                let name = Some(format!("Command Executor (Task: {})", task.task_id));
                (Kind::Command, v1::ExecutorInfo { executor_id, name, ..Default::default() })
            }
        };
        self.launch(launch.framework, kind, executor, reuses, vec![task], None);
    }

    pub(super) fn launch_group(&mut self, launch: link::LaunchGroup) {
        let built_in = launch.executor.r#type() == executor_info::Type::Default;
        let kind = if built_in { Kind::Group } else { Kind::Custom };
        let (reuses, tasks) = (launch.reuses_executor(), launch.task_group.tasks);
        let group = Some(self.new_id());
        self.launch(launch.framework, kind, launch.executor, reuses, tasks, group);
    }

    fn launch(
        &mut self,
        framework: v1::FrameworkInfo,
        kind: Kind,
        info: v1::ExecutorInfo,
        reuses_executor: bool,
        tasks: Vec<v1::TaskInfo>,
        group: Option<String>,
    ) {
        let framework_id = framework.id.clone().unwrap_or_default();
        let key = |task: &v1::TaskInfo| (framework_id.clone(), task.task_id.clone());
        let is_held = |task: &&v1::TaskInfo| self.records.tasks.contains_key(&key(task));
        let clash = tasks.iter().find(is_held).map(|task| {
            tracing::warn!(task = task.task_id.value, "refused a second launch of a task");
            let message = format!("The agent still holds an earlier task {}", task.task_id);
            Fate::new(TaskState::TaskDropped, Reason::TaskInvalid, message)
        });
        let new_run = self.new_id();
        let running = self.find_executor(&framework_id, &info.executor_id);
        let running = running.filter(|executor| kind != Kind::Command && !executor.disowned);
        let (run, is_new) = running.map_or((new_run, true), |e| (e.run.clone(), false));
        let too_late = (reuses_executor && is_new).then(|| {
            let message = "Its executor ended while the task was on its way";
            Fate::new(TaskState::TaskDropped, Reason::ExecutorTerminated, message)
        });
        let objection = objection(&framework_id, &info, &tasks, kind, running);
        if let Some(fate) = objection.or(clash).or(too_late) {
            for key in tasks.iter().map(key) {
                // A namesake that still runs will report for itself.
                if !self.records.tasks.get(&key).is_some_and(Task::is_live) {
                    self.report_once(&key, &fate, Some(&framework));
                }
            }
            // The end of an earlier run has been reported, and a second report could free the next.
            if is_new && !reuses_executor && kind != Kind::Command {
                let executor_id = info.executor_id;
                self.tell_master(link::ExecutorExited { framework_id, executor_id, status: -1 });
            }
            return;
        }
        if is_new {
            self.add_executor(&run, framework, kind, info);
        }
        let keys = Vec::from_iter(tasks.iter().map(key));
        for info in tasks {
            let key = key(&info);
            tracing::info!(framework = key.0.value, task = key.1.value, "launching a task");
            let process = if kind == Kind::Group { self.new_id() } else { run.clone() };
            let (framework_id, run, group) = (framework_id.clone(), run.clone(), group.clone());
            let command_line = info.command_line();
            let task =
                Task { framework_id, info, run, process, group, command_line, ..Task::default() };
            self.records.tasks.insert(key.clone(), task);
            self.changes.insert(Key::Task(key));
        }
        self.resize(&run);
        match kind {
            Kind::Custom if is_new => self.start_executor(&run),
            Kind::Custom => {}
            Kind::Command | Kind::Group => keys.iter().for_each(|key| self.start_command(key)),
        }
        self.deliver_tasks(&run);
    }

    fn add_executor(
        &mut self,
        run: &str,
        framework: v1::FrameworkInfo,
        kind: Kind,
        info: v1::ExecutorInfo,
    ) {
        let framework_id = framework.id.clone().unwrap_or_default();
        let agent = self.records.identity.info.id.clone().unwrap_or_default();
        let id = &info.executor_id;
        let executor = Executor {
            run: run.to_owned(),
            kind: kind.into(),
            sandbox: format!("slaves/{agent}/frameworks/{framework_id}/executors/{id}/runs/{run}"),
            info: v1::ExecutorInfo { framework_id: Some(framework_id.clone()), ..info },
            framework_id,
            framework,
            ..Executor::default()
        };
        self.records.executors.insert(run.to_owned(), executor);
        self.changes.insert(Key::Executor(run.to_owned()));
    }

    /// Its first tasks count towards its limits, and their volumes are mounted with its own.
    fn start_executor(&mut self, run: &str) {
        let of_tasks = self.tasks_of(run).flat_map(|task| &task.info.resources);
        let of_tasks = Vec::from_iter(of_tasks.filter(|it| it.volume_id().is_some()).cloned());
        let Some(executor) = self.executor_mut(run) else { return };
        executor.processes.insert(run.to_owned(), 0);
        (executor.is_unused, executor.mounted) = (true, of_tasks);
        let executor = executor.clone();
        self.await_subscription(run);
        self.effects.push(Effect::Start(Box::new(Launch {
            process: run.to_owned(),
            nested: None,
            command: executor.info.command.clone().unwrap_or_default(),
            resources: executor.info.resources.clone(),
            time_limit: None,
            grace: self.shutdown_grace(&executor),
            container: executor.info.container.clone(),
            limits: self.executor_limits(run),
            cgroup: run.to_owned(),
            health_check: None,
            check: None,
            executor,
        })));
    }

    fn start_command(&mut self, key: &TaskKey) {
        let Some(task) = self.records.tasks.get(key) else { return };
        let (limits, cgroup) = self.task_limits(task);
        let Some(task) = self.task_mut(key) else { return };
        let (run, process, grace) = (task.run.clone(), task.process.clone(), task.grace());
        let info = task.deliver();
        let Some(executor) = self.executor_mut(&run) else { return };
        executor.processes.insert(process.clone(), 0);
        let launch = Launch {
            process,
            nested: (executor.kind() == Kind::Group).then_some(info.task_id),
            executor: executor.clone(),
            command: info.command.unwrap_or_default(),
            resources: info.resources,
            time_limit: info.max_completion_time.map(Duration::from),
            grace,
            container: info.container,
            limits,
            cgroup,
            health_check: info.health_check,
            check: info.check,
        };
        self.report_state(key, TaskState::TaskStarting);
        self.effects.push(Effect::Start(Box::new(launch)));
    }
}

/// Why these tasks cannot start. The master checks too, but ids become paths on this machine.
fn objection(
    framework_id: &v1::FrameworkId,
    executor: &v1::ExecutorInfo,
    tasks: &[v1::TaskInfo],
    kind: Kind,
    running: Option<&Executor>,
) -> Option<Fate> {
    let task_ids = tasks.iter().map(|task| &task.task_id.value);
    let mut ids = task_ids.chain([&framework_id.value, &executor.executor_id.value]);
    let bad_id = ids.find_map(|id| validate_id(id).err()).map(|error| error.to_string());
    let supported = tasks.iter().try_for_each(v1::TaskInfo::check_supported);
    let unsupported = supported.and(executor.check_supported()).err().map(|why| why.to_string());
    if let Some(message) = bad_id.or(unsupported) {
        return Some(Fate::new(TaskState::TaskError, Reason::TaskInvalid, message));
    }
    running.filter(|running| running.fate.is_some() || running.kind() != kind).map(|_| {
        let message = "The executor with this id is terminating";
        Fate::new(TaskState::TaskDropped, Reason::ExecutorTerminated, message)
    })
}
