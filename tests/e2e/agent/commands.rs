//! Command tasks and task groups.

use std::os::unix::fs::PermissionsExt;

use proffer_mesos::link;
use proffer_mesos::v1::TaskState::*;
use proffer_mesos::v1::task_status::Reason;

use super::mock_master::*;
use crate::harness::*;

#[test]
fn a_command_reports_how_it_ended() {
    let mut mock = Mock::start(&[]);
    mock.launch(shell("ok", "echo out; echo err >&2"));
    mock.reach("ok", TaskStarting);
    let running = mock.reach("ok", TaskRunning).container_status.unwrap();
    assert_eq!(running.network_infos[0].ip_addresses[0].ip_address(), "127.0.0.1");
    assert_eq!(label(&mock.reach("ok", TaskFinished)), "exit_code=0");
    assert_eq!([mock.read("ok", "stdout"), mock.read("ok", "stderr")], ["out\n", "err\n"]);

    let cases =
        [("exit 3", "exit_code=3"), ("kill -9 0", "signal=9"), ("kill -40 $$", "signal=40")];
    for (command, expected) in cases {
        let status = mock.run(shell("bad", command));
        assert_eq!((status.state(), label(&status).as_str()), (TaskFailed, expected));
    }
    let missing = json!({"command": {"shell": false, "value": "/no/such/program"}});
    let status = mock.run(with(shell("missing", ""), missing));
    assert_eq!(status.reason(), Reason::ContainerLaunchFailed);
    assert!(status.message().contains("/no/such/program"), "{status:?}");
}

#[test]
fn an_update_is_repeated_until_it_is_acknowledged_and_holds_back_the_next() {
    let mut mock = Mock::start(&["--update-retry-interval", "50ms"]);
    mock.launch(shell("t", "true"));
    let first = mock.peek("t").status;
    mock.send(link::Acknowledge {
        framework_id: "F".into(),
        task_id: "t".into(),
        uuid: vec![0; 16],
    });
    mock.sync();
    wait_until("the end to be mentioned", || {
        let update = mock.peek("t");
        assert_eq!(update.status, first);
        update.latest_state() == TaskFinished
    });
    mock.reach("t", TaskFinished);
}

#[test]
fn a_kill_gives_the_grace_period_and_no_more() {
    let mut mock = Mock::start(&[]);
    let killing = json!({"type": "TASK_KILLING_STATE"});
    mock.framework.capabilities.push(parse(killing));
    let grace = |seconds: f64| json!({"kill_policy": {"grace_period": {"nanoseconds": (seconds * 1e9) as i64}}});
    let polite = "trap 'echo bye; exit 7' TERM; echo up >up; while :; do sleep 0.1; done";
    mock.launch(with(shell("polite", polite), grace(600.0)));
    mock.launch(with(shell("deaf", "trap '' TERM; echo up >up; sleep 600"), grace(0.2)));
    for (task, expected) in [("polite", "exit_code=7"), ("deaf", "signal=9")] {
        mock.read(task, "up");
        mock.kill(task);
        mock.reach(task, TaskKilling);
        assert_eq!(label(&mock.reach(task, TaskKilled)), expected);
    }
    assert_eq!(mock.read("polite", "stdout"), "bye\n");
    mock.kill("unheard-of");
    assert_eq!(mock.peek("unheard-of").status.state(), TaskLost);
}

#[test]
fn nothing_outlives_its_task_not_even_a_daemon() {
    let mut mock = Mock::start(&[]);
    let daemon =
        "(env -i setsid sh -c 'echo $$ >pid; exec sleep 600' &); until [ -s pid ]; do :; done";
    assert_eq!(mock.run(shell("t", daemon)).state(), TaskFinished);
    assert!(!is_alive(&mock.read("t", "pid")));
}

#[test]
fn a_task_fails_at_its_max_completion_time() {
    let mut mock = Mock::start(&[]);
    let limit = json!({"max_completion_time": {"nanoseconds": 100_000_000}});
    let status = mock.run(with(shell("t", "sleep 600"), limit));
    assert_eq!((status.state(), status.reason()), (TaskFailed, Reason::MaxCompletionTimeReached));
}

#[test]
fn a_max_completion_time_of_zero_is_no_limit() {
    let mut mock = Mock::start(&[]);
    let limit = json!({"max_completion_time": {"nanoseconds": 0}});
    assert_eq!(mock.run(with(shell("t", "sleep 0.5"), limit)).state(), TaskFinished);
}

