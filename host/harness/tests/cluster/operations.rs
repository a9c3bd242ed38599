//! The statuses of operations that have an id.

use serde_json::{Value, json};

use crate::json::*;
use crate::volumes::{operation, outcomes};

fn subscribe(cluster: &mut Cluster, id: Option<&str>) -> Framework {
    let id = id.map(|id| json!({"value": id}));
    cluster.subscribe(json!({"role": "web", "failover_timeout": 6000, "id": id}))
}

fn named(id: &str, kind: &str, resources: Value) -> Value {
    with(operation(kind, resources), json!({"id": {"value": id}}))
}

/// A framework that has just reserved a cpu under the id `op`, and the status that it was sent.
fn reserving() -> (Cluster, Agent, Framework, Value) {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:4");
    let framework = subscribe(&mut cluster, None);
    let offer = cluster.offer(&framework);
    cluster.accept(&framework, &[&offer], &[named("op", "RESERVE", reserved("cpus:1", "web"))]);
    let status = outcomes(&mut cluster, &framework).remove(0);
    (cluster, agent, framework, status)
}

fn acknowledge(cluster: &mut Cluster, framework: &Framework, status: &Value) {
    let (id, uuid) = (&status["operation_id"], &status["uuid"]["value"]);
    let body = json!({"agent_id": status["agent_id"], "operation_id": id, "uuid": uuid});
    cluster.call(framework, "ACKNOWLEDGE_OPERATION_STATUS", body);
}

fn reconcile(cluster: &mut Cluster, framework: &Framework, asked: Value) -> Vec<Value> {
    cluster.call(framework, "RECONCILE_OPERATIONS", json!({"operations": asked}));
    outcomes(cluster, framework)
}

fn state_of(cluster: &mut Cluster, framework: &Framework, id: &str, agent: &str) -> Value {
    let asked = json!([{"operation_id": {"value": id}, "agent_id": {"value": agent}}]);
    reconcile(cluster, framework, asked)[0]["state"].take()
}

fn stored(cluster: &Cluster) -> usize {
    cluster.store.keys().filter(|key| key.starts_with("operation/")).count()
}

#[test]
fn a_status_is_repeated_ever_more_slowly_until_it_is_acknowledged() {
    let (mut cluster, _, framework, status) = reserving();
    assert!(status["uuid"]["value"].is_string(), "{status}");
    let mut forged = status.clone();
    forged["uuid"]["value"] = json!("AAAAAAAAAAAAAAAAAAAAAA==");
    acknowledge(&mut cluster, &framework, &forged);
    let stranger = cluster.subscribe(json!({}));
    acknowledge(&mut cluster, &stranger, &status);
    for wait in [10.0, 20.0, 40.0, 80.0, 160.0, 320.0, 600.0, 600.0] {
        cluster.pass(wait - 1.0);
        assert!(outcomes(&mut cluster, &framework).is_empty());
        cluster.pass(1.0);
        assert_eq!(outcomes(&mut cluster, &framework), std::slice::from_ref(&status));
    }
    acknowledge(&mut cluster, &framework, &status);
    cluster.pass(600.0);
    assert_eq!((outcomes(&mut cluster, &framework), stored(&cluster)), (vec![], 0));
}

#[test]
fn reconciliation_gives_the_status_without_its_uuid_until_it_is_acknowledged() {
    let (mut cluster, agent, framework, status) = reserving();
    let mut plain = status.clone();
    plain.as_object_mut().unwrap().remove("uuid");
    let one = json!({"operation_id": {"value": "op"}});
    for asked in [json!([]), json!([one]), json!([one, one])] {
        assert_eq!(reconcile(&mut cluster, &framework, asked), std::slice::from_ref(&plain));
    }
    acknowledge(&mut cluster, &framework, &status);
    assert_eq!(state_of(&mut cluster, &framework, "op", &agent.id), "OPERATION_UNKNOWN");
}

