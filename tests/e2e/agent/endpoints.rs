//! `/state`, `/files` and who may use them.

use proffer_mesos::v1::TaskState::*;
use tempfile::{NamedTempFile, TempDir};

use super::mock_master::*;
use crate::harness::*;

const SANDBOX: &str = "/frameworks/F/executors/t/runs/latest";

#[test]
fn state_lists_running_and_completed_tasks() {
    let mut mock = Mock::start(&["--attributes", "rack:r1"]);
    mock.run(shell("done", "true"));
    mock.launch(shell("t", "sleep 600"));
    mock.reach("t", TaskRunning);
    let state = mock.agent.get("/slave(1)/state").json();
    assert_eq!([&state["id"], &state["attributes"]["rack"]], ["A", "r1"]);
    let framework = &state["frameworks"][0];
    assert_eq!(framework["executors"][0]["tasks"][0]["state"], "TASK_RUNNING");
    assert_eq!(framework["completed_executors"][0]["completed_tasks"][0]["id"], "done");
    assert_eq!(
        mock.agent.get("/files/debug").json()[SANDBOX],
        framework["executors"][0]["directory"]
    );
    assert_eq!(mock.agent.get("/version").json()["version"], "1.11.0");
    mock.agent.get("/health").expect(200, "");
}

#[test]
fn metrics_count_what_runs_now() {
    let master = master(&[]);
    let agent = agent(&master, "cpus:2;mem:128", &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer();
    scheduler.launch(&offer, &[task(&offer, "done", "true"), task(&offer, "t", "sleep 600")]);
    scheduler.wait_for_state("done", "TASK_FINISHED");
    scheduler.wait_for_state("t", "TASK_RUNNING");
    let metrics = agent.get("/metrics/snapshot").json();
    let names = ["tasks_running", "frameworks_active", "cpus_total", "cpus_used", "mem_percent"];
    let figures = names.map(|name| metrics[format!("slave/{name}")].as_f64().unwrap());
    assert_eq!(figures, [1.0, 1.0, 2.0, 0.1, 0.25]);
}

#[test]
fn files_serves_a_sandbox_and_nothing_else() {
    let mut mock = Mock::start(&[]);
    let store = mock.agent.work_dir().join("meta/agent.db").display().to_string();
    mock.run(shell(
        "t",
        &format!(r"printf 'abcdef\377'; ln -s {store} out; ln -s stdout in; mkfifo pipe"),
    ));
    let get =
        |route: &str, rest: &str| mock.agent.get(&format!("/files/{route}?path={SANDBOX}{rest}"));
    assert_eq!(
        get("read", "/stdout&offset=2&length=3").json(),
        json!({"offset": 2, "data": "cde"})
    );
    assert_eq!(get("read", "/stdout&offset=-1").json(), json!({"offset": 7, "data": ""}));
    assert_eq!(get("download", "/in&offset=5").body, b"f\xff"[..]);
    let listing = get("browse", "").json();
    assert_eq!(
        (&listing[4]["path"], &listing[4]["size"]),
        (&json!(format!("{SANDBOX}/stdout")), &json!(7))
    );

    get("read", "/stdout&offset=-2").expect(400, "Negative offset");
    get("read", "/pipe&offset=0").expect(400, "regular file");
    for rest in ["/out", "/../../../../../../../../meta/agent.db", "/absent"] {
        get("download", rest).expect(404, "");
    }
    for path in [&*store, "/../meta/../meta/../meta/agent.db", "/frameworks"] {
        mock.agent.get(&format!("/files/download?path={path}")).expect(404, "");
    }
}

#[test]
fn credentials_guard_the_endpoints_and_executors_need_none() {
    let credentials = NamedTempFile::new().unwrap();
    std::fs::write(&credentials, r#"{"credentials": [{"principal": "me", "secret": "s3cret"}]}"#)
        .unwrap();
    let mut mock = Mock::start(&["--credentials", credentials.path().to_str().unwrap()]);
    mock.launch(pymesos("task", "t"));
    mock.reach("task", TaskRunning);
    for path in ["/state", "/files/debug", &format!("/files/read?path={SANDBOX}/stdout")] {
        mock.agent.get(path).expect(401, "");
        mock.agent.request("GET", path).basic_auth("me", "s3cret").send().expect(200, "");
    }
}

#[test]
fn bad_flags_are_named() {
    let (mock, work_dir) = (Mock::start(&[]), TempDir::new().unwrap());
    let start = |flags: &[&str]| {
        let mut command = proffer(&["agent", "--master", &mock.agent.arguments[2], "--work-dir"]);
        Process::start(command.arg(work_dir.path()).args(flags)).finish()
    };
    start(&["--port", "0", "--resources", "cpus:many"]).fails_with("cpus:many");
    start(&["--port", &mock.agent.port().to_string()]).fails_with("already in use");
    start(&["--port", "0", "--ip", "0.0.0.0"]).fails_with("--allow-unauthenticated");
}
