//! Killing tasks and shutting executors down.

use std::time::Duration;

use proffer_mesos::link;
use proffer_mesos::v1::framework_info::capability::Type::TaskKillingState;
use proffer_mesos::v1::{self, TaskState, task_status::Reason};

use super::records::{DEFAULT_GRACE, Fate};
use super::{Effect, Executor, Kind, Order, State, Stop, Task, TaskKey};

impl State {
    pub(super) fn handle_kill(&mut self, kill: link::Kill) {
        let key = (kill.framework_id, kill.task_id);
        if let Some(task) = self.task_mut(&key).filter(|task| task.is_live()) {
            task.eviction = task.eviction.take().or(kill.eviction);
        }
        self.kill(&key, kill.kill_policy);
    }

    /// A framework's own executor may ignore a KILL, and holds resources itself, so it must end too.
    fn evict_executor(&mut self, task: &Task) {
        let Some(eviction) = &task.eviction else { return };
        let Some(executor) = self.executor_mut(&task.run) else { return };
        let fate = Fate::new(TaskState::TaskKilled, eviction.reason(), &eviction.message);
        executor.fate.get_or_insert(fate);
        let order = Order::Stop(Stop { terminate: false, grace: task.grace() });
        self.effects.push(Effect::Order { process: task.run.clone(), order });
    }

    pub(super) fn kill(&mut self, key: &TaskKey, policy: Option<v1::KillPolicy>) {
        let Some(task) = self.task_mut(key) else {
            let message = "The agent does not know this task";
            let fate = Fate::new(TaskState::TaskLost, Reason::TaskUnknown, message);
            return self.report_once(key, &fate, None);
        };
        if !task.is_live() {
            return;
        }
        let is_first = task.kill.replace(policy.unwrap_or_default()).is_none();
        let task = task.clone();
        let Some(executor) = self.records.executors.get(&task.run) else { return };
        if executor.kind() != Kind::Custom {
            if is_first && executor.framework.has_capability(TaskKillingState) {
                self.report_state(key, TaskState::TaskKilling);
            }
            return self.stop_command(&task);
        }
        self.evict_executor(&task);
        if task.delivered {
            self.send_kill(&task);
        } else {
            self.kill_undelivered(&task);
        }
    }

    /// A group reaches its executor whole or not at all.
    fn kill_undelivered(&mut self, task: &Task) {
        let message = "Killed before delivery to its executor";
        let fate = Fate::new(TaskState::TaskKilled, Reason::TaskKilledDuringLaunch, message);
        self.report_fate(&task.key(), &fate);
        for key in self.rest_of_group(task) {
            self.report_fate(&key, &fate);
        }
    }

    pub(super) fn rest_of_group(&self, task: &Task) -> Vec<TaskKey> {
        let spared = |other: &Task| other.is_live() && other.kill.is_none();
        self.tasks_where(|other| task.group.is_some() && other.group == task.group && spared(other))
    }

    fn stop_command(&mut self, task: &Task) {
        let how = Stop { terminate: true, grace: task.grace() };
        self.effects.push(Effect::Order { process: task.process.clone(), order: Order::Stop(how) });
    }

    pub(super) fn shut_down_executor(&mut self, order: &link::ShutdownExecutor) {
        let named = |executor: &Executor| {
            executor.framework_id == order.framework_id
                && executor.info.executor_id == order.executor_id
        };
        for run in self.runs_where(named) {
            let message = "Its executor was shut down";
            self.shut_down(
                &run,
                Fate::new(TaskState::TaskKilled, Reason::ExecutorTerminated, message),
            );
            let Some(grace) = order.max_grace_period.map(Duration::from) else { continue };
            for process in self.records.executors[&run].processes.keys().cloned() {
                let order = Order::Stop(Stop { terminate: false, grace });
                self.effects.push(Effect::Order { process, order });
            }
        }
    }

    /// Many executors exit only when a task ends, so one that lost all its first tasks never would.
    pub(super) fn shut_down_if_unused(&mut self, run: &str) {
        let is_unused = self.records.executors.get(run).is_some_and(|executor| executor.is_unused);
        if is_unused && !self.records.tasks.values().any(|task| task.run == run && task.is_live()) {
            let message = "Its executor was shut down, since no task had reached it";
            self.shut_down(
                run,
                Fate::new(TaskState::TaskKilled, Reason::ExecutorTerminated, message),
            );
        }
    }

    /// Stops an executor. The tasks that it leaves live will be reported with `fate`.
    pub(super) fn shut_down(&mut self, run: &str, fate: Fate) {
        let Some(executor) = self.executor_mut(run).filter(|e| e.is_running()) else { return };
        executor.fate.get_or_insert(fate);
        let executor = executor.clone();
        self.awaited.remove(run);
        let warned = self.send_shutdown(run);
        for process in executor.processes.keys().cloned() {
            let grace = match executor.kind() {
                Kind::Custom => self.shutdown_grace(&executor),
                Kind::Command | Kind::Group => {
                    let task = self.records.tasks.values().find(|task| task.process == process);
                    task.map_or(DEFAULT_GRACE, Task::grace)
                }
            };
            let order = Order::Stop(Stop { terminate: !warned, grace });
            self.effects.push(Effect::Order { process, order });
        }
    }

    pub(super) fn shutdown_grace(&self, executor: &Executor) -> Duration {
        executor.info.shutdown_grace_period.map_or(self.settings.shutdown_grace, Duration::from)
    }

    /// Stops executors and forgets their tasks, of which the master wants no report.
    pub(super) fn disown(&mut self, wanted: impl Fn(&Executor) -> bool) {
        let message = "Its framework was removed";
        let fate = Fate::new(TaskState::TaskKilled, Reason::FrameworkRemoved, message);
        for run in self.runs_where(|executor| !executor.disowned && wanted(executor)) {
            self.shut_down(&run, fate.clone());
            if let Some(executor) = self.executor_mut(&run) {
                executor.disowned = true;
            }
            for key in self.tasks_where(|task| task.run == run) {
                if let Some(task) = self.task_mut(&key).filter(|task| task.is_live()) {
                    let (task_id, state) = (key.1.clone(), fate.state);
                    task.statuses.push(v1::TaskStatus { task_id, state, ..Default::default() });
                }
                self.complete_task(&key);
            }
        }
    }

    /// Stops what does not survive a restart: the work of frameworks that do not checkpoint.
    pub fn stop_uncheckpointed(&mut self) {
        for run in self.runs_where(|executor| !executor.framework.checkpoint()) {
            let message = "The agent restarted, and the framework does not checkpoint";
            self.shut_down(&run, Fate::new(TaskState::TaskLost, Reason::AgentRestarted, message));
        }
    }

    /// Takes up stored executors, and repeats the orders that a crash may have cut off.
    pub fn recover(&mut self) {
        for run in self.runs_where(|e| e.kind() == Kind::Custom && e.is_running()) {
            self.await_subscription(&run);
        }
        self.stop_uncheckpointed();
        let doomed = |e: &Executor| Some((e.run.clone(), e.fate.clone()?));
        for (run, fate) in Vec::from_iter(self.records.executors.values().filter_map(doomed)) {
            self.shut_down(&run, fate);
        }
        for key in self.tasks_where(|task| task.is_live() && task.kill.is_some()) {
            let policy = self.records.tasks.get(&key).and_then(|task| task.kill);
            self.kill(&key, policy);
        }
    }

    /// Whether any executor that was told to stop has yet to.
    pub fn is_stopping(&self) -> bool {
        self.records.executors.values().any(|e| e.fate.is_some() && e.is_running())
    }
}
