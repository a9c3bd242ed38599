use proffer_master::Observation;
use proffer_mesos::link::{self, to_agent::Message as Frame};
use proffer_mesos::v1::TaskState::*;
use serde_json::{Value, json};

use crate::json::*;

fn start(resources: &str) -> (Cluster, Agent, Framework, Value) {
    let mut cluster = Cluster::with(|it| it.observe = true);
    let agent = cluster.agent(resources);
    let framework = cluster.subscribe(json!({}));
    let offer = cluster.offer(&framework);
    (cluster, agent, framework, offer)
}

fn executor(amounts: &str) -> Value {
    json!({"executor_id": {"value": "e"}, "command": {"value": "run"}, "resources": resources(amounts)})
}

fn under(executor: &Value, task: Value) -> Value {
    with(task, json!({"command": null, "executor": executor}))
}

#[test]
fn an_invalid_task_is_named_with_its_cause_and_the_next_one_runs() {
    let scalar = |more| json!({"resources": [with(resources("cpus:1")[0].clone(), more)]});
    for (change, cause) in [
        (json!({"task_id": {"value": "a/b"}}), "invalid characters"),
        (json!({"task_id": {"value": "first"}}), "Task has duplicate ID: first"),
        (json!({"agent_id": {"value": "other"}}), "invalid agent other"),
        (json!({"resources": []}), "no resources"),
        (json!({"resources": resources("cpus:3.001")}), "more than available"),
        (json!({"resources": resources("ports:[1-1]")}), "more than available"),
        (scalar(json!({"scalar": {"value": -1}})), "Invalid scalar"),
        (scalar(json!({"name": "gpus", "scalar": {"value": 0.5}})), "must be an unsigned integer"),
        (scalar(json!({"revocable": {}})), "does not support revocable"),
        (scalar(json!({"allocation_info": {"role": "other"}})), "allocated to 'other'"),
        (json!({"command": null}), "at least one (but not both)"),
        (json!({"executor": executor("")}), "at least one (but not both)"),
        (
            json!({"container": {"type": "DOCKER", "docker": {"image": "x y"}}}),
            "not the name of an image",
        ),
        (json!({"container": {"type": "DOCKER"}}), "'docker' must be set"),
        (
            json!({"container": {"type": "MESOS", "network_infos": [{"port_mappings": [{"host_port": 22, "container_port": 80}]}]}}),
            "not among its resources",
        ),
        (
            json!({"check": {"type": "HTTP", "http": {"port": 80, "path": "@elsewhere"}}}),
            "must start with '/'",
        ),
        (json!({"health_check": {"type": "TCP"}}), "'tcp' must be set"),
        (json!({"limits": {"cpus": {"value": 0.5}}}), "limit on cpus"),
        (json!({"max_completion_time": {"nanoseconds": -1}}), "non-negative"),
        (
            under(&executor("ports:[2-2]"), json!({"resources": resources("ports:[2-3]")})),
            "overlapping",
        ),
    ] {
        let (mut cluster, agent, framework, offer) = start("cpus:4;ports:[1-3]");
        let bad = with(task(&offer, "bad", "cpus:1"), change);
        let tasks =
            [task(&offer, "first", "cpus:1;ports:[1-1]"), bad, task(&offer, "last", "cpus:3")];
        cluster.accept(&framework, &[&offer], &[launch(&tasks)]);
        let [status] = &cluster.statuses(&framework)[..] else {
            panic!("not one status for {cause}")
        };
        assert_says(status, cause);
        assert_eq!([&status["state"], &status["reason"]], ["TASK_ERROR", "REASON_TASK_INVALID"]);
        assert!(status.get("uuid").is_none());
        assert_eq!((cluster.frames(&agent).len(), cluster.used()), (2, "cpus:4;ports:1".into()));
    }
}

#[test]
fn offers_are_summed_only_if_all_are_live_distinct_and_of_one_agent() {
    let (mut cluster, mut agent, framework, first) = start("cpus:2");
    cluster.accept(&framework, &[&first], &[launch(&[task(&first, "a", "cpus:1")])]);
    cluster.pass(1.0);
    cluster.report(&agent, &framework, "a", TaskFinished);
    let offers = cluster.offers(&framework);
    cluster.accept(
        &framework,
        &[&offers[0], &offers[1]],
        &[launch(&[task(&first, "b", "cpus:2")])],
    );
    assert_eq!((cluster.obey(&mut agent).len(), cluster.used()), (2, "cpus:2".into()));
    cluster.updates(&framework);

    cluster.agent("cpus:1");
    cluster.agent("cpus:1");
    for case in 0..4 {
        let live = cluster.offers(&framework);
        let (named, unnamed) = match case {
            0 => (vec![&live[0], &first], &live[1..]),
            1 => (vec![&live[0], &live[0]], &live[1..]),
            2 => (vec![&live[0], &live[1]], &live[2..]),
            _ => (vec![], &live[..]),
        };
        cluster.accept(&framework, &named, &[launch(&[task(&live[0], "c", "cpus:1")])]);
        assert_eq!(cluster.updates(&framework), ["c LOST INVALID_OFFERS"]);
        assert_eq!(cluster.harness.master.allocator().offer_count(), unnamed.len());
        unnamed.iter().for_each(|offer| cluster.decline(&framework, offer, 0.0));
        cluster.pass(1.0);
    }
}

