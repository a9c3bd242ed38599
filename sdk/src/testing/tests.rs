//! Each view gives back what its builder was told, and the defaults decide as Mesos does.

use super::*;
use crate::prelude::*;

struct Mesos;

impl Policy for Mesos {}

#[test]
fn an_agent_reads_as_described() {
    let described = agent("a", "cpus:8;fpgas:2;ports:100")
        .used("cpus:1.5")
        .on_offer("cpus:2;fpgas:1")
        .attribute("rack", "7")
        .domain("eu", "eu-1")
        .since_release(3.0);
    Cluster::new().now(100.0).agent(described).with_round(|round| {
        let agent = round.agents().next().unwrap();
        let free: Vec<_> = agent.free().iter().collect();
        assert_eq!(free, [("cpus", 4.5), ("ports", 100.0), ("fpgas", 1.0)]);
        assert_eq!((agent.open_offers(), agent.attributes().number("rack")), (1, Some(7.0)));
        assert_eq!((agent.region(), agent.zone()), (Some("eu"), Some("eu-1")));
        assert_eq!((agent.since_release(), agent.since_offer()), (Some(3.0), None));
        assert_eq!(round.dominant_share(&agent.free()), 4.5 / 8.0);
        assert_eq!(round.summed_share(&agent.free()), 4.5 / 8.0 + 0.5);
    });
}

#[test]
fn a_framework_reads_as_described() {
    let described = framework("f")
        .principal("ops")
        .used("cpus:1")
        .on_offer("cpus:2")
        .usage("mem:64")
        .declined(4, 60.0)
        .since_arrival(90.0);
    Cluster::new().now(500.0).framework(described).with_round(|round| {
        let framework = round.frameworks().next().unwrap();
        assert_eq!((framework.principal(), framework.role().path()), (Some("ops"), "*"));
        assert_eq!((framework.allocated().cpus(), framework.on_offer("cpus")), (3.0, 2.0));
        assert_eq!(framework.usage(HalfLife::Week).get("mem"), 64.0);
        assert_eq!((framework.declines(HalfLife::Minute), framework.declines_in_a_row()), (2.0, 4));
        assert_eq!((framework.since_arrival(), framework.since_launch()), (90.0, None));
    });
}

#[test]
fn a_role_sums_its_subtree_and_keeps_its_own_frameworks_in_a_leaf() {
    let cluster = Cluster::new()
        .role(role("eng").weight(2.0).guarantees("cpus:4").limits("cpus:6"))
        .framework(framework("own").role("eng").used("cpus:1"))
        .framework(framework("child").role("eng/web").used("cpus:2"));
    cluster.with_round(|round| {
        let roles: Vec<_> = round.roles().map(|it| (it.path(), it.used().cpus())).collect();
        assert_eq!(roles, [("eng", 3.0), ("eng/.", 1.0), ("eng/web", 2.0)]);
        let eng = round.frameworks().next().unwrap().role().parent().unwrap();
        assert_eq!((eng.weight(), eng.guarantee("cpus")), (2.0, 4.0));
        assert_eq!((eng.limit("cpus"), eng.limit("mem")), (Some(6.0), None));
        assert_eq!(eng.frameworks().len(), 2);
        assert!(round.roles().all(|it| it.is_within("eng") && !it.is_within("en")));
    });
}

#[test]
fn roles_go_by_weighted_share_and_then_their_frameworks_by_share() {
    let cluster = Cluster::new()
        .agent(agent("a", "cpus:10;mem:1000"))
        .framework(framework("large").role("x").used("mem:300"))
        .framework(framework("small").role("x").used("cpus:1"))
        .framework(framework("other").role("y").used("cpus:2"))
        .framework(framework("quiet").suppressed());
    assert_eq!(cluster.framework_order(&Mesos), ["other", "small", "large"]);
    let weighted = cluster.clone().role(role("x").weight(2.0));
    assert_eq!(weighted.framework_order(&Mesos), ["small", "large", "other"]);
    let by_cpus = cluster.excluded_from_shares("mem");
    assert_eq!(by_cpus.framework_order(&Mesos), ["large", "small", "other"]);
}

#[test]
fn declared_minimums_replace_the_masters() {
    let cluster = Cluster::new()
        .minimums("cpus:1")
        .agent(agent("a", "cpus:4;mem:1024"))
        .framework(framework("plain"))
        .framework(framework("choosy").minimum("cpus:2;mem:64").minimum("mem:512"));
    let passes =
        |name, resources| cluster.filter(&Mesos, offer("a", name).resources(resources)).is_offer();
    assert!(passes("plain", "cpus:1") && !passes("plain", "mem:512"));
    assert!(passes("choosy", "mem:512") && !passes("choosy", "cpus:2"));
}

#[test]
fn gpu_agents_need_the_capability_unless_the_flag_is_off() {
    let cluster = Cluster::new()
        .agent(agent("a", "cpus:4;gpus:1"))
        .framework(framework("plain"))
        .framework(framework("able").capability(Capability::GpuResources));
    assert!(cluster.filter(&Mesos, offer("a", "able")).is_offer());
    assert!(!cluster.filter(&Mesos, offer("a", "plain")).is_offer());
    assert!(cluster.filters_gpu_agents(false).filter(&Mesos, offer("a", "plain")).is_offer());
}

#[test]
fn a_setting_of_the_wrong_type_is_named() {
    crate::settings! {
        struct Capped { cap: u32 = 1 }
    }
    impl Policy for Capped {}
    let refusal = configure::<Capped>(r#"{"cap": "many"}"#).err().unwrap();
    assert_eq!(refusal, r#"cap: invalid type: string "many", expected u32"#);
}

#[test]
fn a_memo_works_each_key_out_once() {
    let memo = Memo::default();
    assert_eq!([memo.get(1, || 10), memo.get(2, || 20), memo.get(1, || 30)], [10, 20, 10]);
}

#[test]
#[should_panic(expected = "`cpus=2` is not NAME:NUMBER")]
fn mistyped_resources_are_named() {
    let _ = agent("a", "cpus=2");
}

#[test]
#[should_panic(expected = "the rank of a holds a NaN")]
fn a_nan_rank_fails_the_test_as_it_would_fail_the_round() {
    struct Broken;
    impl Policy for Broken {
        fn rank_agent(&self, _: &Round, agent: &Agent) -> Rank {
            Rank::new(agent.free().gpus() / agent.total().gpus())
        }
    }
    Cluster::new().agent(agent("a", "cpus:1")).agent_order(&Broken);
}
