use std::time::Duration;

use proffer_mesos::link::{self, to_agent::Message as Frame};
use proffer_mesos::v1::{self, TaskState::*};
use proffer_mesos::{text, to_json_value};
use serde_json::{Value, json};

use crate::json::*;

pub fn lasting() -> Value {
    with(capable(&["PARTITION_AWARE"]), json!({"checkpoint": true, "failover_timeout": 600}))
}

/// An agent of 4 cpus on which `t` has one.
pub fn running(info: Value) -> (Cluster, Agent, Framework) {
    let mut cluster = Cluster::with(|it| it.agent_ping_timeout = Some(Duration::from_secs(15)));
    let mut agent = cluster.agent("cpus:4");
    let framework = cluster.subscribe(info);
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    cluster.report(&agent, &framework, "t", TaskRunning);
    cluster.updates(&framework);
    (cluster, agent, framework)
}

pub fn resubscribe(cluster: &mut Cluster, framework: &Framework) -> Framework {
    cluster.subscribe(with(lasting(), json!({"id": {"value": framework.id}})))
}

#[test]
fn a_broken_link_loses_the_tasks_of_a_framework_that_does_not_checkpoint() {
    let (mut cluster, agent, framework) = running(json!({}));
    cluster.pass(1.0);
    let offer = cluster.offer(&framework);
    cluster.disconnect(agent.link);
    assert_eq!(cluster.events(framework.stream, "RESCIND")[0]["offer_id"], offer["id"]);
    assert_eq!(cluster.updates(&framework), ["t LOST AGENT_DISCONNECTED"]);
    cluster.pass(5.0);
    assert!(cluster.offers(&framework).is_empty());

    // The task runs after all, and keeps its cpu until it has been killed.
    let agent = cluster.join(agent.report);
    assert!(matches!(cluster.frames(&agent).last(), Some(Frame::Kill(_))));
    assert_eq!(shown(&cluster.offer(&framework)["resources"]), "cpus:3");
}

#[test]
fn what_a_broken_link_swallowed_is_made_good_when_the_agent_returns() {
    let (mut cluster, agent, framework) = running(lasting());
    cluster.pass(1.0);
    cluster.run(&framework, &mut agent.clone(), "unheard", "cpus:1");
    cluster.disconnect(agent.link);
    cluster.call(&framework, "KILL", json!({"task_id": {"value": "t"}}));
    assert!(cluster.updates(&framework).is_empty());
    let agent = cluster.join(agent.report);
    assert_eq!(cluster.updates(&framework), ["unheard DROPPED RECONCILIATION"]);
    assert!(
        matches!(cluster.frames(&agent).last(), Some(Frame::Kill(it)) if it.task_id.value == "t")
    );
    assert_eq!(cluster.used(), "cpus:1");
}

#[test]
fn an_agent_that_misses_five_pings_is_unreachable_until_it_returns() {
    for (info, state) in [(lasting(), "UNREACHABLE"), (json!({"checkpoint": true}), "LOST")] {
        let (mut cluster, agent, framework) = running(info);
        cluster.pass(75.0);
        cluster.send(&agent, link::Pong {});
        cluster.pass(89.0);
        assert!(cluster.updates(&framework).is_empty());
        cluster.pass(1.0);
        assert_eq!(cluster.updates(&framework), [format!("t {state} AGENT_REMOVED")]);
        assert_eq!(
            cluster.events(framework.stream, "FAILURE"),
            [json!({"agent_id": {"value": agent.id}})]
        );
        assert!(
            cluster.closed.contains(&agent.link)
                && cluster.harness.master.counters().total.is_empty()
        );
        assert_eq!(
            cluster.reconcile(&framework, "t", Some(&agent.id)),
            [format!("t {state} RECONCILIATION")]
        );
        let metrics = cluster.snapshot().metrics();
        let counts = ["unreachable", "lost"].map(|it| metrics[&format!("master/tasks_{it}")]);
        assert_eq!(counts, if state == "LOST" { [0.0, 1.0] } else { [1.0, 0.0] });

        cluster.join(agent.report);
        assert_eq!(cluster.updates(&framework), ["t RUNNING AGENT_REREGISTERED"]);
        assert_eq!(cluster.snapshot().metrics()["master/tasks_unreachable"], 0.0);
        assert_eq!(cluster.used(), "cpus:1");
    }
}

