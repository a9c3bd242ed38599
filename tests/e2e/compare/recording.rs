//! A live run, recorded and replayed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::*;

const TASKS: usize = 16;

/// Runs real tasks of one to three cpus, one from each offer that has room.
fn work(master: &Daemon) {
    let mut scheduler = Scheduler::subscribe(master, json!({"name": "etl"}));
    let (mut launched, mut finished) = (0, 0);
    while finished < TASKS {
        let event = scheduler.event();
        let (offer, status) = (&event["offers"]["offers"][0], &event["update"]["status"]);
        let cpus = (1 + launched % 3) as f64;
        if status.is_object() {
            scheduler.acknowledge(status);
            finished += usize::from(status["state"] == "TASK_FINISHED");
        } else if launched < TASKS && amount(offer, "cpus") >= cpus {
            let mut task =
                task(offer, &launched.to_string(), &format!("sleep 1.{}", launched * 7 % 10));
            task["resources"] = json!([scalar("cpus", cpus), scalar("mem", 32.0)]);
            let launch = json!({"type": "LAUNCH", "launch": {"task_infos": [task]}});
            let accept = json!({"offer_ids": [offer["id"]], "operations": [launch], "filters": {"refuse_seconds": 0}});
            scheduler.call("ACCEPT", accept);
            launched += 1;
        } else {
            scheduler.decline(offer, 0.0);
        }
    }
}

/// The mean share of cpus in use from the first task to the last, by the master's own metrics.
fn watch(master: &Daemon, done: &AtomicBool) -> f64 {
    let mut samples = Vec::new();
    while !done.load(Ordering::Relaxed) {
        let share = master.get("/metrics/snapshot").json()["master/cpus_percent"].as_f64().unwrap();
        samples.push((Instant::now(), share));
        std::thread::sleep(Duration::from_millis(20));
    }
    let is_busy = |sample: &(Instant, f64)| sample.1 > 0.0;
    let busy = &samples
        [samples.iter().position(is_busy).unwrap()..=samples.iter().rposition(is_busy).unwrap()];
    let area: f64 =
        busy.windows(2).map(|pair| pair[0].1 * (pair[1].0 - pair[0].0).as_secs_f64()).sum();
    area / (busy[busy.len() - 1].0 - busy[0].0).as_secs_f64()
}

#[test]
fn a_replay_under_the_same_policy_comes_close_to_the_live_utilisation() {
    let recording = file("");
    let mut master = master(&["--record", path(&recording)]);
    let _agents = [(); 2].map(|()| agent(&master, "cpus:4;mem:1024", &[]));
    let done = AtomicBool::new(false);
    let live = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| watch(&master, &done));
        let worked = scope.spawn(|| work(&master)).join();
        done.store(true, Ordering::Relaxed);
        worked.and(watcher.join()).unwrap()
    });
    let text = || std::fs::read_to_string(&recording).unwrap();
    wait_until("every end is recorded", || text().matches("task_ended").count() == TASKS);
    assert!(!text().contains("sleep"));
    master.restart();
    wait_until("the recording goes on", || text().matches("agent_added").count() == 4);

    let result = compare("drf pack --json --workload", &[path(&recording)]).json();
    assert_eq!(
        (&result["workload"]["tasks"], &result["cluster"]["agents"]),
        (&json!(TASKS), &json!(2))
    );
    assert_eq!(result["policies"][0]["frameworks"][0]["name"], "etl");
    let replayed = means(&result, "utilisation_cpus")[0];
    println!("utilisation of cpus: {live:.3} live, {replayed:.3} replayed");
    assert!((replayed / live - 1.0).abs() < 0.2, "{live} live, {replayed} replayed");
}
