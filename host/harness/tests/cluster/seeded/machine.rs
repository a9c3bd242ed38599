//! The agent's own state machine, with made-up processes, behind a link that delays its frames.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use proffer_agent::state::{Cause, Effect, Key, Now, Order, Outcome, Records, Settings, State};
use proffer_allocator::Resources;
use proffer_master::resources::from_messages;
use proffer_master::{Connection, Time};
use proffer_mesos::link::{self, to_agent::Message as Frame};
use proffer_mesos::{text, v1};
use rand::prelude::*;

pub struct Machine {
    state: State,
    /// What a crash would leave.
    stored: Records,
    epoch: Instant,
    now: Now,
    pub link: Option<Connection>,
    pub to_master: VecDeque<link::ToMaster>,
    pub from_master: VecDeque<Frame>,
    processes: BTreeMap<String, Process>,
    tasks_started: BTreeSet<String>,
}

#[derive(Default)]
struct Process {
    has_started: bool,
    is_told_to_stop: bool,
}

fn start(records: &Records, now: Now, rng: &mut StdRng) -> State {
    let mut rng = StdRng::from_rng(rng);
    let settings = Settings {
        ip: [127, 0, 0, 1].into(),
        subscription_timeout: Duration::from_secs(5),
        shutdown_grace: Duration::ZERO,
        first_retry: Duration::from_secs(2),
        new_uuid: Box::new(move || uuid::Builder::from_random_bytes(rng.random()).into_uuid()),
    };
    State::new(settings, records.clone(), now)
}

/// Makes `stored` agree with `current` on one key.
fn store<K: Ord, V: Clone>(stored: &mut BTreeMap<K, V>, current: &BTreeMap<K, V>, key: K) {
    match current.get(&key) {
        Some(record) => stored.insert(key, record.clone()),
        None => stored.remove(&key),
    };
}

impl Machine {
    pub fn new(port: i32, resources: &str, rng: &mut StdRng) -> Self {
        let resources = text::parse_resources(resources).unwrap();
        let info = v1::AgentInfo {
            hostname: "host".into(),
            port: Some(port),
            resources: resources.clone(),
            ..Default::default()
        };
        let mut stored = Records::default();
        stored.adopt(info, &resources).unwrap();
        let now = Now { instant: Instant::now(), epoch_seconds: 0.0 };
        Self {
            state: start(&stored, now, rng),
            stored,
            epoch: now.instant,
            now,
            link: None,
            to_master: VecDeque::new(),
            from_master: VecDeque::new(),
            processes: BTreeMap::new(),
            tasks_started: BTreeSet::new(),
        }
    }

    pub fn id(&self) -> Option<&v1::AgentId> {
        self.stored.identity.info.id.as_ref()
    }

    pub fn is_idle(&self) -> bool {
        self.processes.is_empty() && self.to_master.is_empty() && self.from_master.is_empty()
    }

    pub fn check_that_it_holds_nothing(&self) {
        let Records { tasks, executors, .. } = &self.stored;
        assert!(tasks.is_empty() && executors.is_empty(), "{tasks:?} {executors:?}");
    }

    pub fn open_link(&mut self, link: Connection) {
        self.link = Some(link);
        self.to_master.push_back(self.state.registration().into());
    }

    /// Whatever was on its way is lost.
    pub fn break_link(&mut self) -> Option<Connection> {
        self.to_master.clear();
        self.from_master.clear();
        self.link.take()
    }

    /// Its processes run on, as they do under their supervisors.
    pub fn restart(&mut self, rng: &mut StdRng) {
        self.state = start(&self.stored, self.now, rng);
        self.processes.values_mut().for_each(|process| process.has_started = false);
        self.apply(State::recover);
    }

    pub fn set_time(&mut self, time: Time) {
        self.now = Now { instant: self.epoch + time, epoch_seconds: time.as_secs_f64() };
        self.state.set_time(self.now);
        self.apply(State::handle_tick);
    }

    pub fn receive_frame(&mut self) {
        match self.from_master.pop_front() {
            Some(Frame::Registered(it)) => self.apply(|state| state.handle_registered(it.agent_id)),
            Some(Frame::Refused(refusal)) => panic!("{refusal:?}"),
            Some(frame) => self.apply(|state| state.handle_message(frame)),
            None => {}
        }
    }

    /// One process starts or ends.
    pub fn run_a_process(&mut self, rng: &mut StdRng) {
        let Some((id, process)) = self.processes.iter_mut().choose(rng) else { return };
        let id = id.clone();
        if !std::mem::replace(&mut process.has_started, true) {
            return self.apply(|state| state.handle_started(&id, 2));
        }
        let outcome = Outcome {
            excess: None,
            wait_status: Some(if rng.random_bool(0.8) { 0 } else { 1 << 8 }),
            cause: process.is_told_to_stop.then_some(Cause::Ordered),
            launch_error: None,
        };
        self.apply(|state| state.handle_ended(&id, &outcome));
    }

    /// What really runs here fits the machine, whatever the master believes.
    pub fn check_fit(&self) {
        let Records { identity, executors, tasks } = self.state.records();
        let tasks = tasks.values().filter(|it| it.is_live()).map(|it| &it.info.resources);
        let executors = executors.values().filter(|it| it.is_charged());
        let mut free: Resources = from_messages(&identity.total).unwrap();
        for part in tasks.chain(executors.map(|it| &it.info.resources)) {
            let part = from_messages(part).unwrap();
            assert!(free.contains(&part), "{part} runs on a machine that has only {free} left");
            free -= &part.non_shared();
        }
    }

    fn apply(&mut self, input: impl FnOnce(&mut State)) {
        input(&mut self.state);
        for key in self.state.take_changes() {
            let (stored, current) = (&mut self.stored, self.state.records());
            match key {
                Key::Identity => stored.identity = current.identity.clone(),
                Key::Executor(run) => store(&mut stored.executors, &current.executors, run),
                Key::Task(task) => store(&mut stored.tasks, &current.tasks, task),
            }
        }
        for effect in self.state.take_effects() {
            match effect {
                Effect::ToMaster(frame) => self.to_master.extend(self.link.map(|_| *frame)),
                Effect::Start(launch) => {
                    let tasks = self.stored.tasks.values();
                    for task in tasks.filter(|it| it.process == launch.process) {
                        let id = &task.info.task_id.value;
                        assert!(self.tasks_started.insert(id.clone()), "{id} is started twice");
                    }
                    self.processes.insert(launch.process, Process::default());
                }
                Effect::Order { process, order: Order::Stop(_) } => {
                    self.processes.entry(process).and_modify(|it| it.is_told_to_stop = true);
                }
                Effect::Forget { process } => _ = self.processes.remove(&process),
                _ => {}
            }
        }
    }
}
