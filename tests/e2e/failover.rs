//! Three masters and a real ZooKeeper. With `--nocapture`, each test prints how long offers paused.

use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use futures_util::FutureExt;
use nix::sys::signal::Signal;
use proffer_client::{Client, Options};
use proffer_mesos::link::to_agent;

use crate::harness::*;

struct Cluster {
    masters: Vec<Daemon>,
    url: String,
    zookeeper: ZooKeeper,
}

impl Cluster {
    /// The masters stand in order, so the first leads and the second is next.
    fn start(size: usize, flags: &[&str]) -> Self {
        let zookeeper = ZooKeeper::start();
        let url = zookeeper.url("mesos");
        let start = |index| {
            let mut master = master(&[&["--zk", &url], flags].concat());
            master.process.wait_for_output(if index == 0 { "leading" } else { "standing by" });
            master
        };
        Cluster { masters: (0..size).map(start).collect(), url, zookeeper }
    }

    fn run(&self, arguments: &[&str]) -> Output {
        run(&[arguments, &["--master", &self.url]].concat())
    }

    fn active_policy(&self) -> Value {
        self.run(&["policy", "status", "--json"]).json()["active"].take()
    }
}

fn wait_until_redirects(standby: &Daemon, leader: &Daemon) {
    let location = format!("//{}/tasks?limit=1", leader.address);
    wait_until("a redirect", || {
        let reply = standby.get("/tasks?limit=1");
        reply.status == 307 && reply.header("Location") == Some(&location)
    });
}

fn leads(master: &Daemon) -> bool {
    master.get("/state-summary").status == 200
}

/// Ends the leader's term with `signal`, under an agent and pymesos that know only ZooKeeper.
fn work_goes_on_after(signal: Signal) -> Cluster {
    let mut cluster = Cluster::start(3, &[]);
    let module = own_module("backoff");
    // Through a standby, which redirects the upload and the activation.
    cluster.masters[2].run(&["policy", "activate", module.path().to_str().unwrap()]).success();
    let policy = cluster.active_policy();
    assert_eq!(policy["name"], "backoff");
    cluster.masters[0].post("/proffer/v1/data/prices", &json!({"north": 0.5})).expect(200, "");
    let weights = json!([{"role": "web", "weight": 2.0}]);
    let call = json!({"type": "UPDATE_WEIGHTS", "update_weights": {"weight_infos": weights}});
    cluster.masters[0].post("/api/v1", &call).expect(200, "");

    let _agent =
        Daemon::start(&["agent", "--master", &cluster.url, "--resources", "cpus:2;mem:256"]);
    let label = ["label", "127.0.0.1", "zone=north"];
    wait_until("the agent to be labelled", || cluster.run(&label).status.success());
    let mut framework = Process::start(python_client("pymesos_follower.py").arg(&cluster.url));
    framework.wait_for_output("TASK_RUNNING");
    let agent_id = cluster.masters[0].get("/slaves").json()["slaves"][0]["id"].take();

    let start = Instant::now();
    cluster.masters[0].process.signal(signal);
    let mut status = Process::start(&mut proffer(&["policy", "status", "--master", &cluster.url]));
    wait_until("the next master to have the agent", || {
        let reply = cluster.masters[1].get("/slaves");
        reply.status == 200 && reply.json()["slaves"][0]["active"] == true
    });
    let ready = start.elapsed();
    framework.wait_for_output(&format!("offer from {}", cluster.masters[1].port()));
    let offered = start.elapsed();
    println!("after {signal}: ready to offer in {ready:.1?}, pymesos had one in {offered:.1?}");

    assert!(status.finish().success().contains("backoff"));

    let leader = &cluster.masters[1];
    assert_eq!(cluster.active_policy(), policy);
    assert_eq!(leader.get("/weights").json(), weights);
    assert_eq!(leader.get("/proffer/v1/data/prices").json()["rows"], json!([["north", "0.5"]]));
    assert_eq!(leader.get("/slaves").json()["slaves"][0]["attributes"], json!({"zone": "north"}));
    let tasks = leader.get("/tasks").json()["tasks"].take();
    assert_eq!(tasks.as_array().unwrap().len(), 1, "{tasks}");
    assert_eq!((&tasks[0]["state"], &tasks[0]["slave_id"]), (&json!("TASK_RUNNING"), &agent_id));
    assert!(!framework.stdout().contains("TASK_LOST"));
    wait_until_redirects(&cluster.masters[2], leader);
    cluster
}

