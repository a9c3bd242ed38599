//! `proffer policy capture` and `proffer policy replay`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use tempfile::TempDir;

use crate::harness::*;
use crate::sandbox::File;
use crate::sandbox::specimens::{VICTIM, hostile};

fn path_in(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_str().unwrap().to_owned()
}

fn replay(arguments: &[&str]) -> Value {
    run(&[&["policy", "replay", "--json"], arguments].concat()).json()["policies"].take()
}

#[test]
fn a_round_is_replayed_compared_and_explained_with_its_master_gone() {
    let master = master(&["--policy", "cpu-and-mem"]);
    let _agent = FakeAgent::start(&master, "cpus:1;mem:0");
    let labels = json!({"labels": [{"key": "team", "value": "search"}]});
    let _framework = Scheduler::subscribe(&master, json!({"name": "web", "labels": labels}));
    let folder = TempDir::new().unwrap();
    let file = &path_in(&folder, "round.capture");
    master.run(&["policy", "capture", file, "--fault"]).fails_with("no policy has faulted");
    let said = master.run(&["policy", "capture", file]).success();
    assert!(said.contains("with 1 agent and 1 framework"), "{said}");
    drop(master);

    let own = &replay(&[file, "--explain", "web"])[0];
    assert_eq!([&own["name"], &own["offers"]], [&json!("cpu-and-mem"), &json!(0)]);
    assert_eq!(own["same_as_captured"], true);
    assert_eq!(own["explanation"]["groups"][0]["cause"], "policy", "{own}");

    let other = &replay(&[file, "drf"])[0];
    assert_eq!([&other["offers"], &other["same_as_captured"]], [&json!(1), &json!(false)]);
    assert_eq!(other["first_difference"]["framework"], "web");
    let said = run(&["policy", "replay", file, "drf"]).success();
    assert!(said.contains("from cpu-and-mem, first for web"), "{said}");
    run(&["policy", "replay", file, "--explain", "wbe"]).fails_with("those there include web");
    assert!(run(&["policy", "check", "drf", file]).success().contains("passed: 1 offers"));
}

#[test]
fn each_kind_of_fault_is_kept_unasked_and_comes_again_in_a_replay() {
    let (master, folder) = (master(&["--allocation-interval", "20ms"]), TempDir::new().unwrap());
    let _agents = [(); 2].map(|()| FakeAgent::start(&master, "cpus:1;mem:128"));
    let file = &path_in(&folder, "fault.capture");
    let mut kinds = Vec::new();
    for module in hostile() {
        if kinds.contains(&module.kind) {
            continue;
        }
        kinds.push(module.kind);
        master.run(&["policy", "activate", File::new(&module.wasm).path()]).success();
        let mut victim = Scheduler::subscribe(&master, json!({"name": VICTIM}));
        victim.offer();
        victim.call("TEARDOWN", Value::Null);
        let faults = master.get("/proffer/v1/policy").json()["faults"].take();
        master.run(&["policy", "rollback"]).success();

        master.run(&["policy", "capture", file, "--fault"]).success();
        let (again, live) = (&replay(&[file])[0], faults.as_array().unwrap().last().unwrap());
        assert_eq!([&again["name"], &again["fault"]["kind"]], [module.name, module.kind]);
        assert_eq!(again["fault"]["message"], live["message"]);
        assert_eq!(again["same_as_captured"], true, "{again}");
        run(&["policy", "check", file]).fails_with(module.says);
    }
    assert_eq!(kinds.len(), 5);
}

#[test]
fn a_capture_is_private_and_holds_no_command_and_no_secret() {
    let (master, folder) = (master(&[]), TempDir::new().unwrap());
    let mut agent = FakeAgent::start(&master, "cpus:1;mem:128");
    let mut framework = Scheduler::subscribe(&master, json!({"name": "visible"}));
    let offer = framework.offer();
    let mut secretive = task(&offer, "t", "login hunter2");
    secretive["command"]["environment"] = json!({"variables": [{"name": "K", "value": "hunter2"}]});
    framework.launch(&offer, &[secretive]);
    agent.launched();
    let file = &path_in(&folder, "round.capture");
    master.run(&["policy", "capture", file]).success();
    assert_eq!(fs::metadata(file).unwrap().mode() & 0o777, 0o600);
    let mut unpack = std::process::Command::new("sh");
    let unpacked = unpack.args(["-c", r#"tail -c +21 "$0" | gunzip"#, file]).output().unwrap();
    let unpacked = String::from_utf8_lossy(&unpacked.stdout);
    assert!(unpacked.contains("visible") && !unpacked.contains("hunter2"));
}

/// The fixture never changes. Its round has a quota, a volume, a filter, constraints and a fault.
#[test]
fn a_capture_of_format_1_gives_what_its_master_got() {
    let fixture = repository("tests/fixtures/round-1.capture");
    let again = &replay(&[fixture.to_str().unwrap()])[0];
    assert_eq!(again["same_as_captured"], true, "{again}");
    assert!(again["offers"].as_u64() > Some(0) && again["fault"]["framework"] == "odd", "{again}");
}

#[test]
fn a_file_that_is_cut_or_no_capture_is_named_as_such() {
    let whole = fs::read(repository("tests/fixtures/round-1.capture")).unwrap();
    let folder = TempDir::new().unwrap();
    let file = &path_in(&folder, "round.capture");
    run(&["policy", "replay", file]).fails_with("cannot read");
    for (bytes, cause) in [
        (&whole[..whole.len() / 2], "cut short or damaged"),
        (b"", "not a capture"),
        (b"{\"agents\": []}", "not a capture"),
    ] {
        fs::write(file, bytes).unwrap();
        run(&["policy", "replay", file]).fails_with(cause);
        run(&["policy", "check", "drf", file]).fails_with(cause);
    }
}
