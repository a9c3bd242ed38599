//! Rules of Mesos's allocator that no recording shows. The expectations are worked out from its
//! `hierarchical.cpp` and `sorter/drf/sorter.cpp`.

use crate::harness::*;

fn framework(name: &str, role: &str) -> Value {
    let capabilities = ["MULTI_ROLE", "RESERVATION_REFINEMENT", "SHARED_RESOURCES"];
    json!({"op": "add_framework", "framework": name, "roles": [role], "capabilities": capabilities})
}

fn add_agent(name: &str, resources: &str) -> Value {
    json!({"op": "add_agent", "agent": name, "resources": resources})
}

fn allocate() -> Value {
    json!({"op": "allocate"})
}

/// The one offer that stock `drf` makes when an agent arrives after these steps.
fn next_offer(steps: &[&[Value]], resources: &str) -> Value {
    let steps = [&steps.concat()[..], &[add_agent("last", resources), allocate()]].concat();
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, json!({"steps": steps}).to_string()).unwrap();
    run(&["policy", "test", "drf", script.path().to_str().unwrap(), "--record"]).success();
    let recorded: Value = serde_json::from_slice(&std::fs::read(&script).unwrap()).unwrap();
    let offers = recorded["steps"][steps.len() - 1]["expect"].as_array().unwrap();
    assert_eq!(offers.len(), 1, "{offers:?}");
    offers[0].clone()
}

/// Leaves a shared volume of 100 MB on offer to both `a` and `a/x`.
fn volume_in_two_roles() -> Vec<Value> {
    let reservations = json!([{"type": "STATIC", "role": "a"}]);
    let volume = json!({
        "name": "disk", "scalar": 100, "reservations": reservations, "volume": "v", "shared": true,
    });
    vec![
        framework("parent", "a"),
        add_agent("a1", "cpus(a):1;cpus(a/x):1;disk(a):100"),
        allocate(),
        json!({"op": "create_volume", "framework": "parent", "offers": ["o1"],
               "resources": [volume], "refuse_seconds": 0}),
        allocate(),
        framework("child", "a/x"),
        allocate(),
    ]
}

#[test]
fn a_shared_volume_counts_in_a_parents_share_once_for_each_role_that_holds_it() {
    let rival_with_150 = [
        framework("rival", "b"),
        add_agent("a2", "cpus(b):1;disk(b):150;cpus(idle):100"),
        allocate(),
    ];
    assert_eq!(next_offer(&[&volume_in_two_roles(), &rival_with_150], "cpus:1")["role"], "b");
}

#[test]
fn a_shared_volume_that_is_charged_twice_takes_from_the_headroom() {
    let guarantee = [json!({"op": "set_quota", "role": "owed", "guarantees": {"cpus": 1}})];
    let offer = next_offer(&[&guarantee, &volume_in_two_roles()], "cpus:4;disk:300");
    assert_eq!(
        offer["resources"],
        json!([{"name": "cpus", "scalar": 3}, {"name": "disk", "scalar": 200}])
    );
}
