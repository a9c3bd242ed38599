//! `proffer policy test`, and stock `drf` against what a real Mesos master did.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{repository, run};

#[test]
fn stock_drf_makes_the_offers_that_mesos_made() {
    let vectors = repository("tests/vectors");
    let report = run(&["policy", "test", "drf", vectors.to_str().unwrap()]).success();
    assert_eq!(report.lines().last(), Some("85 passed, 0 failed"));
}

/// Mesos does not apply a role's quota to the roles below it, and Proffer does.
#[test]
fn the_other_recordings_agree_until_an_offer_to_a_role_below_a_quota() {
    let folder = repository("tests/vectors/departures");
    let output = run(&["policy", "test", "drf", folder.to_str().unwrap(), "--json"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    // Mesos also refuses a quota on a nested role, which is the second step of the first.
    let (refusal, scripts) = report["scripts"].as_array().unwrap().split_first().unwrap();
    assert!(refusal["script"].as_str().unwrap().ends_with("quota_invalid.json"));
    assert_eq!(refusal["failure"]["step"], 2);
    assert_eq!(Vec::from_iter(scripts.iter().map(|it| &it["failure"]["step"])), [4, 4, 18, 10, 9]);
    for script in scripts {
        let text = std::fs::read_to_string(script["script"].as_str().unwrap()).unwrap();
        let (recording, failure) =
            (serde_json::from_str::<Value>(&text).unwrap(), &script["failure"]);
        let so_far =
            &recording["steps"].as_array().unwrap()[..failure["step"].as_u64().unwrap() as usize];
        let quotas = so_far.iter().filter(|step| step["op"] == "set_quota");
        let mut below = quotas.map(|step| format!(" as {}/", step["role"].as_str().unwrap()));

        let [expected, actual] = ["expected", "actual"].map(|side| {
            BTreeSet::from_iter(failure[side].as_array().unwrap().iter().filter_map(Value::as_str))
        });
        let differing = &expected ^ &actual;
        assert!(below.any(|role| differing.iter().any(|offer| offer.contains(&role))), "{script}");
    }
}

#[test]
fn the_rest_of_the_recording_that_refuses_a_nested_quota_holds() {
    let recording =
        std::fs::read(repository("tests/vectors/departures/quota_invalid.json")).unwrap();
    let mut script: Value = serde_json::from_slice(&recording).unwrap();
    script["steps"][1].as_object_mut().unwrap().remove("expect_status").unwrap();
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    std::fs::write(&file, script.to_string()).unwrap();
    run(&["policy", "test", "drf", file.path().to_str().unwrap()]).success();
}

#[test]
fn a_difference_is_shown_and_recording_accepts_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("script.json");
    std::fs::copy(repository("tests/vectors/threshold_cpu_only.json"), &path).unwrap();
    let test = |policy, flags: &[&str]| {
        run(&[&["policy", "test", policy, path.to_str().unwrap()], flags].concat())
    };

    let original = std::fs::read_to_string(&path).unwrap();
    test("drf", &["--record"]).success();
    assert_eq!(std::fs::read_to_string(&path).unwrap().trim_end(), original.trim_end());

    let differing = test("cpu-and-mem", &["--json"]);
    assert_eq!(differing.status.code(), Some(1));
    let report: Value = serde_json::from_str(&differing.stdout).unwrap();
    let failure = &report["scripts"][0]["failure"];
    assert_eq!(
        [&failure["op"], &failure["kind"], &failure["actual"]],
        [&json!("allocate"), &json!("differs"), &json!([])]
    );

    test("cpu-and-mem", &["--record"]).success();
    test("cpu-and-mem", &[]).success();
    assert!(test("drf", &[]).stdout.contains("expected: nothing"));
}

#[test]
fn a_file_that_is_no_script_fails_by_itself() {
    let (good, bad) = (repository("tests/vectors/filter_expiry.json"), repository("Cargo.toml"));
    let output = run(&[
        "policy",
        "test",
        "drf",
        bad.to_str().unwrap(),
        "absent.json",
        good.to_str().unwrap(),
    ]);
    assert_eq!(output.status.code(), Some(1));
    for text in ["it is not a script", "absent.json: cannot read it", "1 passed, 2 failed"] {
        assert!(output.stdout.contains(text), "{}", output.stdout);
    }
}
