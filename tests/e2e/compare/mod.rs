//! `proffer compare`: the real master and modules, on a virtual clock.

mod chains;
mod goals;
mod host;
mod jobs;
mod models;
mod readers;
mod recording;
mod text;
mod traces;
mod tune;

use tempfile::{NamedTempFile, TempDir};

use crate::harness::*;

/// Runs `proffer compare` with these words, and then `more`, which may hold spaces.
fn compare(words: &str, more: &[&str]) -> Output {
    let words = ["compare"].into_iter().chain(words.split_whitespace());
    run(&words.chain(more.iter().copied()).collect::<Vec<_>>())
}

fn file(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    file
}

fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

/// One metric's mean under each policy.
fn means(result: &Value, metric: &str) -> Vec<f64> {
    let policies = result["policies"].as_array().unwrap().iter();
    policies.map(|policy| policy["metrics"][metric]["mean"].as_f64().unwrap()).collect()
}

fn verdict<'a>(result: &'a Value, metric: &str) -> &'a Value {
    &result["policies"][1]["metrics"][metric]["verdict"]
}

#[test]
fn a_deadlock_is_reported_and_its_stuck_tasks_count_as_waiting() {
    let result = compare("cpu-and-mem drf --workload executor-deadlock --json", &[]).json();
    assert_eq!(result["policies"][0]["name"], "cpu-and-mem");
    let unfinished = means(&result, "unfinished_tasks");
    assert!(unfinished[0] >= 4.0 && unfinished[1] == 0.0, "{unfinished:?}");
    assert_eq!(result["policies"][0]["deadlock"]["frameworks"], json!(["spark"]));
    let cause = result["policies"][0]["deadlock"]["cause"].as_str().unwrap();
    assert!(cause.contains("for spark, policy cpu-and-mem"), "{cause}");
    assert_eq!(result["policies"][1]["deadlock"], Value::Null);
    assert_eq!(verdict(&result, "wait_seconds"), "better");
}

#[test]
fn backoff_cuts_the_longest_wait_for_an_offer_tenfold() {
    let result = compare("drf backoff --workload offer-starvation --seeds 3 --json", &[]).json();
    let waits = means(&result, "longest_offer_wait_seconds");
    assert!(waits[0] >= 10.0 * waits[1], "{waits:?}");
    assert_eq!(verdict(&result, "longest_offer_wait_seconds"), "better");
    let busiest = &result["policies"][0]["frameworks"].as_array().unwrap()[..2];
    assert!(busiest.iter().any(|it| it["name"] == "big"), "{busiest:?}");
}

#[test]
fn lost_offers_come_back_once_they_expire() {
    let result = compare("drf backoff --workload lost-offers --seeds 1 --json", &[]).json();
    assert!(
        result["policies"][0]["deadlock"]["cause"].as_str().unwrap().contains("old-spark holds")
    );
    assert_eq!(means(&result, "unfinished_tasks")[1], 0.0);
    assert!(means(&result, "offers_expired")[1] > 0.0);
}

#[test]
fn a_policy_against_itself_shows_no_clear_difference_in_any_built_in_scenario() {
    for name in ["multi-executor", "shared-volume", "gpu-fragmentation", "mixed"] {
        let words = "drf drf --seeds 1 --allocation-interval 10s --json --workload";
        let result = compare(words, &[name]).json();
        assert_eq!(means(&result, "unfinished_tasks"), [0.0; 2], "{name}");
        let metrics = result["policies"][1]["metrics"].as_object().unwrap().values();
        let mut verdicts: Vec<_> = metrics.filter_map(|it| it["verdict"].as_str()).collect();
        verdicts.dedup();
        assert_eq!(verdicts, ["no_clear_difference"], "{name}");
    }
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let outputs = |seed| {
        let (report, jobs) = (file(""), file(""));
        let words = "random backoff --workload lost-offers --seeds 2 --json --first-seed";
        let json =
            compare(words, &[seed, "--report", path(&report), "--csv", path(&jobs)]).success();
        [json, std::fs::read_to_string(report).unwrap(), std::fs::read_to_string(jobs).unwrap()]
    };
    let first = outputs("1");
    assert_eq!(first, outputs("1"));
    assert_ne!(first[2], outputs("3")[2]);
}

/// On 4 cpus, `a` runs from 0 to 100; `c` passes `b` and runs from 20 to 70; `b` from 100 to 120.
const JOBS: &str = "job,submit,run,cpus\na,0,100,3\nb,10,20,2\nc,20,50,1\n";