#[test]
fn an_unreachable_agent_that_returns_without_its_task_has_lost_it() {
    let (mut cluster, mut agent, framework) = running(lasting());
    cluster.pass(90.0);
    agent.report.tasks.clear();
    cluster.join(agent.report);
    assert_eq!(
        cluster.updates(&framework),
        ["t UNREACHABLE AGENT_REMOVED", "t GONE AGENT_REREGISTERED"]
    );
}

#[test]
fn a_task_on_an_unreachable_agent_is_counted_once_however_it_ends() {
    for (info, ends) in [(lasting(), [TaskGone, TaskFinished]), (json!({}), [TaskLost; 2])] {
        for (is_reported, end) in [false, true].into_iter().zip(ends) {
            let (mut cluster, mut agent, _) = running(info.clone());
            cluster.pass(90.0);
            agent.report.tasks[0].set_state(TaskFinished);
            agent.report.tasks.retain(|_| is_reported);
            cluster.join(agent.report);
            assert_eq!(cluster.harness.master.counters().tasks_ended, [(end, 1)].into());
        }
    }
}

#[test]
fn a_framework_hears_how_a_task_ended_even_if_its_agent_is_then_removed() {
    let (mut cluster, agent, framework) = running(lasting());
    cluster.send(
        &agent,
        link::Update { latest_state: TaskFinished.into(), ..update(&framework, "t", TaskRunning) },
    );
    cluster.send(&agent, link::Unregister {});
    assert_eq!(cluster.updates(&framework), ["t RUNNING", "t FINISHED AGENT_REMOVED"]);
    assert!(cluster.store.is_empty());
}

#[test]
fn a_gone_agent_is_never_let_in_again() {
    let (mut cluster, agent, framework) = running(lasting());
    assert_refused(
        cluster.operate("MARK_AGENT_GONE", json!({"agent_id": {"value": "x"}})),
        404,
        "not found",
    );
    assert_eq!(
        cluster.operate("MARK_AGENT_GONE", json!({"agent_id": {"value": agent.id}})),
        Ok(200)
    );
    assert_eq!(cluster.updates(&framework), ["t GONE_BY_OPERATOR AGENT_REMOVED_BY_OPERATOR"]);
    cluster.restart();
    assert!(cluster.try_join(agent.report).is_err_and(|refused| refused.start_afresh));
    let framework = resubscribe(&mut cluster, &framework);
    assert_eq!(
        cluster.reconcile(&framework, "t", Some(&agent.id)),
        ["t GONE_BY_OPERATOR RECONCILIATION"]
    );
}

#[test]
fn a_new_agent_replaces_a_disconnected_one_at_its_address() {
    let (mut cluster, agent, framework) = running(lasting());
    cluster.disconnect(agent.link);
    let mut report = agent.report;
    report.agent_info.id = None;
    assert_ne!(cluster.join(report).id, agent.id);
    assert_eq!(cluster.updates(&framework), ["t GONE AGENT_REMOVED"]);
    assert_eq!(cluster.harness.master.counters().total.to_string(), "cpus:4");
}

