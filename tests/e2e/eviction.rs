//! Real tasks make way: for a drain, and for a framework with a guarantee.

use crate::harness::*;

fn agent_state(master: &Daemon) -> Value {
    master.run(&["agents", "--json"]).json()[0]["state"].clone()
}

#[test]
fn a_drained_agent_empties_takes_nothing_stays_so_across_a_restart_and_returns() {
    let mut master = master(&[]);
    let _agent = agent(&master, "cpus:1;mem:512", &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer();
    scheduler.launch(&offer, &[task(&offer, "t", "trap '' TERM; sleep 600")]);
    scheduler.wait_for_state("t", "TASK_RUNNING");

    master.run(&["drain", "127.0.0.1", "--deadline", "1h"]).success();
    let asked = scheduler.wait_for("INVERSE_OFFERS");
    assert_eq!(
        (&asked["inverse_offers"][0]["agent_id"], agent_state(&master)),
        (&offer["agent_id"], json!("draining"))
    );
    master.run(&["drain", "127.0.0.1", "--deadline", "1s"]).success();
    assert_eq!(scheduler.wait_for_state("t", "TASK_KILLED")["reason"], "REASON_AGENT_DRAINING");
    wait_until("the agent to be empty", || agent_state(&master) == "drained");

    master.restart();
    wait_until("the agent to return", || agent_state(&master) == "drained");
    let mut waiting =
        Process::start(&mut proffer(&["run", "--master", &master.address, "echo", "back"]));
    waiting.wait_for_output("waiting: ");
    master.run(&["drain", "--cancel", "127.0.0.1"]).success();
    assert_eq!(waiting.finish().success(), "back\n");
    assert!(master.run(&["history"]).success().contains("whose tasks end within 1hrs"));
}

#[test]
fn a_guarantee_is_met_by_preemption_only_once_that_is_allowed() {
    let master = master(&[]);
    let _agent = agent(&master, "cpus:2;mem:1024", &[]);
    master
        .run(&[
            "run",
            "--detach",
            "--name",
            "batch",
            "--cpus",
            "1",
            "--count",
            "2",
            "trap '' TERM; sleep 600",
        ])
        .success();
    master.run(&["quota", "set", "prod", "--guarantee", "cpus:1"]).success();
    master.run(&["policy", "shadow", "preempt"]).success();
    let urgent = [
        "run",
        "--master",
        &master.address,
        "--name",
        "urgent",
        "--role",
        "prod",
        "--cpus",
        "1",
        "echo",
        "ran",
    ];
    let mut urgent = Process::start(&mut proffer(&urgent));
    let status = || master.run(&["policy", "status"]).success();
    wait_until("the shadow's proposal", || status().contains("for urgent: would take"));

    master.run(&["policy", "activate", "preempt:grace=0"]).success();
    wait_until("the policy's proposal", || status().contains("nothing is killed unless"));
    let capture = tempfile::NamedTempFile::new().unwrap();
    master.run(&["policy", "capture", capture.path().to_str().unwrap()]).success();
    run(&["policy", "replay", capture.path().to_str().unwrap()]).success();
    assert_eq!(column(&master.run(&["tasks", "--json"]).json(), "state"), ["TASK_RUNNING"; 2]);

    master.run(&["policy", "activate", "preempt:grace=1", "--allow-preemption"]).success();
    assert_eq!(urgent.finish().success(), "ran\n");
    let killed = master.run(&["tasks", "Preempted", "--json"]).json();
    assert_eq!(column(&killed, "state"), ["TASK_KILLED"]);
    assert!(
        killed[0]["message"].as_str().unwrap().starts_with("Preempted for the framework urgent")
    );
    assert!(master.run(&["export"]).success().contains("allow_preemption = true"));
}

#[test]
fn an_executor_that_ignores_its_kill_ends_with_its_tasks() {
    let master = master(&[]);
    let _agent = agent(&master, "cpus:1;mem:512", &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let (offer, deaf) = (
        scheduler.offer(),
        json!({"executor_id": {"value": "e"}, "command": {"value": "trap '' TERM; sleep 600"}}),
    );
    let mut task = task(&offer, "t", "");
    (task["command"], task["executor"]) = (Value::Null, deaf);
    scheduler.launch(&offer, &[task]);
    wait_until("the task", || master.run(&["tasks", "--json"]).json()[0]["id"] == "t");
    let drain =
        json!({"agent_id": offer["agent_id"], "max_grace_period": "0secs", "mark_gone": true});
    master.post("/api/v1", &json!({"type": "DRAIN_AGENT", "drain_agent": drain})).expect(200, "");
    assert_eq!(scheduler.wait_for_state("t", "TASK_KILLED")["reason"], "REASON_AGENT_DRAINING");
    wait_until("the agent to join anew", || {
        master.run(&["agents", "--json"]).json()[0]["id"]
            .as_str()
            .is_some_and(|id| offer["agent_id"]["value"] != id)
    });
}

#[test]
fn a_simulation_counts_the_work_that_preemption_loses() {
    let compared = run(&[
        "compare",
        "drf",
        "preempt",
        "--workload",
        "late-guarantee",
        "--goal",
        "prod.wait_seconds",
        "--json",
    ])
    .json();
    assert_eq!(compared["recommendation"]["policy"], "preempt");
    let lost = |policy: usize| {
        compared["policies"][policy]["metrics"]["lost_cpu_seconds"]["mean"].as_f64()
    };
    assert!(lost(0) == Some(0.0) && lost(1) > Some(0.0), "{compared}");
}
