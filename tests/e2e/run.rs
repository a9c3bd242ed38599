//! `proffer run`

use nix::sys::signal::Signal;

use crate::harness::*;

const RESOURCES: &str = "cpus:2;mem:1024";

fn start(master: &Daemon, arguments: &[&str]) -> Process {
    Process::start(proffer(&["run", "--master", &master.address]).args(arguments))
}

fn frameworks(master: &Daemon) -> usize {
    master.get("/frameworks").json()["frameworks"].as_array().unwrap().len()
}

#[test]
fn it_shows_a_tasks_output_and_exits_with_its_status() {
    let master = master(&[]);
    let _agent = agent(&master, RESOURCES, &[]);
    let ended = master.run(&["run", "--env", "A=ü b", "--", "echo $A; echo oops >&2; exit 3"]);
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(3), "ü b\n"));
    assert!(ended.stderr.ends_with("oops\n"), "{ended:?}");
    assert_eq!(master.run(&["run", "--", "printf", "%s|", "a b", "$A"]).success(), "a b|$A|");
    assert_eq!(master.run(&["run", "seq", "300000"]).success().lines().count(), 300_000);
    assert_eq!(master.run(&["run", "--", "no-such-program", "x"]).status.code(), Some(127));
    assert_eq!(master.run(&["run", "--", "kill -9 $$"]).status.code(), Some(137));
    master.run(&["run", "--timeout", "100ms", "--", "sleep 600"]).fails_with("its --timeout");
    master.run(&["run", "--user", "no-such-user", "--", "true"]).fails_with("no user");
    master.run(&["run", "--role", "a b", "--", "true"]).fails_with("a b");
    master.run(&["run", "--cpus", "NaN", "--", "true"]).fails_with("--cpus");
    master.run(&["run", "--uri", "job.tar", "--", "true"]).fails_with("an absolute path");
    assert_eq!(frameworks(&master), 0);
}

#[test]
fn an_interrupt_kills_the_task() {
    let master = master(&[]);
    let _agent = agent(&master, RESOURCES, &[]);
    let mut run = start(&master, &["trap 'echo bye; exit' TERM; echo started; sleep 600 & wait"]);
    run.wait_for_output("started");
    run.signal(Signal::SIGINT);
    let ended = run.finish();
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(130), "started\nbye\n"));
    assert_eq!(frameworks(&master), 0);
}

#[test]
fn it_says_why_it_waits() {
    let master = master(&[]);
    let mut run = start(&master, &["--cpus", "3", "echo at last"]);
    run.wait_for_output("waiting: the cluster has no agents");
    let _small = agent(&master, RESOURCES, &[]);
    let most = run.wait_for_output("waiting: no agent is large enough for 3 cpus and 256 MB");
    assert_eq!(most, "; the most on any is 2 cpus and 1024 MB");
    let mut impatient = start(&master, &["--cpus", "9", "true"]);
    impatient.wait_for_output("waiting");
    impatient.signal(Signal::SIGTERM);
    assert_eq!(impatient.finish().status.code(), Some(143));
    let _large = agent(&master, "cpus:4;mem:1024", &[]);
    assert_eq!(run.finish().success(), "at last\n");
}

#[test]
fn it_outlasts_a_crash_of_the_master_and_of_the_agent() {
    let mut master = master(&[]);
    let mut agent = agent(&master, RESOURCES, &[]);
    let go = agent.work_dir().join("go");
    let script =
        format!("echo started; until [ -e {go:?} ]; do sleep 0.05; done; echo ended; exit 7");
    let mut run = start(&master, &[&script]);
    run.wait_for_output("started");
    master.restart();
    wait_until("the framework to return", || {
        master.get("/frameworks").json()["frameworks"][0]["connected"] == true
    });
    master.stop(Signal::SIGKILL);
    agent.stop(Signal::SIGKILL);
    std::fs::write(go, "").unwrap();
    master.restart();
    agent.restart();
    let ended = run.finish();
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(7), "started\nended\n"), "{ended:?}");
}

#[test]
fn it_learns_from_a_restarted_master_that_its_agent_is_gone() {
    let mut master = master(&["--agent-reregister-timeout", "1secs"]);
    let mut agent = agent(&master, RESOURCES, &[]);
    let id = master.get("/slaves").json()["slaves"][0]["id"].take();
    let mut run = start(&master, &["echo started; sleep 600"]);
    run.wait_for_output("started");
    master.stop(Signal::SIGTERM).success();
    agent.stop(Signal::SIGKILL);
    master.restart();
    run.wait_for_output("unreachable");

    let gone = json!({"type": "MARK_AGENT_GONE", "mark_agent_gone": {"agent_id": {"value": id}}});
    master.post("/api/v1", &gone).expect(200, "");
    let ended = run.finish();
    assert_eq!(ended.stderr.matches("unreachable; waiting").count(), 1, "{ended:?}");
    ended.fails_with("TASK_GONE_BY_OPERATOR");
}

#[test]
fn a_run_that_its_roles_quota_holds_up_says_so_with_the_figures() {
    let master = master(&[]);
    let _agent = FakeAgent::start(&master, "cpus:8;mem:4096");
    let quota = json!({"role": "ml", "limits": {"cpus": {"value": 2}}});
    let call = json!({"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": [quota]}});
    master.post("/api/v1", &call).expect(200, "");
    let mut busy = Scheduler::subscribe(&master, json!({"role": "ml"}));
    busy.offer();

    let mut run = start(&master, &["--role", "ml/x", "--cpus", "3", "true"]);
    let said = run.wait_for_output("waiting: it needs 3 cpus and 256 MB, and ");
    assert_eq!(said, "the quota limit of role ml leaves 0 of 2 cpus (2 on offer)");
}

#[test]
fn tasks_are_told_their_gpus_and_find_the_model_and_the_sharing_that_they_need() {
    let master = master(&[]);
    let _plain = agent(&master, "cpus:2;mem:2048;gpus:2", &["--attributes", "gpu_model:V100"]);
    let attributes = ["--attributes", "gpu_model:T4;gpu_sharing:true"];
    let _sharing = agent(&master, "cpus:2;mem:2048;gpus:3", &attributes);
    let devices = |flags: &[&str]| {
        master.run(&[&["run"], flags, &["echo $CUDA_VISIBLE_DEVICES"]].concat()).success()
    };
    assert_eq!(devices(&["--gpus", "2", "--gpu-model", "V100,A100"]), "0,1\n");
    master.run(&["run", "--gpus", "0.6", "--detach", "sleep 600"]).success();
    assert_eq!(devices(&["--gpus", "0.4"]), "0\n");
    assert_eq!(devices(&["--gpus", "0.5"]), "1\n");
    assert_eq!(devices(&["--gpus", "2", "--gpu-model", "T4"]), "1,2\n");
    assert_eq!(devices(&["--gpus", "1", "--count", "4", "--together"]).lines().count(), 4);
    master
        .run(&["run", "--gpus", "0.6", "--count", "2", "--together", "true"])
        .fails_with("need whole GPUs");
}
