use proffer_sdk::testing::*;

use super::*;

fn beside_a_busy_one(idle: FrameworkBuilder) -> Cluster {
    let busy = framework("busy").used("cpus:6");
    Cluster::new().agent(agent("a", "cpus:8").used("cpus:6")).framework(busy).framework(idle)
}

#[test]
fn a_back_off_grows_with_each_decline_up_to_its_limit() {
    for (declines, age, first) in [
        (0, 1.0, "idle"),
        (1, 59.0, "busy"),
        (1, 60.0, "idle"),
        (9, 119.0, "busy"),
        (9, 120.0, "idle"),
    ] {
        let cluster = beside_a_busy_one(framework("idle").declined(declines, age));
        assert_eq!(cluster.framework_order(&Backoff::default())[0], first, "{declines}, {age}");
    }
}

#[test]
fn those_that_are_backed_off_take_turns_whatever_their_shares() {
    let cluster = beside_a_busy_one(framework("small").declined(1, 2.0).since_offer(2.0))
        .framework(framework("large").used("cpus:5").declined(3, 9.0).since_offer(9.0));
    assert_eq!(cluster.framework_order(&Backoff::default()), ["busy", "large", "small"]);
}

#[test]
fn a_role_goes_last_only_if_all_its_frameworks_do() {
    let cluster = beside_a_busy_one(framework("idle").role("x").declined(1, 1.0))
        .framework(framework("quiet").role("x").suppressed());
    assert_eq!(cluster.framework_order(&Backoff::default()), ["busy", "idle"]);
    let cluster = cluster.framework(framework("new").role("x"));
    assert_eq!(cluster.framework_order(&Backoff::default()), ["new", "idle", "busy"]);
}

#[test]
fn it_is_passed_over_only_on_request() {
    let cluster = beside_a_busy_one(framework("idle").declined(1, 1.0));
    assert!(cluster.filter(&Backoff::default(), offer("a", "idle")).is_offer());
    let strict = Backoff { pass_over: true, ..Backoff::default() };
    assert!(!cluster.filter(&strict, offer("a", "idle")).is_offer());
    assert!(cluster.filter(&strict, offer("a", "busy")).is_offer());
}

#[test]
fn offers_are_bounded_in_number_and_in_time() {
    let cluster = beside_a_busy_one(framework("idle").open_offers(2));
    let policy = Backoff { max_open_offers: Some(2), ..Backoff::default() };
    assert!(!cluster.filter(&policy, offer("a", "idle")).is_offer());
    assert_eq!(cluster.filter(&policy, offer("a", "busy")).expiry(), Some(60.0));
}

#[test]
fn refusals_are_shortened_for_the_named_frameworks() {
    let cluster = beside_a_busy_one(framework("idle"));
    let policy: Backoff = configure(r#"{"max_refusal": 1, "max_refusal_for": ["busy"]}"#).unwrap();
    assert_eq!(cluster.filter(&policy, offer("a", "busy")).longest_refusal(), Some(1.0));
    assert_eq!(cluster.filter(&policy, offer("a", "idle")).longest_refusal(), None);
}

#[test]
fn senseless_settings_are_refused_by_name() {
    for (name, value) in [
        ("step", "-1"),
        ("max_backoff", "-1"),
        ("max_open_offers", "0"),
        ("max_hold", "0"),
        ("max_refusal", "-1"),
        ("max_refusal_for", r#"["a"]"#),
    ] {
        let refusal = configure::<Backoff>(&format!(r#"{{"{name}": {value}}}"#)).err();
        assert!(refusal.unwrap().starts_with(name));
    }
}
