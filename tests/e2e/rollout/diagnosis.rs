use super::*;

#[test]
fn explain_names_each_agents_cause_and_clearing_filters_brings_the_offer() {
    let master = master(&["--allocation-interval", "20ms"]);
    let mut hoarder = Scheduler::subscribe(&master, json!({"name": "hoarder"}));
    let _hoarded = FakeAgent::start(&master, "cpus:1;mem:128");
    hoarder.offer();
    hoarder.call("SUPPRESS", json!({}));
    let mut picky = Scheduler::subscribe(&master, json!({"name": "picky"}));
    let declined = FakeAgent::start(&master, "cpus:2;mem:128");
    let offer = picky.offer();
    picky.decline(&offer, 3600.0);
    let _others = ["cpus:1;mem:128;gpus:1", "cpus(web):1;mem(web):128;disk(web):1"]
        .map(|resources| FakeAgent::start(&master, resources));

    let said = master.run(&["explain", "picky"]).success();
    assert_says(&said, &["hoarder", "decline filter", "GPU", "reserved", "The policy is drf"]);
    let report = master.run(&["explain", &picky.id, "--json"]).json();
    let counts = report["groups"].as_array().unwrap().iter().map(|group| &group["count"]);
    assert_eq!(Vec::from_iter(counts), [1, 1, 1, 1], "{said}");
    master.run(&["explain", "pikcy"]).fails_with("picky");

    let listed = master.run(&["filters", "list", "--json"]).json();
    assert_eq!(listed["count"], 1);
    assert_eq!(listed["filters"][0]["agent_id"], declined.id.value);
    assert_eq!(master.run(&["filters", "clear", "picky"]).success(), "Cleared 1 filter.\n");
    assert_eq!(picky.offer()["agent_id"], offer["agent_id"]);
}

#[test]
fn a_frameworks_name_cannot_drive_the_terminal() {
    let master = master(&["--allocation-interval", "20ms"]);
    let _agent = FakeAgent::start(&master, "cpus:1;mem:128");
    let mut scheduler = Scheduler::subscribe(&master, json!({"name": "a\x1b[2J\nforged"}));
    let offer = scheduler.offer();
    scheduler.decline(&offer, 3600.0);
    for command in [["explain", &scheduler.id], ["filters", "list"]] {
        let said = master.run(&command).success();
        assert!(said.contains("forged"), "{said}");
        assert!(!said.contains('\x1b') && !said.contains("\nforged"), "{said:?}");
    }
}