#[test]
fn an_agent_that_returns_reconfigured_keeps_its_tasks_and_nobody_is_told_otherwise() {
    let domain = json!({"fault_domain": {"region": {"name": "eu"}, "zone": {"name": "eu-1"}}});
    for change in [
        json!({"attributes": [{"name": "rack", "type": "TEXT", "text": {"value": "r2"}}]}),
        json!({"hostname": "renamed"}),
        json!({"port": 5052}),
        json!({"domain": domain}),
        json!({"resources": resources("cpus:8")}),
        json!({"resources": resources("cpus:2")}),
    ] {
        let (mut cluster, mut agent, framework) = running(json!({"checkpoint": true}));
        cluster.pass(1.0);
        let stale = cluster.offer(&framework);
        let info = &mut agent.report.agent_info;
        *info = decode(&with(to_json_value(info), change.clone()));
        let agent = cluster.join(agent.report);
        assert_eq!(cluster.updates(&framework), [""; 0], "{change}");
        assert!(cluster.events(framework.stream, "FAILURE").is_empty());
        assert!(!cluster.frames(&agent).iter().any(|frame| matches!(frame, Frame::Kill(_))));
        assert_eq!(cluster.events(framework.stream, "RESCIND")[0]["offer_id"], stale["id"]);

        let info = &agent.report.agent_info;
        let offer: v1::Offer = decode(&cluster.offer(&framework));
        let cpus = |resources: &[v1::Resource]| resources[0].scalar.unwrap().value;
        assert_eq!((&offer.attributes, &offer.domain), (&info.attributes, &info.domain));
        assert_eq!(cpus(&offer.resources), cpus(&info.resources) - 1.0);
        assert_eq!(cluster.harness.master.counters().total.amount("cpus"), cpus(&info.resources));
        cluster.restart();
        let stored = &cluster.read("GET_AGENTS")["recovered_agents"][0];
        assert_eq!(
            (&stored["hostname"], &stored["port"]),
            (&json!(info.hostname), &json!(info.port()))
        );
    }
}

#[test]
fn a_changed_attribute_lifts_refusals_and_meets_constraints() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:1");
    let refuser = cluster.subscribe(json!({}));
    let offer = cluster.offer(&refuser);
    cluster.decline(&refuser, &offer, 3600.0);
    let exists = json!({"selector": {"attribute_name": "rack"}, "predicate": {"exists": {}}});
    let groups = json!({"groups": [{"attribute_constraints": [exists]}]});
    let constraints = json!({"offer_constraints": {"role_constraints": {"*": groups}}});
    let choosy = cluster.subscribe_with(json!({}), constraints);
    assert!(cluster.offers(&choosy).is_empty());

    let rack = json!({"name": "rack", "type": "TEXT", "text": {"value": "r2"}});
    agent.report.agent_info.attributes.push(decode(&rack));
    cluster.join(agent.report);
    let offer = cluster.offer(&choosy);
    cluster.decline(&choosy, &offer, 3600.0);
    cluster.pass(1.0);
    cluster.offer(&refuser);
}

#[test]
fn agents_that_swap_ports_keep_their_tasks() {
    let (mut cluster, first, framework) = running(lasting());
    let mut second = first.report.clone();
    (second.agent_info.id, second.agent_info.port, second.tasks) = (None, Some(5052), Vec::new());
    let second = cluster.join(second);
    [first.link, second.link].into_iter().for_each(|link| cluster.disconnect(link));
    let (mut first, mut second) = (first.report, second.report);
    std::mem::swap(&mut first.agent_info.port, &mut second.agent_info.port);
    cluster.join(second);
    cluster.join(first);
    assert_eq!((cluster.updates(&framework), cluster.used()), (vec![], "cpus:1".into()));
}

#[test]
fn only_a_task_that_no_longer_fits_is_reported_lost() {
    let (mut cluster, mut agent, framework) = running(json!({"checkpoint": true}));
    cluster.pass(1.0);
    cluster.run(&framework, &mut agent, "u", "cpus:3");
    agent.report.agent_info.resources = text::parse_resources("cpus:2").unwrap();
    let agent = cluster.join(agent.report);
    assert_eq!(cluster.updates(&framework), ["u LOST AGENT_RESTARTED"]);
    let frames = cluster.frames(&agent);
    assert!(matches!(&frames[1..], [Frame::Kill(it)] if it.task_id.value == "u"), "{frames:?}");
    assert_eq!(shown(&cluster.offer(&framework)["resources"]), "cpus:1");
}

#[test]
fn a_task_that_finished_before_its_agent_shrank_is_not_reported_lost() {
    let (mut cluster, mut agent, framework) = running(json!({"checkpoint": true}));
    agent.report.tasks[0].set_state(TaskFinished);
    agent.report.agent_info.resources = text::parse_resources("cpus:0.5").unwrap();
    let agent = cluster.join(agent.report);
    cluster.report(&agent, &framework, "t", TaskFinished);
    assert_eq!(cluster.updates(&framework), ["t FINISHED"]);
    assert_eq!(cluster.harness.master.counters().tasks_ended, [(TaskFinished, 1)].into());
}

