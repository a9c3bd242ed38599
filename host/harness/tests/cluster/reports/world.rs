//! Frameworks with set habits, and agents whose tasks end on time, in the harness.

use std::ops::{Index, IndexMut};
use std::sync::{Arc, LazyLock};

use proffer_allocator::FrameworkKey;
use proffer_harness::Harness;
use proffer_master::{Config, Connection, Offer, Output, Time};
use proffer_mesos::link::{self, to_agent};
use proffer_mesos::{scheduler, text, v1};
use proffer_rollout::explain::Report;
use proffer_rollout::{ChangeError, LoadedPolicy, PolicyId, Rollout};
use proffer_runtime::{AdmissionError, Compiler, Runtime, Settings};
use serde_json::{Value, json};

use super::Framework;
use crate::json::decode;

/// A framework's connection is its index.
pub struct World {
    pub harness: Harness,
    agents: u64,
    frameworks: Vec<Framework>,
    /// When each task ends, the link of its agent, and the task.
    running: Vec<(f64, Connection, link::Launch)>,
}

pub fn admit(wasm: &[u8], settings: &str) -> Result<LoadedPolicy, AdmissionError> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new(Compiler::InProcess));
    let policy = RUNTIME.admit(wasm, &Settings::from_list(settings)?)?;
    let id = PolicyId {
        name: policy.manifest().name.clone(),
        version: policy.manifest().version.clone(),
        digest: policy.digest().into(),
        settings: policy.checked_settings().iter().map(|(k, v)| (k.clone(), v.clone())).collect(),
        ..PolicyId::default()
    };
    Ok(LoadedPolicy { id, module: Arc::new(policy) })
}

/// `NAME` or `NAME:KEY=VALUE,...`
fn stock(policy: &str) -> LoadedPolicy {
    let (name, settings) = policy.split_once(':').unwrap_or((policy, ""));
    let wasm = std::fs::read(format!("../../policies/prebuilt/{name}.wasm")).unwrap();
    admit(&wasm, settings).unwrap()
}

impl World {
    /// Agents are named `agent-0`, `agent-1` and so on.
    pub fn new(policy: &str, agents: &[&str]) -> Self {
        Self::configured(policy, agents, |_| {})
    }

    pub fn configured(policy: &str, agents: &[&str], change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Harness::quiet_config();
        change(&mut config);
        let harness = Harness::new(config, stock(policy));
        let mut world = Self { harness, agents: 0, frameworks: vec![], running: vec![] };
        agents.iter().for_each(|resources| world.add_agent(resources));
        world
    }

    pub fn now(&self) -> f64 {
        self.harness.now.as_secs_f64()
    }

    pub fn add_agent(&mut self, resources: &str) {
        let agent_info = v1::AgentInfo {
            hostname: format!("agent-{}", self.agents),
            resources: text::parse_resources(resources).unwrap(),
            ..Default::default()
        };
        self.agents += 1;
        self.harness.add_agent(link::Register { agent_info, ..Default::default() }).unwrap();
        self.deliver();
    }

    /// Returns the index by which the test knows it.
    pub fn subscribe(&mut self, mut framework: Framework) -> usize {
        let (index, call) =
            (self.frameworks.len(), decode(&json!({"framework_info": framework.info()})));
        framework.record.id =
            self.harness.subscribe(Connection(index as u64), call).unwrap().id.value;
        self.frameworks.push(framework);
        self.deliver();
        index
    }

    pub fn call(&mut self, framework: usize, kind: &str, body: Value) {
        let id = json!({"value": self[framework].record.id});
        let call = decode(&json!({"type": kind, "framework_id": id, kind.to_lowercase(): body}));
        self.harness.call(call).unwrap();
    }

    /// Has a framework launch on offers that it held on to.
    pub fn accept(&mut self, framework: usize, offers: &[Offer]) {
        let now = self.now();
        let body = self[framework].accept(offers, now).expect("no task fits");
        self.call(framework, "ACCEPT", body);
        self.deliver();
    }

    pub fn operate(&mut self, kind: &str, body: Value) {
        self.harness.operate(decode(&json!({"type": kind, kind.to_lowercase(): body}))).unwrap();
    }

    pub fn activate(&mut self, policy: &str) {
        self.change_policy(|rollout, now| rollout.activate(stock(policy), None, now));
    }

    pub fn change_policy(
        &mut self,
        change: impl FnOnce(&mut Rollout, Time) -> Result<(), ChangeError>,
    ) {
        self.harness.change_policy(change).unwrap();
        self.deliver();
    }

    pub fn key(&self, framework: usize) -> FrameworkKey {
        self.harness.master.find_framework(&self[framework].record.id).unwrap().0
    }

