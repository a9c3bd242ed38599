use proffer_sdk::testing::*;

use super::*;

#[test]
fn the_agent_with_least_room_goes_first() {
    let cluster = Cluster::new()
        .agent(agent("large", "cpus:8;disk:6000"))
        .agent(agent("small", "cpus:8;disk:2000"))
        .agent(agent("busy", "cpus:8;disk:3000").used("cpus:7"));
    assert_eq!(cluster.agent_order(&Pack::default()), ["busy", "small", "large"]);
    let by_disk = Pack { by: Some("disk".into()), ..Pack::default() };
    assert_eq!(cluster.agent_order(&by_disk), ["small", "busy", "large"]);
}

#[test]
fn several_resources_count_as_shares_of_the_cluster() {
    let cluster = Cluster::new()
        .agent(agent("few-cpus", "cpus:2;gpus:3;mem:1024"))
        .agent(agent("few-gpus", "cpus:8;gpus:1;mem:1024"))
        .agent(agent("little-of-both", "cpus:4;gpus:1;mem:65536"));
    let policy = Pack { by: Some("cpus,gpus".into()), ..Pack::default() };
    assert_eq!(cluster.agent_order(&policy), ["little-of-both", "few-cpus", "few-gpus"]);
}

#[test]
fn a_sliver_waits_only_while_it_may_grow() {
    let policy = Pack { min_cpus: 3.0, min_mem: 512.0, ..Pack::default() };
    let passes = |agent| {
        let cluster = Cluster::new().agent(agent).framework(framework("f"));
        cluster.filter(&policy, offer("a", "f")).is_offer()
    };
    let with_used = |used| agent("a", "cpus:4;mem:1024").used(used);
    assert!(!passes(with_used("cpus:2").since_release(29.0)));
    assert!(!passes(with_used("mem:768").since_release(29.0)));
    assert!(passes(with_used("cpus:1").since_release(0.0)));
    assert!(passes(with_used("cpus:2").since_release(30.0)));
    assert!(passes(with_used("cpus:2")));
    assert!(passes(agent("a", "cpus:2;mem:256").since_release(0.0)));
}

#[test]
fn negative_patience_is_refused() {
    let refusal = configure::<Pack>(r#"{"patience": -1}"#).err();
    assert_eq!(refusal.unwrap(), "patience cannot be negative");
}
