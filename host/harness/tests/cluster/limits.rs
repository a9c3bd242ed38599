//! What one call may carry, and what the master keeps of it.

use proffer_master::Caller;
use proffer_mesos::link::{self, to_agent::Message as Frame};
use proffer_mesos::scheduler;
use proffer_mesos::v1::{self, TaskState};
use serde_json::{Value, json};

use crate::json::*;

pub fn labels(count: usize, bytes_each: usize) -> Value {
    let label = |at: usize| json!({"key": at.to_string(), "value": "v".repeat(bytes_each)});
    json!({"labels": Value::from_iter((0..count).map(label))})
}

pub fn in_roles(prefix: &str, count: usize) -> Value {
    let roles = Value::from_iter((0..count).map(|at| format!("{prefix}{at}")));
    with(capable(&["MULTI_ROLE", "GPU_RESOURCES"]), json!({"roles": roles}))
}

/// `r0:1;r1:1` and so on.
pub fn named_resources(prefix: &str, count: usize) -> String {
    Vec::from_iter((0..count).map(|at| format!("{prefix}{at}:1"))).join(";")
}

pub fn minimums(count: usize, quantities: &Value) -> Value {
    let each = vec![json!({"quantities": quantities}); count];
    json!({"min_allocatable_resources": {"quantities": each}})
}

pub fn constraints(role: &str, count: usize, regex: &str) -> Value {
    let constraint = json!({
        "selector": {"pseudoattribute_type": "HOSTNAME"},
        "predicate": {"text_matches": {"regex": regex}},
    });
    let groups = vec![json!({"attribute_constraints": [constraint]}); count];
    json!({"offer_constraints": {"role_constraints": {role: {"groups": groups}}}})
}

#[track_caller]
pub fn assert_turned_away(cluster: &mut Cluster, info: Value, more: Value, cause: &str) {
    let stream = cluster.try_subscribe(info, more);
    let errors = cluster.events(stream, "ERROR");
    assert_eq!(errors.len(), 1, "it was admitted, despite {cause:?}");
    assert_says(&errors[0], cause);
}

#[test]
fn a_framework_past_a_limit_is_turned_away_by_name_and_others_are_served() {
    let mut cluster = Cluster::new();
    let cpus = json!({"cpus": {"value": 1}});
    let many_names = Value::from_iter((0..33).map(|at| (format!("r{at}"), json!({"value": 1}))));
    for (info, cause) in [
        (with(in_roles("r", 100), json!({"labels": labels(1, 256 << 10)})), "64 KiB"),
        (json!({"labels": labels(1025, 0)}), "1024 labels"),
        (with(in_roles("r", 20), json!({"name": "n".repeat(4097)})), "'FrameworkInfo.name'"),
        (json!({"webui_url": "n".repeat(4097)}), "'FrameworkInfo.webui_url'"),
        (json!({"offer_filters": {"*": minimums(65, &cpus)}}), "64 minimums"),
        (json!({"offer_filters": {"*": minimums(1, &many_names)}}), "32 resources"),
        (json!({"role": vec!["a"; 17].join("/")}), "16 levels"),
        (in_roles(&"r".repeat(200), 6000), "1 MiB"),
    ] {
        assert_turned_away(&mut cluster, info, json!({}), cause);
    }
    let costly = constraints("*", 100, "(?:.?){900}");
    assert_turned_away(&mut cluster, json!({}), costly, "--max-per-principal constraints=");

    let ordinary = cluster.subscribe(json!({}));
    cluster.agent("cpus:1");
    cluster.offer(&ordinary);
}

#[test]
fn an_update_or_a_return_past_a_limit_is_refused_and_loses_nothing() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({}));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    let id = json!({"value": framework.id});
    let info = json!({"user": "alice", "name": "test", "id": id, "labels": labels(1025, 0)});
    let update = cluster.try_call(&framework, "UPDATE_FRAMEWORK", json!({"framework_info": info}));
    assert_refused(update, 400, "1024 labels");
    assert_turned_away(&mut cluster, info, json!({}), "1024 labels");
    assert_eq!(cluster.reconcile(&framework, "t", None), ["t STAGING RECONCILIATION"]);
}

#[test]
fn a_request_names_a_bounded_number_of_resources() {
    let mut cluster = Cluster::new();
    let framework = cluster.subscribe(json!({}));
    let mut request = |text: &str| {
        cluster.try_call(
            &framework,
            "REQUEST",
            json!({"requests": [{"resources": resources(text)}]}),
        )
    };
    assert_eq!(request(&named_resources("r", 32)), Ok(202));
    assert_refused(request(&named_resources("r", 4000)), 400, "32 resources");
    assert_refused(request(&named_resources(&"r".repeat(200), 1)), 400, "128 bytes");
}

