//! `proffer master` as a process and an HTTP server: its start, its end, bad input and limits.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal;
use proffer_mesos::link::{self, to_agent};
use proffer_mesos::v1::TaskState;
use tempfile::TempDir;

use crate::harness::*;

const SCHEDULER: &str = "/api/v1/scheduler";

fn metric(master: &Daemon, name: &str) -> f64 {
    master.get("/metrics/snapshot").json()[name].as_f64().unwrap()
}

/// Sends bytes as they are, and returns the status line.
fn status_line(master: &Daemon, request: &str) -> String {
    let mut socket = TcpStream::connect(&master.address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    BufReader::new(socket).lines().next().unwrap().unwrap()
}

#[test]
fn a_master_that_cannot_start_names_the_cause() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().port().to_string();
    let directory = TempDir::new().unwrap();
    let start = |port: &str, flags: &[&str]| {
        let work_dir = directory.path().to_str().unwrap();
        run(&[&["master", "--work_dir", work_dir, "--port", port], flags].concat())
    };
    start(&taken, &[]).fails_with(&format!("127.0.0.1:{taken} is already in use"));
    for (flags, cause) in [
        (["--policy", "drff"], "drf"),
        (["--set", "nope=1"], "nope"),
        (["--allocation_interval", "often"], "not a duration"),
        (["--offer_timeout", "0secs"], "longer than zero"),
        (["--min_allocatable_resources", "cpus:some"], "--min-allocatable-resources"),
        (["--hostname", "two words"], "not a host name"),
    ] {
        start("0", &flags).fails_with(cause);
    }
}

#[test]
fn a_master_says_when_its_store_overrules_its_flags() {
    let chosen = ["--policy", "fair-share", "--set", "max_share=0.5"];
    let mut first = master(&chosen);
    assert!(!first.log().contains("are ignored"));
    first.stop(Signal::SIGTERM).success();
    let work_dir = first.work_dir().to_str().unwrap();
    for (flags, warns) in [
        (&[][..], false),
        (&chosen, false),
        (&chosen[..2], true),
        (&chosen[2..], true),
        (&["--policy", "drf"], true),
    ] {
        let arguments = [&["master", "--port", "0", "--work-dir", work_dir], flags].concat();
        let mut again = Process::start(&mut proffer(&arguments));
        again.wait_for_output("listening on");
        assert_eq!(again.stderr().contains("--policy and --set are ignored"), warns, "{flags:?}");
        again.signal(Signal::SIGTERM);
        again.finish().success();
    }
}

#[test]
fn a_wrong_method_and_a_server_that_is_no_master_are_named() {
    let master = master(&[]);
    let reply = master.get("/proffer/v1/policy/activate");
    assert_eq!(reply.header("Allow"), Some("POST"));
    reply.expect(405, "does not take GET");
    agent(&master, "cpus:1", &[]).run(&["policy", "status"]).fails_with("is no Proffer master");
}

#[test]
fn flags_take_the_spellings_of_mesos_and_have_their_effect() {
    let master = master(&[
        "--allocation_interval=50ms",
        "--offer_timeout=0.2secs",
        "--min_allocatable_resources=cpus:2",
        "--no-filter_gpu_resources",
    ]);
    assert_eq!(master.get("/flags").json()["flags"]["offer_timeout"], "200ms");
    let _small = FakeAgent::start(&master, "cpus:1;mem:1024");
    let with_gpu = FakeAgent::start(&master, "cpus:2;gpus:1");
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    for _ in 0..3 {
        let offer = scheduler.offer();
        assert_eq!(offer["agent_id"]["value"], with_gpu.id.value);
        assert_eq!(scheduler.wait_for("RESCIND")["offer_id"], offer["id"]);
    }
}

