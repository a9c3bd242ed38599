//! Joins the state machine to the world: stores what it changed, then does what it asked.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use proffer_mesos::{executor, link, v1};
use tokio::sync::{mpsc, watch};

use crate::Error;
use crate::disk::Store;
use crate::process::{Host, Report, Watch, find_user};
use crate::state::{Cause, Effect, Launch, Now, Order, Outcome, State};

/// A master or executor that falls this many messages behind loses its connection.
const QUEUE_LENGTH: usize = 16_384;

/// Executors' messages are refused once this many wait for the master, or this many bytes would.
const CONGESTED_LENGTH: usize = QUEUE_LENGTH / 4;
const CONGESTED_BYTES: usize = 64 << 20;

pub struct Agent {
    pub host: Host,
    engine: Mutex<Engine>,
    failures: mpsc::UnboundedSender<Error>,
}

struct Engine {
    state: State,
    /// `None` once closed, or after a failed write has left the state ahead of the disk.
    store: Option<Store>,
    link: Option<mpsc::Sender<link::ToMaster>>,
    /// By the run of their executor.
    streams: HashMap<String, mpsc::Sender<executor::Event>>,
    processes: HashMap<String, Supervised>,
}

struct Supervised {
    orders: mpsc::UnboundedSender<Order>,
    report: watch::Receiver<Report>,
}

pub fn now() -> Now {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Now { instant: Instant::now(), epoch_seconds: since_epoch.as_secs_f64() }
}

