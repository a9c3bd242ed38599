use proffer_sdk::testing::*;

use super::*;

fn verdicts(used: &str, prod: FrameworkBuilder) -> [Verdict; 2] {
    let cluster = Cluster::new().agent(agent("a", "cpus:8;mem:800").used(used));
    let cluster = cluster.framework(framework("batch")).framework(prod.role("prod/web"));
    let policy = || configure::<Headroom>(r#"{"role": "prod", "cpus": 3, "mem": 100}"#).unwrap();
    ["batch", "web"].map(|it| cluster.filter(&policy(), offer("a", it)))
}

#[test]
fn others_are_offered_only_what_leaves_the_room_free_however_much_the_role_uses() {
    let [batch, web] = verdicts("cpus:4", framework("web").used("cpus:4"));
    assert_eq!(
        (batch.cap("cpus"), batch.cap("mem"), web),
        (Some(1.0), Some(700.0), Verdict::offer())
    );
    assert!(!verdicts("cpus:5", framework("web"))[0].is_offer());
}

#[test]
fn what_is_on_offer_to_the_role_counts_as_its_room() {
    assert_eq!(verdicts("cpus:5", framework("web").on_offer("cpus:2"))[0].cap("cpus"), Some(2.0));
}

#[test]
fn a_role_without_an_amount_or_an_amount_without_a_role_is_refused() {
    for settings in [r#"{"role": "prod"}"#, r#"{"cpus": 1}"#] {
        assert!(configure::<Headroom>(settings).is_err());
    }
}
