//! What a master does with a store that an earlier release left, or that is damaged.

use std::fs;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::harness::*;

/// Made by `scripts/keep-store-fixture`. Once a release is out, its fixture never changes.
fn master_from(release: &str) -> Daemon {
    let (fixture, work_dir) =
        (format!("tests/fixtures/store-{release}.sqlite"), TempDir::new().unwrap());
    fs::create_dir(work_dir.path().join("store")).unwrap();
    fs::copy(repository(&fixture), work_dir.path().join("store/proffer.sqlite")).unwrap();
    Daemon::start_in(work_dir, &["master"])
}

#[test]
fn the_store_of_release_0_1_0_opens_whole() {
    let master = master_from("0.1.0");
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
    for (id, refusal) in [("ended", "has been removed"), ("away", "principal is not allowed")] {
        let info = json!({"id": {"value": id}, "user": "bob", "name": "n", "principal": "bob"});
        let subscribe = json!({"framework_info": info});
        let call = json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": subscribe});
        let response = master.request("POST", "/api/v1/scheduler").json(&call).open();
        let event = Events::new(response).event().unwrap().to_string();
        assert!(event.contains(refusal), "{event}");
    }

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
