use proffer_sdk::testing::*;

use super::*;

fn policy() -> Affinity {
    configure(r#"{"prefer": {"batch": "spot", "batch/urgent": "ondemand"}}"#).unwrap()
}

fn cluster(framework: FrameworkBuilder) -> Cluster {
    let of_type = |name| agent(name, "cpus:4").attribute("type", name);
    Cluster::new().agent(of_type("spot")).agent(of_type("ondemand")).framework(framework)
}

#[test]
fn the_label_goes_before_the_nearest_role_that_has_a_preference() {
    for (framework, first) in [
        (framework("f").role("batch/etl"), "spot"),
        (framework("f").role("batch/urgent/x"), "ondemand"),
        (framework("f").role("batch").label(LABEL, "ondemand"), "ondemand"),
    ] {
        for seed in 0..8 {
            assert_eq!(
                cluster(framework.clone()).seed(seed).placement_order(&policy(), "f")[0],
                first
            );
        }
    }
}

#[test]
fn a_poor_match_is_held_back_for_a_while_but_never_from_an_unmet_guarantee() {
    let verdict = |cluster: Cluster| cluster.now(1000.0).filter(&policy(), offer("ondemand", "f"));
    let waited = |seconds| cluster(framework("f").role("batch").waited(seconds));
    assert_eq!(verdict(waited(100.0)).held_until(), Some(1020.0));
    assert!(verdict(waited(120.0)).is_offer());
    assert!(verdict(waited(0.0).stage(Stage::Guarantees)).is_offer());
    assert!(verdict(cluster(framework("f"))).is_offer());
}
