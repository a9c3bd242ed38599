use proffer_mesos::link;
use proffer_mesos::v1::TaskState::*;
use proffer_server::TaskQuery;
use serde_json::{Value, json};

use crate::json::*;

fn quota(role: &str, guarantee: f64, limit: f64) -> Value {
    let cpus = |value| json!({"cpus": {"value": value}});
    json!({"quota_configs": [{"role": role, "guarantees": cpus(guarantee), "limits": cpus(limit)}]})
}

#[test]
fn a_refused_change_is_not_stored() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:4;mem:64");
    let framework = cluster.subscribe(json!({"role": "web"}));
    cluster.run(&framework, &mut agent, "t", "cpus:2");
    let before = cluster.store.clone();
    for (kind, body, status, cause) in [
        ("UPDATE_QUOTA", quota("a//b", 1.0, 1.0), 400, "adjacent slashes"),
        ("UPDATE_QUOTA", quota("a", 2.0, 1.0), 400, "not contained within"),
        ("UPDATE_QUOTA", quota("a", -1.0, 1.0), 400, "Invalid scalar"),
        ("UPDATE_QUOTA", quota("web", 0.0, 1.0), 400, "already consuming 'cpus:2'"),
        (
            "UPDATE_QUOTA",
            quota("a", 5.0, 5.0),
            400,
            "'cpus:5' exceed cluster capacity 'cpus:4; mem:64'",
        ),
        ("UPDATE_QUOTA", json!(null), 400, "Expecting 'update_quota'"),
        ("REMOVE_QUOTA", json!({"role": "a"}), 400, "no quota"),
        ("UPDATE_WEIGHTS", json!({"weight_infos": [{"role": "a", "weight": 0}]}), 400, "positive"),
        ("TEARDOWN", json!({"framework_id": {"value": "x"}}), 400, "No framework"),
        ("DEACTIVATE_AGENT", json!({"agent_id": {"value": "x"}}), 400, "Unknown agent"),
        ("GROW_VOLUME", json!({}), 501, "GROW_VOLUME"),
    ] {
        assert_refused(cluster.operate(kind, body), status, cause);
    }
    assert_eq!(cluster.store, before);
}

#[test]
fn weights_quota_and_deactivation_survive_a_restart() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:4");
    let id = json!({"agent_id": {"value": agent.id}});
    let set = json!({"quota_request": {"role": "old", "guarantee": resources("cpus:1")}});
    for (kind, body) in [
        ("UPDATE_WEIGHTS", json!({"weight_infos": [{"role": "a/b", "weight": 2.5}]})),
        ("UPDATE_QUOTA", quota("web", 1.0, 1.5)),
        ("SET_QUOTA", set),
        ("REMOVE_QUOTA", json!({"role": "old"})),
        ("DEACTIVATE_AGENT", id.clone()),
    ] {
        assert_eq!(cluster.operate(kind, body), Ok(200));
    }
    cluster.restart();
    assert_eq!(Legacy(&cluster.snapshot()).weights(), json!([{"role": "a/b", "weight": 2.5}]));
    assert_eq!(
        Legacy(&cluster.snapshot()).quota()["configs"],
        quota("web", 1.0, 1.5)["quota_configs"]
    );
    cluster.join(agent.report);
    let framework = cluster.subscribe(json!({"role": "web"}));
    assert!(cluster.offers(&framework).is_empty());
    cluster.operate("REACTIVATE_AGENT", id).unwrap();
    assert_eq!(shown(&cluster.offer(&framework)["resources"]), "cpus:1.5");
}

#[test]
fn records_of_the_first_format_still_open() {
    let mut cluster = Cluster::new();
    let info = json!({"hostname": "h", "id": {"value": "S1"}, "resources": resources("cpus:2")});
    let since = json!({"secs": 5, "nanos": 0});
    let agent = |info: &Value, standing| {
        json!({"kind": "agent/1", "info": info, "standing": standing, "deactivated": false,
               "generation": 1, "total": reserved("cpus:2", "web")})
    };
    let records = [
        json!({"kind": "weight/1", "role": "web", "weight": 2.0}),
        json!({"kind": "quota/1", "role": "web", "quota": {"guarantees": {"cpus": 1000}, "limits": {"mem": 0}}}),
        json!({"kind": "removed-framework/1", "id": "F1", "at": since}),
        agent(&info, json!("registered")),
        agent(
            &json!({"hostname": "h", "id": {"value": "S2"}}),
            json!({"unreachable": {"since": since}}),
        ),
        agent(&json!({"hostname": "h", "id": {"value": "S3"}}), json!({"gone": {"since": since}})),
    ];
    cluster.store = records.iter().map(|it| (it.to_string(), it.to_string())).collect();
    cluster.restart();
    cluster.join(link::Register { agent_info: decode(&info), ..Default::default() });
    let role = &Legacy(&cluster.snapshot()).roles()["roles"][0];
    assert_eq!(
        json!([
            role["weight"],
            role["reserved"],
            role["quota"]["guarantee"],
            role["quota"]["limit"]
        ]),
        json!([2.0, {"cpus": 2.0}, {"cpus": 1.0}, {"mem": 0.0}])
    );
    assert_eq!(json!(Legacy(&cluster.snapshot()).state())["unreachable_slaves"], 1.0);
    assert_eq!(
        cluster.try_subscribe(json!({"id": {"value": "F1"}}), json!({})),
        *cluster.closed.last().unwrap()
    );
}

