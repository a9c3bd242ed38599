//! The goal, the headline, and the files that an analyst takes away.

use super::*;

const SHARED: &str = "cluster = '2x cpus:4'
[[framework]]
name = 'web'
role = 'prod'
[[framework.jobs]]
count = 10
apart = '~2m'
resources = 'cpus:1'
run = 20
[[framework]]
name = 'etl'
role = 'batch'
copies = 2
[[framework.jobs]]
tasks = '14..18'
resources = 'cpus:1'
run = '4m..6m'";

fn summary(result: &Value) -> &str {
    result["recommendation"]["summary"].as_str().unwrap()
}

#[test]
fn the_goal_picks_the_policy_and_the_headline_says_what_it_costs() {
    let scenario = file(SHARED);
    let words = "drf pack headroom:role=prod,cpus=2 --instant --json --workload";
    let whole = compare(words, &[path(&scenario)]).json();
    assert_eq!(whole["recommendation"]["policy"], "drf");
    let own = compare(words, &[path(&scenario), "--goal", "prod.wait_seconds"]).json();
    assert_eq!(own["recommendation"]["policy"], "headroom:role=prod,cpus=2");
    let said = summary(&own);
    assert!(
        said.contains("the mean wait for prod from") && said.contains("but takes the mean wait"),
        "{said}"
    );
    assert!(!said.contains('_'), "{said}");
}

#[test]
fn a_goal_that_is_not_there_is_refused_with_the_nearest() {
    let scenario = file(SHARED);
    let refused = |goal| compare("drf --workload", &[path(&scenario), "--goal", goal]);
    refused("prd.wait_seconds").fails_with("did you mean prod?");
    refused("web.rounds").fails_with("there is no metric rounds");
    refused("offers_made").fails_with("write min:offers_made or max:offers_made");
    refused("cost").fails_with("no agent has a price");
    let partly = file("hostname,cpus,mem,price\na,64,65536,1\nb,64,65536,\n");
    compare("drf --goal cost --workload", &[path(&scenario), "--cluster", path(&partly)])
        .fails_with("the agent \"b\" has no price");
    compare("drf pack --goal min:rounds --fail-if-worse max:rounds --workload", &[path(&scenario)])
        .fails_with("rounds is to be both lower and higher");
    refused("share_on:type=spot").fails_with("no agent has the attribute type=spot");
}

#[test]
fn cost_share_and_skew_match_a_schedule_worked_out_on_paper() {
    let cluster = file("hostname,cpus,zone,price\ndear,4,a,2\ncheap,2,b,0.5\n");
    // Two tasks fill the small agent, and the third takes a quarter of the large one, for an hour.
    let jobs = file("submit,run,cpus,tasks\n0,1h,1,3\n");
    let words = "pack --instant --json --goal share_on:zone=b --workload";
    let result = compare(words, &[path(&jobs), "--cluster", path(&cluster)]).json();
    for (metric, expected) in [("cost", 1.0), ("share_on:zone=b", 2.0 / 3.0), ("skew:zone", 1.0)] {
        assert!((means(&result, metric)[0] - expected).abs() < 1e-9, "{metric}: {result}");
    }
    assert!(
        summary(&result)
            .starts_with("Under pack, the share of work on agents whose zone is b is 66.7%")
    );
}

/// Offers nothing from 09:00 to 17:00.
const BY_NIGHT: &str = r#"(module
  (@custom "proffer.manifest" "abi=1\00name=by-night\00version=1\00")
  (memory (export "memory") 1)
  (global $hour (mut i64) (i64.const 0))
  (func (export "proffer_begin") (param $round i32)
    (global.set $hour (i64.rem_u
      (i64.div_u (i64.trunc_f64_u (f64.load offset=16 (local.get $round))) (i64.const 3600))
      (i64.const 24))))
  (func (export "proffer_rank_agents") (param i32 i32 i32))
  (func (export "proffer_rank_roles") (param i32 i32 i32))
  (func (export "proffer_rank_frameworks") (param i32 i32 i32))
  (func (export "proffer_filter") (param i32) (param $count i32) (param $verdict i32) (result i32)
    (i32.store (local.get $verdict) (i32.const 40))
    (select (local.get $count) (i32.const 0)
      (i64.lt_u (i64.sub (global.get $hour) (i64.const 9)) (i64.const 8)))))"#;

#[test]
fn a_dated_trace_runs_on_its_own_calendar_and_a_backlog_is_resampled() {
    let rows = (0..60).map(|minute| format!("2024-05-01 16:{minute:02}:00,10,1\n"));
    let jobs = file(format!("submit,run,cpus\n{}", String::from_iter(rows)));
    let policy = file(wat::parse_str(BY_NIGHT).unwrap());
    let words = "--instant --seeds 1 --give-up-after 1d --json --cluster";
    let result =
        compare(words, &["1x cpus:200", "drf", path(&policy), "--workload", path(&jobs)]).json();
    assert_eq!(means(&result, "wait_seconds"), [0.0, 30.5 * 60.0]);
    assert_eq!(
        (verdict(&result, "wait_seconds"), &result["method"]["intervals_over"]),
        (&json!("worse"), &json!("resamples"))
    );
    assert!(summary(&result).starts_with("Keep drf: "), "{result}");
}

#[test]
fn the_plain_means_of_the_sheets_are_those_of_the_report() {
    let [scenario, tasks, metrics, series] = [SHARED, "", "", ""].map(file);
    let more = [
        path(&scenario),
        "--csv",
        path(&tasks),
        "--metrics",
        path(&metrics),
        "--series",
        path(&series),
    ];
    let result = compare("drf --seeds 3 --instant --json --workload", &more).json();
    let mean = |sheet: &NamedTempFile, column: &str, mark: &str| {
        let text = std::fs::read_to_string(sheet).unwrap();
        let at = text.lines().next().unwrap().split(',').position(|it| it == column).unwrap();
        let rows = text.lines().skip(1).filter(|row| row.contains(mark));
        let values =
            Vec::from_iter(rows.map(|row| row.split(',').nth(at).unwrap().parse::<f64>().unwrap()));
        values.iter().sum::<f64>() / values.len() as f64
    };
    for (found, metric) in [
        (mean(&tasks, "wait_seconds", ""), "wait_seconds"),
        (mean(&tasks, "wait_seconds", ",batch,"), "batch.wait_seconds"),
        (mean(&metrics, "value", ",,utilisation_cpus,"), "utilisation_cpus"),
    ] {
        assert!((found - means(&result, metric)[0]).abs() < 1e-6, "{metric} is {found}");
    }
    let plotted = mean(&series, "value", ",utilisation_cpus,");
    assert!((plotted - means(&result, "utilisation_cpus")[0]).abs() < 1e-3, "{plotted}");
}