#[test]
fn a_drain_and_its_deadline_outlast_the_leader() {
    let mut cluster = Cluster::start(2, &[]);
    let _agent =
        Daemon::start(&["agent", "--master", &cluster.url, "--resources", "cpus:2;mem:1024"]);
    let on_cluster = |command: &[&str]| {
        Process::start(&mut proffer(&[&["run", "--master", &cluster.url], command].concat()))
    };
    on_cluster(&["--detach", "sleep 600"]).finish().success();
    cluster.run(&["drain", "127.0.0.1", "--deadline", "5s"]).success();
    cluster.masters[0].process.signal(Signal::SIGKILL);

    wait_until("the next leader to have emptied the agent", || {
        let reply = cluster.masters[1].get("/proffer/v1/cluster/agents");
        reply.status == 200 && reply.json()["rows"][0]["state"] == "drained"
    });
    let ended = cluster.run(&["tasks", "--all", "--json"]).json();
    assert_eq!(column(&ended, "state"), ["TASK_KILLED"]);
    let mut waiting = on_cluster(&["echo", "back"]);
    waiting.wait_for_output("waiting: ");
    cluster.run(&["drain", "--cancel", "127.0.0.1"]).success();
    assert_eq!(waiting.finish().success(), "back\n");
}

#[test]
fn work_goes_on_under_the_same_policy_when_the_leader_is_killed() {
    let mut cluster = work_goes_on_after(Signal::SIGKILL);
    cluster.masters[0].restart();
    wait_until_redirects(&cluster.masters[0], &cluster.masters[1]);
    cluster.run(&["policy", "rollback"]).success();
    assert_eq!(cluster.active_policy()["name"], "drf");
}

#[test]
fn work_goes_on_when_the_leader_freezes_and_it_wakes_as_a_standby() {
    let mut cluster = work_goes_on_after(Signal::SIGSTOP);
    cluster.masters[0].process.signal(Signal::SIGCONT);
    wait_until_redirects(&cluster.masters[0], &cluster.masters[1]);
}

#[test]
fn a_leader_that_is_stopped_hands_over() {
    work_goes_on_after(Signal::SIGTERM).masters[0].process.finish().success();
}

#[test]
fn a_standby_names_no_leader_that_zookeeper_has_not_just_confirmed() {
    let mut cluster = Cluster::start(2, &[]);
    wait_until_redirects(&cluster.masters[1], &cluster.masters[0]);
    cluster.masters[1].run(&["load"]).fails_with("does not lead");
    cluster.zookeeper.process.signal(Signal::SIGSTOP);
    for path in ["/redirect", "/state"] {
        cluster.masters[1].get(path).expect(503, "");
    }
    cluster.zookeeper.process.signal(Signal::SIGCONT);
    wait_until_redirects(&cluster.masters[1], &cluster.masters[0]);
}