impl Agent {
    /// Finds again the processes that `state` knows of. Fatal errors go to `failures`.
    pub fn recover(
        host: Host,
        state: State,
        store: Store,
        failures: mpsc::UnboundedSender<Error>,
    ) -> Result<Arc<Agent>, Error> {
        let executors = state.records().executors.values();
        let processes: Vec<_> = executors.flat_map(|e| e.processes.keys().cloned()).collect();
        let (streams, store) = (HashMap::new(), Some(store));
        let engine = Engine { state, store, link: None, streams, processes: HashMap::new() };
        let agent = Arc::new(Agent { host, engine: Mutex::new(engine), failures });
        let mut engine = agent.lock();
        for process in processes {
            let watch = agent.host.supervisors.find(&process);
            agent.follow(&mut engine, process, watch.map_err(Error::during("reach a supervisor"))?);
        }
        engine.state.recover();
        agent.settle(&mut engine)?;
        drop(engine);
        Ok(agent)
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.lock().state)
    }

    /// Gives the state machine an input, and sees its consequences through.
    pub fn apply<T>(self: &Arc<Self>, input: impl FnOnce(&mut State) -> T) -> T {
        self.apply_to_engine(|engine| input(&mut engine.state))
    }

    /// Starts a link's queue with the registration, so that no later change can be missed.
    pub fn open_link(&self) -> mpsc::Receiver<link::ToMaster> {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        let mut engine = self.lock();
        let _ = sender.try_send(engine.state.registration().into());
        engine.link = Some(sender).filter(|_| engine.store.is_some());
        receiver
    }

    /// The queue of the link that is open. What is sent on it never reaches a later one.
    pub fn link(&self) -> Option<mpsc::Sender<link::ToMaster>> {
        self.lock().link.clone().filter(|link| !link.is_closed())
    }

    /// Whether the link, which all tenants share, can take another message of this size.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        let waiting = self.lock().link.as_ref().map_or(0, |link| QUEUE_LENGTH - link.capacity());
        waiting < CONGESTED_LENGTH && waiting.saturating_mul(bytes) <= CONGESTED_BYTES
    }

    /// Opens an executor's stream, and closes any that it had.
    pub fn subscribe(
        self: &Arc<Self>,
        run: &str,
        call: executor::call::Subscribe,
    ) -> mpsc::Receiver<executor::Event> {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        self.apply_to_engine(|engine| {
            engine.streams.insert(run.to_owned(), sender);
            engine.state.handle_subscribe(run, call);
        });
        receiver
    }

    /// Does what has come due, and notices executors' streams that have closed.
    pub fn tick(self: &Arc<Self>) {
        self.apply_to_engine(|engine| {
            for (run, _) in engine.streams.extract_if(|_, stream| stream.is_closed()) {
                engine.state.handle_unsubscribed(&run);
            }
            engine.state.handle_tick();
        });
    }

    /// The pid from which all of a command's processes descend.
    pub async fn supervisor_of(&self, process: &str) -> Option<u32> {
        let mut report = self.lock().processes.get(process)?.report.clone();
        report.wait_for(|it| it.supervisor.is_some()).await.ok()?.supervisor
    }

    /// What a command's supervisor said last.
    pub fn report_of(&self, process: &str) -> Option<Report> {
        Some(self.lock().processes.get(process)?.report.borrow().clone())
    }

    /// Closes the store, after which the agent does nothing more.
    pub fn close(&self) {
        self.lock().store = None;
    }

    fn lock(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn apply_to_engine<T>(self: &Arc<Self>, input: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.lock();
        engine.state.set_time(now());
        let answer = input(&mut engine);
        if let Err(error) = self.settle(&mut engine) {
            engine.store = None;
            let _ = self.failures.send(error);
        }
        answer
    }

    /// An effect that fails is a further input, so this goes round until there are none.
    fn settle(self: &Arc<Self>, engine: &mut Engine) -> Result<(), Error> {
        loop {
            let (changes, effects) = (engine.state.take_changes(), engine.state.take_effects());
            let Some(store) = &mut engine.store else { return Ok(()) };
            store.save(&changes, engine.state.records())?;
            if effects.is_empty() {
                return Ok(());
            }
            effects.into_iter().try_for_each(|effect| self.perform(engine, effect))?;
        }
    }

    fn perform(self: &Arc<Self>, engine: &mut Engine, effect: Effect) -> Result<(), Error> {
        match effect {
            Effect::ToMaster(message) => {
                engine.link.take_if(|link| link.try_send(*message).is_err());
            }
            Effect::ToExecutor { run, event } => engine.tell_executor(&run, *event),
            Effect::Start(launch) => self.start(engine, &launch),
            Effect::Mount { task, run, volumes } => {
                if let Err(error) = self.mount(&engine.state, &run, &volumes) {
                    engine.state.handle_mount_failure(&task, error.to_string());
                }
            }
            Effect::Order { process, order } => {
                engine.processes.get(&process).map(|supervised| supervised.orders.send(order));
            }
            Effect::Forget { process } => {
                engine.processes.remove(&process);
                self.host.supervisors.forget(&process);
                if self.host.work_dir.discard_container(&process) {
                    self.in_background(|host| host.work_dir.empty_trash());
                }
            }
            Effect::Retire { run, sandbox } => {
                engine.streams.remove(&run);
                self.host.work_dir.retire(&sandbox);
                self.remove_cgroup(&run);
            }
            Effect::Volumes { before, after } => {
                self.host.work_dir.sync_volumes(&before, &after)?;
                self.in_background(|host| host.work_dir.empty_trash());
            }
        }
        Ok(())
    }

    fn in_background(self: &Arc<Self>, work: impl FnOnce(&Host) + Send + 'static) {
        let agent = self.clone();
        tokio::task::spawn_blocking(move || work(&agent.host));
    }

    /// For one that a group has shared, or whose supervisor was killed.
    fn remove_cgroup(self: &Arc<Self>, name: &str) {
        if let Some(cgroup) = self.host.cgroups.as_ref().map(|root| root.child(name)) {
            self.in_background(move |_| cgroup.remove());
        }
    }

    fn start(self: &Arc<Self>, engine: &mut Engine, launch: &Launch) {
        let id = engine.state.records().identity.info.id.clone().unwrap_or_default();
        let spec = self.host.prepare(launch, &id);
        match spec.and_then(|spec| self.host.supervisors.start(&launch.process, spec)) {
            Ok(watch) => self.follow(engine, launch.process.clone(), watch),
            Err(error) => {
                let launch_error = Some(error.to_string());
                let outcome = Outcome { launch_error, ..Outcome::default() };
                engine.state.handle_ended(&launch.process, &outcome);
            }
        }
    }

    fn mount(&self, state: &State, run: &str, volumes: &[v1::Resource]) -> io::Result<()> {
        let Host { config, work_dir, .. } = &self.host;
        let executor = state.records().executors.get(run).ok_or(io::ErrorKind::NotFound)?;
        let command = executor.info.command.clone().unwrap_or_default();
        let owner = find_user(config, &command, &executor.framework)?;
        self.host.check_linkable(executor, volumes)?;
        work_dir.check_volumes(volumes, owner.as_ref(), &executor.framework)?;
        work_dir.mount(&work_dir.sandbox(&executor.sandbox)?, volumes, owner.as_ref())
    }

    fn follow(self: &Arc<Self>, engine: &mut Engine, process: String, watch: Watch) {
        let (orders, order_queue) = mpsc::unbounded_channel();
        let (announce, report) = watch::channel(Report::default());
        engine.processes.insert(process.clone(), Supervised { orders, report });
        let agent = self.clone();
        tokio::spawn(watch.follow(order_queue, move |report: Report| {
            let before = announce.send_replace(report.clone());
            if report.outcome.as_ref().is_some_and(|it| it.cause == Some(Cause::Vanished)) {
                agent.remove_cgroup(&process);
            }
            agent.apply(|state| {
                if let Some(pid) = report.pid.filter(|_| before.pid.is_none()) {
                    state.handle_started(&process, pid);
                }
                report.checked.inspect(|checked| state.handle_checked(&process, *checked));
                report.health.inspect(|health| state.handle_health(&process, health));
                report.outcome.inspect(|outcome| state.handle_ended(&process, outcome));
            });
        }));
    }
}

impl Engine {
    fn tell_executor(&mut self, run: &str, event: executor::Event) {
        let records = self.state.records();
        let Some(executor) = records.executors.get(run) else { return };
        // A task whose volumes could not be mounted has failed since its launch was queued.
        let has_failed = |info: &v1::TaskInfo| {
            let key = (executor.framework_id.clone(), info.task_id.clone());
            records.tasks.get(&key).is_some_and(|task| !task.is_live())
        };
        let group = event.launch_group.iter().flat_map(|launch| &launch.task_group.tasks);
        if event.launch.iter().map(|launch| &launch.task).chain(group).any(has_failed) {
            return;
        }
        if self.streams.get(run).is_some_and(|stream| stream.try_send(event).is_err()) {
            self.streams.remove(run);
            self.state.handle_unsubscribed(run);
        }
    }
}
