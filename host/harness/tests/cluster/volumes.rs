use std::collections::BTreeSet;

use proffer_master::Reply;
use proffer_mesos::link::to_agent::Message as Frame;
use proffer_mesos::v1::TaskState::*;
use serde_json::{Value, json};

use crate::json::*;

pub fn volume(id: &str, role: &str, shared: bool) -> Value {
    let disk =
        json!({"persistence": {"id": id}, "volume": {"container_path": "data", "mode": "RW"}});
    with(
        reserved("disk:10", role)[0].clone(),
        json!({"disk": disk, "shared": shared.then_some(json!({}))}),
    )
}

pub fn operation(kind: &str, resources: Value) -> Value {
    let field = if kind.ends_with("RESERVE") { "resources" } else { "volumes" };
    json!({"type": kind, "id": {"value": "op"}, kind.to_lowercase(): {field: resources}})
}

fn using(offer: &Value, id: &str, volume: &Value) -> Value {
    with(task(offer, id, ""), json!({"resources": [resources("cpus:1")[0], volume]}))
}

fn sharer(cluster: &mut Cluster) -> Framework {
    cluster.subscribe(with(
        capable(&["SHARED_RESOURCES", "RESERVATION_REFINEMENT"]),
        json!({"role": "web"}),
    ))
}

pub fn outcomes(cluster: &mut Cluster, framework: &Framework) -> Vec<Value> {
    let events = cluster.events(framework.stream, "UPDATE_OPERATION_STATUS");
    events.iter().map(|it| it["status"].clone()).collect()
}

/// RESERVE and CREATE for `volume`.
fn make(volume: &Value) -> Vec<Value> {
    vec![operation("RESERVE", reserved("disk:10", "web")), operation("CREATE", json!([volume]))]
}

#[test]
fn a_shared_volume_serves_many_tasks_and_is_destroyed_only_after_the_last() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:4;disk:10");
    let (first, shared) = (sharer(&mut cluster), volume("v", "web", true));
    let offer = cluster.offer(&first);
    let tasks = launch(&[using(&offer, "a", &shared), using(&offer, "b", &shared)]);
    cluster.accept(&first, &[&offer], &[make(&shared), vec![tasks]].concat());
    assert!(matches!(
        cluster.frames(&agent)[..],
        [Frame::Checkpoint(_), Frame::Checkpoint(_), Frame::Launch(_), Frame::Launch(_)]
    ));
    assert_eq!(cluster.used(), "cpus:2;disk:10");
    cluster.call(&first, "SUPPRESS", json!({}));

    let second = sharer(&mut cluster);
    cluster.report(&agent, &first, "a", TaskFinished);
    assert_eq!(cluster.used(), "cpus:1;disk:10");
    let offers = cluster.offers(&second);
    assert_eq!(shown(&offers[1]["resources"]), "cpus:1;disk(web)[v]<SHARED>:10");
    let destroy = [operation("DESTROY", json!([shared]))];
    cluster.accept(&second, &[&offers[0]], &destroy);
    assert_says(&outcomes(&mut cluster, &second)[0], "in use");

    cluster.report(&agent, &first, "b", TaskFinished);
    let other = cluster.offer(&second);
    cluster.accept(&second, &[&offers[1]], &destroy);
    assert_eq!(outcomes(&mut cluster, &second)[0]["state"], "OPERATION_FINISHED");
    assert_eq!(cluster.events(second.stream, "RESCIND")[0]["offer_id"], other["id"]);
    assert_eq!(shown(&cluster.offer(&second)["resources"]), "cpus:4;disk(web):10");
}

#[test]
fn an_exclusive_volume_serves_one_task_and_a_shared_one_no_executor() {
    for shared in [false, true] {
        let mut cluster = Cluster::new();
        cluster.agent("cpus:4;disk:10");
        let (framework, volume) = (sharer(&mut cluster), volume("v", "web", shared));
        let offer = cluster.offer(&framework);
        let executor = json!({"executor_id": {"value": "e"}, "command": {"value": "run"}, "resources": [volume]});
        let second =
            with(task(&offer, "b", "cpus:1"), json!({"command": null, "executor": executor}));
        let tasks = launch(&[using(&offer, "a", &volume), second]);
        cluster.accept(&framework, &[&offer], &[make(&volume), vec![tasks]].concat());
        let cause = if shared { "should not contain any shared" } else { "more than available" };
        assert_says(&cluster.statuses(&framework)[0], cause);
        assert_eq!(cluster.used(), "cpus:1;disk:10");
    }
}

#[test]
fn a_bad_operation_changes_nothing_and_the_next_one_goes_on() {
    let at = |path| {
        let mut volume = volume("w", "web", false);
        volume["disk"]["volume"]["container_path"] = json!(path);
        operation("CREATE", json!([volume]))
    };
    for (bad, cause) in [
        (operation("RESERVE", reserved("cpus:1", "other")), "allocated to role 'web'"),
        (operation("RESERVE", reserved("cpus:5", "web")), "does not contain"),
        (operation("RESERVE", resources("cpus(web):1")), "not dynamically reserved"),
        (operation("UNRESERVE", resources("mem(web):1")), "not dynamically reserved"),
        (
            operation("UNRESERVE", json!([volume("v", "web", false)])),
            "destroy the persistent volume first",
        ),
        (operation("CREATE", json!([volume("v", "web", false)])), "not unique"),
        (operation("CREATE", json!([volume("w", "web", true)])), "SHARED_RESOURCES"),
        (operation("CREATE", json!([volume("..", "web", false)])), "Invalid persistence ID"),
        (at("../out"), "inside the sandbox"),
        (at("/etc"), "inside the sandbox"),
        (operation("DESTROY", json!([volume("w", "web", false)])), "not found"),
        (operation("GROW_VOLUME", json!([])), "does not support the operation GROW_VOLUME"),
    ] {
        let mut cluster = Cluster::new();
        cluster.agent("cpus:4;mem(web):64;disk:20");
        let framework = cluster.subscribe(json!({"role": "web"}));
        let offer = cluster.offer(&framework);
        let last = operation("RESERVE", reserved("disk:10", "web"));
        cluster.accept(
            &framework,
            &[&offer],
            &[make(&volume("v", "web", false)), vec![bad, last]].concat(),
        );
        assert_says(&outcomes(&mut cluster, &framework)[2], cause);
        cluster.pass(1.0);
        let left = shown(&cluster.offer(&framework)["resources"]);
        assert_eq!(left, "cpus:4;mem(web):64;disk(web):10;disk(web)[v]:10");
    }
}

