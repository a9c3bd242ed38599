//! Traces as sites really write them. The readers' own tests have the finer points.

use super::*;

const CLUSTER: &str = "1x cpus:100;mem:102400;gpus:10";

fn play(name: &str, more: &[&str]) -> Output {
    let trace = repository("tests/e2e/compare/inputs").join(name);
    let cluster: &[&str] = if name.ends_with(".swf") { &[] } else { &["--cluster", CLUSTER] };
    let more = [&[trace.to_str().unwrap()], cluster, more].concat();
    compare("drf drf --instant --seeds 1 --workload", &more)
}

fn result(name: &str) -> Value {
    play(name, &["--json"]).json()
}

#[test]
fn slurm_gpus_count_in_any_column_and_are_never_rounded_up() {
    let shares = ["typed-gpus", "allocgres", "uneven-gpus"].map(|name| {
        format!("{:.3}", means(&result(&format!("sacct-{name}.txt")), "utilisation_gpus")[0])
    });
    assert_eq!(shares, ["0.200", "0.200", "0.300"]);
}

#[test]
fn swf_with_no_users_has_a_framework_for_each_job() {
    assert_eq!(result("swf-no-users.swf")["workload"]["frameworks"], 3);
}

#[test]
fn a_suspended_swf_job_counts_once() {
    assert_eq!(result("swf-partial-runs.swf")["workload"]["tasks"], 1);
}

#[test]
fn max_nodes_gives_the_cluster_of_swf_with_no_max_procs() {
    assert_eq!(result("swf-maxnodes.swf")["cluster"]["total"]["cpus"], 8.0);
}

#[test]
fn a_bar_in_a_slurm_jobs_name_costs_nothing() {
    let workload = &result("sacct-bar-in-name.txt")["workload"];
    assert_eq!([&workload["tasks"], &workload["frameworks"]], [2, 2]);
}

#[test]
fn a_bad_row_is_skipped_and_shown_in_the_terminal_the_json_and_the_page() {
    let (name, page) = ("sacct-negative-elapsed.txt", file(""));
    let workload = &result(name)["workload"];
    assert_eq!([&workload["tasks"], &workload["notes"][0]["count"]], [1, 1]);
    let shown = play(name, &["--report", path(&page)]).success();
    for text in [workload["notes"].to_string(), shown, std::fs::read_to_string(page).unwrap()] {
        assert!(text.contains("line 3: Elapsed is") && text.contains("not be negative"), "{text}");
    }
}

#[test]
fn sacct_is_read_in_aligned_columns_and_from_requests_alone() {
    for name in ["sacct-fixed-width.txt", "sacct-reqtres.txt"] {
        let result = result(name);
        assert_eq!(result["workload"]["tasks"], 1);
        assert_eq!(means(&result, "utilisation_cpus")[0], 0.02);
    }
}

#[test]
fn a_refused_table_is_told_what_it_lacks() {
    play("sacct-no-header.txt", &[]).fails_with("its header is missing");
    play("csv-other-column-names.csv", &[]).fails_with("columns named submit, run and cpus");
}

#[test]
fn bzip2_and_xz_are_told_by_content() {
    for name in ["jobs.csv.bz2", "jobs.csv.xz"] {
        let bytes = std::fs::read(repository("tests/e2e/compare/inputs").join(name)).unwrap();
        let read = |bytes: &[u8]| {
            compare("drf drf --json --cluster", &[CLUSTER, "--workload", path(&file(bytes))])
        };
        assert_eq!(read(&bytes.repeat(2)).json()["workload"]["tasks"], 4);
        read(&bytes[..bytes.len() - 20]).fails_with("cut short or damaged");
    }
}

#[test]
fn a_wrong_type_in_a_scenario_or_a_script_names_the_key_and_what_it_takes() {
    let scenario = file("version = 'one'\n[[framework]]\nname = 'a'\n");
    compare("drf drf --workload", &[path(&scenario)])
        .fails_with(":1:11: version takes a whole number");

    let task = json!({"task": "t", "resources": [{"name": "cpus", "scalar": "2"}]});
    for (script, words) in [
        (
            json!({"config": {"seed": -1}, "steps": []}),
            "config.seed takes a whole number, 0 or more, not -1",
        ),
        (
            json!({"steps": [{"op": "advance", "seconds": "5"}]}),
            "step 1: seconds takes a number, not \"5\"",
        ),
        (
            json!({"steps": [{"op": "allocate", "expect_status": true}]}),
            "expect_status takes a whole",
        ),
        (json!({"steps": [{"op": 7}]}), "step 1: op takes text in quotes, not 7"),
        (json!({"steps": [3]}), "steps[0] takes keys with values, not 3"),
        (
            json!({"steps": [{"op": "launch", "tasks": [task]}]}),
            "tasks[0].resources[0].scalar takes a number",
        ),
    ] {
        let shown = run(&["policy", "test", "drf", path(&file(script.to_string()))]).stdout;
        assert!(shown.contains(words), "{shown}");
    }
}
