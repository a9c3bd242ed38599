use serde_json::json;

use super::*;

fn declared() -> Vec<Setting> {
    let description = json!({
        "settings": [
            {"name": "min_mem", "type": "number", "description": "In MB."},
            {"name": "wait", "type": "number", "description": "Seconds to wait."},
            {"name": "cap", "type": "integer"},
            {"name": "strict", "type": "boolean"},
            {"name": "label", "type": "text"},
            {"name": "roles", "type": "list", "items": "text"},
            {"name": "sizes", "type": "list"},
            {"name": "ranks", "type": "map", "items": "number"},
            {"name": "later", "type": "duration", "unit": "seconds"},
        ],
        "defaults": {"min_mem": 32.0},
    });
    Setting::parse_all(description.to_string().as_bytes()).unwrap()
}

fn checked(list: &str) -> Result<Value, String> {
    let settings = Settings::from_list(list).and_then(|it| it.checked("p", Some(&declared())));
    settings.map(|it| json!(it)).map_err(|refusal| refusal.to_string())
}

#[test]
fn typed_values_take_the_declared_type() {
    for (typed, expected) in [
        ("", json!({})),
        ("min_mem=512", json!({"min_mem": 512})),
        (" min_mem = .5 ,", json!({"min_mem": 0.5})),
        ("cap=1e3,strict=Yes", json!({"cap": 1000, "strict": true})),
        ("cap=18446744073709551615", json!({"cap": u64::MAX})),
        ("cap=1,cap=none", json!({"cap": null})),
        ("min_mem=4G,wait=10s", json!({"min_mem": 4096, "wait": 10})),
        ("min_mem=512m,wait=2m", json!({"min_mem": 512, "wait": 120})),
        ("cap=1.5 GiB,wait=250ms", json!({"cap": 1536, "wait": 0.25})),
        ("ranks=a:2min,b:2M", json!({"ranks": {"a": 120, "b": 2}})),
        ("label=007", json!({"label": "007"})),
        ("label=a=b", json!({"label": "a=b"})),
        ("roles=web, 2024,cap=2", json!({"roles": ["web", "2024"], "cap": 2})),
        ("roles=", json!({"roles": []})),
        (r#"roles=["a,b=\"c"],cap=2"#, json!({"roles": ["a,b=\"c"], "cap": 2})),
        ("sizes=1;2.5;big", json!({"sizes": [1, 2.5, "big"]})),
        (r#"sizes=["1"]"#, json!({"sizes": ["1"]})),
        ("ranks=eng/web:2,dev:-1", json!({"ranks": {"eng/web": 2, "dev": -1}})),
        ("ranks=a=1;b=2,cap=3", json!({"ranks": {"a": 1, "b": 2}, "cap": 3})),
        (r#"ranks={"a": 1, "b": "2"}"#, json!({"ranks": {"a": 1, "b": 2}})),
        ("later=5", json!({"later": 5})),
    ] {
        assert_eq!(checked(typed), Ok(expected), "{typed}");
    }
}

#[test]
fn a_mistake_is_named_with_its_cure() {
    for (typed, expected) in [
        ("min_mem", "`min_mem` is not a setting; write KEY=VALUE"),
        ("=4", "`=4` is not a setting"),
        ("min-memory=4", "p has no setting `min-memory`; did you mean `min_mem`?"),
        ("zzz=4", "p has no setting `zzz`; it has min_mem, wait, cap"),
        ("min_mem=4s", r#"a number of MB, or a size such as 512M or 4G, and "4s" is not"#),
        ("wait=4M", "`wait` must be a number of seconds"),
        ("cap=5m", "with `min` for minutes or `MB` for megabytes"),
        ("min_mem=", "must be a number"),
        ("min_mem=NaN", "must be a number"),
        ("min_mem=1e999", "must be a number"),
        ("min_mem=1,5", "must be a number"),
        ("cap=1.5", "must be a whole number"),
        ("strict=maybe", "must be true or false"),
        ("roles=[a", "must be a list"),
        ("ranks=a", "must be a map"),
        ("ranks=a:high", "with each value a number"),
    ] {
        let message = checked(typed).unwrap_err();
        assert!(message.contains(expected), "{typed}: {message}");
    }
}

#[test]
fn what_is_shown_reads_back_as_the_same_settings() {
    let first = checked("cap=2,label=x y,ranks=a:1,b:2,roles=a,b,strict=off").unwrap();
    let shown = Settings::from_json(first.to_string().as_bytes()).unwrap().to_string();
    assert_eq!(shown, r#"cap=2,label=x y,ranks={"a":1,"b":2},roles=["a","b"],strict=false"#);
    assert_eq!(checked(&shown), Ok(first));
}

#[test]
fn a_module_that_declares_nothing_gets_every_setting() {
    let settings = Settings::from_list("a=1,b=x,c=[true]").unwrap().checked("p", None).unwrap();
    assert_eq!(settings.to_json(), r#"{"a":1,"b":"x","c":[true]}"#);
    assert_eq!(Settings::default().to_json(), "{}");
}

#[test]
fn settings_are_bounded() {
    let message = checked(&format!("label={}", "x".repeat(70_000))).unwrap_err();
    assert_eq!(message, "the settings take over 64 KiB as JSON");
    assert!(checked(&format!("sizes={}", "[".repeat(10_000))).is_err());
    let nested = |depth| checked(&format!("sizes={}{}", "[".repeat(depth), "]".repeat(depth)));
    assert!(nested(32).is_ok());
    assert_eq!(nested(33).unwrap_err(), "a setting nests more than 32 lists or maps");
}