#[test]
fn endpoints_answer_to_every_spelling_that_clients_use() {
    let master = master(&[]);
    let agents = [(); 2].map(|()| FakeAgent::start(&master, "cpus:1;mem:64"));
    for (method, path, key) in [
        ("GET", "/version", "version"),
        ("GET", "/master/state", "leader"),
        ("GET", "/master/frameworks/", "frameworks"),
        ("GET", "/tasks?order=asc&limit=-1", "tasks"),
        ("POST", "/tasks/?task_id=a&framework_id=b", "tasks"),
        ("POST", "/slaves/some-id", "slaves"),
    ] {
        assert!(master.request(method, path).send().json().get(key).is_some(), "{method} {path}");
    }
    let one = master.get(&format!("/master/slaves?slave_id={}", agents[1].id)).json();
    assert_eq!(one["slaves"].as_array().unwrap().len(), 1);
    assert_eq!(one["slaves"][0]["id"], agents[1].id.value);
    let health = master.post("/api/v1/operator", &json!({"type": "GET_HEALTH"})).json();
    assert_eq!(health["get_health"]["healthy"], true);
    let redirect = master.get("/master/redirect");
    assert_eq!(redirect.header("Location").unwrap(), format!("//{}", master.address));
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let master = master(&[]);
    master.post("/master/mesos.scheduler.Call", &json!({})).expect(501, "`proffer libmesos`");
    master.post("/api/v1", &json!({"type": "SHRINK_VOLUME"})).expect(501, "SHRINK_VOLUME");
    let upgrade = master.request("GET", link::PATH).header("Connection", "upgrade");
    upgrade.header("Upgrade", "proffer-link/99").send().expect(426, "proffer-link/99");
}

