use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use proffer_mesos::v1::TaskState;

use super::*;

/// How long each task of the busy framework works.
const TASK_TIME: Duration = Duration::from_millis(20);

fn experiment(master: &Daemon) -> Value {
    master.run(&["experiment", "status", "--json"]).json()
}

/// Keeps one framework busy and another idle until `done`. The busy one has the larger share, so
/// under `drf` the idle one is offered the free half of the agent again and again.
fn starve(master: &Daemon, done: impl Fn() -> bool) {
    let mut agent = FakeAgent::start(master, "cpus:0.2;mem:64");
    let mut busy = Scheduler::subscribe(master, json!({"name": "busy"}));
    let offer = busy.offer();
    busy.launch(&offer, &[task(&offer, "service", "true")]);
    let service = agent.launched();
    agent.report(&service, TaskState::TaskRunning);
    let mut idle = Scheduler::subscribe(master, json!({"name": "idle"}));

    // Each framework leaves once it has an offer, which lets the other have one. So the agent must
    // outlast them both.
    let (is_over, agent) = (&AtomicBool::new(false), &mut agent);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let offer = idle.offer();
                if is_over.load(Ordering::Relaxed) {
                    return idle.call("TEARDOWN", Value::Null);
                }
                idle.decline(&offer, 0.0);
            }
        });
        scope.spawn(move || {
            for number in 0.. {
                let (offer, name) = (busy.offer(), format!("task-{number}"));
                if is_over.load(Ordering::Relaxed) {
                    return busy.call("TEARDOWN", Value::Null);
                }
                busy.launch(&offer, &[task(&offer, &name, "true")]);
                let launch = agent.launched();
                std::thread::sleep(TASK_TIME);
                agent.report(&launch, TaskState::TaskFinished);
                busy.wait_for_state(&name, "TASK_FINISHED");
            }
        });
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until("the experiment's result", &done);
        }));
        is_over.store(true, Ordering::Relaxed);
        waited.unwrap();
    });
}

#[test]
fn an_experiment_finds_that_backoff_ends_starvation() {
    let master = master(&["--allocation-interval", "20ms"]);
    master.run(&["experiment", "start", "drf", "backoff", "--period", "1s"]).success();
    assert_says(&master.run(&["experiment", "status"]).success(), &["too little data"]);
    master.run(&["policy", "activate", "pack"]).fails_with("an experiment is running");

    starve(&master, || {
        let found = experiment(&master);
        found["winner"] == "b" && found["metrics"][2]["verdict"] == "better"
    });
    let said = master.run(&["experiment", "status"]).success();
    assert_says(&said, &["launches_per_minute", "95%"]);
    master.run(&["experiment", "promote"]).success();
    assert_eq!(history(&master).last().unwrap(), "promote backoff");
}

#[test]
fn an_experiment_keeps_its_pairs_through_a_crash_and_stops_where_it_began() {
    let mut master = master(&["--policy", "fifo"]);
    master.run(&["experiment", "start", "pack", "spread", "--period", "1s"]).success();
    let pairs = |master: &Daemon| experiment(master)["pairs"].as_u64().unwrap();
    // A pair is stored in the background, so only the one before the latest is sure to be there.
    wait_until("two pairs of periods", || pairs(&master) >= 2);

    master.restart();
    let kept = pairs(&master);
    assert!(kept >= 1);
    wait_until("another pair", || pairs(&master) > kept);
    master.run(&["experiment", "stop"]).success();
    assert_eq!(status(&master)["active"]["name"], "fifo");
    assert_eq!(experiment(&master)["turn"], Value::Null);
}

#[test]
fn a_rollback_says_so_when_it_ends_an_experiment() {
    let master = master(&[]);
    master.run(&["policy", "activate", "fifo"]).success();
    master.run(&["experiment", "start", "pack", "spread"]).success();
    let said = master.run(&["policy", "rollback"]).success();
    assert_says(&said, &["The experiment has ended", "fifo ("]);
    let said = master.run(&["policy", "rollback"]).success();
    assert!(said.starts_with("drf ("), "{said}");
}

#[test]
fn goals_are_checked_before_anything_changes_and_outlast_a_restart() {
    let mut master = master(&[]);
    let start =
        |more: &[&str]| master.run(&[&["experiment", "start", "drf", "pack"], more].concat());
    start(&["--goal", "web.wait_seconds"]).fails_with("web.offer_wait_seconds");
    start(&["--goal", "web.utilisation"]).fails_with("write role:web");
    start(&["--duration", "10m"]).fails_with("six periods");
    start(&["--goal", "role:web.utilisation", "--duration", "1h", "--until-decided"]).success();
    master.restart();
    let said = master.run(&["experiment", "status"]).success();
    assert_says(&said, &["role:web.utilisation picks the winner", "once it has a winner, or at"]);
    master.run(&["experiment", "stop"]).success();

    let _agent = FakeAgent::start(&master, "cpus:1;mem:64");
    let guard = ["policy", "activate", "pack", "--guard", "1h", "--stall-after", "100ms", "--goal"];
    master.run(&[&guard[..], &["utilisation"]].concat()).fails_with("a threshold");
    master.run(&[&guard[..], &["utilisation>0.5"]].concat()).success();
    wait_until("the guard to trip", || status(&master)["active"]["name"] == "drf");
    assert_says(
        &master.run(&["policy", "history"]).success(),
        &["missed the goal utilisation>0.5"],
    );
}
