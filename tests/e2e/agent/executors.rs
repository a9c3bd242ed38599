//! Custom executors, on unmodified client libraries.

use std::process::Command;

use proffer_mesos::link::{self, to_master::Message};
use proffer_mesos::v1::TaskState::*;
use proffer_mesos::v1::task_status::Reason;

use super::mock_master::*;
use crate::harness::*;

fn tell(mock: &mut Mock, executor: &str, text: &str) {
    let (framework_id, executor_id) = ("F".into(), executor.into());
    mock.send(link::FrameworkMessage { framework_id, executor_id, data: text.into() });
}

#[test]
fn a_pymesos_executor_runs_tasks_exchanges_messages_and_shuts_down() {
    let mut mock = Mock::start(&["--executor-shutdown-grace-period", "2secs"]);
    mock.checkpoint(1, &[volume("v", "data")]);
    mock.launch(pymesos("one", "E"));
    assert_eq!(mock.reach("one", TaskRunning).data(), b"hi");
    mock.launch(with(pymesos("two", "E"), json!({"resources": [volume("v", "data")]})));
    mock.launch(with(pymesos("unmounted", "E"), json!({"resources": [volume("none", "x")]})));
    mock.launch(pymesos("three", "E"));
    assert_eq!(mock.end("unmounted").reason(), Reason::ContainerUpdateFailed);
    mock.reach("three", TaskRunning);
    assert!(mock.sandbox("E").join("data").is_dir());
    assert_eq!(mock.read("E", "launched"), "one\ntwo\nthree\n");

    tell(&mut mock, "E", "one");
    mock.reach("one", TaskFinished);
    let echo = mock.take(|message| match message {
        Message::ExecutorMessage(message) => Some(message.data.clone()),
        _ => None,
    });
    assert_eq!(echo, b"one");
    mock.kill("two");
    mock.reach("two", TaskKilled);

    mock.send(link::ShutdownExecutor {
        max_grace_period: None,
        framework_id: "F".into(),
        executor_id: "E".into(),
    });
    assert_eq!(mock.end("three").reason(), Reason::ExecutorTerminated);
    mock.executor_exit();
    assert_eq!(mock.read("E", "stdout"), "asked to shut down\n");
}

#[test]
fn a_mesos_go_executor_speaks_protobuf() {
    let mut mock = Mock::start(&[]);
    let program = mock.agent.work_dir().join("executor");
    let mut go = Command::new("go");
    go.env("GO111MODULE", "off").env("GOPATH", "/usr/share/gocode").args(["build", "-o"]);
    let built =
        go.arg(&program).current_dir(repository("tests/clients/mesos_go_executor")).status();
    assert!(built.expect("go is missing: run scripts/install-test-tools").success());
    let status = mock.run(custom("t", "E", program.to_str().unwrap()));
    assert_eq!((status.state(), status.data()), (TaskFinished, &b"hi"[..]), "{status:?}");
    assert_eq!(mock.executor_exit(), 0);
}

#[test]
fn an_executor_that_exits_or_stays_silent_fails_its_tasks() {
    let mut mock = Mock::start(&[]);
    assert_eq!(mock.run(custom("t", "quitter", "exit 4")).reason(), Reason::ExecutorTerminated);
    assert_eq!(mock.executor_exit(), 4 << 8);
    mock.launch(custom("t", "slow", "sleep 600"));
    mock.kill("t");
    assert_eq!(mock.end("t").reason(), Reason::TaskKilledDuringLaunch);

    let mut mock = Mock::start(&["--executor-registration-timeout", "200ms"]);
    let status = mock.run(custom("t", "silent", "sleep 600"));
    assert_eq!(
        (status.state(), status.reason()),
        (TaskFailed, Reason::ExecutorRegistrationTimeout)
    );
}

#[test]
fn an_executor_that_ended_while_a_launch_was_on_its_way_is_not_started_again() {
    let mut mock = Mock::start(&[]);
    mock.run(custom("first", "E", "exit 0"));
    mock.executor_exit();
    let (framework, reuses_executor) = (mock.framework.clone(), Some(true));
    let task = parse(custom("alone", "E", "sleep 600"));
    mock.send(link::Launch { framework: framework.clone(), task, reuses_executor });
    let executor = parse(json!({"type": "DEFAULT", "executor_id": {"value": "D"}}));
    let task_group = parse(json!({"tasks": [shell("grouped", "sleep 600")]}));
    mock.send(link::LaunchGroup { framework, executor, task_group, reuses_executor });
    for task in ["grouped", "alone"] {
        let status = mock.peek(task).status;
        assert_eq!((status.state(), status.reason()), (TaskLost, Reason::ExecutorTerminated));
    }
    // The next exit that the master hears of is that of the next executor which it charges.
    mock.run(custom("last", "E", "exit 4"));
    assert_eq!(mock.executor_exit(), 4 << 8);
    mock.reconnect();
    assert_eq!(mock.registration.executors, []);
}

