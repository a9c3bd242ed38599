use proffer_master::{Caller, Connection};
use proffer_mesos::link::to_agent::Message as Frame;
use proffer_mesos::v1::TaskState::*;
use proffer_mesos::{link, text};
use serde_json::json;

use crate::json::*;

#[test]
fn a_bad_subscription_gets_one_error_and_its_stream_is_closed() {
    let multi = |roles| with(capable(&["MULTI_ROLE"]), json!({"roles": roles}));
    let constraint =
        json!({"selector": {"attribute_name": "a"}, "predicate": {"text_matches": {"regex": "("}}});
    let constrained =
        json!({"role_constraints": {"*": {"groups": [{"attribute_constraints": [constraint]}]}}});
    for (info, more, cause) in [
        (multi(json!(["a//b"])), json!({}), "cannot contain two adjacent slashes"),
        (multi(json!(["a", "a"])), json!({}), "duplicate"),
        (json!({"roles": ["a"]}), json!({}), "not MULTI_ROLE capable"),
        (json!({"role": "a/".repeat(200) + "a"}), json!({}), "longer than 255"),
        (json!({"id": {"value": "../x"}}), json!({}), "invalid characters"),
        (json!({"failover_timeout": 1e300}), json!({}), "failover_timeout"),
        (json!({}), json!({"suppressed_roles": ["other"]}), "Suppressed roles"),
        (json!({}), json!({"offer_constraints": constrained}), "invalid regex"),
    ] {
        let mut cluster = Cluster::new();
        let stream = cluster.try_subscribe(info, more);
        let [event] = &cluster.all_events(stream)[..] else { panic!("not one event for {cause}") };
        assert_says(&event["error"], cause);
        assert!(cluster.closed.contains(&stream));
        assert_eq!(json!(Legacy(&cluster.snapshot()).frameworks(None))["frameworks"], json!([]));
    }
}

#[test]
fn a_call_needs_a_known_subscribed_framework_and_its_stream_id() {
    let mut cluster = Cluster::new();
    let framework = cluster.subscribe(json!({"failover_timeout": 60}));
    let stranger = Framework { id: "nope".into(), ..framework.clone() };
    let stale = Framework { stream: Connection(99), ..framework.clone() };
    assert_refused(cluster.try_call(&stranger, "REVIVE", json!({})), 400, "cannot be found");
    assert_refused(cluster.try_call(&stale, "REVIVE", json!({})), 400, "didn't match");
    assert_refused(cluster.try_call(&framework, "ACCEPT", json!(null)), 400, "Expecting 'accept'");
    assert_refused(
        cluster.try_call(&framework, "ACCEPT_INVERSE_OFFERS", json!(null)),
        400,
        "Expecting 'accept_inverse_offers'",
    );
    cluster.disconnect(framework.stream);
    assert_refused(cluster.try_call(&framework, "REVIVE", json!({})), 403, "not subscribed");
}

#[test]
fn a_principal_can_neither_act_for_nor_take_over_the_framework_of_another() {
    let mut cluster = Cluster::new();
    let ann = cluster.subscribe(json!({"principal": "ann"}));
    let stream_id = ann.stream.0.to_string();
    let bob = Caller { stream_id: Some(&stream_id), principal: Some("bob"), confinement: None };
    let teardown = decode(&json!({"type": "TEARDOWN", "framework_id": {"value": ann.id}}));
    assert_refused(
        cluster.harness.master.handle_call(teardown, bob, cluster.harness.now),
        400,
        "does not match",
    );
    let stream =
        cluster.try_subscribe(json!({"id": {"value": ann.id}, "principal": "bob"}), json!({}));
    assert_says(&cluster.events(stream, "ERROR")[0], "principal");
    assert!(!cluster.closed.contains(&ann.stream));
}

