//! `proffer policy test`, and stock `drf` against what a real Mesos master did.

use serde_json::{Value, json};

use crate::harness::{repository, run};

#[test]
fn stock_drf_makes_the_offers_that_mesos_made() {
    let vectors = repository("tests/vectors");
    let report = run(&["policy", "test", "drf", vectors.to_str().unwrap()]).success();
    assert_eq!(report.lines().last(), Some("91 passed, 0 failed"));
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
