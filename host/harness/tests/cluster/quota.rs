//! Quota over a role's whole subtree, across a restart, and in explanations.

use proffer_rollout::explain::Report;
use serde_json::{Value, json};

use crate::json::*;

fn set_quota(cluster: &mut Cluster, role: &str, guarantee: Option<f64>, limit: Option<f64>) {
    let cpus = |amount: Option<f64>| amount.map(|value| json!({"cpus": {"value": value}}));
    let config = json!({"role": role, "guarantees": cpus(guarantee), "limits": cpus(limit)});
    let body = json!({"force": true, "quota_configs": [config]});
    assert_eq!(cluster.operate("UPDATE_QUOTA", body), Ok(200));
}

fn offered(cluster: &mut Cluster, framework: &Framework) -> Vec<String> {
    cluster.offers(framework).iter().map(|offer| shown(&offer["resources"])).collect()
}

fn explained(cluster: &Cluster, framework: &Framework) -> Report {
    let key = cluster.harness.master.find_framework(&framework.id).unwrap().0;
    cluster.harness.explain(key, 10).unwrap()
}

fn returning(framework: &Framework, role: &str) -> Value {
    json!({"id": {"value": framework.id}, "role": role})
}

#[test]
fn a_limit_binds_every_role_below_it() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:16");
    set_quota(&mut cluster, "batch", None, Some(4.0));
    let parent = cluster.subscribe(json!({"role": "batch"}));
    cluster.run(&parent, &mut agent, "t", "cpus:4");
    for role in ["batch/x", "batch/x/y/z"] {
        let child = cluster.subscribe(json!({"role": role}));
        cluster.pass(2.0);
        assert_eq!(offered(&mut cluster, &child), [] as [&str; 0], "{role}");
    }
}

#[test]
fn roles_below_a_limit_share_it_within_one_round() {
    let mut cluster = Cluster::with(|config| config.rounds = proffer_master::Rounds::Manual);
    set_quota(&mut cluster, "batch", None, Some(4.0));
    (0..3).for_each(|_| _ = cluster.agent("cpus:3"));
    let frameworks =
        ["batch/a", "batch/b", "batch/c/d"].map(|role| cluster.subscribe(json!({"role": role})));
    cluster.harness.run_round();
    cluster.pass(0.0);
    let offers = frameworks.map(|framework| offered(&mut cluster, &framework));
    assert_eq!(offers.concat(), ["cpus:3", "cpus:1"]);
}

#[test]
fn a_guarantee_serves_the_roles_below_it() {
    let mut cluster = Cluster::new();
    set_quota(&mut cluster, "prod", Some(4.0), Some(4.0));
    let rival = cluster.subscribe(json!({"role": "a"}));
    let child = cluster.subscribe(json!({"role": "prod/eu/web"}));
    cluster.agent("cpus:4");
    assert_eq!(offered(&mut cluster, &child), ["cpus:4"]);
    cluster.agent("cpus:2");
    assert_eq!(offered(&mut cluster, &rival), ["cpus:2"]);
}

/// What one round offers each role, of one agent.
fn shared_out<const N: usize>(
    quotas: &[(&str, Option<f64>, Option<f64>)],
    total: &str,
    roles: [&str; N],
) -> [String; N] {
    let mut cluster = Cluster::with(|config| config.rounds = proffer_master::Rounds::Manual);
    quotas
        .iter()
        .for_each(|&(role, guarantee, limit)| set_quota(&mut cluster, role, guarantee, limit));
    cluster.agent(total);
    let frameworks = roles.map(|role| cluster.subscribe(json!({"role": role})));
    cluster.harness.run_round();
    cluster.pass(0.0);
    frameworks.map(|framework| offered(&mut cluster, &framework).concat())
}

#[test]
fn the_tightest_limit_at_any_level_binds() {
    let quotas =
        [("eng", None, Some(5.0)), ("eng/a", None, Some(2.0)), ("eng/b/c", None, Some(9.0))];
    assert_eq!(
        shared_out(&quotas, "cpus:16", ["eng/a/x", "eng/b/c", "ops"]),
        ["cpus:2", "cpus:3", "cpus:11"]
    );
}

#[test]
fn a_nested_guarantee_is_kept_from_strangers_and_from_siblings() {
    let web = ("eng/web", Some(3.0), None);
    assert_eq!(shared_out(&[web], "cpus:8", ["ops"]), ["cpus:5"]);
    assert_eq!(shared_out(&[web, ("eng", None, Some(4.0))], "cpus:8", ["eng/etl"]), ["cpus:1"]);
    // It is part of the guarantee above it, and not in addition to that.
    let eng = ("eng", Some(5.0), None);
    assert_eq!(shared_out(&[web, eng], "cpus:8", ["ops"]), ["cpus:3"]);
    assert_eq!(shared_out(&[web, eng], "cpus:5", ["a", "eng/etl"]), ["", "cpus:2"]);
    assert_eq!(
        shared_out(&[web, eng], "cpus:5", ["a", "eng/etl", "eng/web"]),
        ["", "cpus:2", "cpus:3"]
    );
}