#[test]
fn a_subscriber_hears_of_every_arrival_and_departure() {
    let mut cluster = Cluster::with(|it| it.limits.operator_subscribers = 1);
    let (stream, extra) = (cluster.connect(), cluster.connect());
    cluster.harness.master.handle_operator_subscribe(stream, cluster.harness.now).unwrap();
    assert_refused(
        cluster.harness.master.handle_operator_subscribe(extra, cluster.harness.now).map(drop),
        503,
        "limit of 1",
    );
    let mut agent = cluster.agent("cpus:1");
    let framework = cluster.subscribe(json!({}));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    (0..2).for_each(|_| cluster.report(&agent, &framework, "t", TaskRunning));
    cluster.operate("TEARDOWN", json!({"framework_id": {"value": framework.id}})).unwrap();
    cluster.send(&agent, link::Unregister {});
    cluster.pass(15.0);
    let kinds =
        cluster.all_events(stream).into_iter().map(|it| it["type"].as_str().unwrap().to_owned());
    assert_eq!(
        Vec::from_iter(kinds).join(" "),
        "HEARTBEAT AGENT_ADDED FRAMEWORK_ADDED TASK_ADDED TASK_UPDATED TASK_UPDATED FRAMEWORK_REMOVED AGENT_REMOVED HEARTBEAT"
    );
}

#[test]
fn every_view_agrees_on_what_is_used_and_offered_and_a_snapshot_stays_as_it_was() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:4;disk(a):10");
    let framework = cluster.subscribe(json!({"role": "a/b"}));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    cluster.pass(1.0);
    let snapshot = cluster.snapshot();
    cluster.report(&agent, &framework, "t", TaskFinished);

    let (state, summary) =
        (json!(Legacy(&snapshot).state()), json!(Legacy(&snapshot).state_summary()));
    for view in [
        &state["slaves"][0],
        &state["frameworks"][0],
        &summary["slaves"][0],
        &summary["frameworks"][0],
    ] {
        assert_eq!(
            [&view["used_resources"]["cpus"], &view["offered_resources"]["cpus"]],
            [1.0, 3.0]
        );
    }
    assert_eq!(summary["slaves"][0]["TASK_STAGING"], 1);
    let parent = &Legacy(&snapshot).roles()["roles"][0];
    assert_eq!(parent["quota"]["consumed"], json!({"cpus": 1.0, "disk": 10.0}));
    assert_eq!(parent["offered"], json!({"cpus": 3.0, "disk": 10.0}));
    let metrics = snapshot.metrics();
    let names = [
        "master/cpus_percent",
        "master/tasks_staging",
        "allocator/mesos/roles/a/b/shares/dominant",
    ];
    assert_eq!(names.map(|name| metrics[name]), [0.25, 1.0, 1.0]);
}

#[test]
fn tasks_are_paged_and_only_the_latest_finished_ones_are_kept() {
    let mut cluster = Cluster::with(|it| it.limits.completed_tasks_per_framework = 3);
    let mut agent = cluster.agent("cpus:1");
    let framework = cluster.subscribe(json!({}));
    for id in ["e", "d", "c", "b", "a"] {
        cluster.pass(1.0);
        cluster.run(&framework, &mut agent, id, "cpus:1");
        cluster.report(&agent, &framework, id, TaskFinished);
        let status = cluster.statuses(&framework).remove(0);
        cluster.acknowledge(&framework, &status);
    }
    let ids = |query: Value| {
        let page = json!(
            Legacy(&cluster.snapshot()).tasks(&serde_json::from_value::<TaskQuery>(query).unwrap())
        );
        String::from_iter(
            page["tasks"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()),
        )
    };
    assert_eq!(ids(json!({})), "abc");
    assert_eq!(ids(json!({"order": "asc", "limit": -1})), "cba");
    assert_eq!(ids(json!({"offset": 1, "limit": 1})), "b");
    assert_eq!(ids(json!({"task_id": "c", "framework_id": framework.id})), "c");
}