#[test]
fn a_woken_leader_neither_offers_nor_launches_nor_stores() {
    let mut cluster = Cluster::start(2, &[]);
    let [old, new] = &mut cluster.masters[..] else { unreachable!() };
    // These two stay connected to the old leader, so that only it can hold itself back.
    let mut agent = FakeAgent::start(old, "cpus:2;mem:256");
    let mut scheduler = Scheduler::subscribe(old, json!({}));
    let offer = scheduler.offer();
    old.process.signal(Signal::SIGSTOP);

    wait_until("the next leader", || leads(new));
    let mut registration = FakeAgent::registration("cpus:2;mem:256");
    registration.agent_info.id = Some(agent.id.clone());
    let _moved = FakeAgent::register(new, registration);
    assert_eq!(Scheduler::subscribe(new, json!({})).offer()["agent_id"], offer["agent_id"]);

    // They wait in its sockets: a launch whose remainder is due to be offered, and a change.
    let launch = json!({"type": "LAUNCH", "launch": {"task_infos": [task(&offer, "t", "true")]}});
    let accept = json!({"type": "ACCEPT", "framework_id": {"value": scheduler.id}, "accept": {
        "offer_ids": [offer["id"]], "operations": [launch], "filters": {"refuse_seconds": 0},
    }});
    let weights = json!({"weight_infos": [{"role": "stale", "weight": 2}]});
    let change = json!({"type": "UPDATE_WEIGHTS", "update_weights": weights});
    let _waiting = [("/api/v1/scheduler", accept), ("/api/v1", change)].map(|(path, call)| {
        let (mut socket, body) = (TcpStream::connect(&old.address).unwrap(), call.to_string());
        let (stream, length) = (&scheduler.stream_id, body.len());
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
             Mesos-Stream-Id: {stream}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        socket.write_all(request.as_bytes()).unwrap();
        socket
    });
    old.process.signal(Signal::SIGCONT);

    assert_eq!(scheduler.events.event(), None);
    while let Some(message) = agent.receive() {
        assert!(!matches!(message, to_agent::Message::Launch(_)), "{message:?}");
    }
    wait_until_redirects(old, new);
    new.stop(Signal::SIGTERM).success();
    wait_until("the first to lead again", || leads(old));
    assert_eq!(old.get("/weights").json(), json!([]));
}

#[test]
fn without_zookeeper_nobody_leads_and_the_cluster_returns_with_it() {
    let mut cluster = Cluster::start(1, &["--zk_session_timeout=6secs"]);
    cluster.run(&["policy", "activate", "pack"]).success();
    cluster.zookeeper.process.signal(Signal::SIGKILL);
    wait_until("the leader to step down", || !leads(&cluster.masters[0]));
    cluster.masters[0].get("/health").expect(200, "");
    cluster.masters[0].get("/state").expect(503, "");
    cluster.run(&["policy", "status"]).fails_with("cannot ask ZooKeeper");

    cluster.zookeeper.restart();
    wait_until("a leader", || leads(&cluster.masters[0]));
    assert_eq!(cluster.active_policy()["name"], "pack");
}

#[test]
fn a_cluster_moves_to_zookeeper_and_no_master_starts_without_its_store() {
    let zookeeper = ZooKeeper::start();
    let url = zookeeper.url("mesos");
    let mut master = master(&["--policy", "spread"]);
    master.stop(Signal::SIGTERM).success();
    let work_dir = master.work_dir().to_str().unwrap().to_owned();
    let start = |flags: &[&str]| {
        run(&[&["master", "--port", "0", "--work-dir", &work_dir], flags].concat())
    };
    start(&["--zk", &url]).fails_with("move it with `proffer store move`");
    let move_store = || run(&["store", "move", "--work-dir", &work_dir, "--zk", &url]);
    move_store().success();
    move_store().fails_with("in ZooKeeper already");
    start(&[]).fails_with("store is in ZooKeeper at");
    start(&["--zk", &zookeeper.url("mistyped")]).fails_with("ZooKeeper has no store at");

    let other = Daemon::start(&["master", "--zk", &url]);
    wait_until("a leader", || leads(&other));
    assert_eq!(other.run(&["policy", "status", "--json"]).json()["active"]["name"], "spread");
}

#[test]
fn a_watch_for_the_leader_that_is_left_half_polled_holds_up_no_request() {
    let cluster = Cluster::start(1, &[]);
    let client = Client::new(Options::new(cluster.url.parse().unwrap())).unwrap();
    let leader = format!("http://{}", cluster.masters[0].address).parse().unwrap();
    let version: Value = block_on(async {
        let mut watch = Box::pin(client.leader_changed(&leader));
        assert!((&mut watch).now_or_never().is_none());
        client.get("/version").await.unwrap()
    });
    assert_eq!(version["version"], "1.11.0");
}