#[test]
fn guarantees_below_a_role_must_fit_its_own_quota_and_count_once() {
    let mut cluster = Cluster::new();
    cluster.agent("cpus:6");
    let mut set = |role: &str, part: &str, cpus: f64| {
        let config = json!({"role": role, part: {"cpus": {"value": cpus}}});
        cluster.operate("UPDATE_QUOTA", json!({"quota_configs": [config]})).map_err(|it| it.message)
    };
    assert_eq!(
        [set("eng", "guarantees", 5.0), set("eng/a/x", "guarantees", 4.0)],
        [Ok(200), Ok(200)]
    );
    assert!(
        set("eng/b", "guarantees", 2.0)
            .unwrap_err()
            .contains("below 'eng' are guaranteed 'cpus:6'")
    );
    assert!(set("eng/a", "limits", 3.0).unwrap_err().contains("its own limits 'cpus:3'"));
    assert!(
        set("eng-b", "guarantees", 2.0).unwrap_err().contains("'cpus:7' exceed cluster capacity")
    );
    assert_eq!(set("ops", "guarantees", 1.0), Ok(200));
}

#[test]
fn a_limit_holds_while_an_agent_has_yet_to_return() {
    for guarantee in [None, Some(2.0)] {
        let mut cluster = Cluster::new();
        set_quota(&mut cluster, "batch", guarantee, Some(2.0));
        let mut late = cluster.agent("cpus:2");
        let batch = cluster.subscribe(json!({"role": "batch"}));
        cluster.run(&batch, &mut late, "t", "cpus:2");
        let prompt = cluster.agent("cpus:8");

        cluster.restart();
        cluster.join(prompt.report);
        let batch = cluster.subscribe(returning(&batch, "batch"));
        cluster.pass(6.0);
        assert_eq!(offered(&mut cluster, &batch), [] as [&str; 0]);
        let text = &explained(&cluster, &batch).groups[0].text;
        assert!(text.contains("2 on agents that have yet to return"), "{text}");
        let free = cluster.subscribe(json!({"role": "web"}));
        assert_eq!(cluster.offers(&free).len(), 1, "a role without quota waits");

        cluster.join(late.report);
        cluster.pass(2.0);
        assert_eq!(offered(&mut cluster, &batch), [] as [&str; 0]);
        assert_eq!(cluster.used(), "cpus:2");
    }
}

#[test]
fn an_absent_agent_holds_back_no_more_of_a_limit_than_it_has_and_not_for_ever() {
    let mut cluster = Cluster::new();
    set_quota(&mut cluster, "batch", None, Some(5.0));
    let (_dead, alive) = (cluster.agent("cpus:2"), cluster.agent("cpus:8"));
    cluster.restart();
    cluster.join(alive.report);
    let batch = cluster.subscribe(json!({"role": "batch"}));
    assert_eq!(offered(&mut cluster, &batch), ["cpus:3"]);
    cluster.pass(602.0);
    assert_eq!(offered(&mut cluster, &batch), ["cpus:2"]);
}

#[test]
fn a_role_at_its_limit_is_told_so_first_with_the_figures() {
    let mut cluster = Cluster::with(|config| config.rounds = proffer_master::Rounds::Manual);
    set_quota(&mut cluster, "ml", None, Some(4.0));
    let mut agent = cluster.agent("cpus:8;mem:1024");
    let ml = cluster.subscribe(json!({"role": "ml"}));
    cluster.harness.run_round();
    cluster.pass(0.0);
    cluster.run(&ml, &mut agent, "t", "cpus:4;mem:64");
    cluster.agent("cpus:8;mem:1024");

    // Alone it would still be offered memory, and beside a rival it would be outranked.
    for has_rival in [false, true] {
        if has_rival {
            cluster.subscribe(json!({"role": "web"}));
        }
        let groups = explained(&cluster, &ml).groups;
        assert_eq!(
            Vec::from_iter(groups.iter().map(|it| (&*it.cause, it.count))),
            [("quota_limit", 2)]
        );
        assert_eq!(groups[0].text, "the quota limit of role ml leaves 0 of 4 cpus (4 in use)");
    }
}

#[test]
fn an_offer_that_quota_cuts_down_is_not_said_to_have_nothing_in_its_way() {
    let mut cluster = Cluster::with(|config| config.rounds = proffer_master::Rounds::Manual);
    cluster.agent("cpus:8");
    let ml = cluster.subscribe(json!({"role": "ml/x"}));
    for (role, guarantee, limit, cause) in
        [("web", Some(6.0), None, "quota_headroom"), ("ml", None, Some(1.0), "quota_limit")]
    {
        set_quota(&mut cluster, role, guarantee, limit);
        let group = explained(&cluster, &ml).groups.remove(0);
        assert_eq!(group.cause, cause);
        let detail = &group.agents[0].detail;
        assert!(detail.contains("may offer") && !detail.contains("nothing is in"), "{detail}");
    }
}

#[test]
fn the_weight_of_a_role_whose_frameworks_are_all_below_it_is_in_force_at_once() {
    let mut cluster = Cluster::new();
    let [below, other] = ["a/x", "b"].map(|role| cluster.subscribe(json!({"role": role})));
    (0..8).for_each(|_| _ = cluster.agent("cpus:1"));
    assert_eq!([&below, &other].map(|it| cluster.offers(it).len()), [4, 4]);
    let weights = json!({"weight_infos": [{"role": "a", "weight": 3}]});
    assert_eq!(cluster.operate("UPDATE_WEIGHTS", weights), Ok(200));
    assert_eq!([&below, &other].map(|it| cluster.offers(it).len()), [6, 2]);
}