#[test]
fn a_framework_that_only_agents_tell_of_has_its_failover_timeout_or_ten_minutes_to_return() {
    for (timeout, returns, lifetime) in [(0, false, 600.0), (900, false, 900.0), (0, true, 600.0)] {
        let mut cluster = Cluster::new();
        let mut agent = cluster.agent("cpus:4");
        let framework = cluster.subscribe(json!({"failover_timeout": timeout}));
        cluster.run(&framework, &mut agent, "t", "cpus:1");
        cluster.restart();
        cluster.pass(5.0);
        let agent = cluster.join(agent.report);
        cluster.pass(lifetime - 6.0);
        assert_eq!(cluster.used(), "cpus:1");
        if returns {
            resubscribe(&mut cluster, &framework);
        }
        cluster.pass(1.0);
        let is_shut_down = matches!(cluster.frames(&agent)[..], [Frame::ShutdownFramework(_)]);
        assert_eq!([cluster.used().is_empty(), is_shut_down], [!returns; 2]);
    }
}

#[test]
fn of_the_failover_timeouts_that_agents_remember_the_longest_counts() {
    for timeouts in [[0.0, 900.0], [900.0, 0.0]] {
        let mut cluster = Cluster::new();
        let framework = cluster.subscribe(json!({}));
        let agents = ["a", "b"].map(|task| {
            let mut agent = cluster.agent("cpus:1");
            cluster.run(&framework, &mut agent, task, "cpus:1");
            agent
        });
        cluster.restart();
        for (mut agent, timeout) in agents.into_iter().zip(timeouts) {
            agent.report.frameworks[0].failover_timeout = Some(timeout);
            cluster.join(agent.report);
        }
        cluster.pass(899.0);
        assert_eq!(cluster.used(), "cpus:2");
        cluster.pass(1.0);
        assert_eq!(cluster.used(), "");
    }
}

#[test]
fn an_executor_that_exits_while_a_launch_is_on_its_way_is_not_left_to_start_again() {
    for is_on_its_way in [true, false] {
        let (mut cluster, agent, framework) = running(lasting());
        cluster.pass(1.0);
        let offer = cluster.offer(&framework);
        let executor = json!({"executor_id": {"value": "e"}, "command": {"value": "run"}});
        let custom = json!({"command": null, "executor": executor});
        let tasks = ["a", "b"].map(|id| with(task(&offer, id, "cpus:1"), custom.clone()));
        cluster.accept(&framework, &[&offer], &[launch(&tasks)]);
        let [Frame::Launch(a), Frame::Launch(b)] = &cluster.frames(&agent)[..] else { panic!() };
        assert_eq!([a.reuses_executor(), b.reuses_executor()], [false, true]);
        cluster.report(&agent, &framework, "a", TaskFinished);
        if !is_on_its_way {
            cluster.report(&agent, &framework, "b", TaskRunning);
        }
        let (framework_id, executor_id) = (framework.id.as_str().into(), "e".into());
        cluster.send(&agent, link::ExecutorExited { framework_id, executor_id, status: 0 });
        let is_shut_down = matches!(cluster.frames(&agent)[..], [Frame::ShutdownExecutor(_)]);
        assert_eq!(is_shut_down, is_on_its_way);
    }
}

#[test]
fn an_agent_that_returns_smaller_keeps_only_the_tasks_that_fit() {
    let (mut cluster, mut agent, _) = running(lasting());
    agent.report.agent_info.resources = text::parse_resources("cpus:0.5").unwrap();
    let returned = cluster.join(agent.report);
    assert!(cluster.closed.contains(&agent.link));
    assert!(matches!(cluster.frames(&returned).last(), Some(Frame::Kill(_))));
    assert_eq!(
        [cluster.harness.master.counters().total.to_string(), cluster.used()],
        ["cpus:0.5", ""]
    );
}

