use std::collections::BTreeMap;

use super::*;

#[test]
fn a_rollback_after_a_crash_restores_the_settings_too() {
    let mut master = master(&[]);
    master.run(&["policy", "rollback"]).fails_with("no earlier policy");
    master.run(&["policy", "activate", "cpu-and-mem", "--set", "min_mem=64"]).success();
    let said = master.run(&["policy", "activate", "pack"]).success();
    assert_says(&said, &["pack (", "in place of cpu-and-mem:min_mem=64"]);

    master.restart();
    master.run(&["policy", "rollback"]).success();
    let active = &status(&master)["active"];
    assert_eq!(active["name"], "cpu-and-mem");
    assert_eq!(active["settings"]["min_mem"].as_f64(), Some(64.0));
    assert_eq!(
        history(&master),
        ["activate drf", "activate cpu-and-mem", "activate pack", "rollback cpu-and-mem"]
    );
}

#[test]
fn of_operators_who_saw_the_same_revision_only_one_succeeds() {
    let master = master(&[]);
    let seen = status(&master)["revision"].to_string();
    let policies = ["pack", "spread", "fifo", "random"];
    let racing = policies.map(|policy| {
        let mut command = proffer(&["policy", "activate", policy, "--if-revision", &seen]);
        Process::start(command.env("PROFFER_MASTER", &master.address))
    });
    let outputs = policies.into_iter().zip(racing.map(|mut process| process.finish()));
    let (won, lost): (Vec<_>, Vec<_>) = outputs.partition(|(_, it)| it.status.success());

    let [(winner, _)] = won[..] else { panic!("{} succeeded", won.len()) };
    for (_, output) in lost {
        output.fails_with(&format!("{winner} decides"));
    }
    assert_eq!(history(&master), ["activate drf".into(), format!("activate {winner}")]);
}

#[test]
fn a_module_in_use_cannot_be_removed() {
    let master = master(&[]);
    master.run(&["policy", "remove", "pack"]).fails_with("built in");
    let module = own_module("pack");
    master.run(&["policy", "shadow", module.path().to_str().unwrap()]).success();
    let digest = status(&master)["shadow"]["policy"]["digest"].take();
    let remove = || master.run(&["policy", "remove", digest.as_str().unwrap()]);
    remove().fails_with("in use");
    master.run(&["policy", "shadow", "--stop"]).success();
    remove().success();
}

#[test]
fn status_counts_the_active_policys_own_rounds_and_no_metric_falls_at_a_swap() {
    let master = master(&["--allocation-interval", "20ms"]);
    master.run(&["policy", "shadow", "fifo"]).success();
    let _agent = FakeAgent::start(&master, "cpus:1;mem:128");
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    for _ in 0..5 {
        let offer = scheduler.offer();
        scheduler.decline(&offer, 0.0);
    }
    // While it holds the only agent, the swap's own round is the only one.
    scheduler.offer();
    wait_until("the shadow to count", || status(&master)["shadow"]["rounds"].as_u64() > Some(1));
    let counters = || {
        let text = master.get("/metrics").text();
        let samples = text.lines().filter(|line| !line.starts_with('#') && line.contains("_total"));
        let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
        BTreeMap::from_iter(samples.map(|(name, it)| (name.to_owned(), it.parse::<f64>().unwrap())))
    };
    let (before, fuel) = (counters(), status(&master)["fuel"].as_u64());

    let after = master.run(&["policy", "activate", "pack", "--json"]).json();
    assert_eq!(after["rounds"], 1);
    assert!(after["fuel"].as_u64() < fuel, "{after}");
    // The shadow has started again, and may or may not have caught up with that one round.
    assert!(after["shadow"]["rounds"].as_u64().unwrap() <= 1, "{after}");
    assert_says(&master.run(&["policy", "status"]).success(), &["baseline  pack"]);
    let now = counters();
    assert!(before.iter().all(|(name, value)| now[name] >= *value), "{before:#?} {now:#?}");
}
