//! The harness spoken to in JSON, with an inbox for each peer, and a store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::native::Native;
use proffer_harness::Harness;
use proffer_master::*;
use proffer_mesos::link::{self, to_agent::Message as Frame};
use proffer_mesos::v1::{self, TaskState};
use proffer_mesos::{Encoding, Message, text, to_json_value};
use proffer_rollout::{LoadedPolicy, Rollout};
pub use proffer_server::Legacy;
use serde_json::{Value, json};

pub struct Drf;
impl proffer_sdk::Policy for Drf {}

pub struct Cluster {
    pub harness: Harness,
    pub closed: BTreeSet<Connection>,
    pub store: BTreeMap<String, String>,
    pub observed: Vec<Observation>,
    events: BTreeMap<Connection, Vec<Value>>,
    frames: BTreeMap<Connection, Vec<Frame>>,
}

#[derive(Clone)]
pub struct Framework {
    pub stream: Connection,
    pub id: String,
}

#[derive(Clone)]
pub struct Agent {
    pub link: Connection,
    pub id: String,
    /// What it says when it rejoins.
    pub report: link::Register,
}

pub fn decode<M: Message>(json: &Value) -> M {
    Encoding::Json.decode(json.to_string().as_bytes()).unwrap()
}

pub fn rollout(policy: impl proffer_sdk::Policy + Send + Sync + 'static) -> Rollout {
    Rollout::new(LoadedPolicy::unnamed(Arc::new(Native(policy))), None)
}

/// `base` with the fields of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn resources(text: &str) -> Value {
    text::parse_resources(text).unwrap().iter().map(to_json_value).collect()
}

pub fn reserved(text: &str, role: &str) -> Value {
    let reservations = json!({"reservations": [{"type": "DYNAMIC", "role": role}]});
    resources(text)
        .as_array()
        .unwrap()
        .iter()
        .map(|it| with(it.clone(), reservations.clone()))
        .collect()
}

/// Resources as `cpus:1;disk(web)[v]:5`.
pub fn shown(resources: &Value) -> String {
    let messages: Vec<v1::Resource> = resources.as_array().unwrap().iter().map(decode).collect();
    resources::from_messages(&messages).unwrap().to_string()
}

pub fn task(offer: &Value, id: &str, amounts: &str) -> Value {
    json!({
        "name": id, "task_id": {"value": id}, "agent_id": offer["agent_id"],
        "command": {"value": "true"}, "resources": resources(amounts),
    })
}

pub fn launch(tasks: &[Value]) -> Value {
    json!({"type": "LAUNCH", "launch": {"task_infos": tasks}})
}

pub fn capable(names: &[&str]) -> Value {
    json!({"capabilities": Value::from_iter(names.iter().map(|name| json!({"type": name})))})
}

