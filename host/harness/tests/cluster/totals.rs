//! What all of a principal's frameworks, and the whole cluster, may add up to.

use proffer_master::Total;
use proffer_mesos::link::{self, to_agent::Message as Frame};
use proffer_mesos::v1::TaskState;
use proffer_sdk::{Offer, Policy, Round, Verdict};
use serde_json::{Value, json};

use crate::json::*;
use crate::limits::{assert_turned_away, constraints, in_roles, labels};

/// Each principal may have `each`, and the cluster half as much again.
fn limited(total: Total, each: u64) -> Cluster {
    Cluster::with(|config| {
        (config.limits.principal[total], config.limits.cluster[total]) = (each, each * 3 / 2);
    })
}

fn as_user(user: &str, info: &Value) -> Value {
    with(info.clone(), json!({"user": user}))
}

#[test]
fn a_principal_at_its_limit_leaves_room_for_others_and_gets_it_back_as_frameworks_leave() {
    let labelled = with(in_roles("r", 10), json!({"labels": labels(1, 1000)}));
    for (total, each, info, more) in [
        (Total::Frameworks, 2, json!({}), json!({})),
        (Total::Roles, 6, json!({"role": "a/b/c"}), json!({})),
        (Total::FrameworkBytes, 22_000, labelled, json!({})),
        (Total::Constraints, 40, json!({}), constraints("*", 2, "a{10}")),
    ] {
        let mut cluster = limited(total, each);
        let [first, _] =
            [(); 2].map(|()| cluster.subscribe_with(as_user("a", &info), more.clone()));
        let flag = |flag: &str| format!("{flag} {}=", total.name());
        assert_turned_away(
            &mut cluster,
            as_user("a", &info),
            more.clone(),
            &flag("--max-per-principal"),
        );
        cluster.subscribe_with(as_user("b", &info), more.clone());
        assert_turned_away(&mut cluster, as_user("c", &info), more.clone(), &flag("--max-total"));

        // At both limits, one that is there may still fail over.
        let id = json!({"id": {"value": first.id}});
        let first = cluster.subscribe_with(with(as_user("a", &info), id), more.clone());
        cluster.call(&first, "TEARDOWN", json!({}));
        cluster.subscribe_with(as_user("a", &info), more);
    }
}

#[test]
fn a_role_that_a_framework_has_left_counts_while_its_task_runs_there() {
    let mut cluster = limited(Total::Roles, 1);
    let mut agent = cluster.agent("cpus:1");
    let framework = cluster.subscribe(in_roles("old", 1));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    let same = json!({"user": "alice", "name": "test", "id": {"value": framework.id}});
    let update = json!({"framework_info": with(in_roles("new", 1), same)});
    assert_refused(cluster.try_call(&framework, "UPDATE_FRAMEWORK", update.clone()), 400, "roles=");
    cluster.report(&agent, &framework, "t", TaskState::TaskFinished);
    assert_eq!(cluster.try_call(&framework, "UPDATE_FRAMEWORK", update), Ok(200));
}

#[test]
fn a_task_past_a_total_is_an_error_and_what_an_agent_reports_is_kept() {
    for (total, each) in [(Total::Tasks, 2), (Total::TaskBytes, 2500)] {
        let mut cluster = limited(total, each);
        let mut agent = cluster.agent("cpus:8");
        let framework = cluster.subscribe(json!({}));
        let offer = cluster.offer(&framework);
        let labelled = |id| with(task(&offer, id, "cpus:1"), json!({"labels": labels(1, 1000)}));
        cluster.accept(&framework, &[&offer], &[launch(&["a", "b", "c"].map(labelled))]);
        assert_eq!(cluster.obey(&mut agent).len(), 2);
        let refused = cluster.statuses(&framework).remove(0);
        assert_eq!([&refused["task_id"]["value"], &refused["state"]], ["c", "TASK_ERROR"]);
        assert_says(&refused, &format!("--max-per-principal {}=", total.name()));

        let mut stricter = limited(total, 0);
        let agent = stricter.join(agent.report);
        assert!(!stricter.frames(&agent).iter().any(|frame| matches!(frame, Frame::Kill(_))));
        assert_eq!(stricter.used(), "cpus:2");
    }
}