#[test]
fn failing_over_ends_the_old_stream_and_its_offers_and_asks_agents_for_updates() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let old = cluster.subscribe(json!({}));
    cluster.run(&old, &mut agent, "t", "cpus:1");
    cluster.pass(1.0);
    let offer = cluster.offer(&old);
    let new = cluster.subscribe(json!({"id": {"value": old.id}, "user": "mallory"}));
    assert_says(&cluster.events(old.stream, "ERROR")[0], "Framework failed over");
    assert!(
        cluster.closed.contains(&old.stream) && cluster.events(old.stream, "RESCIND").is_empty()
    );
    assert_ne!(cluster.offer(&new)["id"], offer["id"]);
    let [Frame::UpdateFramework(update)] = &cluster.frames(&agent)[..] else { panic!() };
    assert_eq!(update.framework.user, "alice");
    cluster.disconnect(old.stream);
    cluster.call(&new, "REVIVE", json!({}));
}

#[test]
fn tasks_outlive_a_stream_for_the_failover_timeout_and_the_id_is_then_refused_for_good() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({"failover_timeout": 60}));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    cluster.disconnect(framework.stream);
    cluster.pass(59.0);
    let again = json!({"id": {"value": framework.id}, "failover_timeout": 60});
    let framework = cluster.subscribe(again.clone());
    cluster.pass(30.0);
    cluster.disconnect(framework.stream);
    cluster.pass(59.0);
    assert_eq!(cluster.used(), "cpus:1");
    cluster.pass(1.0);
    assert_eq!(cluster.used(), "");
    assert!(matches!(cluster.frames(&agent).last(), Some(Frame::ShutdownFramework(_))));
    let task = &cluster.read("GET_TASKS")["completed_tasks"][0];
    assert_eq!(
        [&task["state"], &task["statuses"][0]["reason"]],
        ["TASK_KILLED", "REASON_FRAMEWORK_REMOVED"]
    );

    cluster.report(&agent, &framework, "t", TaskKilled);
    assert!(matches!(cluster.frames(&agent)[..], [Frame::Acknowledge(_)]));
    cluster.restart();
    let stream = cluster.try_subscribe(again, json!({}));
    assert_says(&cluster.events(stream, "ERROR")[0], "Framework has been removed");
    let agent = cluster.join(agent.report);
    assert!(matches!(cluster.frames(&agent)[..], [Frame::ShutdownFramework(_)]));
}

#[test]
fn after_a_restart_only_its_own_principal_can_take_up_a_framework() {
    let mut cluster = Cluster::new();
    let framework = cluster.subscribe(json!({"principal": "ann"}));
    let claim = |principal| json!({"id": {"value": framework.id}, "principal": principal});
    for _ in 0..2 {
        cluster.restart();
        for other in [json!("bob"), json!(null)] {
            let stream = cluster.try_subscribe(claim(other), json!({}));
            assert_says(&cluster.events(stream, "ERROR")[0], "principal is not allowed");
        }
    }
    assert_eq!(cluster.subscribe(claim(json!("ann"))).id, framework.id);
}

#[test]
fn the_store_forgets_the_oldest_of_the_frameworks_that_never_return() {
    let mut cluster = Cluster::with(|it| it.limits.cluster[proffer_master::Total::Frameworks] = 2);
    let mut keys = Vec::new();
    for _ in 0..5 {
        keys.push(format!("framework/{}", cluster.subscribe(json!({"principal": "ann"})).id));
        cluster.restart();
        cluster.pass(1.0);
    }
    keys.drain(..3);
    keys.sort();
    assert_eq!(Vec::from_iter(cluster.store.into_keys()), keys);
}

#[test]
fn leaving_a_role_rescinds_its_offers_and_keeps_its_tasks() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let info = |role| {
        with(capable(&["MULTI_ROLE"]), json!({"roles": [role], "user": "alice", "name": "n"}))
    };
    let framework = cluster.subscribe(info("a"));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    cluster.pass(1.0);
    let offer = cluster.offer(&framework);
    let info = with(info("b"), json!({"id": {"value": framework.id}}));
    let as_bob = json!({"framework_info": with(info.clone(), json!({"user": "bob"}))});
    assert_refused(
        cluster.try_call(&framework, "UPDATE_FRAMEWORK", as_bob),
        400,
        "from 'alice' to 'bob'",
    );
    assert_eq!(
        cluster.try_call(&framework, "UPDATE_FRAMEWORK", json!({"framework_info": info})),
        Ok(200)
    );
    assert_eq!(cluster.events(framework.stream, "RESCIND")[0]["offer_id"], offer["id"]);
    assert_eq!(cluster.offer(&framework)["allocation_info"]["role"], "b");
    cluster.report(&agent, &framework, "t", TaskFinished);
    assert_eq!(shown(&cluster.offer(&framework)["resources"]), "cpus:1");
}

