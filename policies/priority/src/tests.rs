use proffer_sdk::testing::*;

use super::*;

fn order(settings: &str, large: FrameworkBuilder, small: FrameworkBuilder) -> Vec<String> {
    let cluster = Cluster::new().agent(agent("a", "cpus:8")).framework(large.used("cpus:6"));
    cluster.framework(small).framework_order(&configure::<Priority>(settings).unwrap())
}

#[test]
fn a_label_outranks_a_lower_share_unless_labels_are_off() {
    let large = || framework("large").label("priority", "1");
    assert_eq!(order("{}", large(), framework("small")), ["large", "small"]);
    assert_eq!(order(r#"{"label": ""}"#, large(), framework("small")), ["small", "large"]);
}

#[test]
fn the_operators_word_overrides_a_label() {
    let small = framework("small").label("priority", "99");
    let settings = r#"{"frameworks": {"small": -1}}"#;
    assert_eq!(order(settings, framework("large"), small), ["large", "small"]);
}

#[test]
fn no_label_lifts_a_framework_out_of_its_role() {
    let small = framework("small").role("dev").label("priority", "99");
    let settings = r#"{"roles": {"prod": 1}}"#;
    assert_eq!(order(settings, framework("large").role("prod"), small), ["large", "small"]);
}

#[test]
fn waiting_raises_a_priority_in_whole_steps() {
    for role in ["*", "other"] {
        let first = |settings, large: FrameworkBuilder| {
            order(settings, large.role(role), framework("small")).remove(0)
        };
        assert_eq!(first("{}", framework("large").since_offer(59.0)), "small");
        assert_eq!(first("{}", framework("large").since_offer(60.0)), "large");
        assert_eq!(first("{}", framework("large").since_arrival(60.0)), "large");
        assert_eq!(first(r#"{"ageing": null}"#, framework("large").since_offer(999.0)), "small");
    }
}

#[test]
fn senseless_settings_are_refused_by_name() {
    assert!(configure::<Priority>(r#"{"ageing": 0}"#).err().unwrap().starts_with("ageing"));
    let refusal = configure::<Priority>(r#"{"roles": {"prod": "high"}}"#).err();
    assert!(refusal.unwrap().starts_with("roles.prod"));
}
