use proffer_sdk::testing::*;

use super::*;

fn cluster(framework: FrameworkBuilder) -> Cluster {
    let zoned = ["a", "b", "c"].map(|zone| agent(zone, "cpus:4").domain("r", zone));
    zoned
        .into_iter()
        .fold(Cluster::new(), Cluster::agent)
        .agent(agent("none", "cpus:4"))
        .framework(framework)
}

#[test]
fn the_zone_with_the_fewest_tasks_and_offers_comes_first_and_alone_passes() {
    let cluster =
        cluster(framework("f").tasks_on("a", 3).tasks_on("b", 1).offer_on("b").tasks_on("c", 1));
    let policy = TopologySpread::default();
    assert_eq!(cluster.placement_order(&policy, "f"), ["c", "b", "a", "none"]);
    let tasks = |policy, agent| cluster.filter(policy, offer(agent, "f")).most_tasks();
    assert_eq!(["c", "b", "none"].map(|it| tasks(&policy, it)), [Some(1), None, None]);
    let looser = TopologySpread { max_skew: 2, ..Default::default() };
    assert_eq!(["b", "a"].map(|it| tasks(&looser, it)), [Some(1), None]);
}

#[test]
fn neither_a_full_zone_nor_a_larger_task_blocks_a_framework_for_good() {
    let (cluster, policy) =
        (cluster(framework("f").tasks_on("a", 3).waited(60.0)), TopologySpread::default());
    assert!(cluster.filter(&policy, offer("a", "f")).is_offer());
    assert_eq!(cluster.filter(&policy, offer("a", "f").declines(3)).most_tasks(), Some(8));
    let strict = TopologySpread { patience: None, ..policy };
    assert!(!cluster.filter(&strict, offer("a", "f")).is_offer());
}

#[test]
fn a_cluster_without_zones_holds_nothing_back() {
    assert!(verdict(&TopologySpread::default(), "cpus:1").is_offer());
}