#[test]
fn metrics_match_a_schedule_worked_out_on_paper() {
    let jobs = file(JOBS);
    let more = ["--workload", path(&jobs), "--cluster", "1x cpus:4"];
    let result = compare("fifo drf --instant --json", &more).json();
    // While `b` waits, the shares are 3:0 for 40 s and 3:0:1 for 50 s.
    let fairness = (30.0 + 40.0 * 0.5 + 50.0 * 16.0 / 30.0) / 120.0;
    for (metric, expected) in [
        ("wait_seconds", 30.0),
        ("wait_p50_seconds", 0.0),
        ("wait_p95_seconds", 90.0),
        ("bounded_slowdown", (1.0 + 5.5 + 1.0) / 3.0),
        ("makespan_seconds", 120.0),
        ("longest_offer_wait_seconds", 90.0),
        ("utilisation_cpus", 390.0 / 480.0),
        ("stranded_cpus", 40.0 / 480.0),
        ("fairness", fairness),
        ("offers_made", 3.0),
    ] {
        let found = means(&result, metric)[0];
        assert!((found - expected).abs() < 1e-6, "{metric} is {found}, not {expected}");
    }
    let first = &result["policies"][0]["frameworks"][0];
    assert_eq!(
        (&first["name"], &first["metrics"]["utilisation_cpus"]["mean"]),
        (&json!("a"), &json!(0.625))
    );

    let shown = compare("fifo drf --instant --per-framework", &more).success();
    let is_row = |line: &str| line.split_whitespace().eq(["b", "fifo", "90", "90", "0", "90", "1"]);
    assert!(shown.lines().any(is_row), "{shown}");

    let faster = compare("fifo drf --instant --json --load 2", &more).json();
    assert_eq!(means(&faster, "wait_max_seconds")[0], 95.0);
    let slow = compare("fifo drf --reply-latency 2s --json", &more).json();
    assert_eq!(means(&slow, "wait_max_seconds")[0], 94.0);
}

#[test]
fn reruns_of_a_fixed_workload_are_not_taken_for_evidence() {
    let jobs = file(JOBS);
    let more = ["--workload", path(&jobs), "--cluster", "1x cpus:4"];
    let result = compare("drf cpu-and-mem --seeds 5 --json", &more).json();
    assert_eq!(result["method"]["intervals_over"], "blocks");
    assert_eq!(means(&result, "unfinished_tasks"), [0.0, 3.0]);
    assert_eq!(verdict(&result, "wait_seconds"), "too_little_data");
    compare("drf cpu-and-mem --fail-if-worse unfinished_tasks", &more).fails_with("looks worse");
}

#[test]
fn the_gate_stops_only_a_worse_policy() {
    let gate = ["--workload", "executor-deadlock", "--fail-if-worse", "wait_seconds"];
    compare("cpu-and-mem drf", &gate).success();
    compare("drf cpu-and-mem", &gate).fails_with("cpu-and-mem is worse on wait_seconds");
    compare("drf drf --workload mixed --fail-if-worse wait_second", &[])
        .fails_with("did you mean wait_seconds?");
}

/// Passes its trial, and traps when the allocation interval is seven seconds.
const FAULTY: &str = r#"(module
  (@custom "proffer.manifest" "abi=1\00name=faulty\00version=1\00")
  (memory (export "memory") 1)
  (func (export "proffer_begin") (param $round i32)
    (if (f64.eq (f64.load offset=32 (local.get $round)) (f64.const 7)) (then unreachable)))
  (func (export "proffer_rank_agents") (param i32 i32 i32))
  (func (export "proffer_rank_roles") (param i32 i32 i32))
  (func (export "proffer_rank_frameworks") (param i32 i32 i32))
  (func (export "proffer_filter") (param i32 i32) (param $verdict i32) (result i32)
    (i32.store (local.get $verdict) (i32.const 40))
    (i32.const 0)))"#;

#[test]
fn a_faulting_policy_gets_no_help_from_a_fallback() {
    let faulty = file(wat::parse_str(FAULTY).unwrap());
    let words =
        ["drf", path(&faulty), "--workload", "executor-deadlock", "--allocation-interval", "7s"];
    let result = compare("--seeds 1 --json", &words).json();
    assert!(means(&result, "faults")[1] > 0.0 && means(&result, "unfinished_tasks")[1] > 0.0);
    assert!(result["policies"][1]["fault"].as_str().unwrap().contains("trapped"));
    compare("--seeds 1 --fail-if-worse fairness", &words).fails_with("faulted");
}

#[test]
fn names_stay_text_in_the_page_the_spreadsheet_and_the_terminal() {
    let jobs = file("job,submit,run,cpus\n=<script>x,0,9,1\n\x1b[2Jbig,0,9,5\n");
    let (page, rows) = (file(""), file(""));
    let more =
        [path(&jobs), "--cluster", "1x cpus:4", "--report", path(&page), "--csv", path(&rows)];
    let shown = compare("drf fifo --instant --workload", &more).success();
    assert!(shown.contains("fits no agent (\u{fffd}[2Jbig needs cpus:5)"), "{shown}");
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("=&lt;script&gt;x") && !page.contains("<script"));
    assert!(page.find("no clear difference").unwrap() < page.find("<svg").unwrap());
    let rows = std::fs::read_to_string(rows).unwrap();
    assert_eq!(
        rows.lines().nth(1),
        Some("drf,1,'=<script>x,'=<script>x,1,0,0.0,0.0,9.0,0.0,agent-1,*,1.0,0.0,0.0,0.0,")
    );
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let (jobs, folder) = (file(JOBS), TempDir::new().unwrap());
    compare("drf drf --workload mixd", &[]).fails_with("Built-in scenarios: executor-deadlock");
    compare("drf drf --workload", &[path(&jobs)]).fails_with("--cluster");
    let on = |cluster, more: &[&str]| {
        compare("drf drf --workload", &[&[path(&jobs), "--cluster", cluster], more].concat())
    };
    on("1x cpus:0.5", &[]).fails_with("Skipped 3: job that fits no agent");
    on("1x cpus:4", &["--csv", path(&jobs)]).fails_with("is an input");
    on("1x cpus:4", &["--report", folder.path().join("a/b").to_str().unwrap()])
        .fails_with("no such folder");
}
