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
    let mut task = task(&probe, "t", "true");
    task["resources"] = json!([scalar("cpus", 0.5)]);
    scheduler.launch(&probe, &[task]);
    wait_until("the guard to trip", || history(&master).last().unwrap() == "guard_tripped drf");
    wait_until("the shadow to differ", || status(&master)["shadow"]["rounds_differing"] != 0);
    assert_eq!(status(&master)["shadow"]["last_fault"], Value::Null);
}
