use proffer_sdk::testing::*;

use super::*;

fn cluster() -> Cluster {
    let agents = ["a", "b", "c"].map(|zone| agent(zone, "cpus:4").attribute("zone", zone));
    let cluster = agents.into_iter().fold(Cluster::new(), Cluster::agent);
    let cluster = cluster.framework(framework("etl").role("batch")).framework(framework("web"));
    cluster.table("prices", "Zone,Price\nb,0.9\nC,0.3")
}

#[test]
fn only_the_listed_roles_get_the_cheapest_first_and_wait_for_it() {
    let policy: Cheapest = configure(r#"{"roles": ["batch"], "max_price": 0.5}"#).unwrap();
    for cluster in (0..8).map(|seed| cluster().seed(seed)) {
        assert_eq!(cluster.placement_order(&policy, "etl"), ["c", "b", "a"]);
        assert_eq!(cluster.placement_order(&policy, "web"), cluster.agent_order(&policy));
    }
    let passes = |framework| {
        ["a", "b", "c"].map(|it| cluster().filter(&policy, offer(it, framework)).is_offer())
    };
    assert_eq!([passes("etl"), passes("web")], [[false, false, true], [true; 3]]);
}