#[test]
fn constraints_and_declared_minimums_choose_the_agents() {
    let mut cluster = Cluster::new();
    let agents =
        [("cpus:8", "rack:r1"), ("cpus:8", "rack:s1"), ("cpus:1", "rack:r2")].map(|(has, is)| {
            let mut agent_info = decode::<proffer_mesos::v1::AgentInfo>(
                &json!({"hostname": is, "resources": resources(has)}),
            );
            agent_info.attributes = text::parse_attributes(is).unwrap();
            cluster.join(link::Register { agent_info, ..Default::default() })
        });
    let minimums = json!({"min_allocatable_resources": {"quantities": [{"quantities": {"cpus": {"value": 4}}}]}});
    let constraint = json!({"selector": {"attribute_name": "rack"}, "predicate": {"text_matches": {"regex": "r.*"}}});
    let constraints =
        json!({"role_constraints": {"*": {"groups": [{"attribute_constraints": [constraint]}]}}});
    let framework = cluster.subscribe_with(
        json!({"offer_filters": {"*": minimums}}),
        json!({"offer_constraints": constraints}),
    );
    assert_eq!(cluster.offer(&framework)["agent_id"]["value"], agents[0].id);
}

#[test]
fn each_framework_gets_and_may_use_the_resource_format_that_it_knows() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus(web):2;mem:64");
    let old = cluster.subscribe(json!({"role": "web"}));
    let offer = cluster.offer(&old);
    let plain = |name, value, role| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}, "role": role});
    assert_eq!(offer["resources"], json!([plain("mem", 64.0, "*"), plain("cpus", 2.0, "web")]));
    assert!(offer.get("allocation_info").is_none());
    let task = with(task(&offer, "t", ""), json!({"resources": [plain("cpus", 1.0, "web")]}));
    cluster.accept(&old, &[&offer], &[launch(&[task])]);
    let [Frame::Launch(launch)] = &cluster.frames(&agent)[..] else { panic!() };
    let refined =
        with(resources("cpus(web):1")[0].clone(), json!({"allocation_info": {"role": "web"}}));
    assert_eq!(launch.task.resources, [decode(&refined)]);

    let new = cluster.subscribe(with(
        capable(&["MULTI_ROLE", "RESERVATION_REFINEMENT"]),
        json!({"roles": ["web"]}),
    ));
    assert_eq!(cluster.offer(&new)["resources"][1], refined);
}

#[test]
fn frameworks_and_their_history_are_bounded() {
    let mut cluster = Cluster::with(|it| {
        it.limits.cluster[proffer_master::Total::Frameworks] = 1;
        (it.limits.completed_frameworks, it.limits.removed_frameworks) = (2, 3);
    });
    for _ in 0..5 {
        let framework = cluster.subscribe(json!({}));
        let stream = cluster.try_subscribe(json!({}), json!({}));
        assert_says(&cluster.events(stream, "ERROR")[0], "limit of 1 frameworks");
        cluster.call(&framework, "TEARDOWN", json!({}));
        assert!(cluster.closed.contains(&framework.stream));
    }
    let completed = &json!(Legacy(&cluster.snapshot()).frameworks(None))["completed_frameworks"];
    assert_eq!(
        Vec::from_iter(completed.as_array().unwrap().iter().map(|it| &it["id"])),
        ["master-0003", "master-0004"]
    );
    assert_eq!(cluster.store.len(), 3);
}

#[test]
fn a_framework_is_found_by_id_or_by_a_name_that_is_its_alone() {
    let mut cluster = Cluster::new();
    let ids = ["twin", "twin", "only"].map(|name| cluster.subscribe(json!({"name": name})).id);
    let found = |text| {
        cluster.harness.master.find_framework(text).map(|(_, info)| info.id.clone().unwrap().value)
    };
    assert_eq!([found(&ids[1]), found("only")], [Ok(ids[1].clone()), Ok(ids[2].clone())]);
    assert_refused(found("twin"), 409, "2 frameworks");
    assert_refused(found("none"), 404, "none");
}