impl Cluster {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut Config)) -> Self {
        Self::under(Drf, configure)
    }

    pub fn under(
        policy: impl proffer_sdk::Policy + Send + Sync + 'static,
        configure: impl FnOnce(&mut Config),
    ) -> Self {
        let mut config = Config { agent_ping_timeout: None, ..Config::default() };
        configure(&mut config);
        let now = Duration::from_secs(1000);
        Self {
            harness: Harness::resume(config, rollout(policy), Vec::new(), now),
            closed: BTreeSet::new(),
            store: BTreeMap::new(),
            observed: Vec::new(),
            events: BTreeMap::new(),
            frames: BTreeMap::new(),
        }
    }

    /// Replaces the master with one that has only the store to go on.
    pub fn restart(&mut self) {
        let mut config = self.harness.master.config().clone();
        config.info.id += "+";
        let stored = self.store.values().map(|json| serde_json::from_str(json).unwrap()).collect();
        self.harness.restart(config, rollout(Drf), stored);
    }

    pub fn connect(&mut self) -> Connection {
        self.harness.connect()
    }

    pub fn disconnect(&mut self, connection: Connection) {
        self.harness.master.handle_disconnect(connection, self.harness.now);
        self.pass(0.0);
    }

    /// Lets time pass, with every timer and round that falls in it.
    pub fn pass(&mut self, seconds: f64) {
        let end = self.harness.now + Duration::from_secs_f64(seconds);
        self.deliver();
        for turn in 0.. {
            if !self.harness.step_before(end) {
                break;
            }
            assert!(turn < 100_000, "the master spins");
            self.deliver();
        }
    }

    pub fn write(&mut self, change: &Change) {
        match &change.record {
            Some(it) => self.store.insert(change.key.clone(), serde_json::to_string(it).unwrap()),
            None => self.store.remove(&change.key),
        };
    }

    fn deliver(&mut self) {
        while let Some(output) = self.harness.poll_output() {
            let (to, event) = match output {
                Output::Offers { to, offers } => (to, to_json_value(&offers_event(&offers))),
                Output::Scheduler { to, event } => (to, to_json_value(&*event)),
                Output::Operator { to, event } => (to, to_json_value(&*event)),
                other => {
                    match other {
                        Output::Agent { to, message } => {
                            self.frames.entry(to).or_default().extend(message.message)
                        }
                        Output::Close(connection) => _ = self.closed.insert(connection),
                        Output::Persist(change) => self.write(&change),
                        Output::Observed(observation) => self.observed.push(observation),
                        _ => {}
                    }
                    continue;
                }
            };
            assert!(!self.closed.contains(&to), "{event} follows the end of its stream");
            self.events.entry(to).or_default().push(event);
        }
    }

    pub fn all_events(&mut self, stream: Connection) -> Vec<Value> {
        self.events.remove(&stream).unwrap_or_default()
    }

    /// Takes the bodies of a stream's events of one type.
    pub fn events(&mut self, stream: Connection, kind: &str) -> Vec<Value> {
        let taken = self.events.entry(stream).or_default().extract_if(.., |it| it["type"] == kind);
        taken.map(|event| event[kind.to_lowercase()].clone()).collect()
    }

    pub fn frames(&mut self, agent: &Agent) -> Vec<Frame> {
        self.frames.remove(&agent.link).unwrap_or_default()
    }

    pub fn offers(&mut self, framework: &Framework) -> Vec<Value> {
        let events = self.events(framework.stream, "OFFERS");
        events.iter().flat_map(|event| event["offers"].as_array().unwrap().clone()).collect()
    }

    #[track_caller]
    pub fn offer(&mut self, framework: &Framework) -> Value {
        let mut offers = self.offers(framework);
        assert_eq!(offers.len(), 1, "{offers:?}");
        offers.remove(0)
    }

    pub fn statuses(&mut self, framework: &Framework) -> Vec<Value> {
        self.events(framework.stream, "UPDATE").iter().map(|it| it["status"].clone()).collect()
    }

    /// Updates as `t1 LOST INVALID_OFFERS`.
    pub fn updates(&mut self, framework: &Framework) -> Vec<String> {
        let line = |it: &Value| {
            let parts = [&it["task_id"]["value"], &it["state"], &it["reason"]];
            let line = Vec::from_iter(parts.iter().filter_map(|it| it.as_str())).join(" ");
            line.replace(" TASK_", " ").replace(" REASON_", " ")
        };
        self.statuses(framework).iter().map(line).collect()
    }

    pub fn try_subscribe(&mut self, info: Value, more: Value) -> Connection {
        let stream = self.connect();
        let info = with(json!({"user": "alice", "name": "test"}), info);
        let subscribe = with(json!({"framework_info": info}), more);
        let call = json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": subscribe});
        let id = stream.0.to_string();
        self.harness
            .master
            .handle_subscribe(stream, id, decode(&call), Caller::default(), self.harness.now)
            .unwrap();
        self.pass(0.0);
        stream
    }

    pub fn subscribe(&mut self, info: Value) -> Framework {
        self.subscribe_with(info, json!({}))
    }

    pub fn subscribe_with(&mut self, info: Value, more: Value) -> Framework {
        let stream = self.try_subscribe(info, more);
        assert_eq!(self.events(stream, "ERROR"), [] as [Value; 0]);
        let subscribed = self.events(stream, "SUBSCRIBED").remove(0);
        Framework { stream, id: subscribed["framework_id"]["value"].as_str().unwrap().into() }
    }

    pub fn try_call(
        &mut self,
        framework: &Framework,
        kind: &str,
        body: Value,
    ) -> Result<u16, RefusedCall> {
        let call = json!({"type": kind, "framework_id": {"value": framework.id}, kind.to_lowercase(): body});
        let stream_id = framework.stream.0.to_string();
        let caller = Caller { stream_id: Some(&stream_id), ..Caller::default() };
        let answer = self.harness.master.handle_call(decode(&call), caller, self.harness.now);
        self.pass(0.0);
        answer
    }

    #[track_caller]
    pub fn call(&mut self, framework: &Framework, kind: &str, body: Value) {
        assert_eq!(self.try_call(framework, kind, body), Ok(202));
    }

    /// Accepts with no filter.
    pub fn accept(&mut self, framework: &Framework, offers: &[&Value], operations: &[Value]) {
        let ids = Value::from_iter(offers.iter().map(|offer| offer["id"].clone()));
        let body =
            json!({"offer_ids": ids, "operations": operations, "filters": {"refuse_seconds": 0}});
        self.call(framework, "ACCEPT", body);
    }

    pub fn decline(&mut self, framework: &Framework, offer: &Value, seconds: f64) {
        let body = json!({"offer_ids": [offer["id"]], "filters": {"refuse_seconds": seconds}});
        self.call(framework, "DECLINE", body);
    }

    /// Launches a task from the framework's one offer, and has the agent note it.
    pub fn run(&mut self, framework: &Framework, agent: &mut Agent, id: &str, amounts: &str) {
        let offer = self.offer(framework);
        self.accept(framework, &[&offer], &[launch(&[task(&offer, id, amounts)])]);
        assert!(self.obey(agent).iter().any(|frame| matches!(frame, Frame::Launch(_))));
    }

    pub fn prepare(&self, kind: &str, body: Value) -> Result<Reply, RefusedCall> {
        self.harness.master.prepare(
            decode(&json!({"type": kind, kind.to_lowercase(): body})),
            None,
            self.harness.now,
        )
    }

    pub fn operate(&mut self, kind: &str, body: Value) -> Result<u16, RefusedCall> {
        let answer =
            self.harness.operate(decode(&json!({"type": kind, kind.to_lowercase(): body})));
        self.pass(0.0);
        answer
    }

    pub fn read(&self, kind: &str) -> Value {
        let Ok(Reply::Read(query)) = self.prepare(kind, json!({})) else {
            panic!("{kind} is no read")
        };
        to_json_value(&self.snapshot().answer(query))[kind.to_lowercase()].clone()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.harness.master.snapshot(self.harness.now)
    }

    pub fn used(&self) -> String {
        self.harness.master.counters().used.to_string()
    }

    pub fn agent(&mut self, resources: &str) -> Agent {
        let agent_info = v1::AgentInfo {
            hostname: format!("host{}", self.connect().0 as u32),
            resources: text::parse_resources(resources).unwrap(),
            ..Default::default()
        };
        self.join(link::Register { agent_info, ip: "127.0.0.1".into(), ..Default::default() })
    }

    pub fn try_join(&mut self, mut report: link::Register) -> Result<Agent, link::Refused> {
        let link = self.connect();
        self.harness.master.handle_agent_message(link, report.clone().into(), self.harness.now);
        self.pass(0.0);
        match self.frames.get_mut(&link).unwrap().remove(0) {
            Frame::Registered(it) => {
                report.agent_info.id = Some(it.agent_id.clone());
                Ok(Agent { link, id: it.agent_id.value, report })
            }
            Frame::Refused(refused) => Err(refused),
            other => panic!("{other:?} came first"),
        }
    }

    pub fn join(&mut self, report: link::Register) -> Agent {
        self.try_join(report).unwrap()
    }

    pub fn send(&mut self, agent: &Agent, message: impl Into<link::ToMaster>) {
        self.harness.send(agent.link, message);
        self.pass(0.0);
    }

    /// Takes an agent's frames, and notes launches and checkpoints in its report.
    pub fn obey(&mut self, agent: &mut Agent) -> Vec<Frame> {
        let (frames, report) = (self.frames(agent), &mut agent.report);
        for frame in frames.clone() {
            match frame {
                Frame::Checkpoint(it) => {
                    (report.total, report.generation) = (it.total, it.generation)
                }
                Frame::Launch(link::Launch { framework, task, .. }) => {
                    report.tasks.push(v1::Task {
                        name: task.name,
                        task_id: task.task_id,
                        framework_id: framework.id.clone().unwrap(),
                        executor_id: task.executor.as_ref().map(|it| it.executor_id.clone()),
                        agent_id: task.agent_id,
                        state: TaskState::TaskRunning.into(),
                        resources: task.resources,
                        labels: task.labels,
                        ..Default::default()
                    });
                    report
                        .executors
                        .extend(task.executor.filter(|it| !report.executors.contains(it)));
                    report
                        .frameworks
                        .extend(Some(framework).filter(|it| !report.frameworks.contains(it)));
                }
                _ => {}
            }
        }
        frames
    }

    /// Sends an update whose uuid depends on its state alone.
    pub fn report(&mut self, agent: &Agent, framework: &Framework, task: &str, state: TaskState) {
        self.send(agent, update(framework, task, state));
    }

    pub fn acknowledge(&mut self, framework: &Framework, status: &Value) {
        let body = json!({"agent_id": status["agent_id"], "task_id": status["task_id"], "uuid": status["uuid"]});
        self.call(framework, "ACKNOWLEDGE", body);
    }

    /// Asks after one task, and returns the answer.
    pub fn reconcile(
        &mut self,
        framework: &Framework,
        task: &str,
        agent: Option<&str>,
    ) -> Vec<String> {
        let agent_id = agent.map(|id| json!({"value": id}));
        self.call(
            framework,
            "RECONCILE",
            json!({"tasks": [{"task_id": {"value": task}, "agent_id": agent_id}]}),
        );
        self.updates(framework)
    }
}

pub fn update(framework: &Framework, task: &str, state: TaskState) -> link::Update {
    let uuid = Some(vec![state as u8; 16]);
    let status =
        v1::TaskStatus { task_id: task.into(), state: state.into(), uuid, ..Default::default() };
    link::Update { framework_id: framework.id.as_str().into(), status, latest_state: state.into() }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(answer: Result<T, RefusedCall>, status: u16, text: &str) {
    let refusal = answer.unwrap_err();
    assert!(refusal.status == status && refusal.message.contains(text), "{refusal:?}");
}

#[track_caller]
pub fn assert_says(message: &Value, text: &str) {
    assert!(message["message"].as_str().unwrap().contains(text), "{message} lacks {text:?}");
}
