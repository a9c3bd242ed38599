use super::*;

fn cluster() -> (Daemon, Daemon) {
    let master = master(&["--allocation-interval", "100ms"]);
    let agent = agent(&master, "cpus:2;mem:1024", &["--hostname", "127.0.0.1"]);
    (master, agent)
}

/// Its executor holds all of the agent's memory, so it needs offers that have none.
fn run_memory_holding_job(master: &Daemon) {
    let mut client = python_client("pymesos_deadlock.py");
    let mut job = Process::start(client.args([&master.address, "4"]).env("STALL_SECONDS", "80"));
    assert!(job.finish().success().ends_with("(4/4)\n"));
}

#[test]
fn a_shadow_reports_the_offers_that_it_would_have_withheld() {
    let (master, _agent) = cluster();
    master.run(&["policy", "shadow", "cpu-and-mem"]).success();
    run_memory_holding_job(&master);

    let shadow = wait_for("a difference", || {
        Some(status(&master)["shadow"].take()).filter(|it| it["rounds_differing"] != 0)
    });
    assert!(shadow["rounds"].as_u64() > shadow["rounds_differing"].as_u64(), "{shadow}");
    assert_eq!(shadow["first_difference"]["framework"], "pymesos-deadlock");
    assert!(shadow["frameworks"][0]["offers"].as_i64().unwrap() < 0, "{shadow}");
    let said = master.run(&["policy", "status"]).success();
    assert_says(&said, &["active    drf", "shadow    cpu-and-mem", "must hold memory"]);
}

#[test]
fn a_guard_takes_back_the_policy_that_stalls_a_job() {
    let (master, _agent) = cluster();
    let guard = ["--guard", "5m", "--stall-after", "3s"];
    master.run(&[&["policy", "activate", "cpu-and-mem"], &guard[..]].concat()).success();
    run_memory_holding_job(&master);

    assert_eq!(history(&master), ["activate drf", "activate cpu-and-mem", "guard_tripped drf"]);
    let said = master.run(&["policy", "history"]).success();
    assert_says(&said, &["pymesos-deadlock", "although drf would have offered to it"]);
    assert_eq!(status(&master)["guard"], Value::Null);
}

#[test]
fn a_shadow_and_a_guard_go_on_working_after_a_crash() {
    let mut master = master(&["--allocation-interval", "20ms"]);
    master.run(&["policy", "shadow", "pack"]).success();
    let guard = ["--guard", "1h", "--stall-after", "1s"];
    master.run(&[&["policy", "activate", "cpu-and-mem"], &guard[..]].concat()).success();

    master.restart();
    let _agent = FakeAgent::start(&master, "cpus:1;mem:0");
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let probe = scheduler.offer();
    assert_eq!(amount(&probe, "cpus"), 1.0);
    wait_until("the shadow to differ", || status(&master)["shadow"]["rounds_differing"] != 0);
    assert_eq!(status(&master)["shadow"]["last_fault"], Value::Null);
    let mut task = task(&probe, "t", "true");
    task["resources"] = json!([scalar("cpus", 0.5)]);
    scheduler.launch(&probe, &[task]);
    wait_until("the guard to trip", || history(&master).last().unwrap() == "guard_tripped drf");
    assert_eq!(status(&master)["shadow"]["baseline"]["name"], "drf");
}

#[test]
fn a_guard_goes_on_over_a_change_of_settings_and_ends_only_with_a_word() {
    let master = master(&[]);
    let activate =
        |words: &[&str]| master.run(&[&["policy", "activate"], words].concat()).success();
    activate(&["backoff", "--guard", "1h"]);
    assert_says(&activate(&["backoff:max_hold=10"]), &["It is guarded", "returns to drf"]);
    assert_says(&activate(&["pack"]), &["This ends the guard over backoff:max_hold=10"]);
    assert_eq!(status(&master)["previous"]["name"], "drf");

    activate(&["fifo", "--guard", "1h"]);
    assert_says(&activate(&["fifo", "--no-guard"]), &["This ends the guard over fifo"]);
    assert_eq!(status(&master)["guard"], Value::Null);
}

#[test]
fn status_says_why_a_guard_cannot_compare() {
    let master = master(&["--allocation-interval", "20ms"]);
    master.run(&["policy", "activate", faulty_module().path()]).success();
    master.run(&["policy", "activate", "cpu-and-mem", "--guard", "1h"]).success();
    let _agent = FakeAgent::start(&master, "cpus:1;mem:0");
    let _victim = Scheduler::subscribe(&master, json!({"name": VICTIM}));

    let is_held_up = || master.get("/metrics").text().contains("guard_cannot_compare 1");
    wait_until("the guard to be held up", is_held_up);
    let said = master.run(&["policy", "status"]).success();
    assert_says(&said, &["until the guard can compare", "it cannot compare: failure faulted"]);
}
