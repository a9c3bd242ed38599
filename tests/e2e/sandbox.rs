//! A live master and the policies that try to hurt it.

#[path = "../../host/runtime/tests/sandbox/specimens.rs"]
pub mod specimens;

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_rollout::MAX_SET_ASIDE;
use proffer_runtime::{AdmissionError, ChildCompiler, Compiler, Runtime};
use specimens::{VICTIM, hostile, non_policies, slow_bomb, swelling_bomb};
use tempfile::NamedTempFile;

use crate::harness::*;

/// A module on disk, deleted when this is dropped.
pub struct File(NamedTempFile);

impl File {
    pub fn new(wasm: &[u8]) -> Self {
        let file = NamedTempFile::with_suffix(".wasm").unwrap();
        std::fs::write(&file, wasm).unwrap();
        Self(file)
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

fn cluster() -> (Daemon, [FakeAgent; 2]) {
    let master = master(&["--allocation-interval", "20ms"]);
    let agents = [(); 2].map(|()| FakeAgent::start(&master, "cpus:1;mem:128"));
    (master, agents)
}

fn status(master: &Daemon) -> Value {
    master.run(&["policy", "status", "--json"]).json()
}

/// Waits for an offer from each agent, and hands both back at once.
fn decline_both_agents(scheduler: &mut Scheduler) {
    let ids = [(); 2].map(|()| scheduler.offer()["id"].take());
    scheduler.call("DECLINE", json!({"offer_ids": ids, "filters": {"refuse_seconds": 0}}));
}

#[test]
fn offers_keep_flowing_through_each_kind_of_fault_until_the_policy_is_ejected() {
    let master = master(&["--allocation-interval", "20ms", "--offer-timeout", "50ms"]);
    let _agents = [(); 2].map(|()| FakeAgent::start(&master, "cpus:1;mem:128"));
    for module in hostile() {
        master.run(&["policy", "activate", File::new(&module.wasm).path()]).success();
        assert_eq!(status(&master)["active"]["name"], module.name);

        // They are too many to set aside, so the faults count.
        let subscribe = |_| Scheduler::subscribe(&master, json!({"name": VICTIM}));
        let mut victims = Vec::from_iter((0..=MAX_SET_ASIDE).map(subscribe));
        victims[0].offer();
        wait_until("the ejection", || status(&master)["active"]["name"] == "drf");
        victims.iter().for_each(|victim| victim.call("TEARDOWN", Value::Null));

        let status = status(&master);
        let faults = status["faults"].as_array().unwrap().iter();
        let own = faults.filter(|it| it["policy"]["name"] == module.name && it["counts"] == true);
        let own = Vec::from_iter(own);
        assert_eq!(own.len(), 3, "{}: {status}", module.name);
        assert_eq!(own[0]["kind"], module.kind, "{}", own[0]);
        assert!(own[0]["message"].as_str().unwrap().contains(module.says), "{}", own[0]);
    }

    let log = master.log();
    let flood = log.lines().filter(|line| line.contains(r#"policy="log-flood"}: policy: "#));
    let rounds = flood.map(|line| line.split_once("round{").unwrap().1.split(' ').next());
    let mut lines_by_round = BTreeMap::new();
    rounds.for_each(|round| *lines_by_round.entry(round).or_insert(0) += 1);
    // A round that sets a framework aside is planned twice.
    assert!(matches!(lines_by_round.into_values().max(), Some(16..=32)), "{log}");
    assert!(!log.contains("\x1b[2J") && !log.contains("\nforged"), "{log}");
}

#[test]
fn a_master_that_has_only_just_restarted_has_its_fallback() {
    let mut master = master(&["--policy", "pack"]);
    let module = hostile().into_iter().next().unwrap();
    master.run(&["policy", "activate", File::new(&module.wasm).path()]).success();

    master.restart();
    let _agent = FakeAgent::start(&master, "cpus:1;mem:128");
    Scheduler::subscribe(&master, json!({"name": VICTIM})).offer();
    let faults = status(&master)["faults"].take();
    let blamed = Vec::from_iter(faults.as_array().unwrap().iter().map(|it| &it["policy"]["name"]));
    assert_eq!(blamed, [module.name], "{faults}");
}

#[test]
fn a_file_that_is_no_policy_is_refused_and_the_running_policy_is_untouched() {
    let (master, _agents) = cluster();
    master.run(&["policy", "activate", "cpu-and-mem", "--set", "min_mem=64"]).success();
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let before = status(&master);

    for (bytes, cause) in non_policies() {
        master.run(&["policy", "activate", File::new(&bytes).path()]).fails_with(cause);
    }

    let after = status(&master);
    for field in ["active", "revision", "faults"] {
        assert_eq!(after[field], before[field]);
    }
    decline_both_agents(&mut scheduler);
    decline_both_agents(&mut scheduler);
}

#[test]
fn the_master_keeps_offering_while_it_cuts_off_a_compile_bomb() {
    let (master, _agents) = cluster();
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let bomb = File::new(&swelling_bomb());
    let mut upload = Process::start(&mut proffer(&[
        "policy",
        "activate",
        bomb.path(),
        "--master",
        &master.address,
    ]));
    while upload.is_running() {
        decline_both_agents(&mut scheduler);
    }
    upload.finish().fails_with("over 1024 MiB of memory and was cut off");

    assert_eq!(status(&master)["active"]["name"], "drf");
    master.run(&["policy", "activate", "pack"]).success();
    decline_both_agents(&mut scheduler);
    decline_both_agents(&mut scheduler);
}

#[test]
fn a_compiler_that_takes_too_long_is_cut_off() {
    let mut child = ChildCompiler::new(env!("CARGO_BIN_EXE_proffer").into());
    (child.seconds, child.bytes) = (1, 4 << 30);
    let refusal = Runtime::new(Compiler::Child(child)).load(&slow_bomb()).unwrap_err();
    assert_eq!(refusal, AdmissionError::CompileTime(Duration::from_secs(1)));
}
