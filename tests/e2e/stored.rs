//! What a master does with a store that an earlier release left, or that is damaged.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;
use zookeeper_client::{Acls, CreateMode};

use crate::harness::*;

/// What `scripts/keep-store-fixture` has kept. Once a release is out, its fixture never changes.
const RELEASES: [&str; 1] = ["0.1.0"];

fn unpack(release: &str) -> TempDir {
    let (fixture, kept) =
        (format!("tests/fixtures/stores-{release}.tar.gz"), TempDir::new().unwrap());
    let mut tar = Command::new("tar");
    Process::start(tar.arg("-xzf").arg(repository(&fixture)).current_dir(&kept)).finish().success();
    kept
}

fn master_on(store: &Path) -> Daemon {
    let work_dir = TempDir::new().unwrap();
    fs::create_dir(work_dir.path().join("store")).unwrap();
    fs::copy(store, work_dir.path().join("store/proffer.sqlite")).unwrap();
    Daemon::start_in(work_dir, &["master"])
}

#[test]
fn every_kind_of_record_that_a_release_kept_in_sqlite_opens_whole() {
    for kept in RELEASES.map(unpack) {
        let kept = kept.path().join("sqlite");
        assert_whole(&master_on(&kept.join("proffer.sqlite")), &kept);
    }
}

#[test]
fn every_kind_of_record_that_a_release_kept_in_zookeeper_opens_whole() {
    let zookeeper = ZooKeeper::start();
    let (session, plain) =
        (zookeeper.session(), CreateMode::Persistent.with_acls(Acls::anyone_all()));
    for release in RELEASES {
        let unpacked = unpack(release);
        let (kept, root) =
            (unpacked.path().join("zookeeper"), format!("/{release}/log_replicas/proffer"));
        block_on(session.mkdir(&root, &plain)).unwrap();
        block_on(session.set_data(&root, &fs::read(kept.join("root")).unwrap(), None)).unwrap();
        for file in fs::read_dir(kept.join("znodes")).unwrap().map(Result::unwrap) {
            let node = format!("{root}/{}", file.file_name().display());
            block_on(session.create(&node, &fs::read(file.path()).unwrap(), &plain)).unwrap();
        }
        let mut master = master(&["--zk", &zookeeper.url(release)]);
        master.process.wait_for_output("leading");
        assert_whole(&master, &kept);
    }
}

/// Checks that `master` says all that the release did, and acts on what no answer shows.
fn assert_whole(master: &Daemon, kept: &Path) {
    let said = |name: &str| -> Value {
        serde_json::from_slice(&fs::read(kept.join(format!("{name}.json"))).unwrap()).unwrap()
    };
    for name in ["weights", "quota", "slaves"] {
        assert_includes(&master.get(&format!("/{name}")).json(), &said(name), name);
    }
    let (status, then) = (master.get("/proffer/v1/policy").json(), said("policy"));
    for field in ["active", "activation", "previous", "ejected", "faults", "shadow", "experiment"] {
        assert!(!then[field].is_null(), "{field}");
        assert_includes(&status[field], &then[field], field);
    }
    if status["now"].as_f64() < then["guard"]["until"].as_f64() {
        assert_includes(&status["guard"], &then["guard"], "guard");
    }
    let later = then["revision"].as_u64().unwrap() + 1;
    let history = master.get(&format!("/proffer/v1/policy/history?before={later}")).json();
    assert_includes(&history, &said("history"), "history");
    let modules = master.get("/proffer/v1/modules").json();
    for then in
        said("modules").as_array_mut().unwrap().iter_mut().filter(|it| it["stored"].is_f64())
    {
        then.as_object_mut().unwrap().remove("stock");
        let now = modules.as_array().unwrap().iter().find(|it| it["digest"] == then["digest"]);
        assert_includes(now.unwrap(), then, "module");
    }

    assert_frameworks_are_remembered(master);
    assert_agents_are_remembered(master, said("slaves")["recovered_slaves"].as_array().unwrap());
    // The stored modules have decided, whatever this release's stock ones are.
    assert_eq!(master.get("/proffer/v1/policy").json()["faults"], status["faults"]);
    master.run(&["policy", "rollback"]).success();
    assert_includes(
        &master.get("/proffer/v1/policy").json()["active"],
        &then["previous"],
        "active",
    );
}

