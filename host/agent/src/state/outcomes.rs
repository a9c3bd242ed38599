//! What the start and end of a process mean for its tasks.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use proffer_mesos::link;
use proffer_mesos::v1::container_info::docker_info::Network;
use proffer_mesos::v1::{self, TaskState, task_status::Reason};

use super::records::Fate;
use super::updates::executor_status;
use super::{Cause, Effect, Excess, Executor, Kind, MEGABYTE, Outcome, State, TaskKey};

/// On the last status of a command that exited: its exit code.
pub const EXIT_CODE_LABEL: &str = "exit_code";

/// On the last status of a command that a signal ended: the signal's number.
pub const SIGNAL_LABEL: &str = "signal";

impl State {
    /// May be told more than once.
    pub fn handle_started(&mut self, process: &str, pid: u32) {
        let Some(executor) = self.executor_of(process) else { return };
        executor.processes.insert(process.to_owned(), pid);
        if executor.kind() == Kind::Custom {
            return;
        }
        let starting = TaskState::TaskStarting;
        for key in self.tasks_where(|task| task.process == process && task.state() == starting) {
            let docker =
                self.records.tasks[&key].info.container.as_ref().and_then(|it| it.docker.as_ref());
            let is_bridged = docker.is_some_and(|it| it.network() == Network::Bridge);
            let message = is_bridged
                .then(|| "It has the host's network, where its mapped ports are forwarded".into());
            self.report(
                &key,
                v1::TaskStatus { message, ..executor_status(TaskState::TaskRunning) },
            );
        }
    }

    pub fn handle_ended(&mut self, process: &str, outcome: &Outcome) {
        self.effects.push(Effect::Forget { process: process.to_owned() });
        let Some(executor) = self.executor_of(process) else { return };
        let was_charged = executor.is_charged();
        executor.processes.remove(process);
        let executor = executor.clone();
        for key in self.tasks_where(|task| task.process == process && task.is_live()) {
            match fate(&executor, outcome) {
                Some(fate) => self.report_fate(&key, &fate),
                None => self.report(&key, command_status(outcome)),
            }
            self.fail_group_with(&key);
        }
        if executor.is_running() {
            return;
        }
        let is_custom = executor.kind() == Kind::Custom;
        let Executor { run, sandbox, framework_id, info, .. } = executor;
        if was_charged {
            let status = if is_custom { outcome.wait_status.unwrap_or(-1) } else { 0 };
            let executor_id = info.executor_id;
            self.tell_master(link::ExecutorExited { framework_id, executor_id, status });
        }
        self.awaited.remove(&run);
        self.subscribed.remove(&run);
        self.complete_executor_if_done(&run);
        self.effects.push(Effect::Retire { run, sandbox });
    }

    /// A task of a custom executor could not be given its volumes.
    pub fn handle_mount_failure(&mut self, key: &TaskKey, message: String) {
        let fate = Fate::new(TaskState::TaskFailed, Reason::ContainerUpdateFailed, message);
        self.report_fate(key, &fate);
        // The executor was not sent the launch, which was of the whole group.
        let Some(task) = self.records.tasks.get(key) else { return };
        let run = task.run.clone();
        self.rest_of_group(task).iter().for_each(|other| self.report_fate(other, &fate));
        self.shut_down_if_unused(&run);
    }

    /// A task that ends in any way but success takes its group with it.
    fn fail_group_with(&mut self, key: &TaskKey) {
        let Some(task) = self.records.tasks.get(key) else { return };
        if task.state() != TaskState::TaskFinished && task.process != task.run {
            self.rest_of_group(task).iter().for_each(|other| self.kill(other, None));
        }
    }

    fn executor_of(&mut self, process: &str) -> Option<&mut Executor> {
        let run = self.runs_where(|executor| executor.processes.contains_key(process)).pop()?;
        self.executor_mut(&run)
    }
}

