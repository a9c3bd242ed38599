//! Tasks are held to what they were offered, with cgroups and without.

use proffer_mesos::link::{self, to_master::Message};
use proffer_mesos::v1::TaskState::{TaskFailed, TaskFinished, TaskRunning};
use proffer_mesos::v1::task_status::Reason;

use super::mock_master::*;
use crate::harness::*;

const WATCHING: [&str; 2] = ["--cgroups-root", "none"];

/// `tail` keeps the whole of a line, and this has no end of one.
fn hog(megabytes: u32) -> String {
    format!("(head -c {megabytes}M /dev/zero; sleep 1) | tail >/dev/null")
}

fn sized(id: &str, mem: f64, command: &str) -> Value {
    with(shell(id, command), json!({"resources": [scalar("cpus", 0.5), scalar("mem", mem)]}))
}

/// An agent of each kind that can be tested here.
fn agents(flags: &[&str]) -> impl Iterator<Item = Mock> {
    let kinds = [Some(&WATCHING[..]), is_root("manage cgroups").then_some(&[])];
    kinds.into_iter().flatten().map(move |kind| Mock::start(&[kind, flags].concat()))
}

fn launch_group(mock: &mut Mock, tasks: &[Value]) {
    let resources = [scalar("cpus", 0.1), scalar("mem", 32.0)];
    let executor =
        parse(json!({"executor_id": {"value": "pod"}, "type": "DEFAULT", "resources": resources}));
    let (framework, task_group) = (mock.framework.clone(), parse(json!({"tasks": tasks})));
    mock.send(link::LaunchGroup { framework, executor, task_group, reuses_executor: None });
}

#[test]
fn a_task_over_its_memory_ends_with_the_figures_and_its_neighbour_lives() {
    for mut mock in agents(&[]) {
        mock.launch(sized("neighbour", 64.0, "echo $$; exec sleep 600"));
        // The shell outlives the kill of its child, and must not hide it.
        let end = mock.run(sized("hog", 64.0, &format!("{}; sleep 600", hog(1024))));
        assert_eq!((end.state(), end.reason()), (TaskFailed, Reason::ContainerLimitationMemory));
        assert!(end.message().contains("may have 64 MB"), "{end:?}");
        assert!(end.limitation.unwrap().resources[0].scalar.unwrap().value >= 64.0);
        assert!(is_alive(&mock.read("neighbour", "stdout")));

        let burst =
            with(sized("burst", 32.0, &hog(60)), json!({"limits": {"mem": {"value": 256}}}));
        assert_eq!(mock.run(burst).state(), TaskFinished);
        mock.kill("neighbour");
        mock.end("neighbour");
        wait_until("the cgroups to go", || {
            mock.agent.cgroups.iter().all(|it| it.children().is_empty())
        });
    }
}

#[test]
fn limits_hold_while_the_agent_is_away_and_not_at_all_where_they_are_off() {
    for mut mock in agents(&[]) {
        mock.launch(sized(
            "t",
            64.0,
            &format!("echo $$; until [ -e go ]; do sleep 0.05; done; {}", hog(1024)),
        ));
        mock.reach("t", TaskRunning);
        let pid = mock.read("t", "stdout");
        mock.agent.stop(nix::sys::signal::Signal::SIGKILL);
        std::fs::write(mock.sandbox("t").join("go"), "").unwrap();
        wait_until("the task to be killed", || !is_alive(&pid));
        mock.restart();
        assert_eq!(mock.end("t").reason(), Reason::ContainerLimitationMemory);
    }
    assert_eq!(
        Mock::start(&["--no-enforce-limits"]).run(sized("t", 32.0, &hog(100))).state(),
        TaskFinished
    );
}

#[test]
fn memory_that_forked_processes_share_counts_once() {
    let forks = "perl -e '$x = q(x); $x x= 40e6; fork for 1..3; sleep 1; 1 until wait < 0'";
    for mut mock in agents(&[]) {
        assert_eq!(mock.run(sized("t", 128.0, forks)).state(), TaskFinished);
    }
}

#[test]
fn a_task_stops_at_its_process_limit() {
    let forks = "perl -e '$| = 1; while (defined($p = fork) && ++$n < 99) { $p or exec q(sleep 600) } print qq($n\\n); sleep 2'";
    let mut mock = Mock::start(&[&WATCHING[..], &["--max-task-processes", "20"]].concat());
    let end = mock.run(sized("t", 128.0, forks));
    assert_eq!(end.reason(), Reason::ContainerLimitation, "{end:?}");
    if is_root("manage cgroups") {
        let mut mock = Mock::start(&["--max-task-processes", "20"]);
        assert_eq!(mock.run(sized("t", 128.0, &format!("exec {forks}"))).state(), TaskFinished);
        assert_eq!(mock.read("t", "stdout"), "19\n");
    }
}