#[test]
fn a_restarted_master_learns_tasks_executors_and_frameworks_from_its_agents() {
    let (mut cluster, mut agent, framework) = running(lasting());
    cluster.pass(1.0);
    let offer = cluster.offer(&framework);
    let executor = json!({"executor_id": {"value": "e"}, "command": {"value": "run"}, "resources": resources("cpus:1")});
    let custom =
        |offer, id| with(task(offer, id, "cpus:1"), json!({"command": null, "executor": executor}));
    cluster.accept(&framework, &[&offer], &[launch(&[custom(&offer, "u")])]);
    cluster.obey(&mut agent);

    cluster.restart();
    cluster.join(agent.report);
    let recovered = &json!(Legacy(&cluster.snapshot()).frameworks(None))["frameworks"][0];
    assert_eq!([&recovered["recovered"], &recovered["connected"]], [true, false]);
    assert_eq!(cluster.used(), "cpus:3");
    assert_refused(cluster.try_call(&framework, "REVIVE", json!({})), 403, "not subscribed");

    let framework = resubscribe(&mut cluster, &framework);
    assert_eq!(cluster.reconcile(&framework, "u", None), ["u RUNNING RECONCILIATION"]);
    let offer = cluster.offer(&framework);
    cluster.accept(&framework, &[&offer], &[launch(&[custom(&offer, "t"), custom(&offer, "v")])]);
    assert_eq!(cluster.updates(&framework), ["t ERROR TASK_INVALID"]);
    assert_eq!(cluster.used(), "cpus:4");
}

#[test]
fn reconciliation_waits_for_an_agent_that_has_yet_to_return() {
    let (mut cluster, agent, framework) = running(lasting());
    cluster.restart();
    let framework = resubscribe(&mut cluster, &framework);
    assert!(cluster.reconcile(&framework, "t", None).is_empty());
    assert!(cluster.reconcile(&framework, "t", Some(&agent.id)).is_empty());
    assert_eq!(cluster.reconcile(&framework, "t", Some("other")), ["t UNKNOWN RECONCILIATION"]);
    assert_eq!(
        json!(Legacy(&cluster.snapshot()).agents(None))["recovered_slaves"][0]["id"],
        agent.id
    );
    cluster.pass(600.0);
    assert_eq!(cluster.events(framework.stream, "FAILURE").len(), 1);
    assert_eq!(
        cluster.reconcile(&framework, "t", Some(&agent.id)),
        ["t UNREACHABLE RECONCILIATION"]
    );
}

#[test]
fn reconciliation_waits_a_little_for_an_agent_that_the_last_master_never_stored() {
    let (mut cluster, agent, framework) = running(lasting());
    cluster.store.clear();
    cluster.restart();
    let framework = resubscribe(&mut cluster, &framework);
    for expected in [&[][..], &["t UNKNOWN RECONCILIATION"]] {
        assert_eq!(cluster.reconcile(&framework, "t", Some(&agent.id)), expected);
        assert_eq!(cluster.reconcile(&framework, "t", None), expected);
        cluster.pass(30.0);
    }
}

#[test]
fn a_link_that_does_not_register_properly_is_closed() {
    let mut cluster = Cluster::new();
    let stranger = Agent { link: cluster.connect(), id: String::new(), report: Default::default() };
    cluster.send(&stranger, link::Pong {});
    assert!(cluster.closed.contains(&stranger.link));
    let mut report = link::Register::default();
    report.agent_info.resources.push(proffer_mesos::scalar("cpus", f64::NAN));
    assert!(
        cluster.try_join(report).is_err_and(|it| it.message.contains("cpus") && !it.start_afresh)
    );
}

#[test]
fn agents_that_join_together_are_pinged_apart_and_each_once_in_an_interval() {
    let mut cluster = Cluster::with(|it| it.agent_ping_timeout = Some(Duration::from_secs(16)));
    let agents: Vec<_> = (0..128).map(|_| cluster.agent("cpus:1")).collect();
    for _ in 0..32 {
        cluster.pass(1.0);
        let frames = agents.iter().flat_map(|agent| cluster.frames(agent));
        assert_eq!(frames.filter(|frame| matches!(frame, Frame::Ping(_))).count(), 8);
    }
}
