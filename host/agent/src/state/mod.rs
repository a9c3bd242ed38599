//! Executors, tasks and their updates, as a state machine with no I/O and no clock.
//!
//! The caller calls [`State::set_time`] and then a method, stores the records named by
//! [`State::take_changes`], and then carries out [`State::take_effects`] in order.

mod checks;
mod commands;
mod executor_api;
mod launching;
mod limits;
mod membership;
mod outcomes;
mod records;
mod report;
mod stopping;
#[cfg(test)]
mod tests;
mod updates;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use proffer_mesos::link::{self, to_agent};
use proffer_mesos::{executor, v1};

pub use commands::{Cause, Checked, Excess, Health, Order, Outcome, Stop};
pub use executor_api::CallError;
pub use launching::Launch;
pub use limits::{LEAST_MEMORY, Limits, MEGABYTE, is_read_only, volume_path};
pub use outcomes::{EXIT_CODE_LABEL, SIGNAL_LABEL};
pub use records::{Executor, Identity, Key, Kind, Records, Task, TaskKey};

/// How many ended tasks, and how many ended executors, `/state` goes on listing.
const COMPLETED_KEPT: usize = 1000;

/// Of a longer time between two inputs, the rest is a pause of the agent's own.
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// Something for the world to do, once the changes that led to it are stored.
pub enum Effect {
    /// Dropped while there is no link: registering again tells the master all that matters.
    ToMaster(Box<link::ToMaster>),
    ToExecutor {
        run: String,
        event: Box<executor::Event>,
    },
    Start(Box<Launch>),
    /// Links volumes into the sandbox of a custom executor, for a task about to reach it.
    Mount {
        task: TaskKey,
        run: String,
        volumes: Vec<v1::Resource>,
    },
    Order {
        process: String,
        order: Order,
    },
    /// A process's end is stored, so its supervisor's files can go.
    Forget {
        process: String,
    },
    /// An executor has ended, so its sandbox starts to age.
    Retire {
        run: String,
        sandbox: String,
    },
    /// The total has changed, and the volumes on disk must follow.
    Volumes {
        before: Vec<v1::Resource>,
        after: Vec<v1::Resource>,
    },
}

#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub epoch_seconds: f64,
}

pub struct Settings {
    pub ip: IpAddr,
    pub subscription_timeout: Duration,
    pub shutdown_grace: Duration,
    pub first_retry: Duration,
    /// The only source of chance, so that a test can make a run repeat.
    pub new_uuid: Box<dyn FnMut() -> uuid::Uuid + Send>,
}

pub struct State {
    now: Now,
    settings: Settings,
    records: Records,
    /// When to repeat each task's oldest unacknowledged update, and the wait that led there.
    retries: BTreeMap<TaskKey, (Instant, Duration)>,
    /// The custom executors that have no stream, and when to give up on each.
    awaited: BTreeMap<String, Instant>,
    subscribed: BTreeSet<String>,
    completed_tasks: VecDeque<Task>,
    completed_executors: VecDeque<Executor>,
    has_left: bool,
    changes: BTreeSet<Key>,
    effects: Vec<Effect>,
}

impl State {
    pub fn new(settings: Settings, records: Records, now: Now) -> Self {
        State {
            now,
            settings,
            records,
            retries: BTreeMap::new(),
            awaited: BTreeMap::new(),
            subscribed: BTreeSet::new(),
            completed_tasks: VecDeque::new(),
            completed_executors: VecDeque::new(),
            has_left: false,
            changes: BTreeSet::from([Key::Identity]),
            effects: Vec::new(),
        }
    }

    /// No executor can subscribe while the agent is paused, so that time is not held against it.
    pub fn set_time(&mut self, now: Now) {
        let pause = now.instant.duration_since(self.now.instant).saturating_sub(LONGEST_TICK);
        if !pause.is_zero() {
            self.awaited.values_mut().for_each(|due| *due += pause);
        }
        self.now = now;
    }