#[test]
fn a_task_has_the_variables_that_mesos_gives_it() {
    let mut mock = Mock::start(&[]);
    let cpus = with(scalar("cpus", 0.1), json!({"allocation_info": {"role": "a/b"}}));
    let task = |id, script| {
        let claimed = json!([{"name": "MESOS_ALLOCATION_ROLE", "value": "other"}]);
        let command = json!({"value": script, "environment": {"variables": claimed}});
        with(shell(id, ""), json!({"command": command, "resources": [cpus]}))
    };
    let script = "echo $MESOS_ALLOCATION_ROLE $MESOS_CHECKPOINT $LIBPROCESS_IP:$LIBPROCESS_PORT";
    mock.launch(task("alone", script));
    assert_eq!(mock.read("alone", "stdout"), "a/b 1 127.0.0.1:0\n");

    let executor = parse(json!({"type": "DEFAULT", "executor_id": {"value": "E"}}));
    let member = task("member", "echo $MESOS_ALLOCATION_ROLE $MESOS_CONTAINER_IP");
    let task_group = parse(json!({"tasks": [member]}));
    let framework = mock.framework.clone();
    mock.send(link::LaunchGroup { framework, executor, task_group, ..Default::default() });
    assert_eq!(mock.read("E", "tasks/member/stdout"), "a/b 127.0.0.1\n");
}

#[test]
fn the_agent_shows_the_role_and_limits_of_a_task() {
    let mut mock = Mock::start(&[]);
    let cpus = with(scalar("cpus", 0.1), json!({"allocation_info": {"role": "web"}}));
    let fields = json!({"resources": [cpus], "limits": {"cpus": {"value": 1.5}}});
    mock.launch(with(shell("t", "sleep 600"), fields));
    mock.reach("t", TaskRunning);
    let task = &mock.agent.get("/state").json()["frameworks"][0]["executors"][0]["tasks"][0];
    assert_eq!([&task["role"], &task["limits"]], [&json!("web"), &json!({"cpus": 1.5})]);
}

#[test]
fn the_master_shows_the_limits_of_a_task() {
    let master = master(&[]);
    let _agent = agent(&master, "cpus:1;mem:256", &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer();
    let limits = json!({"limits": {"cpus": {"value": "Infinity"}, "mem": {"value": 64}}});
    scheduler.launch(&offer, &[with(task(&offer, "t", "sleep 600"), limits)]);
    scheduler.wait_for_state("t", "TASK_RUNNING");
    let shown = &master.get("/tasks").json()["tasks"][0]["limits"];
    assert_eq!(shown, &json!({"cpus": "Infinity", "mem": 64.0}));
}

#[test]
fn a_task_of_no_cpus_and_no_memory_runs_and_outlasts_the_master() {
    let mut master = master(&[]);
    let _agent = agent(&master, "cpus:1;mem:256", &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"failover_timeout": 600}));
    let offer = scheduler.offer();
    let nothing = [scalar("cpus", 0.0), scalar("mem", 0.0)];
    let free = json!({"agent_id": offer["agent_id"], "resources": nothing});
    let mut custom = with(pymesos("custom", "E"), free.clone());
    custom["executor"]["resources"] = json!([scalar("cpus", 0.5)]);
    scheduler.launch(&offer, &[custom, with(shell("command", "sleep 600"), free)]);
    scheduler.wait_for_state("custom", "TASK_RUNNING");
    scheduler.wait_for_state("command", "TASK_RUNNING");

    master.restart();
    let state = || master.get("/tasks?task_id=command").json()["tasks"][0]["state"].clone();
    wait_until("the agent to report the task", || state() == "TASK_RUNNING");
    assert_eq!(master.get("/slaves").json()["slaves"][0]["used_resources"]["cpus"], 0.5);
}