#[test]
fn an_executor_that_no_task_ever_reaches_is_shut_down() {
    let mut mock = Mock::start(&["--executor-shutdown-grace-period", "2secs"]);
    let mut late = pymesos("killed", "late");
    let command = &mut late["executor"]["command"]["value"];
    *command =
        format!("until [ -e go ]; do sleep 0.05; done; {}", command.as_str().unwrap()).into();
    mock.launch(late);
    mock.kill("killed");
    assert_eq!(mock.end("killed").reason(), Reason::TaskKilledDuringLaunch);
    std::fs::write(mock.sandbox("late").join("go"), "").unwrap();
    mock.executor_exit();

    let unmounted = with(pymesos("unmounted", "E"), json!({"resources": [volume("none", "x")]}));
    assert_eq!(mock.run(unmounted).reason(), Reason::ContainerUpdateFailed);
    mock.executor_exit();
}

#[test]
fn an_executor_that_has_run_a_task_stays_when_its_next_does_not_reach_it() {
    let mut mock = Mock::start(&[]);
    mock.launch(pymesos("first", "E"));
    mock.reach("first", TaskRunning);
    mock.kill("first");
    mock.reach("first", TaskKilled);
    mock.run(with(pymesos("unmounted", "E"), json!({"resources": [volume("none", "x")]})));
    mock.restart();
    mock.launch(pymesos("last", "E"));
    mock.reach("last", TaskRunning);
    assert_eq!(mock.read("E", "launched"), "first\nlast\n");
}

#[test]
fn an_executor_speaks_only_for_itself() {
    let mut mock = Mock::start(&[]);
    for (task, executor) in [("mine", "E"), ("theirs", "other")] {
        mock.launch(pymesos(task, executor));
        mock.reach(task, TaskRunning);
    }
    let call = json!({"type": "SUBSCRIBE", "subscribe": {},
        "framework_id": {"value": "F"}, "executor_id": {"value": "E"}});
    let script = format!(
        r#"import os, urllib.request as http
url = "http://%s/api/v1/executor" % os.environ["MESOS_AGENT_ENDPOINT"]
print(url, flush=True)
http.urlopen(http.Request(url, b'{call}', {{"Content-Type": "application/json"}}))"#
    );
    let python = venv("python").get_program().to_str().unwrap().to_owned();
    let command = json!({"shell": false, "value": python, "arguments": [python, "-c", script]});
    assert_eq!(
        mock.run(with(shell("neighbour", ""), json!({"command": command}))).state(),
        TaskFailed
    );
    assert!(mock.read("neighbour", "stderr").contains("403"));
    let url = mock.read("neighbour", "stdout");
    Request::new("POST", url.trim())
        .json(&call)
        .send()
        .expect(403, "not a process of this executor");
    mock.agent.post("/api/v1/executor", &call).expect(403, "not a process of this executor");
    let unknown = with(call, json!({"executor_id": {"value": "nobody"}}));
    Request::new("POST", url.trim()).json(&unknown).send().expect(400, "cannot be found");

    tell(&mut mock, "E", "mine");
    mock.reach("mine", TaskFinished);
    tell(&mut mock, "E", "theirs");
    wait_until("E to be refused", || mock.read("E", "stderr").contains("another executor"));
    mock.kill("theirs");
    mock.reach("theirs", TaskKilled);
}

#[test]
fn an_executor_finds_a_restarted_agent_and_gets_no_task_twice() {
    let mut mock = Mock::start(&[]);
    mock.launch(pymesos("before", "E"));
    mock.reach("before", TaskRunning);
    mock.restart();
    assert_eq!(mock.registration.executors[0].executor_id.value, "E");
    mock.kill("before");
    mock.launch(pymesos("after", "E"));
    mock.reach("before", TaskKilled);
    mock.reach("after", TaskRunning);
    assert_eq!(mock.read("E", "launched"), "before\nafter\n");
}
