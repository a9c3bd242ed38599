//! `proffer policy check`

use std::process::Command;

use crate::harness::{Process, json, repository, run};
use crate::sandbox::File;
use crate::sandbox::specimens::{HARMLESS, Wat};

#[test]
fn it_shows_the_manifest_the_settings_and_the_cost() {
    let wasm = std::fs::read(repository("policies/prebuilt/cpu-and-mem.wasm")).unwrap();
    let report =
        run(&["policy", "check", "cpu-and-mem:min_cpus=1", "--set", "min_mem=64", "--json"]).json();
    assert_eq!(report["name"], "cpu-and-mem");
    assert_eq!(report["digest"], proffer_runtime::digest(&wasm));
    assert_eq!(report["size"], wasm.len());
    assert_eq!(report["settings"], json!({"min_cpus": 1, "min_mem": 64}));
    assert_eq!(report["declared"][1]["default"], 32.0);
    assert!(report["trial"]["fuel_per_item"].as_u64().unwrap() > 0);

    let text = run(&["policy", "check", "cpu-and-mem", "--set", "min_mem=64"]).success();
    let row = text.lines().find(|line| line.starts_with("min_mem")).unwrap();
    let words: Vec<_> = row.split_whitespace().take(5).collect();
    assert_eq!(words, ["min_mem", "number", "32.0", "64", "The"]);
}

#[test]
fn every_stock_policy_passes_within_its_fuel() {
    for entry in std::fs::read_dir(repository("policies/prebuilt")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "wasm") {
            let checked = run(&["policy", "check", path.file_stem().unwrap().to_str().unwrap()]);
            assert_eq!(checked.stderr, "", "{}", path.display());
            checked.success();
        }
    }
}

#[test]
fn a_mistake_names_its_cause() {
    for (policy, cause) in [
        ("dfr", "did you mean `drf`?"),
        ("cpu-and-mem:min_memory=1", "did you mean `min_mem`?"),
        ("cpu-and-mem:min_mem=lots", "must be a number"),
        ("cpu-and-mem:min_mem=-1", "min_mem cannot be negative"),
        ("drf:x=1", "it takes none"),
        ("missing.wasm", "cannot read missing.wasm"),
        ("./", "is a directory"),
    ] {
        run(&["policy", "check", policy]).fails_with(cause);
    }
}

#[test]
fn it_fails_a_policy_whose_answers_depend_on_batching() {
    let rank = "(f64.store (local.get $ranks) (f64.convert_i32_u (local.get $len)))";
    let file = File::new(&Wat { rank, ..HARMLESS }.build());
    run(&["policy", "check", file.path()]).fails_with("depend on batching");
}

#[test]
fn it_warns_of_a_policy_that_offers_nothing_or_is_too_costly_for_a_large_round() {
    let filter = "(memory.fill (i32.const 0) (i32.const 0) (i32.const 65000))
        (memory.fill (i32.const 0) (i32.const 0) (i32.const 65000))
        (memory.fill (i32.const 0) (i32.const 0) (i32.const 65000))
        (return (local.get $len))";
    let checked = run(&["policy", "check", File::new(&Wat { filter, ..HARMLESS }.build()).path()]);
    assert!(checked.stderr.contains("made no offer"), "{checked:?}");
    assert!(checked.stderr.contains("a large round will fail"), "{checked:?}");
    checked.success();
}

#[test]
fn a_policy_runs_where_there_is_no_address_space_for_a_pool() {
    let script = r#"ulimit -v 33554432 && exec "$0" policy check drf"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_proffer")]).env_remove("PROFFER_LOG");
    let checked = Process::start(&mut shell).finish();
    assert!(checked.stderr.contains("rounds will be slower"), "{checked:?}");
    assert!(checked.success().contains("passed"));
}
