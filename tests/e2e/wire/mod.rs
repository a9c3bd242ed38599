//! Replays a conversation with a real Mesos master, and compares each reply in status and shape.

mod recording;

use std::collections::{BTreeMap, BTreeSet};

use proffer_mesos::v1::TaskState;
use proffer_mesos::{Encoding, link, scheduler, text, to_json_value};

use self::recording::{Chunks, Message, Recording};
use crate::harness::*;

/// Fields whose values are compared too.
const VALUES: [&str; 9] =
    ["type", "state", "reason", "source", "role", "name", "active", "connected", "weight"];

/// What Mesos writes and Proffer does not, by part of the path.
const LEFT_OUT: &[&str] = &[
    // The facts of Mesos's own build.
    ".build_",
    ".git_",
    // Proffer claims only the capabilities that it has.
    "master_info.capabilities",
    "agents[].capabilities",
    // No field of the v1 schema.
    "agent_info.checkpoint",
];

#[test]
fn replies_agree_with_the_recordings_of_mesos() {
    let master = master(&["--allocation-interval", "100ms"]);
    let resources = "cpus:4;mem:4096;disk:1000;ports:[31000-32000];disk(web):500";
    let mut registration = FakeAgent::registration(resources);
    registration.agent_info.attributes = text::parse_attributes("rack:r1").unwrap();
    let agent = FakeAgent::register(&master, registration);
    let mut replay = Replay {
        master,
        agent,
        launch: None,
        streams: BTreeMap::new(),
        ids: BTreeMap::new(),
        step: String::new(),
        differences: Vec::new(),
    };
    let recordings = Recording::all();
    assert_eq!(recordings.len(), 81);
    recordings.iter().for_each(|recording| replay.play(recording));
    assert!(replay.differences.is_empty(), "{}", replay.differences.join("\n"));
}

struct Replay {
    master: Daemon,
    agent: FakeAgent,
    launch: Option<link::Launch>,
    streams: BTreeMap<String, (Events, Encoding)>,
    /// Ours for each of Mesos's ids and uuids.
    ids: BTreeMap<String, String>,
    step: String,
    differences: Vec<String>,
}

impl Replay {
    fn play(&mut self, recording: &Recording) {
        self.step = recording.name.clone();
        self.act_behind_the_scenes(recording.number());
        if let Some((request, response)) = &recording.exchange {
            self.exchange(recording.number(), request, response);
        }
        recording.streams.iter().for_each(|(opener, chunks)| self.expect_events(opener, chunks));
    }

    fn act_behind_the_scenes(&mut self, number: &str) {
        match number {
            "04" => {
                let launch = self.launch.insert(self.agent.launched());
                self.agent.report(launch, TaskState::TaskRunning);
            }
            "44" => self.agent.report(self.launch.as_ref().unwrap(), TaskState::TaskKilled),
            "75" => {
                self.streams.remove("74");
                let framework = || self.master.get("/frameworks").json()["frameworks"][0].take();
                wait_until("the break to be noticed", || framework()["connected"] == false);
            }
            _ => {}
        }
    }

    fn exchange(&mut self, number: &str, request: &Message, recorded: &Message) {
        let mut ours = self.master.request(&request.first_line[0], &request.first_line[1]);
        for (name, value) in &request.headers {
            if name != "Host" && name != "Content-Length" {
                ours = ours.header(name, self.ids.get(value).unwrap_or(value));
            }
        }
        let body = str::from_utf8(&request.body).map(|text| self.with_our_ids(text).into_bytes());
        let response = ours.body(body.unwrap_or_else(|_| request.body.clone())).open();

        // Proffer takes a charset, and goes on to find that the call has no type.
        let status = if number == "63" { "400" } else { &recorded.first_line[1] };
        self.compare("status", status, response.status().as_str());
        let header = |name| response.headers().get(name).map(|value| value.to_str().unwrap());
        for name in ["Content-Type", "Transfer-Encoding", "Allow"] {
            self.compare(name, recorded.header(name), header(name));
        }
        for name in ["Mesos-Stream-Id", "Location"] {
            self.compare(name, recorded.header(name).is_some(), header(name).is_some());
            self.ids
                .extend(recorded.header(name).map(Into::into).zip(header(name).map(Into::into)));
        }

        if recorded.header("Transfer-Encoding").is_some() {
            let encoding = Encoding::from_content_type(header("Content-Type")).unwrap();
            self.streams.insert(number.into(), (Events::new(response), encoding));
            return self.expect_events(number, &Chunks::parse(&recorded.body));
        }
        let reply = Reply::read(response);
        match (number, recorded.header("Content-Type")) {
            ("26" | "40", _) => self.compare_metrics(&recorded.body, &reply.json()),
            (_, Some("application/json")) => {
                self.compare_shapes(
                    &serde_json::from_slice(&recorded.body).unwrap(),
                    &reply.json(),
                );
            }
            _ => self.compare("an empty body", recorded.body.is_empty(), reply.body.is_empty()),
        }
    }