#[test]
fn a_limit_on_cpus_throttles_or_is_refused_and_use_is_reported() {
    let task =
        with(sized("t", 64.0, "while :; do :; done"), json!({"limits": {"cpus": {"value": 0.5}}}));
    let end = Mock::start(&WATCHING).run(task.clone());
    assert!(end.message().contains("a limit on cpus needs cgroups"), "{end:?}");
    for mut mock in agents(&["--usage-interval", "100ms"]) {
        let has_cgroups = mock.agent.log().contains("with cgroups");
        let busy = "(head -c 20M /dev/zero; while :; do :; done) | tail";
        let limits = if has_cgroups { json!({"cpus": {"value": 0.05}}) } else { json!({}) };
        mock.launch(with(task.clone(), json!({"command": {"value": busy}, "limits": limits})));
        mock.take(|message| {
            matches!(message, Message::Usage(it) if it.cpus > 0.0 && it.mem > 20.0).then_some(())
        });
        let [monitored, container] =
            ["/monitor/statistics", "/containers"].map(|it| mock.agent.get(it).json()[0].take());
        let figure = |name: &str| monitored["statistics"][name].as_f64().unwrap();
        assert_eq!(
            (&monitored["executor_id"], figure("mem_limit_bytes")),
            (&json!("t"), 64.0 * 1048576.0)
        );
        assert!(figure("mem_rss_bytes") > 20e6 && figure("processes") >= 2.0, "{monitored}");
        assert_eq!(figure("cpus_throttled_time_secs") > 0.0, has_cgroups, "{monitored}");
        assert!(container["status"]["executor_pid"].is_u64(), "{container}");
    }
}

#[test]
fn the_tasks_of_a_group_share_their_limits_unless_one_asks_for_its_own() {
    let own = json!({"container": {"type": "MESOS", "linux_info": {"share_cgroups": false}}});
    for mut mock in agents(&[]) {
        launch_group(
            &mut mock,
            &[sized("borrower", 32.0, &hog(100)), sized("lender", 200.0, "true")],
        );
        assert_eq!(["lender", "borrower"].map(|it| mock.end(it).state()), [TaskFinished; 2]);
        launch_group(
            &mut mock,
            &[with(sized("alone", 32.0, &hog(100)), own.clone()), sized("rich", 200.0, "true")],
        );
        assert_eq!(mock.end("alone").reason(), Reason::ContainerLimitationMemory);

        let holder = hog(100).replace("sleep 1", "sleep 600");
        launch_group(&mut mock, &[sized("one", 64.0, &holder), sized("two", 64.0, &holder)]);
        let reasons = ["one", "two"].map(|it| mock.end(it).reason());
        assert!(reasons.contains(&Reason::ContainerLimitationMemory), "{reasons:?}");
    }
}

#[test]
fn an_executors_limit_grows_with_its_tasks() {
    for mut mock in agents(&[]) {
        let command =
            format!("until [ -e go ]; do sleep 0.05; done; {}; echo fits; {}", hog(100), hog(1024));
        mock.launch(custom("first", "e", &command));
        mock.launch(with(
            custom("second", "e", &command),
            json!({"resources": [scalar("mem", 200.0)]}),
        ));
        mock.sync();
        std::fs::write(mock.sandbox("e").join("go"), "").unwrap();
        assert!(mock.end("second").message().contains("may have 232 MB"));
        assert_eq!(mock.read("e", "stdout"), "fits\n");
    }
}

#[test]
fn a_sandbox_and_a_volume_are_held_to_their_size_and_mode() {
    let mut mock = Mock::start(&["--container-disk-watch-interval", "100ms"]);
    let fill = |path: &str| format!("sleep 0.3; head -c 20M /dev/zero >{path}; sleep 600");
    let end = mock.run(with(shell("t", &fill("big")), json!({"resources": [scalar("disk", 5.0)]})));
    assert_eq!(end.reason(), Reason::ContainerLimitationDisk);
    assert!(end.message().ends_with("and may hold 5 MB"), "{end:?}");

    let mut data = volume("v", "data");
    mock.checkpoint(1, std::slice::from_ref(&data));
    let end = mock.run(with(shell("w", &fill("data/big")), json!({"resources": [data]})));
    assert!(end.message().contains("the volume v holds"), "{end:?}");
    // One that is too full can still be read.
    let reader = with(shell("r", "sleep 0.5; test -s data/big"), json!({"resources": [data]}));
    assert_eq!(mock.run(reader).state(), TaskFinished);
    data["disk"]["volume"]["mode"] = "RO".into();
    mock.run(with(shell("ro", "test -s data/big && rm data/big"), json!({"resources": [data]})));
    assert!(mock.read("ro", "stderr").contains("Read-only file system"));
}

#[test]
fn output_is_rotated_and_followed_across_its_files() {
    let master = master(&[]);
    let agent = agent(&master, "cpus:1;mem:512", &["--output-file-size", "1"]);
    let lines = |count: u32| String::from_iter((1..=count).map(|it| format!("{it}\n")));
    assert!(master.run(&["run", "seq 500000 >/dev/stdout"]).success() == lines(500_000));

    master.run(&["run", "--name", "long", "--detach", "seq 2000000; exec sleep 600"]).success();
    let output = wait_for("its last line", || {
        Some(master.run(&["logs", "long"])).filter(|it| it.stdout.ends_with("2000000\n"))
    });
    assert!(output.stderr.contains("bytes are missing here"), "{}", output.stderr);
    assert!(
        lines(2_000_000).ends_with(&output.stdout)
            && (4 << 20..6 << 20).contains(&output.stdout.len())
    );
    let files = master.run(&["files", "long"]).success();
    assert!(files.contains("stdout.4") && !files.contains("stdout.5"), "{files}");
    drop(agent);
}