#[test]
fn an_accept_past_a_limit_is_refused_whole_and_its_offer_stays_open() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({"role": "web"}));
    let offer = cluster.offer(&framework);
    let reserve =
        json!({"type": "RESERVE", "reserve": {"resources": reserved("cpus:0.001", "web")}});
    let tasks = vec![task(&offer, "t", "cpus:0.001"); 10_001];
    for (operations, cause) in [
        (vec![launch(&[]); 10_001], "10000 operations"),
        (vec![reserve; 257], "256 operations"),
        (vec![launch(&tasks)], "10000 tasks"),
    ] {
        let body = json!({"offer_ids": [offer["id"]], "operations": operations});
        assert_refused(cluster.try_call(&framework, "ACCEPT", body), 400, cause);
    }
    cluster.accept(&framework, &[&offer], &[launch(&tasks[..1])]);
    assert!(matches!(cluster.obey(&mut agent)[..], [Frame::Launch(_)]));
}

#[test]
fn a_refusal_does_not_repeat_a_long_text_to_every_task() {
    let mut cluster = Cluster::new();
    cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({}));
    let offer = cluster.offer(&framework);
    let unknown = json!({"id": {"value": "é".repeat(1 << 20)}});
    cluster.accept(&framework, &[&unknown], &[launch(&[task(&offer, "t", "cpus:1")])]);
    assert!(cluster.statuses(&framework)[0]["message"].as_str().unwrap().len() <= 4096);
}

#[test]
fn the_master_admits_no_more_on_an_agent_than_the_agent_can_report() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:100");
    let (mut launched, mut refusals) = (Vec::new(), Vec::new());
    for (user, count, bytes) in
        [("a", 5, 14 << 20), ("b", 120, 250 << 10), ("c", 120, 250 << 10), ("d", 120, 250 << 10)]
    {
        let framework = cluster.subscribe(json!({"user": user}));
        let offer = cluster.offer(&framework);
        cluster.call(&framework, "SUPPRESS", json!({}));
        let tasks = Vec::from_iter((0..count).map(|at| task(&offer, &at.to_string(), "cpus:0.01")));
        let mut call: scheduler::Call = decode(&json!({
            "type": "ACCEPT", "framework_id": {"value": framework.id},
            "accept": {"offer_ids": [offer["id"]], "operations": [launch(&tasks)]},
        }));
        // So much JSON would be slow to decode.
        let label = v1::Label { key: "k".repeat(bytes), value: None };
        for task in
            &mut call.accept.as_mut().unwrap().operations[0].launch.as_mut().unwrap().task_infos
        {
            task.labels = Some(v1::Labels { labels: vec![label.clone()] });
        }
        let stream_id = framework.stream.0.to_string();
        let caller = Caller { stream_id: Some(&stream_id), ..Default::default() };
        cluster.harness.master.handle_call(call, caller, cluster.harness.now).unwrap();
        cluster.pass(0.0);
        let frames = cluster.obey(&mut agent);
        launched.push(frames.iter().filter(|it| matches!(it, Frame::Launch(_))).count());
        refusals.extend(cluster.statuses(&framework).into_iter().take(1));
    }
    assert!(launched.iter().sum::<usize>() * (250 << 10) < link::MAX_FRAME, "{launched:?}");
    assert!(matches!(launched[..], [0, 90..=100, 90..=100, 0..=4]), "{launched:?}");
    for (status, cause) in refusals.iter().zip(["256 KiB", "24 MiB", "24 MiB", "48 MiB"]) {
        assert_eq!(status["state"], "TASK_ERROR");
        assert_says(status, cause);
    }
}

#[test]
fn a_framework_hears_a_whole_status_and_the_master_keeps_little_of_it() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({}));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    for state in [TaskState::TaskStarting, TaskState::TaskRunning].repeat(20) {
        let mut update = update(&framework, "t", state);
        update.status.message = Some("é".repeat(20_000));
        update.status.labels = Some(decode(&labels(10, 1000)));
        cluster.send(&agent, update);
        assert_eq!(cluster.statuses(&framework)[0]["message"].as_str().unwrap().len(), 40_000);
    }
    let task: v1::Task = decode(&cluster.read("GET_TASKS")["tasks"][0]);
    assert!(task.statuses.iter().map(prost::Message::encoded_len).sum::<usize>() <= 8 << 10);
    let last = task.statuses.last().unwrap();
    assert!(last.state() == TaskState::TaskRunning && last.message().starts_with("ééé"));
}