    fn expect_events(&mut self, opener: &str, recorded: &Chunks) {
        let (mut events, encoding) = self.streams.remove(opener).unwrap();
        let read = |record: &[u8]| match encoding {
            Encoding::Json => serde_json::from_slice::<Value>(record).unwrap(),
            Encoding::Protobuf => {
                to_json_value(&encoding.decode::<scheduler::Event>(record).unwrap())
            }
        };
        let is_news = |event: &Value| event["type"] != "HEARTBEAT";
        // Seven beats in a row take longer than any event may.
        let mut next =
            || std::iter::from_fn(|| events.record()).take(7).map(|r| read(&r)).find(is_news);
        for expected in recorded.records.iter().map(|record| read(record)).filter(is_news) {
            let ours = next().unwrap_or_default();
            assert_eq!(ours["type"], expected["type"], "{}: {ours}", self.step);
            self.compare_shapes(&expected, &ours);
            self.learn_ids(&expected, &ours);
        }
        if recorded.ends {
            self.compare("what follows the last event", None, next());
        } else {
            self.streams.insert(opener.into(), (events, encoding));
        }
    }

    fn learn_ids(&mut self, recorded: &Value, ours: &Value) {
        for pointer in [
            "/subscribed/framework_id/value",
            "/offers/offers/0/id/value",
            "/offers/offers/0/agent_id/value",
            "/update/status/uuid",
        ] {
            let id = |event: &Value| Some(event.pointer(pointer)?.as_str()?.to_owned());
            self.ids.extend(id(recorded).zip(id(ours)));
        }
    }

    fn with_our_ids(&self, json: &str) -> String {
        let parts = json.split('"').map(|part| self.ids.get(part).map_or(part, String::as_str));
        parts.collect::<Vec<_>>().join("\"")
    }

    fn compare<T: PartialEq + std::fmt::Debug>(&mut self, what: &str, recorded: T, ours: T) {
        if recorded != ours {
            self.differences.push(format!("{}: {what} is {ours:?}, not {recorded:?}", self.step));
        }
    }

    fn compare_shapes(&mut self, recorded: &Value, ours: &Value) {
        let [recorded, ours] = [recorded, ours].map(|value| {
            let mut paths = BTreeSet::new();
            shape(value, String::new(), &mut paths);
            paths.retain(|path| !LEFT_OUT.iter().any(|part| path.contains(part)));
            paths
        });
        let missing = recorded.difference(&ours).map(|path| format!("lacks {path}"));
        let extra = ours.difference(&recorded).map(|path| format!("adds {path}"));
        self.differences.extend(missing.chain(extra).map(|it| format!("{}: {it}", self.step)));
    }

    /// Mesos also counts the workings of its own actors, so only these families are compared.
    fn compare_metrics(&mut self, recorded: &[u8], ours: &Value) {
        const FAMILIES: [&str; 13] = [
            "master/cpus_",
            "master/mem_",
            "master/disk_",
            "master/gpus_",
            "master/tasks_",
            "master/slaves_",
            "master/frameworks_",
            "master/elected",
            "master/uptime_secs",
            "master/outstanding_offers",
            "allocator/mesos/allocation_run_ms",
            "allocator/mesos/resources/",
            "system/",
        ];
        let names = |metrics: &Value| -> Vec<String> {
            match metrics["get_metrics"]["metrics"].as_array() {
                Some(list) => list.iter().map(|it| it["name"].as_str().unwrap().into()).collect(),
                None => metrics.as_object().unwrap().keys().cloned().collect(),
            }
        };
        let ours = names(ours);
        let mut missing = names(&serde_json::from_slice(recorded).unwrap());
        missing.retain(|name| FAMILIES.iter().any(|family| name.starts_with(family)));
        missing.retain(|name| !ours.contains(name));
        self.compare("the list of missing metrics", Vec::new(), missing);
    }
}

/// The path and type of every value. An empty list counts as absent.
fn shape(value: &Value, path: String, paths: &mut BTreeSet<String>) {
    let leaf = match value {
        Value::Array(list) => {
            return list.iter().for_each(|it| shape(it, format!("{path}[]"), paths));
        }
        // Each master has flags of its own.
        Value::Object(fields) if path != ".flags" => {
            paths.insert(format!("{path}: object"));
            return fields.iter().for_each(|(key, it)| shape(it, format!("{path}.{key}"), paths));
        }
        _ if VALUES.contains(&path.rsplit('.').next().unwrap()) => &value.to_string(),
        Value::Object(_) => "object",
        Value::String(_) => "text",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::Bool(_) => "bool",
        Value::Null => "null",
    };
    paths.insert(format!("{path}: {leaf}"));
}
