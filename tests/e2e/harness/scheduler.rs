//! A framework that does only what its test tells it to, in JSON.

use std::collections::VecDeque;
use std::time::Instant;

use serde_json::{Value, json};

use super::{Daemon, Events, PATIENCE, Reply, Request};

type Login = (&'static str, &'static str);

fn post(url: &str, login: Option<Login>) -> Request {
    login
        .into_iter()
        .fold(Request::new("POST", url), |it, (name, secret)| it.basic_auth(name, secret))
}

/// Dropping it breaks its stream.
pub struct Scheduler {
    pub id: String,
    pub stream_id: String,
    pub events: Events,
    url: String,
    login: Option<Login>,
    /// Events that arrived while the test waited for another.
    passed_over: VecDeque<Value>,
}

impl Scheduler {
    /// Subscribes with this `FrameworkInfo`. `user` and `name` may be left out.
    #[track_caller]
    pub fn subscribe(master: &Daemon, info: Value) -> Self {
        Self::subscribe_as(master, None, info)
    }

    /// The same, with a principal and its secret.
    #[track_caller]
    pub fn subscribe_as(master: &Daemon, login: Option<Login>, mut info: Value) -> Self {
        let user = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name;
        let fields = info.as_object_mut().unwrap();
        fields.entry("user").or_insert(user.into());
        fields.entry("name").or_insert("scripted".into());
        let id = info.get("id");
        let call =
            json!({"type": "SUBSCRIBE", "framework_id": id, "subscribe": {"framework_info": info}});
        let url = format!("http://{}/api/v1/scheduler", master.address);
        let response = post(&url, login).json(&call).open();
        let stream_id = response.headers().get("Mesos-Stream-Id").cloned();
        let mut events = Events::new(response);
        let first = events.event().unwrap();
        assert_eq!(first["type"], "SUBSCRIBED", "{first}");
        Scheduler {
            id: first["subscribed"]["framework_id"]["value"].as_str().unwrap().to_owned(),
            stream_id: stream_id.unwrap().to_str().unwrap().to_owned(),
            events,
            url,
            login,
            passed_over: VecDeque::new(),
        }
    }

    /// Sends a call, such as `("REVIVE", json!({}))`, and returns whatever the master answers.
    #[track_caller]
    pub fn try_call(&self, kind: &str, body: Value) -> Reply {
        let call =
            json!({"type": kind, "framework_id": {"value": self.id}, kind.to_lowercase(): body});
        post(&self.url, self.login).header("Mesos-Stream-Id", &self.stream_id).json(&call).send()
    }

    /// Sends a call that the master must accept.
    #[track_caller]
    pub fn call(&self, kind: &str, body: Value) {
        self.try_call(kind, body).expect(202, "");
    }

    /// The next event of any kind but HEARTBEAT. Each OFFERS event holds one offer.
    #[track_caller]
    pub fn event(&mut self) -> Value {
        self.take("an event", |_| true)
    }

    /// The body of the oldest event of this kind, such as `RESCIND`. Others are kept for later.
    #[track_caller]
    pub fn wait_for(&mut self, kind: &str) -> Value {
        self.take(kind, |event| event["type"] == kind)[kind.to_lowercase()].take()
    }

    /// The oldest offer that the test has not seen.
    #[track_caller]
    pub fn offer(&mut self) -> Value {
        self.wait_for("OFFERS")["offers"][0].take()
    }

    /// The task's next status, which is acknowledged.
    #[track_caller]
    pub fn update(&mut self, task: &str) -> Value {
        let is_of_task = |event: &Value| event["update"]["status"]["task_id"]["value"] == task;
        let status = self.take(task, is_of_task)["update"]["status"].take();
        self.acknowledge(&status);
        status
    }

    /// Acknowledges the task's updates up to one in `state`. Fails if the task ends otherwise.
    #[track_caller]
    pub fn wait_for_state(&mut self, task: &str, state: &str) -> Value {
        loop {
            let status = self.update(task);
            if status["state"] == state {
                return status;
            }
            let live = ["TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING"];
            assert!(live.iter().any(|live| status["state"] == *live), "not {state}: {status}");
        }
    }

    #[track_caller]
    pub fn acknowledge(&self, status: &Value) {
        if status.get("uuid").is_some() {
            let [agent, task, uuid] = ["agent_id", "task_id", "uuid"].map(|name| &status[name]);
            self.call("ACKNOWLEDGE", json!({"agent_id": agent, "task_id": task, "uuid": uuid}));
        }
    }

    /// Accepts an offer with these operations, and sets no filter on the rest.
    #[track_caller]
    pub fn accept(&self, offer: &Value, operations: &[Value]) {
        let (ids, filters) = ([&offer["id"]], json!({"refuse_seconds": 0}));
        self.call(
            "ACCEPT",
            json!({"offer_ids": ids, "operations": operations, "filters": filters}),
        );
    }

    #[track_caller]
    pub fn launch(&self, offer: &Value, tasks: &[Value]) {
        self.accept(offer, &[json!({"type": "LAUNCH", "launch": {"task_infos": tasks}})]);
    }

    #[track_caller]
    pub fn decline(&self, offer: &Value, refuse_seconds: f64) {
        let filters = json!({"refuse_seconds": refuse_seconds});
        self.call("DECLINE", json!({"offer_ids": [offer["id"]], "filters": filters}));
    }

    #[track_caller]
    fn take(&mut self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let start = Instant::now();
        loop {
            if let Some(index) = self.passed_over.iter().position(&wanted) {
                return self.passed_over.remove(index).unwrap();
            }
            let in_time = start.elapsed() < PATIENCE;
            let Some(event) = self.events.event().filter(|_| in_time) else {
                panic!("waited for {what}, but got only {:#?}", self.passed_over);
            };
            match event["offers"]["offers"].as_array() {
                Some(offers) => self.passed_over.extend(
                    offers
                        .iter()
                        .map(|offer| json!({"type": "OFFERS", "offers": {"offers": [offer]}})),
                ),
                None => self.passed_over.push_back(event),
            }
        }
    }
}

pub fn scalar(name: &str, value: f64) -> Value {
    json!({"name": name, "type": "SCALAR", "scalar": {"value": value}})
}

/// A shell task of 0.1 cpus and 32 MB for the agent of `offer`.
pub fn task(offer: &Value, id: &str, command: &str) -> Value {
    json!({
        "name": id,
        "task_id": {"value": id},
        "agent_id": offer["agent_id"],
        "resources": [scalar("cpus", 0.1), scalar("mem", 32.0)],
        "command": {"value": command},
    })
}

/// How much of a scalar resource an offer holds.
pub fn amount(offer: &Value, name: &str) -> f64 {
    let resources = offer["resources"].as_array().unwrap().iter();
    let named = resources.filter(|resource| resource["name"] == name);
    named.map(|resource| resource["scalar"]["value"].as_f64().unwrap()).sum()
}