/// The agent's own verdict on a process's tasks. `None` leaves it to the command's exit status.
fn fate(executor: &Executor, outcome: &Outcome) -> Option<Fate> {
    use TaskState::{TaskFailed, TaskGone, TaskLost};
    let is_custom = executor.kind() == Kind::Custom;
    if let Some(problem) = &outcome.launch_error {
        let message = format!("Failed to launch: {problem}");
        return Some(Fate::new(TaskFailed, Reason::ContainerLaunchFailed, message));
    }
    if let Some(excess) = &outcome.excess {
        return Some(limitation(excess));
    }
    if executor.fate.is_some() && (is_custom || outcome.cause.is_some()) {
        return executor.fate.clone();
    }
    match outcome.cause {
        Some(Cause::Vanished) => {
            let message = "Its supervisor is gone: it was killed, or the machine or agent crashed";
            Some(Fate::new(TaskGone, Reason::AgentRestarted, message))
        }
        Some(Cause::Abandoned) => {
            let message = "The agent was away for longer than its recovery timeout";
            Some(Fate::new(TaskLost, Reason::AgentRestarted, message))
        }
        _ if is_custom => {
            let message = format!("Executor {}", describe(outcome));
            Some(Fate::new(TaskFailed, Reason::ExecutorTerminated, message))
        }
        _ => None,
    }
}

fn limitation(excess: &Excess) -> Fate {
    let megabytes = |bytes: &u64| bytes.div_ceil(MEGABYTE);
    let (reason, resource, message) = match excess {
        Excess::Memory { used, limit } => {
            let [used, limit] = [used, limit].map(megabytes);
            let message = format!(
                "Memory limit exceeded: it reached {used} MB, and may have {limit} MB. Ask for more"
            );
            (Reason::ContainerLimitationMemory, Some(("mem", used)), message)
        }
        Excess::Disk { used, limit, volume } => {
            let [used, limit] = [used, limit].map(megabytes);
            let place =
                volume.as_ref().map_or("its sandbox".into(), |id| format!("the volume {id}"));
            let message =
                format!("Disk limit exceeded: {place} holds {used} MB, and may hold {limit} MB");
            (Reason::ContainerLimitationDisk, Some(("disk", used)), message)
        }
        Excess::Processes { used, limit } => {
            let message = format!(
                "Process limit exceeded: it had {used} processes and threads, and the agent's \
                 --max-task-processes is {limit}"
            );
            (Reason::ContainerLimitation, None, message)
        }
    };
    let resources = resource.map(|(name, used)| proffer_mesos::scalar(name, used as f64));
    let limitation = resources.map(|it| v1::TaskResourceLimitation { resources: vec![it] });
    Fate { limitation, ..Fate::new(TaskState::TaskFailed, reason, message) }
}

fn command_status(outcome: &Outcome) -> v1::TaskStatus {
    let exit = outcome.wait_status.map(ExitStatus::from_raw);
    let mut status = executor_status(match outcome.cause {
        Some(Cause::Ordered | Cause::Unhealthy) => TaskState::TaskKilled,
        None if exit.is_some_and(|exit| exit.success()) => TaskState::TaskFinished,
        _ => TaskState::TaskFailed,
    });
    let mut message = format!("Command {}", describe(outcome));
    if outcome.cause == Some(Cause::TimedOut) {
        status.set_reason(Reason::MaxCompletionTimeReached);
        message += " on reaching its max_completion_time";
    }
    if outcome.cause == Some(Cause::Unhealthy) {
        status.healthy = Some(false);
        message += " after its health check had failed";
    }
    let code = exit.and_then(|exit| exit.code()).map(|code| (EXIT_CODE_LABEL, code));
    let signal = exit.and_then(|exit| exit.signal()).map(|signal| (SIGNAL_LABEL, signal));
    status.labels = code.or(signal).map(|(key, number)| v1::Labels {
        labels: vec![v1::Label { key: key.to_owned(), value: Some(number.to_string()) }],
    });
    v1::TaskStatus { message: Some(message), ..status }
}

fn describe(outcome: &Outcome) -> String {
    let exit = outcome.wait_status.map(ExitStatus::from_raw);
    match (exit.and_then(|exit| exit.code()), exit.and_then(|exit| exit.signal())) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(signal)) => format!("terminated with signal {signal}"),
        _ => "ended".to_owned(),
    }
}
