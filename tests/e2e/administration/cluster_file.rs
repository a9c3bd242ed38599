//! `proffer export` and `apply`.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::observability::named_agent;

fn apply(master: &Daemon, folder: &TempDir, text: &str, flags: &[&str]) -> Output {
    let file = folder.path().join("cluster.toml");
    fs::write(&file, text).unwrap();
    master.run(&[&["apply", file.to_str().unwrap()], flags].concat())
}

const EVERYTHING: &str = r#"
on_fault = "withhold"
policy = [{ module = "./mine.wasm", settings = { max_hold = "10s" } }, { module = "pack" }]
weights = { web = 2 }
quota."eng/web" = { guarantees = { mem = "1G" }, limits = { cpus = 1.5 } }
attributes.node1 = { zone = "a", release = "1.10", cores = 8, rack = "" }
tables.prices.file = "prices.csv"
tables.odd = { columns = ["1", "x"], rows = [["a \"b\"", "words"], ["\u001b[2J\u009b", 2]] }
"#;

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::copy(own_module("backoff"), folder.path().join("mine.wasm")).unwrap();
    fs::write(folder.path().join("prices.csv"), "Prices\r\n\r\nzone;price\r\na;0,5\r\n").unwrap();
    folder
}

fn cluster() -> (Daemon, FakeAgent) {
    let master = master(&[]);
    let agent = named_agent(&master, "node1", "cpus:2;mem:2048", "rack:r1");
    (master, agent)
}

#[test]
fn an_export_makes_another_cluster_the_same_and_an_earlier_one_undoes_it() {
    let ((mut master, _agent), folder) = (cluster(), folder());
    let empty = run_line(&master, "export").success();
    let plan = apply(&master, &folder, EVERYTHING, &["--dry-run", "--json"]).json();
    assert_eq!(plan["changes"].as_array().unwrap().len(), 6, "{plan}");
    assert_eq!(run_line(&master, "export").success(), empty);
    assert!(actions(&master).is_empty());

    assert_eq!(
        apply(&master, &folder, EVERYTHING, &["--json", "-m", "all"]).json()["changes"],
        plan["changes"]
    );
    assert_eq!(column(&json_of(&master, "history --limit 6"), "message"), ["all"; 6]);
    assert_eq!(
        json_of(&master, "agents")[0]["attributes"],
        json!(["cores:8", "release:1.10", "zone:a"])
    );
    assert_eq!(json_of(&master, "policy data show prices")["rows"], json!([["a", "0.5"]]));
    let full = run_line(&master, "export").success();
    assert!(!full.contains(['\u{1b}', '\u{9b}']));
    master.restart();
    assert_eq!(run_line(&master, "export").success(), full);
    let resaved = format!("\u{feff}{}", full.replace('\n', "\r\n"));
    for same in [EVERYTHING, &full, &resaved, &run_line(&master, "export --json").success()] {
        assert_eq!(
            apply(&master, &folder, same, &[]).success(),
            "The cluster is as the file says.\n"
        );
    }

    let (other, _agent) = cluster();
    apply(&other, &folder, &full, &[]).fails_with("--with-modules");
    apply(&other, &folder, &run_line(&master, "export --with-modules").success(), &[]).success();
    assert_eq!(run_line(&other, "export").success(), full);
    apply(&other, &folder, "[weights]", &[]).success();
    assert_eq!(run_line(&other, "export").success(), full.replace("web = 2.0\n", ""));
    apply(&other, &folder, &empty, &["--if-revision", "1"]).fails_with("has changed since");
    apply(&other, &folder, &empty, &[]).success();
    assert_eq!(run_line(&other, "export").success(), empty);
    assert_eq!(json_of(&other, "agents")[0]["attributes"], json!(["rack:r1"]));
}

#[test]
fn one_bad_part_leaves_everything_as_it_was() {
    let ((master, _agent), folder) = (cluster(), folder());
    let state = || {
        ["export", "history", "policy list", "policy data list"].map(|line| json_of(&master, line))
    };
    let before = state();
    let status = json_of(&master, "policy status");
    let drf = status["active"]["digest"].as_str().unwrap();
    for (good, bad, cause) in [
        ("max_hold", "max_hodl", "max_hodl"),
        ("web = 2", "web = 0", "positive"),
        (r#""1.10""#, "1.10", "in quotes"),
        (r#""pack""#, &format!(r#""pack", digest = "{drf}""#), "not the module that `digest` pins"),
        (r#""1G""#, r#""9G""#, "exceed cluster capacity"),
        ("cpus = 1.5", "cpu = 1.5", "did you mean"),
        ("cpus = 1.5", "cpus = -1", "invalid"),
        ("attributes.node1", "attributes.node", "no agent has that host name"),
        ("zone = ", "'z;' = ", "attributes of node1"),
        (r#""words"]"#, r#""words", 3]"#, "row 1"),
        ("weights", "wieghts", "line 4: unknown field `wieghts`"),
        ("on_fault", "version = 2\non_fault", "upgrade"),
        (EVERYTHING, "", "sets nothing"),
    ] {
        for flags in [&["--dry-run"][..], &[]] {
            apply(&master, &folder, &EVERYTHING.replace(good, bad), flags).fails_with(cause);
        }
    }
    assert_eq!(state(), before);

    // This is found only by the policy's first round, after every other part has been checked.
    fs::write(folder.path().join("faulty.wasm"), crate::sandbox::specimens::ejectable()).unwrap();
    let _victim = Scheduler::subscribe(&master, json!({"name": crate::sandbox::specimens::VICTIM}));
    let faulty = "policy = [{ module = './faulty.wasm' }]\nweights.web = 2\ntables.prices.file = 'prices.csv'";
    apply(&master, &folder, faulty, &[]).fails_with("failed its first round");
    assert_eq!(state(), before);
}