#[test]
fn a_frameworks_ended_tasks_are_bounded_in_size_as_well_as_in_number() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({}));
    for at in 0..60 {
        let (offer, id) = (cluster.offer(&framework), format!("t{at}"));
        let task = with(task(&offer, &id, "cpus:2"), json!({"labels": labels(1, 250 << 10)}));
        cluster.accept(&framework, &[&offer], &[launch(&[task])]);
        cluster.report(&agent, &framework, &id, TaskState::TaskFinished);
        let status = cluster.statuses(&framework).remove(0);
        cluster.acknowledge(&framework, &status);
    }
    let ended = cluster.read("GET_TASKS")["completed_tasks"].take();
    let ended = ended.as_array().unwrap();
    assert_eq!((ended.len(), &ended[ended.len() - 1]["name"]), (32, &json!("t59")));
}

#[test]
fn a_reservation_carries_bounded_text() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:2");
    let mut wanted = reserved("cpus:1", "web");
    wanted[0]["reservations"][0]["labels"] = labels(1, 1 << 20);
    let body = json!({"agent_id": {"value": agent.id}, "resources": wanted});
    assert_refused(cluster.operate("RESERVE_RESOURCES", body), 400, "16 KiB");
}

#[test]
fn one_principal_cannot_take_all_of_an_agents_reservations() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:100");
    let mut reserve = |principal: &str, numbers: std::ops::Range<usize>| {
        let each = numbers.map(|at| {
            let mut one = reserved("cpus:0.001", "web")[0].take();
            let more =
                json!({"principal": principal, "labels": {"labels": [{"key": at.to_string()}]}});
            one["reservations"][0] = with(one["reservations"][0].take(), more);
            one
        });
        let body = json!({"agent_id": {"value": agent.id}, "resources": Value::from_iter(each)});
        cluster.operate("RESERVE_RESOURCES", body)
    };
    assert_eq!(reserve("greedy", 0..1000), Ok(202));
    assert_refused(reserve("greedy", 1000..4000), 400, "one principal");
    assert_eq!(reserve("other", 0..1), Ok(202));
}

#[test]
fn an_agent_past_a_limit_is_refused_by_name() {
    let mut cluster = Cluster::new();
    cluster.agent(&named_resources("a", 60));
    let attribute = |at: usize, bytes: usize| json!({"name": format!("a{at}"), "type": "TEXT", "text": {"value": "v".repeat(bytes)}});
    let set = json!([{"name": "s", "type": "SET", "set": {"item": Value::from_iter((0..50_000).map(|at| at.to_string()))}}]);
    for (info, cause) in [
        (json!({"hostname": "h".repeat(1025)}), "host name"),
        (
            json!({"attributes": Value::from_iter((0..257).map(|at| attribute(at, 1)))}),
            "256 attributes",
        ),
        (json!({"attributes": [attribute(0, 1025)]}), "1 KiB"),
        (json!({"resources": set}), "256 KiB"),
        (json!({"resources": resources(&named_resources("b", 41))}), "100 kinds"),
    ] {
        let agent_info = decode(&with(json!({"hostname": "h"}), info));
        let refused = cluster.try_join(link::Register { agent_info, ..Default::default() });
        let message = refused.err().unwrap_or_else(|| panic!("admitted, despite {cause}")).message;
        assert!(message.contains(cause), "{message}");
    }
    cluster.agent(&format!("{};{}", named_resources("a", 60), named_resources("b", 40)));
}

#[test]
fn a_framework_keeps_a_bounded_number_of_filters_on_one_agent() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:1;ports:[1-200]");
    let framework = cluster.subscribe(json!({}));
    // Each refusal lacks another port, so none contains another.
    for port in 1..=100 {
        let (offer, id) = (cluster.offer(&framework), format!("t{port}"));
        let tasks = [task(&offer, &id, &format!("ports:[{port}-{port}]"))];
        let filters = json!({"refuse_seconds": 1000 + port});
        let body =
            json!({"offer_ids": [offer["id"]], "operations": [launch(&tasks)], "filters": filters});
        cluster.call(&framework, "ACCEPT", body);
        cluster.report(&agent, &framework, &id, TaskState::TaskFinished);
    }
    let filters = cluster.harness.master.allocator().filters(None, cluster.harness.now);
    assert_eq!(filters.len(), 64);
    assert_eq!((filters[0].until - cluster.harness.now).as_secs(), 1037, "the shortest make way");
}

#[test]
fn a_congested_link_takes_small_calls_and_refuses_large_ones_until_it_drains() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:1;mem:64");
    let framework = cluster.subscribe(json!({}));
    let message = |bytes: usize| json!({"agent_id": {"value": agent.id}, "executor_id": {"value": "e"}, "data": "A".repeat(bytes)});
    cluster.harness.master.set_congested(agent.link, true);
    assert_refused(cluster.try_call(&framework, "MESSAGE", message(1 << 20)), 503, "try again");
    cluster.call(&framework, "MESSAGE", message(1 << 10));
    cluster.harness.master.set_congested(agent.link, false);
    cluster.call(&framework, "MESSAGE", message(1 << 20));
}
