use proffer_sdk::testing::*;

use super::*;

fn cluster() -> Cluster {
    Cluster::new().agent(agent("a", "cpus:100;mem:1000;gpus:3")).filters_gpu_agents(false)
}

#[test]
fn past_usage_outweighs_the_present_share() {
    let cluster = cluster()
        .framework(framework("yesterday").usage("cpus:30"))
        .framework(framework("today").used("cpus:50"));
    assert_eq!(cluster.framework_order(&FairShare::default()), ["today", "yesterday"]);
    let short_sighted = FairShare { present_weight: 1.0, ..FairShare::default() };
    assert_eq!(cluster.framework_order(&short_sighted), ["yesterday", "today"]);
}

#[test]
fn a_roles_usage_is_divided_by_its_weight() {
    let cluster = cluster()
        .framework(framework("heavy").role("x").usage("mem:600"))
        .framework(framework("light").role("y").usage("cpus:40"));
    assert_eq!(cluster.framework_order(&FairShare::default()), ["light", "heavy"]);
    let cluster = cluster.role(role("x").weight(2.0));
    assert_eq!(cluster.framework_order(&FairShare::default()), ["heavy", "light"]);
}

#[test]
fn a_cap_counts_what_is_used_and_on_offer() {
    let policy = FairShare { max_share: 0.8, ..FairShare::default() };
    let ask = |on_offer| {
        let holder = framework("f").used("cpus:70").on_offer(on_offer);
        cluster().framework(holder).filter(&policy, offer("a", "f"))
    };
    let caps = ["cpus", "mem", "gpus"].map(|name| ask("cpus:4").cap(name).unwrap());
    assert_eq!(caps, [6.0, 800.0, 2.0]);
    assert!(!ask("cpus:10").is_offer());
}

#[test]
fn a_percentage_is_not_taken_for_a_share() {
    assert!(configure::<FairShare>(r#"{"max_share": 80}"#).err().unwrap().contains("fraction"));
    assert!(configure::<FairShare>(r#"{"half_life": "year"}"#).err().unwrap().contains("`week`"));
}