#[test]
fn past_its_total_a_framework_sets_no_more_filters() {
    let mut cluster = limited(Total::FilterBytes, 256);
    (0..4).for_each(|_| _ = cluster.agent("cpus:1"));
    let mut filters_set_by = |user: &str| {
        let framework = cluster.subscribe(json!({"user": user}));
        for offer in cluster.offers(&framework) {
            cluster.decline(&framework, &offer, 3600.0);
        }
        cluster.call(&framework, "SUPPRESS", json!({}));
        let key = cluster.harness.master.find_framework(&framework.id).unwrap().0;
        cluster.harness.master.allocator().filters(Some(key), cluster.harness.now).len()
    };
    assert_eq!([filters_set_by("a"), filters_set_by("b")], [2, 1]);
    cluster.pass(3601.0);
    assert_eq!(cluster.harness.master.in_use(Total::FilterBytes), 0);
}

#[test]
fn past_a_total_nothing_more_is_reserved_and_anything_can_be_given_up() {
    let mut cluster = limited(Total::ReservationBytes, 200);
    let agents = [(); 2].map(|()| cluster.agent("cpus:2"));
    let mut operate = |kind, agent: &Agent| {
        let body = json!({"agent_id": {"value": agent.id}, "resources": reserved("cpus:1", "web")});
        cluster.operate(kind, body)
    };
    assert_eq!(operate("RESERVE_RESOURCES", &agents[0]), Ok(202));
    assert_refused(operate("RESERVE_RESOURCES", &agents[1]), 400, "reservation-mib=");
    assert_eq!(operate("RESERVE_RESOURCES", &agents[0]), Ok(202), "it only grows in amount");
    (0..2).for_each(|_| assert_eq!(operate("UNRESERVE_RESOURCES", &agents[0]), Ok(202)));
    assert_eq!(operate("RESERVE_RESOURCES", &agents[1]), Ok(202));
}

#[test]
fn past_a_total_no_new_agent_joins_and_a_known_one_still_returns() {
    for (total, limit) in [(Total::Agents, 1), (Total::AgentBytes, 150), (Total::ResourceKinds, 1)]
    {
        let mut cluster = Cluster::with(|config| config.limits.cluster[total] = limit);
        let known = cluster.agent("cpus:1;fpgas:1");
        let agent_info = decode(&json!({"hostname": "new", "resources": resources("tpus:1")}));
        let refused = cluster.try_join(link::Register { agent_info, ..Default::default() });
        assert!(refused.err().unwrap().message.contains(&format!("--max-total {}=", total.name())));

        let mut config = cluster.harness.master.config().clone();
        config.limits.cluster[total] = 0;
        let stored = cluster.store.values().map(|json| serde_json::from_str(json).unwrap());
        cluster.harness.restart(config, rollout(Drf), stored.collect());
        cluster.join(known.report);
    }
}

/// Asks the picky framework first, as fairness does with one that never takes anything.
struct SkipsPicky;

impl Policy for SkipsPicky {
    fn filter(&self, _: &Round, offer: &Offer) -> Verdict {
        if offer.framework().name() == "picky" { Verdict::skip("picky") } else { Verdict::offer() }
    }
}

#[test]
fn a_framework_that_passes_over_every_agent_in_many_roles_delays_no_call_and_no_freed_agent() {
    let mut cluster = Cluster::under(SkipsPicky, |config| config.allocator.round_steps = 1000);
    let mut first = cluster.agent("cpus:1");
    let plain = cluster.subscribe(json!({"role": "z"}));
    cluster.run(&plain, &mut first, "t", "cpus:1");
    cluster.call(&plain, "SUPPRESS", json!({}));
    (0..50).for_each(|_| _ = cluster.agent("cpus:1"));
    cluster.subscribe(with(in_roles("r", 200), json!({"name": "picky"})));

    let revive = json!({"type": "REVIVE", "framework_id": {"value": plain.id}});
    let stream_id = plain.stream.0.to_string();
    let caller = proffer_master::Caller { stream_id: Some(&stream_id), ..Default::default() };
    cluster.harness.master.handle_call(decode(&revive), caller, cluster.harness.now).unwrap();
    cluster.harness.step();
    let offered = cluster.harness.master.allocator().offer_count();
    assert!((1..10).contains(&offered), "the first round offered {offered} agents");

    let finished = update(&plain, "t", TaskState::TaskFinished);
    cluster.harness.master.handle_agent_message(first.link, finished.into(), cluster.harness.now);
    cluster.pass(0.0);
    let offers = cluster.offers(&plain);
    assert_eq!((offers.len(), &offers[offered]["agent_id"]["value"]), (51, &json!(first.id)));
}