/// JSON only gains, so an object may have further fields.
#[track_caller]
fn assert_includes(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, then) in fields {
                assert_includes(&now[name], then, &format!("{path}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_includes(now, then, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

fn assert_frameworks_are_remembered(master: &Daemon) {
    for (id, refusal) in [("ended", "has been removed"), ("away", "principal is not allowed")] {
        let info = json!({"id": {"value": id}, "user": "bob", "name": "n", "principal": "bob"});
        let subscribe = json!({"framework_info": info});
        let call = json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": subscribe});
        let response = master.request("POST", "/api/v1/scheduler").json(&call).open();
        let event = Events::new(response).event().unwrap().to_string();
        assert!(event.contains(refusal), "{event}");
    }
}

/// Each agent's hostname says what became of it.
fn assert_agents_are_remembered(master: &Daemon, recovered: &[Value]) {
    let capabilities = json!([{"type": "PARTITION_AWARE"}]);
    let mut scheduler =
        Scheduler::subscribe(master, json!({"role": "db", "capabilities": capabilities}));
    let term = recovered[0]["id"].as_str().unwrap().rsplit_once("-S").unwrap().0;
    let mut left = (0..).map(|number| format!("{term}-S{number}"));
    for state in ["TASK_GONE_BY_OPERATOR", "TASK_UNREACHABLE"] {
        let id = left.find(|id| recovered.iter().all(|agent| agent["id"] != *id));
        let task = json!({"task_id": {"value": state}, "agent_id": {"value": id}});
        scheduler.call("RECONCILE", json!({"tasks": [task]}));
        assert_eq!(scheduler.update(state)["state"], state);
    }
    let _agents = ["deactivated", "reserved"].map(|hostname| {
        let known = recovered.iter().find(|agent| agent["hostname"] == hostname).unwrap();
        let mut registration =
            FakeAgent::registration("cpus:2;mem:256;disk:64;ports:[31000-32000]");
        registration.agent_info.id = known["id"].as_str().map(Into::into);
        registration.agent_info.hostname = hostname.into();
        registration.agent_info.attributes =
            proffer_mesos::text::parse_attributes("rack:r1").unwrap();
        FakeAgent::register(master, registration)
    });
    let offer = scheduler.offer();
    assert_eq!(offer["hostname"], "reserved");
    let resources = offer["resources"].as_array().unwrap();
    assert!(resources.iter().any(|it| it["disk"]["persistence"]["id"] == "v"), "{offer}");
    let agents = master.get("/slaves").json()["slaves"].take();
    let deactivated = agents.as_array().unwrap().iter().filter(|it| it["deactivated"] == true);
    assert_eq!(Vec::from_iter(deactivated.map(|it| &it["hostname"])), ["deactivated"]);
}

#[test]
fn a_plain_store_of_release_0_1_0_opens_whole() {
    let master = master_on(&repository("tests/fixtures/store-0.1.0.sqlite"));
    let status = master.get("/proffer/v1/policy").json();
    assert_eq!(status["active"]["name"], "backoff");
    assert_eq!(status["shadow"]["policy"]["name"], "cpu-and-mem");
    let history = master.get("/proffer/v1/policy/history").json();
    let by: Vec<_> = history.as_array().unwrap().iter().map(|entry| &entry["by"]).collect();
    assert_eq!(json!(by), json!(["ann", "ann", null]));
    assert_eq!(master.get("/weights").json(), json!([{"role": "web/front", "weight": 2.5}]));
    let quota = master.get("/quota").json();
    assert_eq!(quota["configs"][0]["guarantees"], json!({"cpus": {"value": 1.0}}));
    assert_eq!(master.get("/slaves").json()["recovered_slaves"][0]["hostname"], "agent-1");
    assert_frameworks_are_remembered(&master);

    // The stored modules decide, whatever this release's stock ones are.
    let _agent = FakeAgent::start(&master, "cpus:4;mem:256");
    Scheduler::subscribe(&master, json!({})).offer();
    assert_eq!(master.get("/proffer/v1/policy").json()["faults"], json!([]));
    master.run(&["policy", "rollback"]).success();
    assert_eq!(master.get("/proffer/v1/policy").json()["active"], history[2]["policy"]);
}

#[test]
fn a_master_refuses_a_damaged_store_and_leaves_it_as_it_is() {
    let mut master = master(&["--policy", "pack"]);
    let work_dir = master.work_dir().to_str().unwrap().to_owned();
    let start = || run(&["master", "--port", "0", "--work-dir", &work_dir]);
    start().fails_with("another master is using");
    master.stop(Signal::SIGTERM).success();

    let file = master.work_dir().join("store/proffer.sqlite");
    let whole = fs::read(&file).unwrap();
    let mut changed = whole.clone();
    changed[whole.len() / 2 + 100] ^= 1;
    for damaged in [&[], &whole[..whole.len() / 2], &changed, b"not a database"] {
        fs::write(&file, damaged).unwrap();
        start().fails_with("is damaged");
        assert!(fs::read(&file).unwrap() == damaged);
    }
    fs::write(&file, whole).unwrap();
    master.restart();
    assert_eq!(master.get("/proffer/v1/policy").json()["active"]["name"], "pack");
}