#[test]
fn a_status_outlives_a_stream_and_a_master_but_not_its_framework() {
    let (mut cluster, agent, framework, status) = reserving();
    cluster.disconnect(framework.stream);
    let framework = subscribe(&mut cluster, Some(&framework.id));
    assert_eq!(outcomes(&mut cluster, &framework), std::slice::from_ref(&status));

    cluster.restart();
    cluster.join(agent.report);
    let framework = subscribe(&mut cluster, Some(&framework.id));
    assert_eq!(outcomes(&mut cluster, &framework), std::slice::from_ref(&status));
    let offer = cluster.offer(&framework);
    cluster.accept(&framework, &[&offer], &[named("op", "RESERVE", reserved("cpus:1", "web"))]);
    assert_ne!(outcomes(&mut cluster, &framework)[0]["uuid"], status["uuid"]);
    assert_eq!(stored(&cluster), 2);

    cluster.call(&framework, "TEARDOWN", json!({}));
    cluster.pass(600.0);
    assert_eq!(stored(&cluster), 0);
}

#[test]
fn a_status_whose_framework_never_returns_leaves_the_store() {
    let (mut cluster, ..) = reserving();
    cluster.restart();
    assert_eq!(stored(&cluster), 1);
    cluster.harness.now += std::time::Duration::from_hours(7 * 24 + 1);
    cluster.restart();
    cluster.pass(0.0);
    assert_eq!(stored(&cluster), 0);
}

#[test]
fn an_unknown_operation_is_judged_by_what_is_known_of_its_agent() {
    let (mut cluster, agent, framework, _) = reserving();
    cluster.restart();
    let framework = subscribe(&mut cluster, Some(&framework.id));
    let ask = |cluster: &mut Cluster, agent: &str| {
        cluster.all_events(framework.stream);
        state_of(cluster, &framework, "other", agent)
    };
    assert_eq!(ask(&mut cluster, &agent.id), "OPERATION_RECOVERING");
    cluster.pass(600.0);
    assert_eq!(ask(&mut cluster, &agent.id), "OPERATION_UNREACHABLE");
    cluster.operate("MARK_AGENT_GONE", json!({"agent_id": {"value": agent.id}})).unwrap();
    assert_eq!(ask(&mut cluster, &agent.id), "OPERATION_GONE_BY_OPERATOR");
    assert_eq!(ask(&mut cluster, "nobody"), "OPERATION_UNKNOWN");
}

#[test]
fn an_error_is_sent_once_and_wants_no_acknowledgement() {
    let (mut cluster, _, framework, status) = reserving();
    acknowledge(&mut cluster, &framework, &status);
    cluster.pass(1.0);
    let offer = cluster.offer(&framework);
    cluster.accept(&framework, &[&offer], &[named("bad", "RESERVE", reserved("cpus:9", "web"))]);
    cluster.pass(60.0);
    let [error] = &outcomes(&mut cluster, &framework)[..] else { panic!("not sent once") };
    assert_eq!([&error["state"], &error["uuid"]], [&json!("OPERATION_ERROR"), &Value::Null]);
}

#[test]
fn past_either_limit_the_oldest_status_is_forgotten() {
    // Only a RESERVE's status holds the label, so 4 MiB is about 1,000 pairs.
    for (calls, label_bytes, kept) in [(101, 1, 10_000..10_001), (25, 4000, 1800..2100)] {
        let (mut cluster, agent, framework, _) = reserving();
        let mut cpu = reserved("cpus:1", "web");
        let label = json!({"key": "k", "value": "x".repeat(label_bytes)});
        cpu[0]["reservations"][0]["labels"] = json!({"labels": [label]});
        let pair = [named("do", "RESERVE", cpu.clone()), named("undo", "UNRESERVE", cpu)];
        let operations = Vec::from_iter(pair.iter().cycle().take(100).cloned());
        for _ in 0..calls {
            cluster.call(&framework, "REVIVE", json!({}));
            let offer = cluster.offer(&framework);
            cluster.accept(&framework, &[&offer], &operations);
            cluster.all_events(framework.stream);
            cluster.frames(&agent);
        }
        assert!(kept.contains(&stored(&cluster)), "{}", stored(&cluster));
        assert_eq!(state_of(&mut cluster, &framework, "op", &agent.id), "OPERATION_UNKNOWN");
        assert_eq!(state_of(&mut cluster, &framework, "undo", &agent.id), "OPERATION_FINISHED");
    }
}