    /// Handles what a master sends on a link that is registered.
    pub fn handle_message(&mut self, message: to_agent::Message) {
        use to_agent::Message;
        match message {
            _ if self.has_left => {}
            Message::Launch(launch) => self.launch_task(launch),
            Message::LaunchGroup(launch) => self.launch_group(launch),
            Message::Kill(kill) => self.handle_kill(kill),
            Message::Acknowledge(acknowledgement) => self.acknowledge(acknowledgement),
            Message::FrameworkMessage(message) => self.forward_to_executor(message),
            Message::ShutdownExecutor(order) => self.shut_down_executor(&order),
            Message::ShutdownFramework(order) => {
                self.disown(|e| e.framework_id == order.framework_id)
            }
            Message::UpdateFramework(update) => self.update_framework(update.framework),
            Message::Checkpoint(checkpoint) => self.checkpoint(checkpoint),
            Message::Ping(_) => self.tell_master(link::Pong {}),
            Message::Registered(_) | Message::Refused(_) | Message::ReadSandbox(_) => {}
        }
    }

    /// Does what has come due. Call it a few times a second.
    pub fn handle_tick(&mut self) {
        self.repeat_overdue_updates();
        self.give_up_on_silent_executors();
    }

    pub fn take_changes(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.changes)
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn records(&self) -> &Records {
        &self.records
    }

    /// Current tasks, and then the latest completed ones.
    pub fn listed_tasks(&self) -> impl Iterator<Item = &Task> {
        self.records.tasks.values().chain(&self.completed_tasks)
    }

    /// Current executors, and then the latest completed ones.
    pub fn listed_executors(&self) -> impl Iterator<Item = &Executor> {
        self.records.executors.values().chain(&self.completed_executors)
    }

    /// The running executor that has this id, other than a command task's.
    pub fn find_executor(
        &self,
        framework: &v1::FrameworkId,
        id: &v1::ExecutorId,
    ) -> Option<&Executor> {
        let named = |e: &&Executor| e.framework_id == *framework && e.info.executor_id == *id;
        let running = self.records.executors.values().filter(named).filter(|e| e.is_running());
        running.filter(|e| e.kind() != Kind::Command).min_by_key(|e| e.disowned)
    }

    fn new_id(&mut self) -> String {
        (self.settings.new_uuid)().to_string()
    }

    fn tell_master(&mut self, message: impl Into<link::ToMaster>) {
        self.effects.push(Effect::ToMaster(Box::new(message.into())));
    }

    fn task_mut(&mut self, key: &TaskKey) -> Option<&mut Task> {
        self.changes.insert(Key::Task(key.clone()));
        self.records.tasks.get_mut(key)
    }

    fn executor_mut(&mut self, run: &str) -> Option<&mut Executor> {
        self.changes.insert(Key::Executor(run.to_owned()));
        self.records.executors.get_mut(run)
    }

    fn identity_mut(&mut self) -> &mut Identity {
        self.changes.insert(Key::Identity);
        &mut self.records.identity
    }

    fn tasks_where(&self, wanted: impl Fn(&Task) -> bool) -> Vec<TaskKey> {
        self.records.tasks.values().filter(|task| wanted(task)).map(Task::key).collect()
    }

    fn tasks_of(&self, run: &str) -> impl Iterator<Item = &Task> {
        self.records.tasks.values().filter(move |task| task.run == run)
    }

    fn runs_where(&self, wanted: impl Fn(&Executor) -> bool) -> Vec<String> {
        self.records.executors.values().filter(|e| wanted(e)).map(|e| e.run.clone()).collect()
    }

    fn complete_task(&mut self, key: &TaskKey) {
        let Some(mut task) = self.records.tasks.remove(key) else { return };
        self.changes.insert(Key::Task(key.clone()));
        self.retries.remove(key);
        self.complete_executor_if_done(&task.run);
        task.deliver();
        task.pending.clear();
        keep(&mut self.completed_tasks, task);
    }

    fn complete_executor_if_done(&mut self, run: &str) {
        let running = self.records.executors.get(run).is_some_and(Executor::is_running);
        if running || self.records.tasks.values().any(|task| task.run == run) {
            return;
        }
        let Some(mut executor) = self.records.executors.remove(run) else { return };
        self.changes.insert(Key::Executor(run.to_owned()));
        (executor.info.data, executor.info.command) = (None, None);
        keep(&mut self.completed_executors, executor);
    }
}

fn keep<T>(completed: &mut VecDeque<T>, item: T) {
    if completed.len() == COMPLETED_KEPT {
        completed.pop_front();
    }
    completed.push_back(item);
}