    /// What `proffer explain` says of one agent.
    pub fn explain(&self, framework: usize, agent: &str) -> String {
        let Report { groups, .. } = self.harness.explain(self.key(framework), 100).unwrap();
        let mut agents = groups.into_iter().flat_map(|group| group.agents);
        agents.find(|it| it.name == agent).unwrap().detail
    }

    /// Ends some of a framework's running tasks now.
    pub fn finish(&mut self, framework: usize, count: usize) {
        let (now, id) = (self.now(), self[framework].record.id.clone());
        let own = self.running.iter_mut().filter(|it| owner(&it.2).value == id);
        own.take(count).for_each(|task| task.0 = now);
    }

    pub fn run_for(&mut self, seconds: f64) {
        let end = self.harness.now + Time::from_secs_f64(seconds);
        loop {
            self.deliver();
            let Some(next) = self.next_event().filter(|next| *next <= end) else { break };
            self.harness.now = self.harness.now.max(next);
            self.act();
            if self.harness.next_deadline().is_some_and(|deadline| deadline <= self.harness.now) {
                self.harness.step();
            }
        }
        self.harness.now = end;
    }

    fn next_event(&self) -> Option<Time> {
        let ends = self.running.iter().map(|task| task.0);
        let declines = self.frameworks.iter().flat_map(|it| &it.record.held).map(|held| held.0);
        ends.chain(declines).filter_map(moment).chain(self.harness.next_deadline()).min()
    }

    /// Ends the tasks and declines the offers whose time has come.
    fn act(&mut self) {
        let now = self.harness.now;
        let is_due = |at: f64| moment(at).is_some_and(|at| at <= now);
        for (_, link, launch) in self.running.extract_if(.., |task| is_due(task.0)) {
            let (framework, state) = (owner(&launch).clone(), v1::TaskState::TaskFinished);
            self.harness.end_task(link, framework, launch.task.task_id, state);
        }
        for index in 0..self.frameworks.len() {
            let due = self[index].record.held.extract_if(.., |held| is_due(held.0));
            let due: Vec<_> = due.map(|held| held.1).collect();
            if !due.is_empty() {
                self.call(index, "DECLINE", self[index].decline(&due));
            }
        }
    }

    fn deliver(&mut self) {
        while let Some(output) = self.harness.poll_output() {
            match output {
                Output::Offers { to, offers } => {
                    offers.into_iter().for_each(|offer| self.offer(to.0 as usize, offer));
                }
                Output::Scheduler { to, event } => self.tell(to.0 as usize, *event),
                Output::Agent { to, message } => self.command(to, message.message.unwrap()),
                Output::Close(connection) => panic!("the master closed {connection:?}"),
                _ => {}
            }
        }
    }

    fn offer(&mut self, index: usize, offer: Offer) {
        let now = self.now();
        let framework = &mut self[index];
        framework.record.offers.push((now, offer.clone()));
        match framework.accept(std::slice::from_ref(&offer), now) {
            Some(body) => self.call(index, "ACCEPT", body),
            None => framework.record.held.push((now + framework.keeps_offers, offer)),
        }
    }

    fn tell(&mut self, index: usize, event: scheduler::Event) {
        let record = &mut self[index].record;
        assert_eq!(event.error, None);
        if let Some(rescind) = event.rescind {
            record.held.retain(|held| held.1.id() != rescind.offer_id);
            record.rescinded += 1;
        }
        if let Some(update) = event.update {
            assert_ne!(
                update.status.state(),
                v1::TaskState::TaskError,
                "{:?}",
                update.status.message
            );
            record.updates.push(update.status);
        }
    }

    /// No scenario has a task killed, so an agent expects only to launch.
    fn command(&mut self, link: Connection, message: to_agent::Message) {
        match message {
            to_agent::Message::Launch(launch) => {
                let framework =
                    self.frameworks.iter().find(|it| it.record.id == owner(&launch).value);
                self.running.push((self.now() + framework.unwrap().task_seconds, link, launch));
            }
            to_agent::Message::Checkpoint(_) => {}
            other => panic!("an agent was sent {other:?}"),
        }
    }
}

fn owner(launch: &link::Launch) -> &v1::FrameworkId {
    launch.framework.id.as_ref().unwrap()
}

/// `None` for what never happens.
fn moment(seconds: f64) -> Option<Time> {
    Time::try_from_secs_f64(seconds).ok()
}

impl Index<usize> for World {
    type Output = Framework;

    fn index(&self, framework: usize) -> &Framework {
        &self.frameworks[framework]
    }
}

impl IndexMut<usize> for World {
    fn index_mut(&mut self, framework: usize) -> &mut Framework {
        &mut self.frameworks[framework]
    }
}