#[test]
fn the_offer_of_another_framework_can_be_neither_used_nor_declined() {
    let (mut cluster, _, _, offer) = start("cpus:2");
    let other = cluster.subscribe(capable(&["PARTITION_AWARE"]));
    cluster.decline(&other, &offer, 0.0);
    cluster.accept(&other, &[&offer], &[launch(&[task(&offer, "t", "cpus:1")])]);
    assert_eq!(cluster.updates(&other), ["t DROPPED INVALID_OFFERS"]);
    assert_eq!(cluster.harness.master.allocator().offer_count(), 1);
}

#[test]
fn resources_are_free_at_the_latest_state_and_the_id_at_the_last_acknowledgement() {
    let (mut cluster, agent, framework, offer) = start("cpus:1");
    cluster.accept(&framework, &[&offer], &[launch(&[task(&offer, "t", "cpus:1")])]);
    cluster.send(
        &agent,
        link::Update { latest_state: TaskFinished.into(), ..update(&framework, "t", TaskRunning) },
    );
    let running = cluster.statuses(&framework).remove(0);
    assert_eq!(shown(&cluster.offer(&framework)["resources"]), "cpus:1");
    cluster.acknowledge(&framework, &running);
    assert_eq!(cluster.reconcile(&framework, "t", None), ["t RUNNING RECONCILIATION"]);

    cluster.report(&agent, &framework, "t", TaskFinished);
    let finished = cluster.statuses(&framework).remove(0);
    cluster.acknowledge(&framework, &running);
    cluster.call(&framework, "RECONCILE", json!({}));
    assert_eq!(cluster.updates(&framework), ["t FINISHED RECONCILIATION"]);
    cluster.acknowledge(&framework, &finished);
    assert!(
        matches!(cluster.frames(&agent).last(), Some(Frame::Acknowledge(it)) if it.uuid == [TaskFinished as u8; 16])
    );
    assert_eq!(cluster.reconcile(&framework, "t", None), ["t LOST RECONCILIATION"]);
    assert_eq!(cluster.harness.master.counters().tasks_ended, [(TaskFinished, 1)].into());
    assert!(matches!(
        cluster.observed[..],
        [
            Observation::AgentAdded { .. },
            Observation::TaskStarted { .. },
            Observation::TaskEnded { .. }
        ]
    ));
}

#[test]
fn an_agent_cannot_end_a_task_that_runs_on_another() {
    let (mut cluster, _, framework, offer) = start("cpus:1");
    cluster.accept(&framework, &[&offer], &[launch(&[task(&offer, "t", "cpus:1")])]);
    let other = cluster.agent("cpus:1");
    cluster.report(&other, &framework, "t", TaskKilled);
    assert_eq!((cluster.updates(&framework), cluster.used()), (vec![], "cpus:1".into()));
}

#[test]
fn an_executor_is_charged_once_and_until_it_exits() {
    let (mut cluster, agent, framework, offer) = start("cpus:3;mem:64");
    let tasks = ["a", "b"].map(|id| under(&executor("cpus:1;mem:64"), task(&offer, id, "cpus:1")));
    cluster.accept(&framework, &[&offer], &[launch(&tasks)]);
    assert_eq!(cluster.used(), "cpus:3;mem:64");
    cluster.report(&agent, &framework, "a", TaskFinished);
    let offer = cluster.offer(&framework);
    assert_eq!(offer["executor_ids"], json!([{"value": "e"}]));

    let unlike = under(&executor("mem:64"), task(&offer, "c", "cpus:1"));
    let reordered = under(&executor("mem:64;cpus:1"), task(&offer, "d", "cpus:1"));
    cluster.accept(&framework, &[&offer], &[launch(&[unlike, reordered])]);
    assert_eq!(cluster.updates(&framework), ["a FINISHED", "c ERROR TASK_INVALID"]);
    ["b", "d"].iter().for_each(|id| cluster.report(&agent, &framework, id, TaskFinished));
    assert_eq!(cluster.used(), "cpus:1;mem:64");
    let framework_id = framework.id.as_str().into();
    cluster
        .send(&agent, link::ExecutorExited { framework_id, executor_id: "e".into(), status: 256 });
    assert_eq!(cluster.used(), "");
    assert_eq!(cluster.events(framework.stream, "FAILURE")[0]["status"], 256);
}