#[test]
fn a_task_has_its_own_environment_and_no_secret_is_shown() {
    let mut mock =
        Mock::start(&["--log", "debug", "--executor-environment-variables", r#"{"A":"a"}"#]);
    let secret = json!({"type": "VALUE", "value": {"data": "aHVudGVyMg=="}});
    let variables =
        json!([{"name": "B", "value": "b b"}, {"name": "C", "type": "SECRET", "secret": secret}]);
    let script = r#"echo "$0|$A|$B|$C|$CARGO_MANIFEST_DIR"; [ "$MESOS_SANDBOX" = "$(pwd -P)" ]"#;
    let command = json!({"shell": false, "value": "sh", "arguments": ["named", "-c", script],
        "environment": {"variables": variables}});
    assert_eq!(mock.run(with(shell("t", ""), json!({"command": command}))).state(), TaskFinished);
    assert_eq!(mock.read("t", "stdout"), "named|a|b b|hunter2|\n");
    let shown = mock.agent.get("/state").text() + &mock.agent.log();
    assert!(
        ["hunter2", "aHVudGVyMg", "b b"].iter().all(|secret| !shown.contains(secret)),
        "{shown}"
    );
}

#[test]
fn a_task_runs_as_the_user_that_it_names_or_not_at_all() {
    let mut mock = Mock::start(&[]);
    std::fs::set_permissions(mock.agent.work_dir(), PermissionsExt::from_mode(0o755)).unwrap();
    mock.framework.user = "no-such-user".into();
    assert!(mock.run(shell("unknown", "true")).message().contains(r#"no user "no-such-user""#));
    mock.framework.user = "nobody".into();
    let status = mock.run(shell("t", "id -un >me; ! ls ../../../../../../../../meta"));
    if nix::unistd::geteuid().is_root() {
        assert_eq!((status.state(), mock.read("t", "me").as_str()), (TaskFinished, "nobody\n"));
    } else {
        assert!(status.message().contains("--no-switch-user"), "{status:?}");
    }

    let mut mock = Mock::start(&["--no-switch_user"]);
    mock.framework.user = "no-such-user".into();
    assert_eq!(mock.run(shell("t", "true")).state(), TaskFinished);
}

#[test]
fn a_containers_network_or_an_id_that_is_a_path_is_refused() {
    let mut mock = Mock::start(&[]);
    let docker = json!({"container": {"type": "DOCKER", "docker": {"image": "127.0.0.1:1/none", "network": "USER"}}});
    for task in
        [with(shell("boxed", "true"), docker), shell("../up", "true"), custom("t", "..", "true")]
    {
        assert_eq!(mock.run(task).state(), TaskError);
    }
    assert_eq!(mock.executor_exit(), -1);
    assert!(!mock.agent.work_dir().join("slaves").exists());
}

#[test]
fn a_failed_task_takes_its_group_with_it_and_no_other() {
    let mut mock = Mock::start(&[]);
    let executor = json!({"type": "DEFAULT", "executor_id": {"value": "E"}});
    let groups = [
        json!([shell("other", "sleep 600")]),
        json!([
            shell("done", "echo hi"),
            shell("long", "sleep 600"),
            shell("bad", "until [ -e go ]; do sleep 0.05; done; exit 1")
        ]),
    ];
    for tasks in groups {
        let (executor, task_group) = (parse(executor.clone()), parse(json!({"tasks": tasks})));
        mock.send(link::LaunchGroup {
            framework: mock.framework.clone(),
            executor,
            task_group,
            reuses_executor: None,
        });
    }
    mock.reach("done", TaskFinished);
    assert_eq!(mock.read("E", "tasks/done/stdout"), "hi\n");
    mock.reach("long", TaskRunning);
    std::fs::write(mock.sandbox("E").join("tasks/bad/go"), "").unwrap();
    mock.reach("bad", TaskFailed);
    mock.reach("long", TaskKilled);
    mock.reconnect();
    assert_eq!(mock.registration.executors.len(), 1);
    assert_eq!(Vec::from_iter(mock.registration.tasks.iter().map(|task| &task.name)), ["other"]);
    mock.kill("other");
    assert_eq!(mock.executor_exit(), 0);
}

#[test]
fn a_removed_framework_loses_its_tasks_without_a_report() {
    let mut mock = Mock::start(&[]);
    mock.launch(shell("t", "echo $$ >pid; sleep 600"));
    let pid = mock.read("t", "pid");
    mock.send(link::ShutdownFramework { framework_id: "F".into() });
    wait_until("the task to die", || !is_alive(&pid));
    mock.reconnect();
    assert_eq!((mock.registration.tasks.len(), mock.registration.frameworks.len()), (0, 0));
}