#[test]
fn bad_requests_are_refused_and_disturb_no_one() {
    let master = master(&[]);
    let mut agent = FakeAgent::start(&master, "cpus:1;mem:64");
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer();

    let parents = r#"{"value":"c","parent":"#.repeat(10_000);
    let nested = format!(r#"{{"type":"ACCEPT","accept":{{"filters":{parents}"#);
    for (media_type, body, cause) in [
        ("application/json", &b""[..], "Failed to parse"),
        ("application/json", b"[1]", "Failed to convert"),
        ("application/json", b"{\"type\":\"\xff\"}", "Failed to parse"),
        ("application/json", nested.as_bytes(), "Failed to"),
        ("application/x-protobuf", b"\x0a\xff\xff\xff\xff\x0f", "Failed to parse"),
    ] {
        for path in [SCHEDULER, "/api/v1"] {
            let request = master.request("POST", path).header("Content-Type", media_type);
            request.body(body).send().expect(400, cause);
        }
    }
    master.get("/tasks?limit=many").expect(400, "limit");
    assert_eq!(status_line(&master, "\u{1}nonsense\r\n\r\n"), "HTTP/1.1 400 Bad Request");
    let huge = format!("POST {SCHEDULER} HTTP/1.1\r\nContent-Length: {}\r\n\r\n", (16 << 20) + 1);
    assert_eq!(status_line(&master, &huge), "HTTP/1.1 413 Payload Too Large");

    let mut stranger = FakeAgent::connect(&master);
    stranger.send(link::Pong {});
    while let Some(message) = stranger.receive() {
        assert!(matches!(message, to_agent::Message::Refused(_)), "{message:?}");
    }

    let mut unfinished = TcpStream::connect(&master.address).unwrap();
    write!(unfinished, "POST {SCHEDULER} HTTP/1.1\r\nContent-Length: 99\r\n\r\n{{").unwrap();
    scheduler.launch(&offer, &[task(&offer, "unharmed", "true")]);
    assert_eq!(agent.launched().task.name, "unharmed");
}

#[test]
fn a_call_just_under_the_size_limit_reaches_the_agent_whole() {
    let master = master(&[]);
    let mut agent = FakeAgent::start(&master, "cpus:1;mem:64");
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer();
    let command = "x".repeat((16 << 20) - 1024);
    scheduler.launch(&offer, &[task(&offer, "large", &command)]);
    assert!(agent.launched().task.command.unwrap().value == Some(command));
}

#[test]
fn many_offers_are_split_into_records_that_every_client_takes() {
    let master = master(&[]);
    let agents = [(); 27].map(|()| {
        let mut registration = FakeAgent::registration("cpus:1;mem:64");
        let notes = vec![format!("notes:{}", "n".repeat(1000)); 200].join(";");
        registration.agent_info.attributes = proffer_mesos::text::parse_attributes(&notes).unwrap();
        FakeAgent::register(&master, registration)
    });
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let mut offered = 0;
    while offered < agents.len() {
        let record = scheduler.events.record().unwrap();
        assert!(record.len() < 4 << 20);
        let event: Value = serde_json::from_slice(&record).unwrap();
        offered += event["offers"]["offers"].as_array().map_or(0, Vec::len);
    }
}

#[test]
fn a_heartbeat_follows_each_burst_of_events() {
    let master = master(&[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    // Mesos's own beat, every 15 s, could come between one pair but not between them all.
    for _ in 0..5 {
        scheduler.call("KILL", json!({"task_id": {"value": "unknown"}}));
        assert_eq!(scheduler.events.event().unwrap()["type"], "UPDATE");
        assert_eq!(scheduler.events.record().unwrap(), r#"{"type":"HEARTBEAT"}"#);
    }
}

#[test]
fn a_framework_that_stops_reading_is_dropped_and_stalls_no_one() {
    let master = master(&["--max-subscriber-backlog", "1"]);
    let mut agent = FakeAgent::start(&master, "cpus:1;mem:64");
    let mut deaf = Scheduler::subscribe(&master, json!({"failover_timeout": 600}));
    deaf.offer();
    let mut other = Scheduler::subscribe(&master, json!({}));

    // Each call is answered with updates of less than the limit, so only their sum is too much.
    let tasks = vec![json!({"task_id": {"value": "t".repeat(250)}}); 400];
    let mut replies = (0..1000).map(|_| deaf.try_call("RECONCILE", json!({"tasks": tasks})));
    let (accepted, refusal) = replies.by_ref().enumerate().find(|it| it.1.status != 202).unwrap();
    refusal.expect(403, "not subscribed");
    assert!(accepted > 2, "dropped after only {accepted} calls");
    assert!(master.log().contains("does not read its events"));

    let offer = other.offer();
    other.launch(&offer, &[task(&offer, "next", "true")]);
    assert_eq!(agent.launched().task.name, "next");
    while deaf.events.record().is_some() {}
    Scheduler::subscribe(&master, json!({"id": {"value": deaf.id}}));
}

#[test]
fn a_framework_that_reads_gets_an_answer_larger_than_the_backlog_limit() {
    let master = master(&["--max-subscriber-backlog", "1"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let ids: Vec<_> = (0..5000).map(|number| format!("{number:0250}")).collect();
    let tasks: Vec<_> = ids.iter().map(|id| json!({"task_id": {"value": id}})).collect();
    scheduler.call("RECONCILE", json!({"tasks": tasks}));
    for id in ids {
        assert_eq!(scheduler.event()["update"]["status"]["task_id"]["value"], id);
    }
}

#[test]
fn subscribers_beyond_a_limit_are_refused_until_one_leaves() {
    let master = master(&["--max-operator-event-stream-subscribers=1", "--max-frameworks=1"]);
    let watch = || master.request("POST", "/api/v1").json(&json!({"type": "SUBSCRIBE"})).open();
    let first = watch();
    assert_eq!(first.status(), 200);
    Reply::read(watch()).expect(503, "subscribers");
    drop(first);
    wait_until("room for a subscriber", || watch().status() == 200);

    let first = Scheduler::subscribe(&master, json!({}));
    let info = json!({"user": "u", "name": "second"});
    let call = json!({"type": "SUBSCRIBE", "subscribe": {"framework_info": info}});
    master.post(SCHEDULER, &call).expect(200, "ERROR");
    drop(first);
    wait_until("the framework's removal", || metric(&master, "master/frameworks_connected") == 0.0);
    Scheduler::subscribe(&master, info);
}

#[test]
fn acknowledged_changes_survive_a_crash() {
    let mut master = master(&[]);
    let gone = FakeAgent::start(&master, "cpus:4;mem:64");
    let operate = |kind: &str, body: Value| {
        master.post("/api/v1", &json!({"type": kind, kind.to_lowercase(): body})).expect(200, "");
    };
    let guarantee =
        |role, cpus: Value| json!({"quota_configs": [{"role": role, "guarantees": cpus}]});
    let weights = json!([{"role": "web/front", "weight": 2.5}]);
    operate("UPDATE_WEIGHTS", json!({"weight_infos": weights}));
    operate("UPDATE_QUOTA", guarantee("web", json!({"cpus": {"value": 2}})));
    operate("UPDATE_QUOTA", guarantee("batch", json!({"cpus": {"value": 1}})));
    operate("UPDATE_QUOTA", guarantee("batch", json!({})));
    operate("MARK_AGENT_GONE", json!({"agent_id": {"value": gone.id.value}}));

    master.restart();
    assert_eq!(master.get("/weights").json(), weights);
    let quota = master.get("/quota").json()["configs"].take();
    assert_eq!(quota.as_array().unwrap().len(), 1, "{quota}");
    assert_eq!(quota[0]["guarantees"], json!({"cpus": {"value": 2.0}}));
    let mut registration = FakeAgent::registration("cpus:4;mem:64");
    registration.agent_info.id = Some(gone.id);
    let mut returning = FakeAgent::connect(&master);
    returning.send(registration);
    assert!(matches!(returning.receive(), Some(to_agent::Message::Refused(_))));
}

#[test]
fn sigterm_closes_streams_kills_no_task_and_keeps_the_agents() {
    let mut master = master(&[]);
    let mut agent = FakeAgent::start(&master, "cpus:1;mem:64");
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer();
    scheduler.launch(&offer, &[task(&offer, "kept", "true")]);
    let launch = agent.launched();
    agent.report(&launch, TaskState::TaskRunning);
    scheduler.wait_for_state("kept", "TASK_RUNNING");

    master.stop(Signal::SIGTERM).success();
    while let Some(event) = scheduler.events.event() {
        assert_eq!(event["type"], "OFFERS");
    }
    while let Some(message) = agent.receive() {
        assert!(matches!(message, to_agent::Message::Acknowledge(_)), "{message:?}");
    }
    master.restart();
    assert_eq!(master.get("/slaves").json()["recovered_slaves"][0]["id"], agent.id.value);
}

#[test]
fn the_limits_in_force_are_shown_and_one_that_is_reached_is_logged() {
    let mut master =
        master(&["--max-total", "frameworks=5", "--max-per-principal", "frameworks=1"]);
    let flags = master.get("/flags").json()["flags"].take();
    assert_eq!(flags["max_frameworks"], "5");
    assert!(flags["max_per_principal"].as_str().unwrap().starts_with("frameworks=1,roles=20000,"));
    let _first = Scheduler::subscribe(&master, json!({"user": "", "principal": "ann"}));
    let info = json!({"user": "", "name": "second", "principal": "ann"});
    master.post(
        "/api/v1/scheduler",
        &json!({"type": "SUBSCRIBE", "subscribe": {"framework_info": info}}),
    );
    master.process.wait_for_output("Principal \"ann\" would pass its limit of 1 frameworks");
}

#[test]
fn a_scheduler_that_was_replaced_cannot_resume_its_stream() {
    let master = master(&[]);
    let old = Scheduler::subscribe(&master, json!({"failover_timeout": 600}));
    let id = json!({"value": old.id});
    let new = Scheduler::subscribe(&master, json!({"id": id, "failover_timeout": 600}));
    let resume = |stream: &str| {
        let info = json!({"id": id, "user": "", "name": "scripted"});
        let call =
            json!({"type": "SUBSCRIBE", "framework_id": id, "subscribe": {"framework_info": info}});
        let url = format!("http://{}/api/v1/scheduler", master.address);
        Request::new("POST", &url).header("Proffer-Resumes", stream).json(&call).open().status()
    };
    assert_eq!(resume(&old.stream_id), 409);
    new.call("REVIVE", json!({}));
    assert_eq!(resume(&new.stream_id), 200);
}