#[test]
fn a_group_starts_whole_or_not_at_all() {
    for (own, second, used) in [
        ("cpus:1;mem:32;disk:1", ("b", "cpus:1"), "cpus:3;mem:32;disk:1"),
        ("cpus:1;mem:32;disk:1", ("b", "cpus:2"), ""),
        ("cpus:1;mem:32;disk:1", ("a", "cpus:1"), ""),
        ("cpus:1;mem:31;disk:1", ("b", "cpus:1"), ""),
    ] {
        let (mut cluster, agent, framework, offer) = start("cpus:3;mem:64;disk:10");
        let group = json!({
            "executor": with(executor(own), json!({"type": "DEFAULT", "command": null})),
            "task_group": {"tasks": [task(&offer, "a", "cpus:1"), task(&offer, second.0, second.1)]},
        });
        cluster.accept(
            &framework,
            &[&offer],
            &[json!({"type": "LAUNCH_GROUP", "launch_group": group})],
        );
        assert_eq!(cluster.used(), used);
        if used.is_empty() {
            assert_eq!(
                cluster.updates(&framework),
                ["a", second.0].map(|id| format!("{id} ERROR TASK_GROUP_INVALID"))
            );
        } else {
            assert!(matches!(cluster.frames(&agent)[..], [Frame::LaunchGroup(_)]));
        }
    }
}

#[test]
fn kills_messages_and_shutdowns_reach_the_right_peer() {
    let (mut cluster, mut agent, framework, offer) = start("cpus:1");
    cluster.accept(&framework, &[&offer], &[launch(&[task(&offer, "t", "cpus:1")])]);
    cluster.obey(&mut agent);
    let target =
        json!({"agent_id": offer["agent_id"], "executor_id": {"value": "e"}, "data": "aGk="});
    cluster.call(
        &framework,
        "KILL",
        json!({"task_id": {"value": "t"}, "agent_id": {"value": "other"}}),
    );
    cluster.call(&framework, "KILL", json!({"task_id": {"value": "t"}}));
    cluster.call(&framework, "MESSAGE", target.clone());
    cluster.call(&framework, "SHUTDOWN", target.clone());
    assert!(matches!(
        cluster.frames(&agent)[..],
        [Frame::Kill(_), Frame::FrameworkMessage(_), Frame::ShutdownExecutor(_)]
    ));
    let framework_id = framework.id.as_str().into();
    cluster.send(
        &agent,
        link::ExecutorMessage { framework_id, executor_id: "e".into(), data: b"hi".into() },
    );
    assert_eq!(cluster.events(framework.stream, "MESSAGE"), [target]);
    cluster.call(&framework, "KILL", json!({"task_id": {"value": "nope"}}));
    assert_eq!(cluster.updates(&framework), ["nope LOST RECONCILIATION"]);
}

#[test]
fn no_view_of_the_state_shows_an_environment_a_uri_or_data() {
    let (mut cluster, agent, framework, offer) = start("cpus:2");
    let operator = cluster.connect();
    cluster.harness.master.handle_operator_subscribe(operator, cluster.harness.now).unwrap();
    // "aHVudGVy" is "hunter" in base64.
    let variables = json!([
        {"name": "A", "value": "hunter"},
        {"name": "B", "type": "SECRET", "secret": {"type": "VALUE", "value": {"data": "aHVudGVy"}}},
    ]);
    let command = json!({"value": "run", "environment": {"variables": variables}, "uris": [{"value": "http://a:hunter@h/"}]});
    let secrets = json!({"command": command, "data": "aHVudGVy"});
    let tasks = [
        under(&with(executor(""), secrets.clone()), task(&offer, "a", "cpus:1")),
        with(task(&offer, "b", "cpus:1"), secrets),
    ];
    cluster.accept(&framework, &[&offer], &[launch(&tasks)]);
    let mut running = update(&framework, "a", TaskRunning);
    running.status.data = Some(b"hunter".into());
    cluster.send(&agent, running);
    assert_eq!(cluster.statuses(&framework)[0]["data"], "aHVudGVy");
    let shown = json!([
        json!(Legacy(&cluster.snapshot()).state()),
        cluster.read("GET_STATE"),
        cluster.all_events(operator)
    ])
    .to_string();
    assert!(shown.contains(r#""value":"run""#) && shown.contains("TASK_UPDATED"));
    assert!(!shown.contains("hunter") && !shown.contains("aHVudGVy"));
}

#[test]
fn each_task_in_a_list_shows_its_own_resources() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:8");
    let framework = cluster.subscribe(json!({}));
    for (id, amounts) in [("a", "cpus:1"), ("b", "cpus:1"), ("c", "cpus:2"), ("d", "cpus:1")] {
        cluster.run(&framework, &mut agent, id, amounts);
        cluster.pass(6.0);
    }
    let listed = json!(Legacy(&cluster.snapshot()).tasks(&Default::default()));
    let cpus = listed["tasks"].as_array().unwrap().iter().map(|it| it["resources"]["cpus"].clone());
    assert_eq!(Vec::from_iter(cpus), [1.0, 2.0, 1.0, 1.0]);
}
