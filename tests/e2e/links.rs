//! Chains, placement, state, tables and labels, as an operator meets them.

use std::collections::BTreeMap;

use tempfile::NamedTempFile;

use crate::harness::*;

fn file(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

/// An agent for each zone, named after it.
fn zones(master: &Daemon, names: &[&str]) -> Vec<Daemon> {
    let start = |name: &&str| {
        let (zone, hostname) = (format!("zone:{name}"), format!("{name}.localhost"));
        agent(master, "cpus:8;mem:8192", &["--attributes", &zone, "--hostname", &hostname])
    };
    names.iter().map(start).collect()
}

/// Starts tasks that run on, and counts them by the first letter of their agent's name.
fn place(master: &Daemon, flags: &[&str]) -> BTreeMap<char, usize> {
    let placed = master.run(&[&["run", "--detach"], flags, &["sleep 600"]].concat());
    let id = placed.success();
    let state = master.get("/state").json();
    let mut frameworks = state["frameworks"].as_array().unwrap().iter();
    let tasks = &frameworks.find(|it| it["id"] == id.trim()).unwrap()["tasks"];
    let mut counts = BTreeMap::new();
    for task in tasks.as_array().unwrap() {
        assert_eq!(task["state"], "TASK_RUNNING");
        let mut agents = state["slaves"].as_array().unwrap().iter();
        let name = &agents.find(|it| it["id"] == task["slave_id"]).unwrap()["hostname"];
        *counts.entry(name.as_str().unwrap().chars().next().unwrap()).or_default() += 1;
    }
    counts
}

fn status(master: &Daemon) -> Value {
    master.get("/proffer/v1/policy").json()
}

#[test]
fn copies_are_spread_over_zones_and_follow_a_label() {
    let master = master(&["--policy", "topology-spread", "--allocation-interval", "100ms"]);
    let _agents = zones(&master, &["a", "b", "c"]);
    assert_eq!(place(&master, &["--count", "6"]), [('a', 2), ('b', 2), ('c', 2)].into());

    let warned = master.run(&["policy", "activate", "affinity:by=disk,patience=1h"]);
    assert!(warned.stderr.contains("affinity: no agent has the attribute `disk`"), "{warned:?}");
    let labelled = master.run(&["label", "b.localhost", "disk=ssd", "zone-"]).success();
    assert!(labelled.ends_with("has disk=ssd.\n"), "{labelled}");
    let flags = ["--count", "3", "--mem", "1G", "--label", "affinity.prefer=ssd"];
    assert_eq!(place(&master, &flags), [('b', 3)].into());
    assert_eq!(status(&master)["warnings"], json!([]));
    let exact = master.run(&["label", "a.localhost", "version=1.10", "level=2"]).success();
    assert!(exact.contains("version=1.10") && exact.contains("level=2"), "{exact}");
    master.run(&["label", "d", "x=1"]).fails_with("those here include a.localhost");
    master.run(&["label", "a.localhost", "x"]).fails_with("KEY=VALUE");
}

#[test]
fn copies_each_have_an_index_and_the_first_failure_is_the_status() {
    let master = master(&[]);
    let _agent = agent(&master, "cpus:2;mem:1024", &[]);
    let script = "echo $PROFFER_TASK_INDEX; exit $((PROFFER_TASK_INDEX * 3))";
    let ended = master.run(&["run", "--count", "3", "--cpus", "1", script]);
    let mut lines = Vec::from_iter(ended.stdout.lines());
    lines.sort_unstable();
    assert_eq!((ended.status.code(), lines), (Some(3), vec!["0", "1", "2"]));
}

#[test]
fn a_table_decides_from_the_next_round_and_outlasts_a_crash() {
    let mut master = master(&["--policy", "backoff+cheapest"]);
    let _agents = zones(&master, &["a", "b"]);
    let set = |master: &Daemon, text: &str| {
        master.run(&["policy", "data", "set", "prices", path(&file(text))])
    };
    let revision = status(&master)["revision"].to_string();
    let published = set(&master, "Prices;\n\nZone;Price\na;0,35\nb;0,2\n").success();
    assert!(
        published.ends_with("prices has 2 rows, with the columns Zone, Price.\n"),
        "{published}"
    );
    assert_eq!(place(&master, &[]), [('b', 1)].into());
    set(&master, "zone,price\nnorht,1\n").success();
    place(&master, &[]);
    assert!(status(&master)["warnings"][0].as_str().unwrap().contains("none of the rows"));
    set(&master, r#"{"a": {"price": 0.1}, "b": {"price": 0.2}}"#).success();
    assert_eq!(place(&master, &[]), [('a', 1)].into());

    set(&master, "zone,price\na,1\na,2\n").fails_with("two rows named `a`");
    let large = "x".repeat((16 << 20) + 1);
    set(&master, &large).fails_with("limit of 16 MiB");
    master.restart();
    let shown = master.run(&["policy", "data", "show", "prices", "--json"]).json();
    assert_eq!(shown["rows"], json!([["a", "0.1"], ["b", "0.2"]]));
    assert_eq!(status(&master)["active"]["name"], "backoff+cheapest");

    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("round").display().to_string();
    master.run(&["policy", "capture", &capture]).success();
    let replayed = &run(&["policy", "replay", &capture, "--json"]).json()["policies"][0];
    assert_eq!((&replayed["same_as_captured"], &replayed["warnings"]), (&json!(true), &json!([])));

    let removed = master.run(&["policy", "data", "remove", "prices"]);
    assert!(removed.stderr.contains("cheapest: there is no table `prices`"), "{removed:?}");
    master.run(&["policy", "data", "show", "prices"]).fails_with("there is no table");
    assert!(master.run(&["policy", "history"]).success().contains("table removed"));
    master.run(&["policy", "activate", "drf", "--if-revision", &revision]).success();
}

#[test]
fn a_chain_is_named_link_by_link_wherever_a_policy_is() {
    let master = master(&[]);
    let _agent = agent(&master, "cpus:2;mem:1024", &[]);
    let own = own_module("pack");
    let chain = format!("backoff:max_hold=10s+{}:min_mem=4G", own.path().display());
    master
        .run(&["policy", "activate", &chain, "--set", "pack.by=cpus", "--set", "step=5"])
        .success();
    let links = status(&master)["active"]["links"].take();
    assert_eq!(links[0]["settings"], json!({"max_hold": 10, "step": 5}));
    assert_eq!(links[1]["settings"], json!({"by": "cpus", "min_mem": 4096}));
    master.run(&["policy", "remove", links[1]["digest"].as_str().unwrap()]).fails_with("is in use");
    let metrics = master.get("/metrics").text();
    assert!(metrics.contains(r#"policy_link_fuel_total{link="pack"}"#), "{metrics}");

    let activate = |words: &[&str]| master.run(&[&["policy", "activate"], words].concat());
    activate(&["pack+affinity", "--set", "patience=1"]).fails_with("as in pack.patience");
    activate(&["headroom:role=web,cpus=8G"]).fails_with("must be a number");
    activate(&["backoff+pakc"]).fails_with("did you mean `pack`");
    activate(&["backoff+pack:min_cpus=-1"]).fails_with("pack refused its settings");
    assert!(
        activate(&["drf+pack:by=cpu"]).stderr.contains("pack: no agent has the resource `cpu`")
    );
    master.run(&["policy", "shadow", "gpu-guard+backoff"]).success();
    let body = json!({"policy": "backoff:step=3+headroom:role=web,cpus=2"});
    master.post("/proffer/v1/policy/activate", &body).expect(200, "");
    let mut waiting = Process::start(&mut proffer(&["run", "--master", &master.address, "true"]));
    waiting.wait_for_output("link headroom 0.1.0 says: the cpus that are left are kept");
    master.run(&["experiment", "start", "drf", "backoff+pack", "--period", "1h"]).success();
}

#[test]
fn a_link_learns_where_tasks_fail_and_forgets_on_a_swap() {
    let master = master(&["--policy", "avoid-failures:failures=2,patience=1h"]);
    let _bad = zones(&master, &["a"]);
    for failures in 1..=2 {
        assert_eq!(master.run(&["run", "exit 1"]).status.code(), Some(1));
        // A round runs, and so the link looks, only while some framework wants offers.
        let _idle = Process::start(&mut proffer(&[
            "run",
            "--master",
            &master.address,
            "--cpus",
            "99",
            "true",
        ]));
        wait_until("the link to count the failure", || {
            let state = status(&master)["links"][0]["state"].take();
            state.as_str().is_some_and(|it| it.contains(&format!(r#""failures":{failures}"#)))
        });
    }
    assert!(master.run(&["policy", "status"]).success().contains("avoid-failures keeps"));
    let _good = zones(&master, &["b"]);
    assert_eq!(place(&master, &["--count", "4"]), [('b', 4)].into());
    master.run(&["policy", "activate", "avoid-failures:failures=3"]).success();
    let state = status(&master)["links"][0]["state"].take();
    assert!(state.as_str().unwrap().contains(r#""failures":1"#), "{state}");
}
