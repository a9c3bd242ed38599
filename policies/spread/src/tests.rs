use proffer_sdk::testing::*;

use super::*;

#[test]
fn the_agent_with_most_room_goes_first() {
    let cluster = Cluster::new()
        .agent(agent("busy", "cpus:8;mem:3000").used("cpus:7"))
        .agent(agent("idle", "cpus:8;mem:2000"));
    assert_eq!(cluster.agent_order(&Spread::default()), ["idle", "busy"]);
    let by_memory = Spread { by: Some("mem".into()), ..Spread::default() };
    assert_eq!(cluster.agent_order(&by_memory), ["busy", "idle"]);
}

#[test]
fn an_agent_is_withheld_from_a_framework_with_enough_tasks_there() {
    let cluster = Cluster::new().agent(agent("a", "cpus:8")).framework(framework("f"));
    let policy: Spread = configure(r#"{"max_tasks_per_agent": 2}"#).unwrap();
    assert!(cluster.filter(&policy, offer("a", "f").tasks(1)).is_offer());
    assert!(!cluster.filter(&policy, offer("a", "f").tasks(2)).is_offer());
    assert!(configure::<Spread>(r#"{"max_tasks_per_agent": 0}"#).is_err());
}