fn reserve_one(agent: &Agent) -> Value {
    json!({"agent_id": {"value": agent.id}, "resources": reserved("cpus:1", "web")})
}

fn total(cluster: &Cluster) -> String {
    shown(&cluster.read("GET_AGENTS")["agents"][0]["total_resources"])
}

#[test]
fn an_operator_may_reserve_what_is_on_offer_but_not_what_is_in_use() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({}));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    cluster.pass(1.0);
    assert_eq!(cluster.operate("RESERVE_RESOURCES", reserve_one(&agent)), Ok(202));
    assert_eq!(cluster.events(framework.stream, "RESCIND").len(), 1);
    assert_refused(
        cluster.operate("RESERVE_RESOURCES", reserve_one(&agent)),
        409,
        "do not contain cpus:1",
    );
    assert_eq!(total(&cluster), "cpus:1;cpus(web):1");
}

#[test]
fn a_reservation_that_a_launch_overtakes_is_refused_and_leaves_the_store() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:1");
    let framework = cluster.subscribe(json!({}));
    let before = cluster.store.clone();
    let Ok(Reply::Change(prepared)) = cluster.prepare("RESERVE_RESOURCES", reserve_one(&agent))
    else {
        panic!()
    };
    cluster.write(&prepared.changes()[0]);
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    assert_refused(
        cluster.harness.master.apply(prepared, cluster.harness.now),
        409,
        "do not contain",
    );
    cluster.pass(0.0);
    assert_eq!(cluster.store, before);
}

#[test]
fn after_a_crash_the_newer_of_the_store_and_the_agent_has_the_reservations() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:2");
    cluster.operate("RESERVE_RESOURCES", reserve_one(&agent)).unwrap();
    cluster.restart();
    let mut agent = cluster.join(agent.report);
    assert_eq!(total(&cluster), "cpus:1;cpus(web):1");
    assert!(matches!(cluster.obey(&mut agent)[..], [Frame::Checkpoint(_)]));

    let older = cluster.store.clone();
    cluster.operate("RESERVE_RESOURCES", reserve_one(&agent)).unwrap();
    cluster.obey(&mut agent);
    cluster.store = older;
    cluster.restart();
    let agent = cluster.join(agent.report);
    assert_eq!((total(&cluster), cluster.frames(&agent)), ("cpus(web):2".into(), vec![]));
}

#[test]
fn an_agent_hears_of_a_volumes_end_before_its_id_is_used_again() {
    for meanwhile in ["nothing", "disconnected", "restart", "crash", "unreachable", "new name"] {
        let mut cluster = Cluster::new();
        let mut agent = cluster.agent("disk:20");
        let id = json!({"value": agent.id});
        let volumes = |name| json!({"agent_id": id, "volumes": [volume(name, "web", false)]});
        let reserve = json!({"agent_id": id, "resources": reserved("disk:20", "web")});
        cluster.operate("RESERVE_RESOURCES", reserve).unwrap();
        cluster.operate("CREATE_VOLUMES", volumes("v")).unwrap();
        cluster.operate("CREATE_VOLUMES", volumes("kept")).unwrap();
        cluster.obey(&mut agent);

        // From here on, nothing reaches the agent.
        if meanwhile == "disconnected" {
            cluster.disconnect(agent.link);
        }
        cluster.operate("DESTROY_VOLUMES", volumes("v")).unwrap();
        let Ok(Reply::Change(create)) = cluster.prepare("CREATE_VOLUMES", volumes("v")) else {
            panic!("refused: {meanwhile}")
        };
        cluster.write(&create.changes()[0]);
        if meanwhile != "crash" {
            cluster.harness.master.apply(create, cluster.harness.now).unwrap();
            cluster.pass(0.0);
        }
        if ["restart", "crash", "unreachable"].contains(&meanwhile) {
            cluster.restart();
        }
        match meanwhile {
            "unreachable" => cluster.pass(600.0),
            "new name" => agent.report.agent_info.hostname = "renamed".into(),
            _ => {}
        }

        let mut agent = cluster.join(agent.report);
        let frames = cluster.obey(&mut agent);
        let [Frame::Checkpoint(first), Frame::Checkpoint(second)] = &frames[..] else {
            panic!("{meanwhile}: {frames:?}")
        };
        let ids = [first, second]
            .map(|it| BTreeSet::from_iter(it.total.iter().filter_map(|it| it.volume_id())));
        assert_eq!(ids, [["kept"].into(), ["kept", "v"].into()]);
        // An agent that hears only the first must still count as behind.
        assert!(first.generation < second.generation);

        let agent = cluster.join(agent.report);
        assert_eq!(cluster.frames(&agent), []);
    }
}
