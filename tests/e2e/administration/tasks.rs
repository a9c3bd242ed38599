//! Finding tasks, reading their sandboxes, and ending them.

use nix::sys::signal::Signal;

use super::*;

fn cluster() -> (Daemon, Daemon) {
    let master = master(&["--allocation-interval", "100ms"]);
    let agent = agent(&master, "cpus:4;mem:1024", &[]);
    (master, agent)
}

#[test]
fn a_failed_task_is_found_with_its_command_statuses_output_and_files() {
    let (master, _agent) = cluster();
    let script = "seq 3; echo oops >&2; mkdir d; seq 500000 >d/big; ln -s /etc/passwd out; exit 3";
    assert_eq!(master.run(&["run", "--name", "report", "sh", "-c", script]).status.code(), Some(3));
    let listed = run_line(&master, "tasks");
    assert_eq!(
        (&*listed.stdout, &*listed.stderr),
        ("There are no tasks.\n", "1 has ended, which --all shows.\n")
    );
    for line in [
        "tasks --all",
        "tasks list --all",
        "tasks FAILED",
        "tasks status 3",
        "tasks -a --framework rep --agent S0",
    ] {
        assert_eq!(column(&json_of(&master, line), "name"), ["report"], "{line}");
    }
    run_line(&master, "tasks --framework reprot").fails_with("no framework");

    let task = json_of(&master, "task rep");
    assert_eq!(task["command"], format!("sh -c '{script}'"));
    assert_eq!(
        column(&task["statuses"], "state"),
        ["TASK_STARTING", "TASK_RUNNING", "TASK_FAILED"]
    );
    assert!(!master.get("/state").text().contains("oops"));
    let logs = run_line(&master, &format!("logs {:.4}", task["id"].as_str().unwrap()));
    assert_eq!((&*logs.stdout, &*logs.stderr), ("1\n2\n3\n", "oops\n"));
    assert_eq!(
        json_of(&master, "logs report --file stderr"),
        json!({"file": "stderr", "text": "oops\n"})
    );
    assert_eq!(
        column(&json_of(&master, "files report"), "kind"),
        ["directory", "link", "file", "file"]
    );

    let big = String::from_iter((1..=500_000).map(|number| format!("{number}\n")));
    assert!(run_line(&master, "logs report --file d/big").success() == big);
    assert_eq!(
        run_line(&master, "logs report --file d/big --tail 2").success(),
        "499999\n500000\n"
    );
    run_line(&master, "logs report --file out").fails_with("No such file");
    for path in ["../latest/stdout", "/etc/passwd"] {
        master.run(&["logs", "report", "--file", path]).fails_with("within the sandbox");
    }
}

#[test]
fn output_is_followed_across_restarts_until_the_task_is_killed() {
    let (mut master, mut agent) = cluster();
    let folder = tempfile::tempdir().unwrap();
    let go = folder.path().join("go");
    let script = format!(
        "echo one; until [ -e {} ]; do sleep 0.05; done; echo two; sleep 600",
        go.display()
    );
    master.run(&["run", "--name", "service", "--detach", &script]).success();
    let mut logs =
        Process::start(&mut proffer(&["logs", "-f", "service", "--master", &master.address]));
    logs.wait_for_output("one");
    agent.stop(Signal::SIGKILL);
    wait_until("the agent to be missed", || {
        json_of(&master, "agents")[0]["state"] == "disconnected"
    });
    run_line(&master, "logs service").fails_with("agent is away");
    master.restart();
    agent.restart();
    std::fs::write(go, "").unwrap();
    logs.wait_for_output("two");
    assert!(json_of(&master, "task service")["command"].as_str().unwrap().contains("echo two"));

    assert_eq!(json_of(&master, "kill service -m stuck")["state"], "TASK_KILLED");
    assert_eq!(logs.finish().success(), "one\ntwo\n");
    run_line(&master, "kill service").fails_with("already ended");
    let entry = json_of(&master, "history")[0].take();
    assert_eq!([&entry["action"], &entry["message"]], ["task_killed", "stuck"]);
    assert_eq!(format!("{}", entry["by"]), proffer_access::LocalUser::current().to_string());
    master.process.wait_for_output("audit: task killed");
}

#[test]
fn a_name_ends_nothing_unless_it_means_one_thing() {
    let (master, _agent) = cluster();
    run_line(&master, "run --name web true").success();
    run_line(&master, "run --name web-2 --count 2 --detach sleep 600").success();
    run_line(&master, "teardown web").fails_with("has ended");
    run_line(&master, "kill web").fails_with("already ended");
    run_line(&master, "kill web-2").fails_with("2 tasks are named");
    assert_eq!(column(&json_of(&master, "tasks"), "state"), ["TASK_RUNNING"; 2]);
    run_line(&master, "teardown web-").fails_with("only the start of web-2");
    assert!(run_line(&master, "teardown web-2").success().contains("with 2 tasks"));
    assert_eq!(json_of(&master, "frameworks"), json!([]));
    assert_eq!(actions(&master), ["framework_removed"]);
}

#[test]
fn the_shell_completes_commands_and_only_harmless_names() {
    let (master, _agent) = cluster();
    let _frameworks =
        ["etl", "e$(reboot)"].map(|name| Scheduler::subscribe(&master, json!({"name": name})));
    let complete = |words: &str| {
        let script = format!(
            "source <(proffer completions bash); COMP_WORDS=(proffer {words}); \
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); $(complete -p proffer | sed 's/.*-F \\(\\S*\\).*/\\1/') \
             proffer \"${{COMP_WORDS[-1]}}\" 2>/dev/null; echo ${{COMPREPLY[@]}}"
        );
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_proffer")).parent().unwrap();
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", &script]).env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
        Process::start(bash.env("PROFFER_MASTER", &master.address)).finish().success()
    };
    assert_eq!(complete("teard"), "teardown\n");
    assert_eq!(complete("teardown et"), "etl\n");
    assert!(!complete("teardown e").contains("reboot"));
    assert_eq!(complete("label 127"), "127.0.0.1\n");
}
