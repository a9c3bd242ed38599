//! The dashboard in headless Chromium. This sets each scene, and `tests/browser` acts in it.

use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::{NamedTempFile, TempDir};

use crate::harness::*;
use crate::observability::named_agent;
use crate::sandbox::File;
use crate::sandbox::specimens::{VICTIM, ejectable};

const HOSTILE: &str = r#"<img src=x onerror="alert(1)"><script>alert(2)</script>"#;

/// People must sign in: two operators, a reader and a tenant. Agents and frameworks need not.
fn guarded_master(flags: &[&str]) -> (Daemon, NamedTempFile) {
    let operator = |name: &str| json!({"principal": name, "secret": name.repeat(2)});
    let reader = json!({"principal": "rex", "secret": "rexrex", "rights": ["read"]});
    let tenant = json!({"principal": "tia", "secret": "tiatia", "users": ["*"]});
    let people = [operator("ana"), operator("ben"), reader, tenant];
    let credentials = json!({"credentials": people, "anonymous": ["agent", "framework"]});
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, credentials.to_string()).unwrap();
    let master = master(&[&["--credentials", file.path().to_str().unwrap()], flags].concat());
    (master, file)
}

/// The scripts wait for it to register.
fn real_agent(master: &Daemon) -> Daemon {
    let own = ["--resources", "cpus:2;mem:1024;disk:1024", "--attributes", "rack:a;zone:north"];
    Daemon::start(&[&["agent", "--master", &master.address], &own[..]].concat())
}

fn browse(script: &str, master: &Daemon, arguments: &[&str]) -> Process {
    browse_at(script, &format!("http://{}", master.address), arguments)
}

fn browse_at(script: &str, url: &str, arguments: &[&str]) -> Process {
    let library = repository("node_modules/playwright-core");
    assert!(library.exists(), "{} is missing: run scripts/install-test-tools", library.display());
    let mut node = Command::new("node");
    node.arg(repository("tests/browser").join(script)).arg(url);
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
    let (master, _credentials) = guarded_master(&[]);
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
        "module_stored activate filters_cleared rollback shadow_started experiment_started promote \
         activate table_set activate table_removed"
    );
}

#[test]
fn an_open_page_withstands_hostile_names_another_operator_a_hang_and_a_restart() {
    let (mut master, _credentials) = guarded_master(&[]);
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

    let mut browser = browse("live.js", &master, &[HOSTILE, &master.process.pid().to_string()]);
    browser.wait_for_output("waiting for the master to stop");
    master.stop(Signal::SIGKILL);
    browser.wait_for_output("waiting for the master to return");
    master.restart();
    browser.finish().success();
}

#[test]
fn a_page_from_another_origin_cannot_change_the_policy() {
    let (master, _credentials) = guarded_master(&[]);
    browse("other-origin.js", &master, &[]).finish().success();
}

#[test]
fn an_operator_tells_builds_apart_changes_one_setting_and_returns_to_a_revision() {
    let (master, _credentials) = guarded_master(&[]);
    let (stock, rebuilt) = (repository("policies/prebuilt/spread.wasm"), own_module("spread"));
    let new = new_module();
    let modules = [stock.as_path(), rebuilt.path(), new.path()].map(|it| it.to_str().unwrap());
    browse("modules.js", &master, &modules).finish().success();
}

#[test]
fn a_policy_that_faults_is_reported_under_guard_in_shadow_in_an_experiment_and_alone() {
    let flags = ["--allocation-interval", "50ms", "--offer-timeout", "50ms"];
    let (master, _credentials) = guarded_master(&flags);
    let _agent = named_agent(&master, "node", "cpus:2;mem:1024", "");
    let module = File::new(&ejectable());
    browse("faults.js", &master, &[module.path(), VICTIM]).finish().success();
}

#[test]
fn an_operator_reads_a_tasks_output_and_files_and_kills_it() {
    let (master, _credentials) = guarded_master(&[]);
    let _agent = real_agent(&master);
    let directory = TempDir::new().unwrap();
    let arguments = [env!("CARGO_BIN_EXE_proffer"), directory.path().to_str().unwrap()];
    browse("tasks.js", &master, &arguments).finish().success();
}

#[test]
fn an_operator_manages_roles_an_agent_volumes_and_the_cluster_file() {
    let (master, _credentials) = guarded_master(&[]);
    let mut agent = real_agent(&master);
    let mut browser = browse("cluster.js", &master, &[&agent.address]);
    browser.wait_for_output("waiting for the agent to stop");
    agent.stop(Signal::SIGKILL);
    browser.finish().success();
}

#[test]
fn an_operator_sees_measured_use_allows_preemption_and_drains_an_agent() {
    let (master, _credentials) = guarded_master(&[]);
    let own = ["--resources", "cpus:2;mem:1024", "--usage-interval", "200ms"];
    let _agent = Daemon::start(&[&["agent", "--master", &master.address], &own[..]].concat());
    browse("eviction.js", &master, &[env!("CARGO_BIN_EXE_proffer"), HOSTILE]).finish().success();
}

#[test]
fn over_tls_an_operator_uploads_a_module_that_a_trusted_key_signed() {
    let files = TempDir::new().unwrap();
    let path = |name: &str| files.path().join(name).to_str().unwrap().to_owned();
    std::fs::copy(new_module(), path("m.wasm")).unwrap();
    for line in [
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=master \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
         -keyout key.pem -out cert.pem",
        "minisign -G -W -p team.pub -s team.key",
        "minisign -S -s team.key -m m.wasm -x team.minisig",
        "minisign -G -W -p stranger.pub -s stranger.key",
        "minisign -S -s stranger.key -m m.wasm -x stranger.minisig",
    ] {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = Command::new(program);
        Process::start(command.args(arguments.split(' ')).current_dir(&files)).finish().success();
    }
    let (certificate, key, team) = (path("cert.pem"), path("key.pem"), path("team.pub"));
    let flags = ["--tls-cert", &certificate, "--tls-key", &key, "--trusted-key", &team];
    let (master, _credentials) = guarded_master(&flags);
    let url = format!("https://{}", master.address);
    browse_at("sealed.js", &url, &[files.path().to_str().unwrap()]).finish().success();
}

#[test]
fn an_open_page_leads_to_the_new_leader() {
    let zookeeper = ZooKeeper::start();
    let url = zookeeper.url("mesos");
    let (mut first, _first_credentials) = guarded_master(&["--zk", &url]);
    first.process.wait_for_output("leading");
    let (mut second, _second_credentials) = guarded_master(&["--zk", &url]);
    second.process.wait_for_output("standing by");

    let mut browser = browse("new-leader.js", &first, &[&format!("http://{}", second.address)]);
    browser.wait_for_output("waiting for the leader to stop");
    first.stop(Signal::SIGTERM);
    browser.wait_for_output("waiting for it to stand by");
    wait_until("the second master to lead", || {
        second.request("GET", "/proffer/v1/policy").basic_auth("ben", "benben").send().status == 200
    });
    first.restart();
    browser.finish().success();
}
