//! The dashboard in headless Chromium. This sets each scene, and `tests/browser` acts in it.

use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::NamedTempFile;

use crate::harness::*;
use crate::observability::named_agent;

const HOSTILE: &str = r#"<img src=x onerror="alert(1)"><script>alert(2)</script>"#;

/// Operators must sign in. The scene's agents and frameworks need not.
fn guarded_master() -> (Daemon, NamedTempFile) {
    let operator = |name: &str| json!({"principal": name, "secret": name.repeat(2)});
    let credentials = json!({"credentials": [operator("ana"), operator("ben")], "anonymous": ["agent", "framework"]});
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, credentials.to_string()).unwrap();
    (master(&["--credentials", file.path().to_str().unwrap()]), file)
}

fn browse(script: &str, master: &Daemon, arguments: &[&str]) -> Process {
    let library = repository("node_modules/playwright-core");
    assert!(library.exists(), "{} is missing: run scripts/install-test-tools", library.display());
    let mut node = Command::new("node");
    node.arg(repository("tests/browser").join(script)).arg(format!("http://{}", master.address));
    Process::start(node.args(arguments))
}

/// A module with real settings that the master does not have: `backoff` under the name `patient`,
/// with markup for one of its reasons.
fn new_module() -> NamedTempFile {
    let mut wasm = std::fs::read(repository("policies/prebuilt/backoff.wasm")).unwrap();
    let reason = "it has as many unanswered offers as max_open_offers allows";
    for (old, new) in [("name=backoff", "name=patient"), (reason, HOSTILE)] {
        let at = wasm.windows(old.len()).position(|bytes| bytes == old.as_bytes()).unwrap();
        wasm[at..at + old.len()].copy_from_slice(format!("{new:0$}", old.len()).as_bytes());
    }
    let file = NamedTempFile::with_suffix(".wasm").unwrap();
    std::fs::write(&file, wasm).unwrap();
    file
}

#[test]
fn an_operator_uploads_activates_reads_an_explanation_and_rolls_back() {
    let (master, _credentials) = guarded_master();
    master.get("/").expect(401, "Basic");
    let _declined = named_agent(&master, "declined", "cpus:2;mem:1024", "");
    let mut framework = Scheduler::subscribe(&master, json!({}));
    let first = framework.offer();
    framework.decline(&first, 3600.0);
    let _held = named_agent(&master, "held", "cpus:2;mem:1024", "");
    framework.offer();

    let module = new_module();
    let mut browser = browse("rollout.js", &master, &[module.path().to_str().unwrap(), HOSTILE]);
    browser.wait_for_output("activated");
    browser.wait_for_output("rolled back");
    assert_eq!(framework.offer()["hostname"], "declined");
    browser.finish().success();

    let history = master.request("GET", "/proffer/v1/policy/history").basic_auth("ben", "benben");
    let history = history.send().json();
    let anas = history.as_array().unwrap().iter().rev().filter(|entry| entry["by"] == "ana");
    assert_eq!(
        Vec::from_iter(anas.map(|entry| entry["action"].as_str().unwrap())).join(" "),
        "activate rollback shadow_started experiment_started promote activate table_set activate"
    );
}

#[test]
fn an_open_page_withstands_hostile_names_another_operator_and_a_restart() {
    let (mut master, _credentials) = guarded_master();
    let mut agent = named_agent(&master, HOSTILE, "cpus:2;mem:1024", "");
    let labels = json!({"labels": [{"key": "note", "value": HOSTILE}]});
    let mut framework = Scheduler::subscribe(&master, json!({"name": HOSTILE, "labels": labels}));
    let offer = framework.offer();
    let mut named = task(&offer, "task", "true");
    named["name"] = HOSTILE.into();
    framework.launch(&offer, &[named]);
    agent.launched();
    let start = |number| named_agent(&master, &format!("node{number}"), "cpus:1;mem:64", "");
    let _others: Vec<_> = (1..=60).map(start).collect();

    let mut browser = browse("live.js", &master, &[HOSTILE]);
    browser.wait_for_output("searched");
    browser.wait_for_output("waiting for the master to stop");
    master.stop(Signal::SIGKILL);
    browser.wait_for_output("waiting for the master to return");
    master.restart();
    browser.finish().success();
}

#[test]
fn a_page_from_another_origin_cannot_change_the_policy() {
    let (master, _credentials) = guarded_master();
    browse("other-origin.js", &master, &[]).finish().success();
}
