//! Tasks run on while their master is paused, or their agent restarts with other flags.

use nix::sys::signal::Signal;

use crate::harness::*;

fn run_sleeper(master: &Daemon, info: Value) -> Scheduler {
    let mut framework = Scheduler::subscribe(master, info);
    let offer = framework.offer();
    framework.launch(&offer, &[task(&offer, "t", "sleep 600")]);
    framework.wait_for_state("t", "TASK_RUNNING");
    framework
}

fn wait_for_return(master: &Daemon) {
    let metrics = || master.get("/metrics/snapshot").json();
    wait_until("the agent's return", || metrics()["master/slave_reregistrations"] != 0.0);
}

/// Returns the source and reason of the task's end, and fails if it had ended otherwise.
fn kill_sleeper(framework: &mut Scheduler) -> (Value, Value) {
    framework.call("KILL", json!({"task_id": {"value": "t"}}));
    let mut status = framework.wait_for_state("t", "TASK_KILLED");
    (status["source"].take(), status["reason"].take())
}

#[test]
fn a_task_runs_on_when_its_agent_and_framework_give_up_on_a_paused_master() {
    let mut master = master(&["--agent-ping-timeout", "1secs", "--max-agent-ping-timeouts", "8"]);
    let mut agent = agent(&master, "cpus:1;mem:128", &[]);
    let framework = run_sleeper(&master, json!({}));
    let info = json!({"id": {"value": framework.id}});
    master.process.signal(Signal::SIGSTOP);
    drop(framework);
    agent.process.wait_for_output("fallen silent");
    master.process.signal(Signal::SIGCONT);
    wait_for_return(&master);
    let mut framework = Scheduler::subscribe(&master, info);
    assert_eq!(kill_sleeper(&mut framework), (json!("SOURCE_EXECUTOR"), Value::Null));
}

#[test]
fn a_task_runs_on_when_its_agent_restarts_with_another_attribute() {
    let master = master(&[]);
    let mut agent = agent(&master, "cpus:1;mem:128", &["--attributes", "rack:r1"]);
    let mut framework = run_sleeper(&master, json!({"checkpoint": true}));
    *agent.arguments.last_mut().unwrap() = "rack:r2".into();
    agent.restart();
    wait_for_return(&master);
    assert_eq!(master.get("/slaves").json()["slaves"][0]["attributes"]["rack"], "r2");
    assert_eq!(kill_sleeper(&mut framework), (json!("SOURCE_EXECUTOR"), Value::Null));
}
