//! The benchmarks do the work that they claim to. How fast is not tested.

use crate::harness::*;

#[test]
fn each_case_makes_the_offers_that_it_describes() {
    for (case, offers, candidates) in [
        ("one-role", 40, 40),
        ("role-each", 40, 40),
        ("declined", 0, 0),
        ("quota", 40, 40),
        ("selective", 40, 400),
        ("freed-agent", 1, 1),
    ] {
        let words = "policy bench drf --agents 40 --frameworks 10 --rounds 2 --json --case";
        let result = run(&words.split(' ').chain([case]).collect::<Vec<_>>()).json();
        assert_eq!([&result["offers"], &result["candidates"]], [offers, candidates], "{case}");
    }
}

#[test]
fn the_load_finishes_tasks_and_leaves_the_master_empty() {
    let master = master(&[]);
    let words = "load --agents 10 --frameworks 3 --rate 50 --duration 3s --poll-state 100ms --json";
    let outcome = master.run(&words.split(' ').collect::<Vec<_>>()).json();
    for count in [&outcome["tasks"], &outcome["reoffer_ms"]["count"], &outcome["state_ms"]["count"]]
    {
        assert!(count.as_u64().unwrap() > 0, "{outcome}");
    }
    wait_until("an empty master", || {
        let state = master.get("/state-summary").json();
        state["slaves"] == json!([]) && state["frameworks"] == json!([])
    });
}

#[test]
fn the_load_refuses_a_master_that_has_work_of_its_own() {
    let master = master(&[]);
    let _agent = FakeAgent::start(&master, "cpus:1;mem:128");
    master.run(&["load"]).fails_with("start an empty one");
    master.run(&["load", "--rate", "100"]).fails_with("a rate of at least 166.667");
    master.run(&["load", "--agents", "0"]).fails_with("give 1 to 100000 agents");
}
